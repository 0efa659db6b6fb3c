#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "proxy/event/fd.h"
#include "proxy/websocket/frame_reader.h"
#include "tests/fuzz/http1_witness.h"
#include "tests/fuzz/http2_witness.h"

namespace outrider::fuzz {

// One connection of an application that reads with parsers other than ours. It answers each
// complete request, and over HTTP/1 accepts a WebSocket and echoes its frames.
class ApplicationConnection {
 public:
  // The proxy never makes it up.
  static constexpr std::string_view kStatus = "299";

  ApplicationConnection(Fd fd, bool http2) : fd_(std::move(fd)), is_http2_(http2) {}

  // Returns whether anything had arrived.
  bool Serve();

  const std::vector<Message>& requests() const {
    return is_http2_ ? http2_.messages() : http1_.messages();
  }

 private:
  std::string Answer(std::string_view bytes);
  std::string Echo(std::string_view bytes);

  Fd fd_;
  bool is_http2_;
  Http2Witness http2_{std::string(kStatus)};
  Http1Witness http1_{Http1Witness::Reads::kRequests};
  size_t answered_ = 0;
  bool switched_ = false;
  websocket::FrameReader frames_;
  std::string unread_;
};

}  // namespace outrider::fuzz
