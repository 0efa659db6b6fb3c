#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "proxy/http2/frame.h"
#include "proxy/http2/hpack/decoder.h"

namespace outrider::http2 {

// Follows the bytes of a client whose HTTP/2 passes through unchanged, as after `Upgrade: h2c`, and
// finds the fields that only a proxy may set: X-Forwarded-Client-Cert and X-Forwarded-For. It does
// no I/O.
class ClaimWatch {
 public:
  explicit ClaimWatch(size_t max_block_size);

  // Returns false once the client has sent such a field, or bytes in which one could hide.
  [[nodiscard]] bool Feed(std::string_view bytes);

  size_t held() const { return frame_.size() + block_.size(); }

 private:
  bool EndFrame();

  const size_t max_block_size_;
  hpack::Decoder decoder_;
  std::string_view preface_ = kClientPreface;  // What is left of it.
  std::string frame_;   // The header, and the payload of a frame that has part of a field block.
  std::string block_;   // From the frames before that one.
  size_t skipped_ = 0;  // What is left of any other frame.
};

}  // namespace outrider::http2
