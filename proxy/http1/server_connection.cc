#include "proxy/http1/server_connection.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "proxy/buffer/free_list.h"
#include "proxy/http1/message_stream.h"
#include "proxy/tunnel/byte_connections.h"

namespace outrider::http1 {
namespace {

// A request may be on the wire when a drain finds its connection idle.
constexpr Duration kIdleGrace = std::chrono::seconds(1);

// How long the rest of a body is read and dropped, after its answer, to keep the connection.
constexpr Duration kDiscardTimeout = std::chrono::seconds(30);

// A half-close costs the application's connection, so a quick answer is given time to come first.
constexpr Duration kHalfCloseDelay = std::chrono::milliseconds(50);

// A client that has half-closed is asked whether it is still there after this time, and then at
// intervals that double that many times.
constexpr Duration kFirstDepartureCheck = std::chrono::seconds(1);
constexpr int kMaxDepartureDoublings = 6;

// RFC 9112 §2.2.
void DropEmptyLines(Chain& input) {
  while (!input.empty() && (input.front().front() == '\n' || input.front().starts_with("\r\n"))) {
    input.Drop(1);
  }
}

}  // namespace

class ServerConnection::Request final : public MessageStream, public FreeListed<Request> {
 public:
  explicit Request(ServerConnection& connection)
      : MessageStream(connection.transport_, MessageKind::kRequest), connection_(connection) {
    if (connection.manner_ != Manner::kProxy) reader_.KeepVerbatim();
  }

  void SendHead(const Head& head, bool end) override {
    if (head.status() == 100) awaits_continue_ = false;
    // A client may never send the rest of a body that has been refused, or not yet invited.
    const bool body_in_doubt = !reader_.done() && (head.status() >= 300 || awaits_continue_);
    const bool passes_close = connection_.manner_ == Manner::kVerbatim && head.control().closes;
    if (!head.interim() &&
        (body_in_doubt || passes_close || connection_.drain_stage_ != DrainStage::kNone)) {
      keep_alive_ = false;
    }
    writer_.WriteResponse(head, end, keep_alive_, asker_, transport_.output());
    if (writer_.ends_with_close()) {
      keep_alive_ = false;
      transport_.ResetUnlessEnded();
    }
    Flush();
  }

  void Close(uint32_t /*reset_code*/) override {
    handler_ = nullptr;
    closed_ = true;
    connection_.OnRequestClosed();
  }

  Stream& Switch(Stream::Handler& next, Protocol protocol) override {
    handler_ = nullptr;
    closed_ = true;
    auto bytes = std::make_unique<ByteServerConnection>(transport_, connection_.host_);
    Stream& stream = bytes->Switch(next, protocol);
    connection_.host_.OnSwitched(std::move(bytes));
    return stream;
  }

  void Fail(const Failure& failure) override {
    keep_alive_ = false;
    if (!closed_) {
      if (handler_ == nullptr) Accept();
      MessageStream::Fail(failure);
    } else if (connection_.request_.get() == this) {
      connection_.OnRequestClosed();
    }
  }

  // For a client that has closed its sending side, which looks the same whether it has left or is
  // waiting. Returns the time until the next call.
  Duration FollowHalfClose() {
    if (half_close_steps_ == 0) {
      handler_->OnHalfClose();
    } else if (handler_->HasPassedOn() && transport_.backlog() == 0) {
      writer_.WriteAhead(transport_.output());
      Flush();
    }
    half_close_steps_ = std::min(half_close_steps_ + 1, kMaxDepartureDoublings + 1);
    return kFirstDepartureCheck * (1 << (half_close_steps_ - 1));
  }

  bool keep_alive() const { return keep_alive_; }
  // Whether it has been read, and whatever follows it can only be another request.
  bool read_whole() const { return reader_.done() && !offers_upgrade_; }
  bool accepted() const { return owned_handler_ != nullptr; }

 private:
  void OnHeadRead(HeadPtr head, bool end) override {
    connection_.timer_.Cancel();
    const Envelope& envelope = reader_.envelope();
    if (end && envelope.h2c_settings && connection_.drain_stage_ == DrainStage::kNone &&
        connection_.host_.UpgradeToHttp2(head, head->View(*envelope.h2c_settings))) {
      closed_ = true;
      return;
    }
    const bool relayed = connection_.manner_ == Manner::kRelayed;
    keep_alive_ = relayed || envelope.keep_alive;
    awaits_continue_ = head->ExpectsContinue();
    offers_upgrade_ = !head->upgrade().empty();
    asker_ = {relayed ? HttpVersion::k11 : head->control().version, head->method() == "HEAD"};
    Accept();
    handler_->OnHead(std::move(head), end);
  }

  size_t extra_credit() const override { return transport_.io().options.http.response_buffer_size; }

  void Accept() {
    owned_handler_ = connection_.host_.Accept(*this);
    handler_ = owned_handler_.get();
  }

