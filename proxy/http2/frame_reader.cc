#include "proxy/http2/frame_reader.h"

#include <algorithm>
#include <array>
#include <utility>

namespace outrider::http2 {
namespace {

constexpr size_t kPrioritySize = 5;

// A block may come in this many frames, and one more for each kibibyte that it may hold.
constexpr size_t kFreeContinuations = 32;

constexpr Error kSelfDependency = {ErrorCode::kProtocolError, "a stream depends on itself"};
constexpr Error kTooMuchPadding = {ErrorCode::kProtocolError, "the padding exceeds the payload"};
constexpr Error kWrongLength = {ErrorCode::kFrameSizeError,
                                "a frame's length does not fit its type"};

bool HasLegalLength(FrameType type, uint8_t flags, uint32_t length) {
  const size_t pad_length = (flags & kPadded) != 0 ? 1 : 0;
  switch (type) {
    case FrameType::kData:
      return length >= pad_length;
    case FrameType::kHeaders:
      return length >= pad_length + ((flags & kHasPriority) != 0 ? kPrioritySize : 0);
    case FrameType::kRstStream:
    case FrameType::kWindowUpdate:
      return length == 4;
    case FrameType::kSettings:
      return (flags & kAck) != 0 ? length == 0 : length % 6 == 0;
    case FrameType::kPing:
      return length == 8;
    case FrameType::kGoaway:
      return length >= 8;
    default:
      return true;
  }
}

bool HasLegalStream(FrameType type, uint32_t stream) {
  switch (type) {
    case FrameType::kData:
    case FrameType::kHeaders:
    case FrameType::kPriority:
    case FrameType::kRstStream:
      return stream != 0;
    case FrameType::kSettings:
    case FrameType::kPing:
    case FrameType::kGoaway:
      return stream == 0;
    default:
      return true;
  }
}

void Release(std::string& text) {
  if (text.capacity() > std::string().capacity()) std::string().swap(text);
}

}  // namespace

FrameReader::Result FrameReader::Next(Chain& input, size_t max_block_size, Frame& frame) {
  for (;;) {
    if (state_ == State::kFailed) return Result::kFailed;
    Release(copy_);
    if (state_ != State::kInBlock) Release(block_);
    const size_t skipped = std::min<size_t>(skip_, input.size());
    input.Drop(skipped);
    skip_ -= skipped;
    if (input.empty()) return Result::kNeedsInput;
    if (state_ == State::kInData) return ReadData(input, frame);
    const std::optional<Result> result =
        state_ == State::kPreface ? ReadPreface(input) : ReadFrame(input, max_block_size, frame);
    if (result) return *result;
  }
}

// §3.4.
std::optional<FrameReader::Result> FrameReader::ReadPreface(Chain& input) {
  std::array<char, kClientPreface.size()> buffer;
  const std::string_view start(buffer.data(), input.CopyTo(buffer));
  if (!kClientPreface.starts_with(start)) {
    return Fail({ErrorCode::kProtocolError, "the connection preface is not valid"});
  }
  if (start != kClientPreface) return Result::kNeedsInput;
  input.Drop(start.size());
  state_ = State::kFirstFrame;
  return std::nullopt;
}

std::optional<FrameReader::Result> FrameReader::ReadFrame(Chain& input, size_t max_block_size,
                                                          Frame& frame) {
  std::array<char, kFrameHeaderSize> buffer;
  if (input.CopyTo(buffer) < buffer.size()) return Result::kNeedsInput;
  const std::string_view bytes(buffer.data(), buffer.size());
  const Header header = {ReadNumber(bytes.substr(0, 3)), static_cast<FrameType>(bytes[3]),
                         static_cast<uint8_t>(bytes[4]), Read31(bytes.substr(5))};
  if (const std::optional<Error> error = Check(header)) return Fail(*error);
  if (header.type == FrameType::kData) return BeginData(header, input, frame);
  const size_t size = kFrameHeaderSize + header.length;
  if (header.type > FrameType::kContinuation) {
    skip_ = size;
    frame = {header.type, header.flags, header.stream};
    return Result::kFrame;
  }
  if (header.type == FrameType::kHeaders) awaits_block_ = true;
  if (input.size() < size) return Result::kNeedsInput;

  skip_ = size;
  std::string_view whole = input.front();
  if (whole.size() < size) {
    copy_.resize(size);
    input.CopyTo(copy_);
    whole = copy_;
  }
  frame = {header.type, header.flags, header.stream, whole.substr(kFrameHeaderSize, header.length)};
  if (header.type == FrameType::kContinuation) return ContinueBlock(max_block_size, frame);
  state_ = State::kBetweenFrames;
  if (header.type == FrameType::kHeaders) return BeginBlock(frame);
  if (header.type == FrameType::kPriority) {
    if (header.length != kPrioritySize) {
      frame.stream_error = kWrongLength;
    } else if (Read31(frame.payload) == header.stream) {
      frame.stream_error = kSelfDependency;
    }
  }
  return Result::kFrame;
}

// §4.2, §4.3 and §6.
std::optional<Error> FrameReader::Check(const Header& header) const {
  constexpr ErrorCode kCode = ErrorCode::kProtocolError;
  if (state_ == State::kFirstFrame &&
      (header.type != FrameType::kSettings || (header.flags & kAck) != 0)) {
    return Error{kCode, "the first frame is not SETTINGS"};
  }
  if (header.length > kDefaultMaxFrameSize) {
    return Error{ErrorCode::kFrameSizeError, "a frame is over SETTINGS_MAX_FRAME_SIZE"};
  }
  const bool continuation = header.type == FrameType::kContinuation;
  if (state_ == State::kInBlock && (!continuation || header.stream != stream_)) {
    return Error{kCode, "another frame interrupts a field block"};
  }
  if (state_ != State::kInBlock && continuation)
    return Error{kCode, "CONTINUATION continues nothing"};
  if (header.type == FrameType::kPushPromise) return Error{kCode, "push is not enabled"};
  if (!HasLegalStream(header.type, header.stream)) {
    return Error{kCode, "a frame's stream does not fit its type"};
  }
  if (!HasLegalLength(header.type, header.flags, header.length)) return kWrongLength;
  return std::nullopt;
}

std::optional<FrameReader::Result> FrameReader::BeginData(const Header& header, Chain& input,
                                                          Frame& frame) {
  const size_t pad_length = (header.flags & kPadded) != 0 ? 1 : 0;
  padding_ = 0;
  if (pad_length > 0) {
    std::array<char, kFrameHeaderSize + 1> buffer;
    if (input.CopyTo(buffer) < buffer.size()) return Result::kNeedsInput;
    padding_ = static_cast<uint8_t>(buffer.back());
    if (padding_ >= header.length) return Fail(kTooMuchPadding);
  }
  input.Drop(kFrameHeaderSize + pad_length);
  stream_ = header.stream;
  flags_ = header.flags;
  unreported_flow_ = header.length;
  data_left_ = header.length - pad_length - padding_;
  state_ = State::kInData;
  if (data_left_ > 0) return std::nullopt;
  return ReadData(input, frame);
}

FrameReader::Result FrameReader::ReadData(const Chain& input, Frame& frame) {
  const size_t size = std::min<size_t>(data_left_, input.size());
  data_left_ -= size;
  frame = {.type = FrameType::kData,
           .flags = static_cast<uint8_t>(data_left_ == 0 ? flags_ & kEndStream : 0),
           .stream = stream_,
           .data_size = size,
           .data_left = data_left_,
           .flow_size = std::exchange(unreported_flow_, 0)};
  if (data_left_ == 0) {
    skip_ = padding_;
    state_ = State::kBetweenFrames;
  }
  return Result::kFrame;
}

// §6.2.
std::optional<FrameReader::Result> FrameReader::BeginBlock(Frame& frame) {
  size_t padding = 0;
  if ((frame.flags & kPadded) != 0) {
    padding = static_cast<uint8_t>(frame.payload.front());
    frame.payload.remove_prefix(1);
  }
  depends_on_itself_ = false;
  if ((frame.flags & kHasPriority) != 0) {
    depends_on_itself_ = Read31(frame.payload) == frame.stream;
    frame.payload.remove_prefix(kPrioritySize);
  }
  if (padding > frame.payload.size()) return Fail(kTooMuchPadding);
  frame.payload.remove_suffix(padding);
  if ((frame.flags & kEndHeaders) != 0) return EndBlock(frame);
  block_ = frame.payload;
  block_size_ = block_.size();
  stream_ = frame.stream;
  flags_ = frame.flags;
  continuations_ = 0;
  state_ = State::kInBlock;
  return std::nullopt;
}

// §6.10.
std::optional<FrameReader::Result> FrameReader::ContinueBlock(size_t max_block_size, Frame& frame) {
  block_size_ += frame.payload.size();
  if (block_size_ > max_block_size) {
    return Fail({ErrorCode::kEnhanceYourCalm, "a field block is far over http.max_header_bytes"});
  }
  if (++continuations_ > kFreeContinuations + max_block_size / 1024) {
    return Fail({ErrorCode::kEnhanceYourCalm, "a field block has too many CONTINUATION frames"});
  }
  block_ += frame.payload;
  if ((frame.flags & kEndHeaders) == 0) return std::nullopt;
  frame = {FrameType::kHeaders, flags_, stream_, block_};
  return EndBlock(frame);
}

FrameReader::Result FrameReader::EndBlock(Frame& frame) {
  if (depends_on_itself_) frame.stream_error = kSelfDependency;
  awaits_block_ = false;
  state_ = State::kBetweenFrames;
  return Result::kFrame;
}

FrameReader::Result FrameReader::Fail(const Error& error) {
  error_ = error;
  state_ = State::kFailed;
  return Result::kFailed;
}

}  // namespace outrider::http2
