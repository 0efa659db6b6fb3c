#include "proxy/http2/connection.h"

#include <algorithm>
#include <utility>

#include "proxy/http2/frame_writer.h"
#include "proxy/http2/head_builder.h"
#include "proxy/http2/head_encoding.h"
#include "proxy/log/log.h"

namespace outrider::http2 {
namespace {

// A batch with less room than this is full.
constexpr size_t kMinBatchRoom = 256;

// An idle connection keeps a table of streams no larger than this.
constexpr size_t kKeptStreamSlots = 127;

constexpr Error kIdleStream = {ErrorCode::kProtocolError, "a frame names a stream not yet opened"};

uint32_t StreamLimit(const Options::Http2& options, Role role) {
  const uint32_t limit = options.max_concurrent_streams;
  return role == Role::kServer ? limit : std::min(limit, kMaxUpstreamResets);
}

}  // namespace

Connection::Connection(Transport& transport, Role role)
    : transport_(transport),
      reader_(role),
      budget_(options(), StreamLimit(options(), role)),
      sent_{StreamLimit(options(), role), budget_.initial_window()},
      role_(role) {
  transport_.SetHandler(*this, Protocol::kHttp2);
  if (role == Role::kClient) Output().Append(kClientPreface);
  sent_.Write(role, Output());
  transport_.ResumeInput();
}

Connection::~Connection() = default;

// Streams.

Stream& Connection::AddStream(uint32_t id) {
  highest_stream_ = id;
  ++open_streams_;
  return *(streams_[id] = std::make_unique<Stream>(*this, id));
}

Stream* Connection::Find(uint32_t id) const {
  const auto found = streams_.find(id);
  return found == streams_.end() ? nullptr : found->second.get();
}

std::vector<Stream*> Connection::AllStreams() const {
  std::vector<Stream*> all;
  all.reserve(streams_.size());
  for (const auto& [id, stream] : streams_) all.push_back(stream.get());
  std::ranges::sort(all, {}, &Stream::id);
  return all;
}

void Connection::Remove(Stream& stream) {
  transport_.io().loop.Retire(std::move(streams_.extract(stream.id()).mapped()));
  if (streams_.empty() && streams_.capacity() > kKeptStreamSlots) streams_.rehash(0);
  OnStreamRemoved();
}

// Input.

// Reading stops well after new streams have, so that it is only ever the peer's own doing.
size_t Connection::InputWanted() {
  input_paused_ = transport_.backlog() >
                  2 * options().write_coalesce_size + options().max_connection_buffer_size / 16;
  return input_paused_ ? 0 : Transport::kUnlimited;
}

// With other streams open, their frames should not wait behind a body.
uint64_t Connection::PromisedInput() {
  if (streams_.size() != 1) return 0;
  return std::min<uint64_t>(streams_.begin()->second->promised_input(), receive_window_.size());
}

void Connection::OnInput() {
  // A head a little over the limit gets its 431; only one far over it ends the connection.
  const size_t max_block_size =
      2 * transport_.io().options.http.max_header_bytes + kDefaultMaxFrameSize;
  Frame frame;
  while (transport_.open()) {
    const FrameReader::Result result = reader_.Next(transport_.input(), max_block_size, frame);
    if (result == FrameReader::Result::kNeedsInput) break;
    if (result == FrameReader::Result::kFailed) {
      if (reader_.error().code == ErrorCode::kEnhanceYourCalm) {
        transport_.io().limit_hits.Add(Limit::kMaxHeaderBytes);
      }
      return Fail(reader_.error());
    }
    OnFrame(frame);
  }
  while (!readable_.empty() && transport_.open()) readable_.PopFront().Read();
  if (!transport_.open()) return;
  // A peer that has not acknowledged our SETTINGS has the default windows, which may add up to
  // more.
  if (acknowledged_ == OwnSettings() && budget_.received() > options().max_connection_buffer_size) {
    transport_.io().limit_hits.Add(Limit::kMaxConnectionBufferSize);
    return Fail({ErrorCode::kEnhanceYourCalm, "DATA is over http2.max_connection_buffer_size"});
  }
  GrantWindow();
  if (!sendable_.empty() || !starved_.empty() || transport_.input_ended()) transport_.Flush();
  OnInputRead();
}

void Connection::OnFrame(const Frame& frame) {
  switch (frame.type) {
    case FrameType::kData:
      return OnData(frame);
    case FrameType::kHeaders:
      return OnHeaders(frame);
    case FrameType::kSettings:
      return OnSettings(frame);
    case FrameType::kGoaway:
      return OnGoaway(Read31(frame.payload));
    case FrameType::kPing:
      if ((frame.flags & kAck) == 0) WriteFrame(FrameType::kPing, kAck, 0, frame.payload, Output());
      return;
    default:
      return frame.stream == 0 ? OnWindowUpdate(Read31(frame.payload)) : OnStreamFrame(frame);
  }
}

void Connection::OnData(const Frame& frame) {
  if (IsIdle(frame.stream)) return Fail(kIdleStream);
  if (!receive_window_.Consume(frame.flow_size)) {
    return Fail({ErrorCode::kFlowControlError, "DATA exceeds the connection's window"});
  }
  if (Stream* stream = Find(frame.stream)) return stream->ReceiveData(transport_.input(), frame);
  transport_.input().Drop(frame.data_size);
  if (frame.stream > highest_reset_) WriteReset(frame.stream, ErrorCode::kStreamClosed);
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
  }

