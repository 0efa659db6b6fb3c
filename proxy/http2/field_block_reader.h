#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "proxy/http2/frame.h"
#include "proxy/http2/head_builder.h"
#include "proxy/http2/hpack/decoder.h"

namespace outrider::http2 {

// Decodes one connection's field blocks (RFC 9113 §4.3) into heads. A block whose frames come in
// several reads is decoded as it arrives, so that little of it is ever held. It does no I/O.
class FieldBlockReader {
 public:
  // The most that a block may be on the wire. A head a little over the limit gets its 431; only one
  // far over it ends the connection.
  static size_t MaxBlockSize(HeadLimits limits) {
    return 2 * limits.max_bytes + kDefaultMaxFrameSize;
  }

  // Whether part of a block has been decoded.
  bool in_block() const { return partial_ != nullptr; }

  // Decodes what it can of a block that has not ended. Returns how many of its bytes are done with.
  size_t ReadPart(std::string_view block, HeadBuilder::Kind kind, HeadLimits limits);
  // Decodes the rest of a block.
  HeadBuilder Read(std::string_view block, HeadBuilder::Kind kind, HeadLimits limits);

  // After either of those: the connection error, if there was one.
  std::optional<Error> error() const;

 private:
  enum class Fault : uint8_t { kNone, kUndecodable, kTooLarge };

  struct Partial {
    HeadBuilder builder;
    size_t next_try = 0;  // The undecoded bytes that are worth another attempt.
  };

  auto SinkFor(HeadBuilder& builder, HeadLimits limits);

  hpack::Decoder decoder_;
  std::unique_ptr<Partial> partial_;
  Fault fault_ = Fault::kNone;
};

}  // namespace outrider::http2
