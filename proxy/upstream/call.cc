#include "proxy/upstream/call.h"

#include <utility>

#include "proxy/http/upgrade.h"

namespace outrider::upstream {
namespace {

// For requests that the application says it did not process. One that may have been is repeated
// only once.
constexpr uint8_t kMaxRepeats = 5;

}  // namespace

Call::Call(const Options& options, Cluster& cluster, Head& request, size_t gather, Handler& handler)
    : options_(options),
      cluster_(cluster),
      request_(request),
      handler_(handler),
      gather_(gather),
      position_(cluster.turn++) {}

Call::~Call() {
  if (linked()) pool().Cancel(*this);
}

void Call::Start(bool end) {
  has_body_ = !end;
  ended_ = end;
  if (end || gather_ == 0) Dispatch(/*fresh=*/false);
}

void Call::SendData(Chain& from, size_t size, bool end) {
  ended_ = end;
  if (stream_ != nullptr) {
    if (body_.size() + size > options_.http.replay_buffer_size) ForgetBody();
    if (!whole_) return stream_->SendData(from, size, end);
  }
  Chain piece;
  piece.MoveFrom(from, size);
  if (stream_ != nullptr) {
    body_.ShareFrom(piece);
    return stream_->SendData(piece, size, end);
  }
  piece.Compact();
  body_.MoveFrom(piece);
  if (gather_ > 0 && (end || body_.size() >= gather_)) Dispatch(/*fresh=*/false);
}

void Call::SendTrailers(HeadPtr trailers) {
  ended_ = true;
  trailers_ = std::move(trailers);
  if (stream_ != nullptr) return stream_->SendTrailers(*trailers_);
  if (gather_ > 0) Dispatch(/*fresh=*/false);
}

size_t Call::Credit() {
  if (stream_ != nullptr) return stream_->Credit();
  return gather_ > 0 ? gather_ - body_.size() : 0;
}

void Call::Resume() {
  if (stream_ != nullptr) stream_->Resume();
}

void Call::Close(uint32_t reset_code) {
  if (linked()) pool().Cancel(*this);
  ForgetBody();
  if (stream_ != nullptr) std::exchange(stream_, nullptr)->Close(reset_code);
}

void Call::Dispatch(bool fresh) {
  gather_ = 0;
  if (ClientConnection* connection = pool().Acquire(*this, fresh)) Send(*connection);
}

void Call::Send(ClientConnection& connection) {
  if (!request_.upgrade().empty() && !connection.CanUpgrade(request_)) {
    // An h2c endpoint may speak no HTTP/1, and only a WebSocket cannot do without its upgrade.
    if (pool().endpoint().tls || IsWebSocket(request_)) {
      needs_http1_ = true;
      return Dispatch(/*fresh=*/false);
    }
    request_.control().upgrade = {};
  }
  if (request_.authority().empty() && !request_.Has(FieldId::kHost)) {
    request_.control().authority = request_.Store(pool().endpoint().url.authority);
  }
  stream_ = &connection.OpenStream(*this);
  stream_->SendHead(request_, !has_body_);
  if (has_body_) {
    Chain sent;
    sent.ShareFrom(body_);
    if (body_.size() > options_.http.replay_buffer_size) ForgetBody();
    if (!sent.empty() || (ended_ && !trailers_)) {
      stream_->SendData(sent, sent.size(), ended_ && !trailers_);
    }
    if (trailers_) stream_->SendTrailers(*trailers_);
  }
  handler_.OnDispatched();
}

void Call::ForgetBody() {
  whole_ = false;
  body_.Clear();
}

void Call::OnConnection(ClientConnection& connection) {
  Send(connection);
  if (!ended_) handler_.OnCredit();
}

void Call::OnConnectFailed(const Failure& failure) {
  if (++refusals_ >= cluster_.pools.size()) return handler_.OnFailure(failure);
  ++position_;
  Dispatch(/*fresh=*/false);
  if (!ended_) handler_.OnCredit();
}

void Call::OnHead(HeadPtr head, bool end) {
  ForgetBody();
  handler_.OnHead(std::move(head), end);
}

void Call::OnFailure(const Failure& failure) {
  if (!MayRepeat(failure)) return handler_.OnFailure(failure);
  std::exchange(stream_, nullptr)->Close();
  const bool stale = failure.reach == Failure::Reach::kStaleConnection;
  repeats_ = stale ? kMaxRepeats : repeats_ + 1;
  if (!stale) ++position_;
  Dispatch(/*fresh=*/stale);
  if (!ended_) handler_.OnCredit();
}

// RFC 9110 §9.2.2 and RFC 9113 §8.7.
bool Call::MayRepeat(const Failure& failure) const {
  if (!whole_ || repeats_ == kMaxRepeats) return false;
  return failure.reach == Failure::Reach::kNotProcessed ||
         (failure.reach == Failure::Reach::kStaleConnection && IsIdempotent(request_.method()));
}

}  // namespace outrider::upstream