  ServerConnection& connection_;
  std::unique_ptr<Stream::Handler> owned_handler_;
  MessageWriter::Asker asker_;
  uint8_t half_close_steps_ = 0;
  bool keep_alive_ = false;
  bool awaits_continue_ = false;
  bool offers_upgrade_ = false;
};

ServerConnection::ServerConnection(Transport& transport, Host& host, Manner manner)
    : transport_(transport),
      host_(host),
      timer_(transport.io().loop.timers(), Callback::To<&ServerConnection::OnTimeout>(this)),
      manner_(manner) {
  transport_.SetHandler(*this, Protocol::kHttp1);
  WaitForRequest();
}

ServerConnection::~ServerConnection() = default;

void ServerConnection::Refuse(const Failure& failure) {
  request_ = std::make_unique<Request>(*this);
  request_->Fail(failure);
}

void ServerConnection::Drain(DrainStage stage) {
  const bool was_closing = std::exchange(drain_stage_, stage) == DrainStage::kClosing;
  if (!request_ && was_closing != (stage == DrainStage::kClosing)) WaitForRequest();
}

std::optional<Duration> ServerConnection::TimeAllowed(DrainStage stage) const {
  if (stage != DrainStage::kClosing) return std::nullopt;
  return transport_.io().options.http1.shutdown_timeout;
}

void ServerConnection::Cut() {
  if (request_) request_->Fail(Failure::CutByDrain());
  transport_.Shutdown();
}

void ServerConnection::VisitHoldings(absl::FunctionRef<void(uint32_t, size_t)> visit) const {
  visit(1, transport_.held() + (request_ ? request_->held_besides_transport() : 0));
}

void ServerConnection::Shed(uint32_t /*stream*/) {
  const bool unanswered = request_ && !request_->writer().begun() && transport_.backlog() == 0;
  if (request_ && !request_->closed()) {
    request_->Fail(Failure::ShortOfMemory());
  } else {
    transport_.CountHit(Limit::kMemoryLimit);
  }
  if (!unanswered) transport_.Reset();
}

void ServerConnection::OnOptionsChanged() {
  if (!request_ && drain_stage_ != DrainStage::kClosing) {
    timer_.Set(idle_since_ + transport_.io().options.http.idle_timeout);
  }
}

size_t ServerConnection::open_requests() const {
  return (request_ && !request_->closed()) || transport_.backlog() > 0 ? 1 : 0;
}

size_t ServerConnection::InputWanted() {
  if (request_) return request_->InputWanted();
  return MayBeginRequest() ? Transport::kUnlimited : 0;
}

uint64_t ServerConnection::PromisedInput() {
  return request_ ? request_->reader().unframed_bytes() : 0;
}

bool ServerConnection::AwaitsHead() { return !request_ || request_->reader().in_head(); }

uint64_t ServerConnection::PipeableInput() { return request_ ? request_->PipeableInput() : 0; }

// A client that pipelines requests and reads no answers is not served further.
bool ServerConnection::MayBeginRequest() const {
  return transport_.backlog() < Transport::kMaxQueuedOutput;
}

void ServerConnection::OnInput() {
  const bool begins = !request_;
  if (begins) {
    DropEmptyLines(transport_.input());
    if (transport_.input().empty()) {
      if (transport_.input_ended()) transport_.Shutdown();
      return;
    }
    if (!MayBeginRequest()) return;
    request_ = std::make_unique<Request>(*this);
  }
  const Request* request = request_.get();
  request_->Read(transport_.input_ended());
  if (request_.get() != request) return;
  // Some clients send an empty line behind a body, which would hide that they have left.
  if (request_->read_whole()) DropEmptyLines(transport_.input());
  if (begins && request_->reader().in_head()) {
    SetTimeout(transport_.io().options.http.head_timeout);
  } else if (request_->closed() && request_->accepted() && request_->reader().done()) {
    EndRequest();
  } else if (IsHalfClosed() && !timer_.armed()) {
    SetTimeout(kHalfCloseDelay);
  }
}

// Whether the input has ended behind the request that is being served.
bool ServerConnection::IsHalfClosed() const {
  return transport_.input_ended() && transport_.input().empty() && !request_->closed() &&
         request_->reader().done();
}

void ServerConnection::OnWritable() {
  if (request_) {
    request_->OnWritable();
  } else if (transport_.has_news() && MayBeginRequest()) {
    transport_.ResumeInput();
  }
}

void ServerConnection::OnClosed() {
  if (request_ && request_->accepted()) {
    request_->Fail(Failure::ClientLost(/*stalled=*/transport_.error() == ETIMEDOUT));
  }
  timer_.Cancel();
  host_.OnConnectionClosed();
}

void ServerConnection::OnRequestClosed() {
  const MessageWriter& writer = request_->writer();
  if (!writer.done() && writer.ends_with_close()) {
    // An orderly close would mark this body as complete.
    transport_.Reset();
  } else if (!writer.done() || !request_->keep_alive()) {
    transport_.Shutdown();
  } else if (!request_->reader().done()) {
    SetTimeout(kDiscardTimeout);
    return transport_.ResumeInput();
  }
  EndRequest();
}

void ServerConnection::EndRequest() {
  transport_.io().loop.Retire(std::move(request_));
  WaitForRequest();
}

void ServerConnection::WaitForRequest() {
  if (!transport_.open()) return timer_.Cancel();
  const Options& options = transport_.io().options;
  idle_since_ = transport_.io().loop.now();
  SetTimeout(drain_stage_ == DrainStage::kClosing ? std::min(kIdleGrace, options.http.idle_timeout)
                                                  : options.http.idle_timeout);
  if (transport_.has_news()) transport_.ResumeInput();
}

void ServerConnection::OnTimeout() {
  if (!request_) {
    // A request that came with this turn's poll has not been read yet.
    if (transport_.has_news() && MayBeginRequest()) return SetTimeout(kIdleGrace);
    return transport_.Shutdown();
  }
  if (IsHalfClosed()) return SetTimeout(request_->FollowHalfClose());
  request_->Fail(Failure::SlowHead());
}

void ServerConnection::SetTimeout(Duration timeout) {
  timer_.Set(transport_.io().loop.now() + timeout);
}

}  // namespace outrider::http1
