#include "proxy/websocket/transcoder.h"

#include <algorithm>
#include <utility>

namespace outrider::websocket {
namespace {

// What one step takes in, and the longest frame that inflation writes.
constexpr size_t kStepInput = size_t{32} << 10;
constexpr size_t kMaxFragmentSize = size_t{64} << 10;

// A shorter message would hardly shrink.
constexpr uint64_t kMinCompressedSize = 32;

}  // namespace

bool Compressor::Begin(const FrameHeader& header) {
  fin_ = header.fin;
  if (header.opcode == Opcode::kContinuation) return true;
  if (fin_ && header.payload_size < kMinCompressedSize) return false;
  if (fin_) deflater_.Expect(header.payload_size);
  opcode_ = header.opcode;
  return true;
}

Transcoder::Result Compressor::Step(FrameReader& reader, Chain& from, size_t available,
                                    Chain& out) {
  using enum Deflater::Boundary;
  const size_t size = reader.Advance(std::min(available, kStepInput));
  // The application may be streaming, so each of its frames is passed on whole.
  const Deflater::Boundary boundary = reader.unread() > 0 ? kNone : fin_ ? kMessage : kFrame;
  Chain payload = deflater_.Deflate(from, size, boundary);
  if (!payload.empty()) {
    const Opcode opcode = std::exchange(opcode_, Opcode::kContinuation);
    WriteFrame({.opcode = opcode,
                .fin = boundary == kMessage,
                .reserved_bits = opcode == Opcode::kContinuation ? uint8_t{0} : kCompressedBit,
                .payload_size = payload.size()},
               payload, out);
  }
  if (boundary != kNone) return Result::kFrameEnded;
  return size < available ? Result::kHasMore : Result::kNeedsInput;
}

bool Decompressor::Begin(const FrameHeader& header) {
  if (header.opcode != Opcode::kContinuation) {
    in_compressed_message_ = header.reserved_bits != 0;
    opcode_ = header.opcode;
    written_ = 0;
  }
  fin_ = header.fin;
  key_ = header.key.value_or(MaskingKey{});
  return in_compressed_message_;
}

Transcoder::Result Decompressor::Step(FrameReader& reader, Chain& from, size_t available,
                                      Chain& out) {
  const size_t size = compressed_.empty() ? reader.Advance(std::min(available, kStepInput)) : 0;
  MoveMasked(from, size, key_, compressed_);
  const bool whole = reader.unread() == 0;
  const Inflater::Result result =
      inflater_.Inflate(compressed_, whole && fin_, plain_, kMaxFragmentSize);
  if (result == Inflater::Result::kCorrupt) return Result::kCorrupt;
  if (written_ + plain_.size() > max_message_size_) return Result::kTooBig;
  if (result == Inflater::Result::kNeedsInput && !whole) {
    return size < available ? Result::kHasMore : Result::kNeedsInput;
  }
  const bool fin = result == Inflater::Result::kMessageEnded;
  if (fin || !plain_.empty()) {
    written_ += plain_.size();
    WriteFrame({.opcode = std::exchange(opcode_, Opcode::kContinuation),
                .fin = fin,
                .key = NewMaskingKey(),
                .payload_size = plain_.size()},
               plain_, out);
  }
  return result == Inflater::Result::kFull ? Result::kHasMore : Result::kFrameEnded;
}

}  // namespace outrider::websocket
