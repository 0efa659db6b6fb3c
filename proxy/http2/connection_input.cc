// The part of `Connection` that reads frames, and accounts for what each was good for.
#include <algorithm>
#include <chrono>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "proxy/http2/connection.h"
#include "proxy/http2/frame_writer.h"

namespace outrider::http2 {
namespace {

using Waste = FloodGuard::Waste;

// After this much waste, the rest of a connection's input waits behind other connections.
constexpr uint32_t kWastePerTurn = 32;

// How often a connection that memory has paused looks whether it may go on.
constexpr Duration kOverdrawnRetry = std::chrono::milliseconds(250);

constexpr size_t kLargeBlockSize = size_t{4} << 10;

// A field block may decode to this many times the most that it may be on the wire.
constexpr size_t kMaxBlockExpansion = 8;

constexpr Error kIdleStream = {ErrorCode::kProtocolError, "a frame names a stream not yet opened"};

}  // namespace

// Reading stops well after new streams have, so that it is only ever the peer's own doing.
size_t Connection::InputWanted() {
  input_paused_ = transport_.backlog() >
                  2 * options().write_coalesce_size + options().max_connection_buffer_size / 16;
  if (lender().overdrawn() && role_ == Role::kServer && HoldsMoreThanInvited()) {
    input_paused_ = true;
    WakeBy(now() + kOverdrawnRetry);
  }
  return input_paused_ || yielded_ ? 0 : Transport::kUnlimited;
}

// A client may send on the windows that it had before our SETTINGS shrank them. Only TCP can stop
// that, at the price of stopping its other streams too.
bool Connection::HoldsMoreThanInvited() const {
  const uint64_t waiting = Excess(budget_.received(), reader_.data_left());
  return waiting > streams_.size() * budget_.initial_window();
}

// With other streams open, their frames should not wait behind a body.
uint64_t Connection::PromisedInput() {
  if (streams_.size() != 1) return 0;
  return std::min<uint64_t>(streams_.begin()->second->promised_input(), receive_window_.size());
}

// A head a little over the limit gets its 431; only one far over it ends the connection.
size_t Connection::max_block_size() const {
  return 2 * transport_.io().options.http.max_header_bytes + kDefaultMaxFrameSize;
}

void Connection::OnInput() {
  if (!ReadFrames()) return;
  ReadStreams();
  if (!transport_.open()) return;
  // A peer that has not acknowledged our SETTINGS has the default windows, which may add up to
  // more.
  if (!settings_acknowledged() && budget_.received() > options().max_connection_buffer_size) {
    transport_.CountHit(Limit::kMaxConnectionBufferSize);
    return Fail({ErrorCode::kEnhanceYourCalm, "DATA is over http2.max_connection_buffer_size"});
  }
  GrantWindow();
  if (!sendable_.empty() || !starved_.empty() || transport_.input_ended()) transport_.Flush();
  OnInputRead();
}

// Returns whether it has dealt with all the input.
bool Connection::ReadFrames() {
  const bool had_yielded = std::exchange(yielded_, false);
  const uint32_t wasted_before = guard_.wasted();
  Frame frame;
  while (transport_.open()) {
    if (guard_.wasted() - wasted_before >= kWastePerTurn) {
      Yield();
      break;
    }
    switch (reader_.Next(transport_.input(), max_block_size(), frame)) {
      case FrameReader::Result::kFrame:
        OnFrame(frame);
        if (guard_.exceeded() && transport_.open()) Calm();
        break;
      case FrameReader::Result::kNeedsInput:
        if (!reader_.partial_block().empty()) DecodePartialBlock();
        if (!had_yielded && AwaitsLargeBlock()) Yield();
        return transport_.open();
      case FrameReader::Result::kFailed:
        if (reader_.error().code == ErrorCode::kEnhanceYourCalm) {
          transport_.CountHit(Limit::kMaxHeaderBytes);
        }
        Fail(reader_.error());
    }
  }
  return false;
}

// Requests go on only now, so that those which the same input cancels never do. Amid such cancels,
// the last request's own may be in the part that the socket still holds.
void Connection::ReadStreams() {
  const bool doubts = std::exchange(saw_hasty_cancel_, false) && transport_.has_news();
  Stream* doubted = nullptr;
  while (!readable_.empty() && transport_.open()) {
    Stream& stream = readable_.PopFront();
    if (doubts && stream.id() == highest_stream_) {
      doubted = &stream;
    } else {
      stream.Read();
    }
  }
  if (doubted != nullptr && transport_.open()) doubted->Resume();
}

// Few honest heads are large, and decoding one is much work. A busy connection is given the benefit
// of the doubt for one frame.
bool Connection::AwaitsLargeBlock() const {
  return partial_block_ ||
         (streams_.empty() && reader_.in_head() && transport_.input().size() >= kLargeBlockSize);
}

void Connection::Yield() {
  yielded_ = true;
  transport_.YieldInput();
}

void Connection::Calm() {
  const Limit limit = *guard_.exceeded();
  const Error reason = {ErrorCode::kEnhanceYourCalm, kLimitNames[static_cast<size_t>(limit)]};
  if (guard_.persists()) return Fail(reason);
  if (std::exchange(calmed_, true)) return;
  transport_.CountHit(limit);
  OnFlood(reason);
}

void Connection::OnFrame(const Frame& frame) {
  switch (frame.type) {
    case FrameType::kData:
      return OnData(frame);
    case FrameType::kHeaders:
      return OnHeaders(frame);
    case FrameType::kSettings:
      return OnSettings(frame);
    case FrameType::kRstStream:
      return OnStreamFrame(frame);
    case FrameType::kWindowUpdate:
      Count(Waste::kWindowUpdate);
      return frame.stream == 0 ? OnWindowUpdate(Read31(frame.payload)) : OnStreamFrame(frame);
    case FrameType::kGoaway:
      OnGoaway(Read31(frame.payload),
               static_cast<ErrorCode>(ReadNumber(frame.payload.substr(4, 4))));
      break;
    case FrameType::kPing:
      if ((frame.flags & kAck) == 0) WriteFrame(FrameType::kPing, kAck, 0, frame.payload, Output());
      break;
    case FrameType::kPriority:
      if (!frame.stream_error) break;
      // Neither an idle stream nor a closed one may be reset (§5.1).
      if (Stream* stream = Find(frame.stream)) {
        stream->Reject(*frame.stream_error);
      } else {
        Fail(*frame.stream_error);
      }
      break;
    default:
      break;
  }
  Count(Waste::kFrame);
}

void Connection::OnData(const Frame& frame) {
  if (IsIdle(frame.stream)) return Fail(kIdleStream);
  if (!receive_window_.Consume(frame.flow_size)) {
    return Fail({ErrorCode::kFlowControlError, "DATA exceeds the connection's window"});
  }
  Stream* stream = Find(frame.stream);
  const bool first_piece = frame.flow_size > 0 || frame.data_size == 0;
  if (first_piece) {
    const size_t size = frame.data_size + frame.data_left;
    if (stream == nullptr || stream->is_reset()) {
      if (!guard_.ExcuseLateData(size)) Count(Waste::kFrame);
    } else if (size > 0) {
      guard_.OnDataReceived();
    } else if ((frame.flags & kEndStream) == 0) {
      Count(Waste::kFrame);
    }
  }
  if (stream != nullptr) return stream->ReceiveData(transport_.input(), frame);
  transport_.input().Drop(frame.data_size);
  if (frame.stream <= highest_reset_) return;
  WriteReset(frame.stream, ErrorCode::kStreamClosed);
  Count(Waste::kReset);
}

auto Connection::SinkFor(HeadBuilder& builder) {
  return [this, &builder, most = kMaxBlockExpansion * max_block_size()](std::string_view name,
                                                                        std::string_view value) {
    builder.Add(name, value, decoder_.never_indexed());
    if (builder.bytes() > most) decoder_.Abandon();  // `CheckDecoding` will end the connection.
  };
}

void Connection::OnHeaders(const Frame& frame) {
  ++blocks_read_;
  const uint32_t id = frame.stream;
  Stream* stream = Find(id);
  if (IsIdle(id)) {
    if (role_ == Role::kClient || id % 2 == 0) return Fail(kIdleStream);
    if (id > highest_stream_ + 2) run_start_ = id;
    highest_stream_ = id;
    stream = OnStreamBegun(id);
  } else if (stream == nullptr && id > highest_reset_) {
    return Fail(id >= run_start_ ? Error{ErrorCode::kStreamClosed, "HEADERS names a closed stream"}
                                 : Error{ErrorCode::kProtocolError, "stream ids must rise"});
  } else if (stream == nullptr || stream->is_reset()) {
    Count(Waste::kFrame);
  }

  // Even a block that is dropped changes the decoder's table.
  const std::unique_ptr<PartialBlock> begun = std::move(partial_block_);
  HeadBuilder builder = begun ? std::move(begun->builder) : NewBuilder(stream);
  const bool decoded = decoder_.Decode(frame.payload, SinkFor(builder));
  if (!CheckDecoding(decoded, builder) || stream == nullptr) return;
  if (frame.stream_error) return stream->Reject(*frame.stream_error);
  stream->ReceiveBlock(builder, (frame.flags & kEndStream) != 0);
}

HeadBuilder Connection::NewBuilder(const Stream* stream) const {
  const Options::Http& http = transport_.io().options.http;
  return {stream != nullptr ? stream->expected_block() : HeadBuilder::Kind::kRequest,
          {http.max_header_bytes, http.max_headers}};
}

void Connection::DecodePartialBlock() {
  if (!partial_block_) {
    partial_block_ =
        std::make_unique<PartialBlock>(PartialBlock{NewBuilder(Find(reader_.partial_stream()))});
  }
  PartialBlock& partial = *partial_block_;
  const std::string_view block = reader_.partial_block();
  if (block.size() < partial.next_try) return;
  const std::optional<size_t> decoded = decoder_.DecodePart(block, SinkFor(partial.builder));
  if (!CheckDecoding(decoded.has_value(), partial.builder)) return;
  // An unfinished field is read again from its start, so only once there is twice as much of it.
  partial.next_try = 2 * (block.size() - *decoded);
  reader_.DropFromBlock(*decoded);
}

// Returns whether the connection goes on.
bool Connection::CheckDecoding(bool decoded, const HeadBuilder& builder) {
  if (!decoded) {
    Fail({ErrorCode::kCompressionError, decoder_.error()});
    return false;
  }
  if (builder.bytes() <= kMaxBlockExpansion * max_block_size()) return true;
  transport_.CountHit(Limit::kMaxHeaderBytes);
  Fail({ErrorCode::kEnhanceYourCalm, "a field block decodes to far over http.max_header_bytes"});
  return false;
}

// RST_STREAM or WINDOW_UPDATE.
void Connection::OnStreamFrame(const Frame& frame) {
  if (IsIdle(frame.stream)) return Fail(kIdleStream);
  Stream* stream = Find(frame.stream);
  if (frame.type == FrameType::kWindowUpdate) {
    if (stream != nullptr) stream->ReceiveWindowUpdate(Read31(frame.payload));
    return;
  }
  if (stream == nullptr || stream->is_reset()) return Count(Waste::kFrame);
  // An application's resets are bounded by the streams that we open.
  if (role_ == Role::kServer && stream->IsTooYoungToCancel()) {
    saw_hasty_cancel_ = true;
    Count(Waste::kCancel);
  }
  const auto code = static_cast<ErrorCode>(ReadNumber(frame.payload));
  OnReset(/*sent=*/false, code);
  stream->ReceiveReset(code);
}

void Connection::OnWindowUpdate(uint32_t increment) {
  if (increment == 0) return Fail({ErrorCode::kProtocolError, "WINDOW_UPDATE adds nothing"});
  if (!Grant(send_window_, increment)) {
    Fail({ErrorCode::kFlowControlError, "WINDOW_UPDATE overflows the connection's window"});
  }
}

// Memory is bounded by the streams' windows, so this one need only stay out of their way: it covers
// them all, and a stream yet to be opened.
void Connection::GrantWindow() {
  const uint32_t increment =
      receive_window_.Replenish(std::max<uint64_t>(budget_.windows(), kDefaultWindowSize),
                                {.margin = options().connection_window_margin_size,
                                 .maximum = options().max_connection_window_size,
                                 .threshold = options().connection_window_update_threshold});
  if (increment > 0) WriteWindowUpdate(0, increment, Output());
}

}  // namespace outrider::http2
