// Between a client's compressed messages and an application's plain ones, frame by frame and with
// no I/O. A long frame comes out as several, since its length is not known until its end.
#pragma once

#include <cstddef>
#include <cstdint>

#include "proxy/buffer/chain.h"
#include "proxy/websocket/deflate.h"
#include "proxy/websocket/frame_reader.h"

namespace outrider::websocket {

class Transcoder {
 public:
  enum class Result : uint8_t { kNeedsInput, kHasMore, kFrameEnded, kCorrupt, kTooBig };

  // For each data frame. Returns false if the frame is to pass as it is.
  virtual bool Begin(const FrameHeader& header) = 0;

  // Does a bounded amount of work. Takes from `from` what it has `reader` advance over, at most
  // `available` bytes, and writes any frame that is ready.
  virtual Result Step(FrameReader& reader, Chain& from, size_t available, Chain& out) = 0;

  // For between messages.
  virtual void Hibernate() = 0;

 protected:
  ~Transcoder() = default;

  // Of the next frame out.
  Opcode opcode_ = Opcode::kContinuation;
  // Of the frame coming in.
  bool fin_ = false;
};

// For the application's messages.
class Compressor final : public Transcoder {
 public:
  Compressor(DeflateContext context, uint8_t level) : deflater_(context, level) {}

  bool Begin(const FrameHeader& header) override;
  Result Step(FrameReader& reader, Chain& from, size_t available, Chain& out) override;
  void Hibernate() override { deflater_.Hibernate(); }
  size_t held() const { return deflater_.held(); }

 private:
  Deflater deflater_;
};

// For the client's.
class Decompressor final : public Transcoder {
 public:
  // `max_message_size` is read at each step.
  Decompressor(DeflateContext context, const uint64_t& max_message_size)
      : inflater_(context), max_message_size_(max_message_size) {}

  bool Begin(const FrameHeader& header) override;
  Result Step(FrameReader& reader, Chain& from, size_t available, Chain& out) override;
  void Hibernate() override { inflater_.Hibernate(); }
  size_t held() const { return inflater_.held() + compressed_.size() + plain_.size(); }

 private:
  Inflater inflater_;
  const uint64_t& max_message_size_;
  Chain compressed_;
  Chain plain_;
  uint64_t written_ = 0;  // Of this message.
  MaskingKey key_ = {};
  bool in_compressed_message_ = false;
};

}  // namespace outrider::websocket
