// An exchange from its request's head to the route's action.

#include <chrono>
#include <utility>

#include "proxy/http/own_response.h"
#include "proxy/http/upgrade.h"
#include "proxy/route/caller_guard.h"
#include "proxy/route/exchange.h"
#include "proxy/route/filters.h"
#include "proxy/route/forwarding.h"
#include "proxy/route/local_reply.h"
#include "proxy/route/path.h"
#include "proxy/route/route_index.h"
#include "proxy/route/tcp_listeners.h"

namespace outrider {
namespace {

// A grpc-timeout that is out by less passes as it came.
constexpr Duration kTimeoutPrecision = std::chrono::milliseconds(1);

bool NamesThisMachine(std::string_view authority) {
  const std::string_view host = HostOf(authority);
  return IsLocalhost(host) || host == "[::1]" || (host.starts_with("127.") && IsIpAddress(host));
}

// Whether some application could follow a ".." out of the prefix that the route puts in front.
bool MayLeaveNewPrefix(const RouteConfig& route, std::string_view path) {
  if (route.rewritten_path.kind != PathModifier::Kind::kPrefix || IsPlainPath(path)) return false;
  const std::string rest = PathBelow(route.path_prefix, path);
  const unsigned all = ReadingsOf(rest) & ~unsigned{kKeepsDots};
  for (unsigned reading = all; reading != 0; reading = (reading - 1) & all) {
    if (NormalizePath(rest, reading) != NormalizePath(rest, reading | kKeepsDots)) return true;
  }
  return false;
}

}  // namespace

void Exchange::OnHead(HeadPtr head, bool end) {
  request_ = std::move(head);
  authority_ = request_->control().authority;
  target_ = request_->control().target;
  request_ended_ = end;
  grpc_ = IsGrpc(*request_);
  if (!end && IsWebSocket(*request_)) request_->control().upgrade = {};  // RFC 6455 §4.1.
  if (const std::optional<Failure> failure = Admit()) return OnFailure(*failure);

  const RouteConfig& config = route_->config;
  if (config.redirect) return Redirect();
  if (const std::optional<DirectResponse>& direct = config.direct_response) {
    const std::string_view type = direct->content_type;
    return Reply(*NewResponse(direct->status, type.empty() ? kPlainText : type), direct->body);
  }
  if (!config.files && !CountDownMaxForwards(*request_)) return AnswerAsLastHop();
  config.files ? ServeFile() : Forward();
  responder_->SendHead(*request_, end);
  OnProgress();
}

// Why the listener takes nothing from this client, whatever it asks for.
std::optional<Failure> Exchange::AdmitCaller() const {
  if (context_.awaits_policies) {
    return Failure{ErrorType::kDestinationUnavailable, 503,
                   "the proxy has yet to get its policies from the controller"};
  }
  return CheckCaller(*routes_, client_.transport().tls());
}

void Exchange::RecheckCaller(const RouteTable& routes) {
  const std::optional<Failure> refusal = outrider::RecheckCaller(
      routes, route_ != nullptr ? route_->stats.get() : nullptr, client_.transport().tls());
  if (refusal) OnFailure(*refusal);
}

// Finds the route, or why the request may not go on.
std::optional<Failure> Exchange::Admit() {
  if (const std::optional<Failure> refusal = AdmitCaller()) return refusal;
  if (HasLooped(*request_, routes_->pseudonym)) {
    return Failure{ErrorType::kProxyLoopDetected, 502, "the request has come back to this proxy"};
  }
  PeerAddress::TextBuffer buffer;
  const tls::Session* tls = client_.transport().tls();
  const Sender sender = {.address = client_.peer().Host(buffer),
                         .identity = tls != nullptr ? tls->client_identity() : "",
                         .tls = tls != nullptr};
  // To whoever is called, the application's loopback address would only mislead.
  AddForwardingFields(
      *request_, sender,
      routes_->outbound() ? ForwardedHeaders::kOff : options().http.forwarded_headers,
      routes_->pseudonym);

  const size_t position = routes_->index->Find(*request_);
  if (position == RouteIndex::kNone) {
    return Failure{ErrorType::kDestinationNotFound, 404, "no route matches the request"};
  }
  if (position == RouteIndex::kAmbiguous) {
    return Failure::BadRequest("the path can be read as belonging to more than one route");
  }
  route_ = &routes_->routes[position];
  if (MayLeaveNewPrefix(route_->config, request_->path())) {
    return Failure::BadRequest("the path can be read as leaving the rewritten prefix");
  }
  if (const std::optional<Failure> refusal = CheckCaller(route_->config, tls)) return refusal;
  context_.io.memory.Review();
  if (context_.io.memory.tight()) return Failure::ShortOfMemory();
  return CheckBodySize(request_->control().content_length.value_or(0));
}

void Exchange::Redirect() {
  const RouteConfig& config = route_->config;
  if (request_->authority().empty() && config.redirect->hostname.empty()) {
    return OnFailure(Failure::BadRequest("the request names no host to redirect it to"));
  }
  const bool secure = client_.transport().tls() != nullptr ||
                      ListContains(request_->Value(FieldId::kXForwardedProto), "https");
  const HeadPtr head = NewResponse(config.redirect->status);
  head->Add("Location", LocationOf(config, *request_, secure ? "https" : "http"));
  Reply(*head, "");
}

void Exchange::Reply(Head& head, std::string_view body) {
  ModifyFields(route_->config.response_headers, head);
  status_ = head.status();
  if (grpc_) grpc_status_ = GrpcStatusOfAnswer(head);
  response_bytes_ = SendResponse(stream_, head, body, request_->method() == "HEAD");
  Finish(nullptr);
}

// A TRACE is reflected without its fields, which may hold credentials (RFC 9110 §9.3.8).
void Exchange::AnswerAsLastHop() {
  if (request_->method() != "TRACE") return Reply(*NewDatedResponse(200), "");
  Reply(*NewResponse(200, "message/http"),
        std::string("TRACE ").append(request_->target()).append(" HTTP/1.1\r\n\r\n"));
}

void Exchange::ServeFile() {
  const RouteConfig& config = route_->config;
  if (!IsPlainPath(request_->path())) {
    const PathModifier respell = {PathModifier::Kind::kPrefix, config.path_prefix};
    request_->control().target = request_->Store(ModifyTarget(respell, config, *request_));
  }
  request_->control().upgrade = {};
  file_ = std::make_unique<files::Response>(context_.file_cache, *config.files, config.path_prefix,
                                            response_handler_);
  responder_ = file_.get();
}

void Exchange::Forward() {
  const RouteConfig& config = route_->config;
  Rewrite(config, *request_);
  if (!request_->upgrade().empty() && IsWebSocket(*request_)) {
    deflate_offer_ = websocket::TakeDeflateOffer(*request_, options().websocket);
  }
  takes_endpoints_host_ = request_->authority().empty()
                              ? !request_->Has(FieldId::kHost)
                              : routes_->outbound() && config.rewritten_host.empty() &&
                                    NamesThisMachine(request_->authority());
  if (config.timeout != Duration::zero()) deadline_ = began_ + config.timeout;
  if (const std::optional<Duration> timeout = grpc_ ? GrpcTimeoutOf(*request_) : std::nullopt) {
    deadline_is_clients_ = began_ + *timeout <= deadline_;
    if (deadline_is_clients_) deadline_ = began_ + *timeout;
  }
  awaits_continue_ = !request_ended_ && request_->ExpectsContinue();
  // A gRPC stream may wait for an answer before it sends more.
  const size_t gather = request_ended_ || grpc_ ? 0 : options().http.request_buffer_size;
  if (gather > 0 && awaits_continue_) InviteBody();
  // An HTTP/1 client that has signed in stays so for its later requests, which say nothing of it.
  const bool signs_in = upstream::SignsInConnection(*request_);
  upstream::Affinity* affinity = signs_in || request_->control().version != HttpVersion::k2
                                     ? client_.affinity(/*create=*/signs_in)
                                     : nullptr;
  upstream::Cluster* signed_in_at = affinity != nullptr ? route_->ClusterIn(*affinity) : nullptr;
  responder_ = &call_.emplace(signed_in_at != nullptr ? *signed_in_at : route_->NextCluster(),
                              config.retry, *request_, gather, response_handler_);
  if (signs_in || signed_in_at != nullptr) call_->KeepPrivate(*affinity);
}

// The application will not see the head until the body is here, so it cannot ask for it.
void Exchange::InviteBody() {
  request_->Remove(FieldId::kExpect);
  awaits_continue_ = false;
  const HeadPtr head = Head::New();
  head->control().status = 100;
  stream_.SendHead(*head, /*end=*/false);
}

// What differs from one try to the next.
void Exchange::AddressTo(const upstream::Endpoint& endpoint, bool http2) {
  // HTTP/2 has no way to name an empty host (RFC 9113 §8.3.1).
  takes_endpoints_host_ = takes_endpoints_host_ || (http2 && request_->authority().empty());
  if (takes_endpoints_host_)
    request_->control().authority = request_->Store(endpoint.url.authority);
  if (!grpc_ || deadline_ == kNever) return;
  if (!deadline_is_clients_ || loop().now() - began_ >= kTimeoutPrecision) {
    SetGrpcTimeout(*request_, deadline_ - loop().now());
  }
}

void Exchange::ConnectTcp(const Address& local) {
  tcp_ = true;
  request_ = Head::New();
  request_ended_ = true;
  route_ = &routes_->routes.front();
  stream_.Switch(*this, Protocol::kTcp);
  if (const std::optional<Failure> refusal = AdmitCaller()) return OnFailure(*refusal);
  upstream::Cluster& cluster = route_->NextCluster();
  if (routes_->tcp_listeners->LeadBack(local, cluster)) {
    return OnFailure(
        {ErrorType::kProxyLoopDetected, 502, "an endpoint leads back to the listener"});
  }
  // The call is not the `responder_`, so nothing is read until the tunnel is open.
  call_.emplace(cluster, route_->config.retry, *request_, /*gather=*/0, response_handler_)
      .SendHead(*request_, /*end=*/true);
}

}  // namespace outrider