  // Even a block that is dropped changes the decoder's table.
  const Options::Http& http = transport_.io().options.http;
  HeadBuilder builder(stream != nullptr ? stream->expected_block() : HeadBuilder::Kind::kTrailers,
                      {http.max_header_bytes, http.max_headers});
  const bool decoded =
      decoder_.Decode(frame.payload, [&](std::string_view name, std::string_view value) {
        builder.Add(name, value, decoder_.never_indexed());
      });
  if (!decoded) return Fail({ErrorCode::kCompressionError, decoder_.error()});
  if (stream == nullptr) return;
  if (frame.stream_error) return stream->Reject(*frame.stream_error);
  stream->ReceiveBlock(builder, (frame.flags & kEndStream) != 0);
}

// PRIORITY, RST_STREAM or WINDOW_UPDATE.
void Connection::OnStreamFrame(const Frame& frame) {
  Stream* stream = Find(frame.stream);
  if (frame.type == FrameType::kPriority) {
    if (!frame.stream_error) return;
    // Neither an idle stream nor a closed one may be reset (§5.1).
    return stream != nullptr ? stream->Reject(*frame.stream_error) : Fail(*frame.stream_error);
  }
  if (IsIdle(frame.stream)) return Fail(kIdleStream);
  if (stream == nullptr) return;
  if (frame.type == FrameType::kWindowUpdate)
    return stream->ReceiveWindowUpdate(Read31(frame.payload));
  const auto code = static_cast<ErrorCode>(ReadNumber(frame.payload));
  OnReset(/*sent=*/false, code);
  stream->ReceiveReset(code);
}

