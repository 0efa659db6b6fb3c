#include "proxy/server/application_call.h"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "proxy/http/named_fields.h"
#include "proxy/upstream/grpc.h"
#include "proxy/upstream/grpc_health.h"

namespace outrider::server {
namespace {

// The kubelet's own limits.
constexpr size_t kMaxProbeBody = 10 << 10;
constexpr int kMaxProbeRequests = 10;

bool IsRedirect(uint16_t status) {
  return (status >= 301 && status <= 303) || status == 307 || status == 308;
}

// As Go sends a name: X-Api-Key.
std::string Capitalized(std::string name) {
  for (size_t i = 0; i < name.size(); ++i) {
    const char c = ToLower(name[i]);
    const bool begins = i == 0 || name[i - 1] == '-';
    name[i] = begins && c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  }
  return name;
}

}  // namespace

ApplicationCall::ApplicationCall(IoContext& io, const KubeletCall& call, const Ip& pod,
                                 std::string user_agent, Done done)
    : io_(io),
      call_(call),
      pod_(pod),
      user_agent_(std::move(user_agent)),
      done_(std::move(done)),
      url_(ProbeUrl::Of(call.kind == KubeletCall::Kind::kHttps, call.port, call.path)),
      timer_(io.loop.timers(), Callback::To<&ApplicationCall::OnTimeout>(this)) {
  timer_.Set(io.loop.now() + call.timeout);
  Dial();
}

void ApplicationCall::Dial() {
  HangUp();
  const PeerAddress address(pod_, url_.port);
  discovery::Destination destination = {.text = address.ToString()};
  if (call_.kind == KubeletCall::Kind::kGrpc) destination.url.scheme = EndpointUrl::Scheme::kH2c;
  if (url_.tls) {
    static const auto& credentials = *new auto(tls::ClientCredentials::Unverifying());
    if (credentials == nullptr) return timer_.Set(io_.loop.now());
    destination.url.scheme = EndpointUrl::Scheme::kHttps;
    destination.tls = credentials;
    destination.server_name = pod_.ToString();
  }
  pool_ = std::make_unique<upstream::Pool>(
      io_,
      std::make_shared<discovery::Endpoint>(destination, std::vector{address.ToAddress()},
                                            /*workers=*/0, discovery::Endpoint::Check::kPassing),
      /*observer=*/nullptr);
  pool_->SetTerms(
      {.connect_timeout = call_.timeout, .bytes_only = call_.kind == KubeletCall::Kind::kTcp});
  pool_->Acquire(*this, /*fresh=*/true);  // A new pool has none to give at once.
}

// Null if a declared field cannot be sent, which fails the kubelet's own probe too.
HeadPtr ApplicationCall::NewRequest() const {
  const bool grpc = call_.kind == KubeletCall::Kind::kGrpc;
  HeadPtr head = Head::New();
  std::string host = PeerAddress(pod_, url_.port).ToString();
  bool has_accept = grpc;
  for (const auto& [name, value] : call_.headers) {
    const FieldId id = IdentifyField(name);
    if (!IsToken(name) || !IsFieldValue(value)) return nullptr;
    const bool is_accept = EqualsIgnoringCase(name, "accept");
    has_accept = has_accept || is_accept;
    if (id == FieldId::kHost) {
      if (url_.keeps_host && !value.empty()) host = value;
    } else if (!IsHopByHop(id) && id != FieldId::kContentLength && !(is_accept && value.empty()) &&
               !(fell_back_ && id == FieldId::kAuthorization)) {
      head->Add(Capitalized(name), TrimBlanks(value));
    }
  }
  if (!ValueOf(*head, "user-agent")) head->Add("User-Agent", user_agent_);
  if (!has_accept) head->Add("Accept", "*/*");
  if (grpc) head->Add("Content-Type", "application/grpc");
  Head::Control& control = head->control();
  control.method = head->Store(grpc ? "POST" : "GET");
  control.target = head->Store(grpc ? upstream::kGrpcHealthPath : url_.target);
  control.authority = head->Store(host);
  control.accepts_trailers = grpc;
  return head;
}

void ApplicationCall::OnConnection(ClientConnection& connection) {
  if (call_.kind == KubeletCall::Kind::kTcp) return Conclude({true, 200, ""});
  const HeadPtr head = NewRequest();
  if (head == nullptr) return Conclude({false, 502, "one of its httpHeaders is not valid"});
  const bool grpc = call_.kind == KubeletCall::Kind::kGrpc;
  ++requests_;
  stream_ = &connection.OpenStream(*this);
  stream_->SendHead(*head, /*end=*/!grpc);
  if (!grpc) return;
  Chain message(upstream::GrpcHealthRequest(call_.path));
  stream_->SendData(message, message.size(), /*end=*/true);
}

// The kubelet tries a hook, but not a probe, again in clear if the server does not speak TLS.
void ApplicationCall::OnConnectFailed(const Failure& failure) {
  if (call_.role == KubeletCall::Role::kProbe || failure.type != ErrorType::kTlsProtocolError) {
    return OnFailure(failure);
  }
  url_.tls = false;
  fell_back_ = true;
  Dial();
}

size_t ApplicationCall::Wanted() { return kMaxProbeBody; }

void ApplicationCall::OnHead(HeadPtr head, bool end) {
  if (head->interim()) return;
  status_ = head->status();
  const std::string_view location = ValueOf(*head, "location").value_or("");
  if (call_.kind != KubeletCall::Kind::kGrpc && IsRedirect(status_) && !location.empty()) {
    if (std::optional<ProbeUrl> next = url_.Follow(location, pod_)) {
      if (requests_ == kMaxProbeRequests) return Conclude({false, 502, "it redirects endlessly"});
      url_ = *std::move(next);
      return Dial();
    }
  }
  if (end) OnTrailers(std::move(head));
}

void ApplicationCall::OnData(Chain& from, size_t size, bool end) {
  const size_t before = body_.size();
  body_.resize(std::min(before + size, kMaxProbeBody));
  from.CopyTo(std::span(body_).subspan(before));
  from.Drop(size);
  if (end || body_.size() == kMaxProbeBody) OnTrailers(Head::New());
}

void ApplicationCall::OnTrailers(HeadPtr trailers) {
  if (status_ >= 400) return Conclude({true, status_, "it answered " + std::to_string(status_)});
  if (call_.kind == KubeletCall::Kind::kGrpc) {
    if (const uint8_t code = GrpcStatusIn(*trailers).value_or(kGrpcUnknown); code != kGrpcOk) {
      return Conclude({true, 503, "it answered grpc-status " + std::to_string(code)});
    }
    if (!upstream::SaysServing(body_)) return Conclude({true, 503, "it is not serving"});
  }
  Conclude({true, 200, ""});
}

void ApplicationCall::HangUp() {
  if (!pool_) return;
  pool_->Cancel(*this);
  io_.loop.Retire(std::move(pool_));  // First, so that it outlasts what the stream retires.
  if (stream_ != nullptr) std::exchange(stream_, nullptr)->Close();
}

void ApplicationCall::Stop() {
  timer_.Cancel();
  HangUp();
}

void ApplicationCall::Conclude(const Result& result) {
  Stop();
  done_(result);
}

}  // namespace outrider::server
