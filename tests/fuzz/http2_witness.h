#pragma once

#include <nghttp2/nghttp2.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tests/fuzz/message.h"

namespace outrider::fuzz {

// A client's, with its empty SETTINGS frame (RFC 9113 §3.4).
inline constexpr std::string_view kHttp2Preface(
    "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0", 33);

// Reads the requests that we write on an HTTP/2 connection with nghttp2, which must find no fault
// in their frames.
class Http2Witness {
 public:
  // It answers each complete request with that status.
  explicit Http2Witness(std::string status);
  Http2Witness(const Http2Witness&) = delete;
  Http2Witness& operator=(const Http2Witness&) = delete;
  ~Http2Witness() { nghttp2_session_del(session_); }

  // Returns what it has to say.
  std::string Feed(std::string_view bytes);

  const std::vector<Message>& messages() const { return messages_; }

 private:
  Message& MessageOn(int32_t stream);
  void OnField(const nghttp2_frame& frame, std::string_view name, std::string_view value);
  void OnFrame(const nghttp2_frame& frame);

  std::string status_;
  nghttp2_session* session_ = nullptr;
  std::vector<Message> messages_;
  std::map<int32_t, size_t> positions_;  // By stream.
};

}  // namespace outrider::fuzz