void Connection::OnWindowUpdate(uint32_t increment) {
  if (increment == 0) return Fail({ErrorCode::kProtocolError, "WINDOW_UPDATE adds nothing"});
  send_window_ += increment;
  if (send_window_ > kMaxWindowSize) {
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

// Settings.

void Connection::OnSettings(const Frame& frame) {
  if ((frame.flags & kAck) != 0) return OnSettingsAck();
  PeerSettings settings = peer_;
  if (const std::optional<Error> error = settings.Apply(frame.payload, role_)) return Fail(*error);
  peer_spoke_ = true;
  AdoptPeerSettings(settings);
  if (transport_.open()) WriteFrame(FrameType::kSettings, kAck, 0, {}, Output());
}

void Connection::AdoptPeerSettings(const PeerSettings& settings) {
  const int64_t change = int64_t{settings.initial_window_size} - peer_.initial_window_size;
  peer_ = settings;
  encoder_.SetPeerMaxTableSize(settings.lowest_header_table_size);
  encoder_.SetPeerMaxTableSize(settings.header_table_size);
  if (change == 0) return;
  for (Stream* stream : AllStreams()) {
    if (!stream->ShiftSendWindow(change)) {
      return Fail({ErrorCode::kFlowControlError, "SETTINGS overflows a stream's window"});
    }
  }
}

// Until it has acknowledged ours, the peer may go by either the old settings or the new.
uint32_t Connection::initial_receive_window() const {
  return std::max(sent_.initial_window_size, acknowledged_.initial_window_size);
}

uint32_t Connection::stream_limit() const {
  return std::max(sent_.max_concurrent_streams, acknowledged_.max_concurrent_streams);
}

void Connection::OnSettingsAck() {
  awaits_ack_ = false;
  const int64_t before = initial_receive_window();
  acknowledged_ = sent_;
  ShiftReceiveWindows(initial_receive_window() - before);
  Reconfigure();
}

void Connection::Reconfigure() {
  if (!transport_.open()) return;
  const uint32_t streams = StreamLimit(options(), role_);
  budget_.Configure(options(), streams);
  const OwnSettings wanted = {streams, budget_.initial_window()};
  if (awaits_ack_ || wanted == sent_) return;
  const int64_t before = initial_receive_window();
  sent_ = wanted;
  sent_.Write(role_, Output());
  awaits_ack_ = true;
  ShiftReceiveWindows(initial_receive_window() - before);
}

void Connection::ShiftReceiveWindows(int64_t change) {
  if (change == 0) return;
  for (const auto& [id, stream] : streams_) stream->ShiftReceiveWindow(change);
}

// Output.

Chain& Connection::Output() {
  transport_.Flush(options().write_coalesce_size);
  return transport_.output();
}

bool Connection::output_congested() const {
  return transport_.backlog() >
         2 * options().write_coalesce_size + options().max_connection_buffer_size / 64;
}

void Connection::WriteHead(uint32_t id, const Head& head, bool end) {
  const std::string_view scheme = transport_.tls() != nullptr ? "https" : "http";
  WriteFieldBlock(id, EncodeHead(head, scheme, encoder_), end, Output());
}

void Connection::WriteReset(uint32_t id, ErrorCode code) {
  highest_reset_ = std::max(highest_reset_, id);
  WriteRstStream(id, code, Output());
  OnReset(/*sent=*/true, code);
}

void Connection::SendGoaway(uint32_t last_stream, const Error& reason) {
  goaway_stream_ = std::min(goaway_stream_, last_stream);
  WriteGoaway(goaway_stream_, reason, Output());
}

// What one more DATA frame may carry in the write that is being gathered.
size_t Connection::batch_room() const {
  const size_t taken = transport_.backlog() + kFrameHeaderSize;
  return options().write_coalesce_size - std::min<size_t>(options().write_coalesce_size, taken);
}

bool Connection::MayWriteAtOnce(size_t size) const {
  return sendable_.empty() && peer_spoke_ && std::cmp_less_equal(size, send_window_) &&
         size <= std::min<size_t>(batch_room(), peer_.max_frame_size);
}

// After `Upgrade: h2c` some clients have little room for frames until they have sent their preface.
void Connection::WriteData() {
  while (!sendable_.empty() && send_window_ > 0 && peer_spoke_ && transport_.open()) {
    if (batch_room() < kMinBatchRoom) {
      transport_.Flush(/*batch_size=*/0);
      if (batch_room() < kMinBatchRoom) return;
    }
    Stream& stream = sendable_.PopFront();
    // Larger frames would keep the other streams longer from their turns.
    const size_t limit = sendable_.empty() ? peer_.max_frame_size : kDefaultMaxFrameSize;
    stream.WriteData(std::min({batch_room(), limit, static_cast<size_t>(send_window_)}));
  }
}

void Connection::OnWritable() {
  WriteData();
  for (Stream& stream : starved_) stream.OfferCredit();
  if (input_paused_ && InputWanted() > 0) transport_.ResumeInput();
  if (transport_.input_ended() && IsStuck()) transport_.Shutdown();
}

// Whether data waits for window.
bool Connection::IsStuck() const {
  if (send_window_ > 0 && !sendable_.empty() && peer_spoke_) return false;
  return HasUnsentData();
}

bool Connection::HasUnsentData() const {
  return std::ranges::any_of(streams_, [](const auto& e) { return e.second->has_unsent_data(); });
}

// The end.

void Connection::Fail(const Error& error) {
  const bool server = role_ == Role::kServer;
  LogThrottled(server ? Severity::kInfo : Severity::kWarning, "HTTP/2 connection error",
               {{"side", kSideNames[server ? 0 : 1]}, {"error", error.cause}});
  SendGoaway(server ? highest_stream_ : 0, error);
  transport_.Shutdown();
  for (Stream* stream : AllStreams()) {
    stream->Abandon(server ? Failure::ClientGone(error.cause) : Failure::BadResponse(error.cause));
  }
}

void Connection::OnClosed() {
  for (Stream* stream : AllStreams()) stream->Abandon(LossOf(*stream));
  OnEnded();
}

}  // namespace outrider::http2
