#include "proxy/http2/connection.h"

#include <algorithm>
#include <utility>

#include "proxy/http2/frame_writer.h"
#include "proxy/http2/head_encoding.h"
#include "proxy/log/log.h"

namespace outrider::http2 {
namespace {

// A batch with less room than this is full.
constexpr size_t kMinBatchRoom = 256;

// An idle connection keeps a table of streams no larger than this.
constexpr size_t kKeptStreamSlots = 127;

uint32_t FirstWindowOf(const BufferLender& lender) {
  return static_cast<uint32_t>(std::min<size_t>(lender.first_window(), kDefaultWindowSize));
}

}  // namespace

Connection::Connection(Transport& transport, Role role)
    : transport_(transport),
      role_(role),
      reader_(role),
      budget_(options(), own_stream_limit(), lender().first_window()),
      wake_timer_(transport.io().loop.timers(), Callback::To<&Connection::OnWake>(this)),
      sent_{own_stream_limit(), budget_.initial_window()},
      first_window_(FirstWindowOf(lender())) {
  transport_.SetHandler(*this, Protocol::kHttp2);
  if (role == Role::kClient) Output().Append(kClientPreface);
  sent_.Write(role, Output());
  transport_.ResumeInput();
}

Connection::~Connection() = default;

// Streams.

Stream& Connection::AddStream(uint32_t id) {
  if (first_window_ != FirstWindowOf(lender())) Reconfigure();
  highest_stream_ = id;
  ++open_streams_;
  ++counted_streams_;
  guard_.OnStreamOpened();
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

void Connection::WakeBy(MonotonicTime time) {
  if (time < wake_timer_.deadline()) wake_timer_.Set(time);
}

void Connection::OnWake() {
  if (!transport_.open()) return;
  for (Stream* stream : AllStreams()) stream->OnWake();
  transport_.Flush();
}

// Settings.

void Connection::OnSettings(const Frame& frame) {
  const bool ack = (frame.flags & kAck) != 0;
  if (ack ? !awaits_ack_ : peer_spoke_) Count(FloodGuard::Waste::kFrame);
  if (ack) return OnSettingsAck();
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

uint32_t Connection::own_stream_limit() const {
  const uint32_t limit = options().max_concurrent_streams;
  return role_ == Role::kServer ? limit : std::min(limit, kMaxUpstreamResets);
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
  const uint32_t streams = own_stream_limit();
  first_window_ = FirstWindowOf(lender());
  budget_.Configure(options(), streams, first_window_);
  const OwnSettings wanted = {streams, budget_.initial_window()};
  if (awaits_ack_ || wanted == sent_) return;
  const int64_t before = initial_receive_window();
  sent_ = wanted;
  sent_.Write(role_, Output());
  awaits_ack_ = true;
  ShiftReceiveWindows(initial_receive_window() - before);
}

void Connection::RequestAcknowledgement() {
  if (!std::exchange(awaits_ack_, true)) WriteFrame(FrameType::kSettings, 0, 0, {}, Output());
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
  const Stream* stream = Find(id);
  guard_.OnResetSent(stream != nullptr ? stream->receive_window() : initial_receive_window());
  WriteRstStream(id, code, Output());
  OnReset(/*sent=*/true, code);
}

void Connection::SendGoaway(uint32_t last_stream, const Error& reason) {
  goaway_stream_ = std::min(goaway_stream_, last_stream);
  WriteGoaway(goaway_stream_, reason, Output());
}

size_t Connection::batch_size() const {
  return std::min<size_t>(options().write_coalesce_size, transport_.queue_limit());
}

// What one more DATA frame may carry in the write that is being gathered.
size_t Connection::batch_room() const {
  return Excess(batch_size(), transport_.backlog() + kFrameHeaderSize);
}

bool Connection::Grant(SendWindow& window, int64_t change) {
  return window.Grant(change, options().stream_window_data_threshold, now());
}

// If it holds data back from a window that is not empty, `OnWake` will come.
bool Connection::MaySend(SendWindow& window, size_t queued) {
  if (window.Allows(queued)) return true;
  if (window.size() <= 0) return false;
  if (now() < window.patience_end()) {
    WakeBy(window.patience_end());
    return false;
  }
  if (window.GiveUpWaiting()) transport_.CountHit(Limit::kStreamWindowDataThreshold);
  return true;
}

bool Connection::MayWriteAtOnce(size_t size) const {
  return sendable_.empty() && peer_spoke_ && std::cmp_less_equal(size, send_window_.size()) &&
         size <= std::min<size_t>(batch_room(), peer_.max_frame_size);
}

// The window, unless the socket is taking nothing.
size_t Connection::sendable_now() const {
  if (batch_room() < kMinBatchRoom) return 0;
  return std::min<size_t>(send_window_.size(), transport_.queue_limit());
}

// After `Upgrade: h2c` some clients have little room for frames until they have sent their preface.
void Connection::WriteData() {
  while (!sendable_.empty() && peer_spoke_ && transport_.open() &&
         MaySend(send_window_, sendable_.front().unsent_size())) {
    if (batch_room() < kMinBatchRoom) {
      transport_.Flush(/*batch_size=*/0);
      if (batch_room() < kMinBatchRoom) return;
    }
    Stream& stream = sendable_.PopFront();
    // Larger frames would keep the other streams longer from their turns.
    const size_t limit = sendable_.empty() ? peer_.max_frame_size : kDefaultMaxFrameSize;
    stream.WriteData(std::min({batch_room(), limit, static_cast<size_t>(send_window_.size())}));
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
  if (send_window_.size() > 0 && !sendable_.empty() && peer_spoke_) return false;
  return HasUnsentData();
}

bool Connection::HasUnsentData() const {
  return std::ranges::any_of(streams_, [](const auto& e) { return e.second->unsent_size() > 0; });
}

// The end.

void Connection::Abort(const Error& error) {
  const bool server = role_ == Role::kServer;
  LogThrottled(server ? Severity::kInfo : Severity::kWarning, "HTTP/2 connection error",
               {{"side", kSideNames[server ? 0 : 1]}, {"error", error.cause}});
  SendGoaway(server ? highest_stream_ : 0, error);
  transport_.Shutdown();
}

void Connection::Fail(const Error& error) {
  Abort(error);
  const bool server = role_ == Role::kServer;
  for (Stream* stream : AllStreams()) {
    stream->Abandon(server ? Failure::ClientGone(error.cause) : Failure::BadResponse(error.cause));
  }
}

void Connection::OnClosed() {
  wake_timer_.Cancel();
  for (Stream* stream : AllStreams()) stream->Abandon(LossOf(*stream));
  OnEnded();
}

}  // namespace outrider::http2
