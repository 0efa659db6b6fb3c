#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "proxy/buffer/chain.h"
#include "proxy/http2/frame.h"

namespace outrider::http2 {

// A frame without its padding. HEADERS has its CONTINUATIONs joined on, and DATA comes in pieces as
// its bytes arrive.
struct Frame {
  FrameType type = FrameType::kData;
  uint8_t flags = 0;  // On DATA, END_STREAM is set only for the last piece.
  uint32_t stream = 0;
  std::string_view payload;  // Not for DATA. Lasts until the next frame is read.

  size_t data_size = 0;    // The input's first bytes, for the caller to take.
  uint32_t data_left = 0;  // In the pieces still to come.
  uint32_t flow_size = 0;  // What flow control counts: the whole frame, with its first piece.

  std::optional<Error> stream_error;  // Of HEADERS and PRIORITY.
};

// Cuts one direction's bytes into frames, and makes every check that needs no stream's state.
// A frame of unknown type comes without its payload.
class FrameReader {
 public:
  enum class Result : uint8_t { kNeedsInput, kFrame, kFailed };

  explicit FrameReader(Role role)
      : state_(role == Role::kServer ? State::kPreface : State::kFirstFrame) {}

  // `max_block_size` bounds one field block as it is on the wire.
  Result Next(Chain& input, size_t max_block_size, Frame& frame);

  // After kFailed: the connection error.
  const Error& error() const { return error_; }

  // Whether the preface or a field block has begun and not ended.
  bool in_head() const { return state_ <= State::kFirstFrame || awaits_block_; }

  // What has yet to come of the DATA frame in progress.
  uint32_t data_left() const { return data_left_; }

  // After kNeedsInput: the frames so far of a field block that has not ended, and its stream.
  std::string_view partial_block() const { return block_; }
  uint32_t partial_stream() const { return stream_; }
  // Leaves its first bytes out from now on, also from the frame that it will become.
  void DropFromBlock(size_t size) { block_.erase(0, size); }

 private:
  enum class State : uint8_t { kPreface, kFirstFrame, kBetweenFrames, kInData, kInBlock, kFailed };

  struct Header {
    uint32_t length;
    FrameType type;
    uint8_t flags;
    uint32_t stream;
  };

  // These return nothing when they have consumed input and there is no frame yet.
  std::optional<Result> ReadPreface(Chain& input);
  std::optional<Result> ReadFrame(Chain& input, size_t max_block_size, Frame& frame);
  std::optional<Result> BeginData(const Header& header, Chain& input, Frame& frame);
  std::optional<Result> BeginBlock(Frame& frame);
  std::optional<Result> ContinueBlock(size_t max_block_size, Frame& frame);

  std::optional<Error> Check(const Header& header) const;
  Result ReadData(const Chain& input, Frame& frame);
  Result EndBlock(Frame& frame);
  Result Fail(const Error& error);

  std::string copy_;   // A frame that lies in several slices.
  std::string block_;  // A field block that lies in several frames.
  Error error_ = {};
  uint32_t skip_ = 0;

  // Of the DATA frame or field block in progress.
  uint32_t stream_ = 0;
  uint32_t data_left_ = 0;
  uint32_t unreported_flow_ = 0;
  uint32_t block_size_ = 0;
  uint32_t continuations_ = 0;
  uint8_t flags_ = 0;
  uint8_t padding_ = 0;
  bool depends_on_itself_ = false;

  bool awaits_block_ = false;
  State state_;
};

}  // namespace outrider::http2
