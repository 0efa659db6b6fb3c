#include "control/control_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <chrono>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"
#include "api/control.grpc.pb.h"
#include "control/config/wording.h"
#include "control/grpc_setup.h"
#include "proxy/net/socket.h"
#include "proxy/tls/credentials.h"

namespace outrider {
namespace {

// Each call in progress holds a thread. One more call gets RESOURCE_EXHAUSTED.
constexpr int kMaxCalls = 128;
constexpr int kMaxRequestBytes = 8 << 20;
constexpr size_t kMaxUserBytes = 256;
constexpr unsigned kTlsRefreshSeconds = 1;

// Long enough for a Drain call to send its last message.
constexpr std::chrono::milliseconds kShutdownGrace{500};

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

template <typename Response>
grpc::Status Reply(absl::StatusOr<Response> result, Response* response) {
  if (!result.ok()) return ToGrpc(result.status());
  *response = *std::move(result);
  return grpc::Status::OK;
}

Author AuthorOf(const grpc::ServerContext& context) {
  Author author = {.source = "control",
                   .by = absl::StrReplaceAll(
                       context.peer(), {{"ipv4:", ""}, {"ipv6:", ""}, {"%5B", "["}, {"%5D", "]"}})};
  // A certificate's first alternative name, or its common name if it has none.
  const std::vector<grpc::string_ref> names = context.auth_context()->GetPeerIdentity();
  if (!names.empty()) {
    author.by = absl::StrCat(std::string(names[0].begin(), names[0].end()), " at ", author.by);
  }
  const auto user = context.client_metadata().find(kUserMetadataKey);
  if (user != context.client_metadata().end()) {
    author.user.assign(user->second.data(), std::min(user->second.size(), kMaxUserBytes));
  }
  return author;
}

class Service final : public v1::ControlService::Service {
 public:
  explicit Service(ControlApi& api) : api_(api) {}

  grpc::Status GetStatus(grpc::ServerContext*, const v1::GetStatusRequest*,
                         v1::GetStatusResponse* response) override {
    *response = api_.GetStatus();
    return grpc::Status::OK;
  }

  grpc::Status GetConfig(grpc::ServerContext*, const v1::GetConfigRequest*,
                         v1::GetConfigResponse* response) override {
    *response = api_.GetConfig();
    return grpc::Status::OK;
  }

  grpc::Status ApplyConfig(grpc::ServerContext* context, const v1::ApplyConfigRequest* request,
                           v1::ApplyConfigResponse* response) override {
    return Reply(api_.ApplyConfig(*request, AuthorOf(*context)), response);
  }

  grpc::Status UpdateOptions(grpc::ServerContext* context, const v1::UpdateOptionsRequest* request,
                             v1::UpdateOptionsResponse* response) override {
    return Reply(api_.UpdateOptions(*request, AuthorOf(*context)), response);
  }

  grpc::Status Drain(grpc::ServerContext* context, const v1::DrainRequest* request,
                     grpc::ServerWriter<v1::DrainResponse>* writer) override {
    return ToGrpc(api_.RunDrain(
        *request, AuthorOf(*context),
        [writer](const v1::DrainResponse& progress) { writer->Write(progress); },
        [context] { return context->IsCancelled(); }));
  }

  grpc::Status Resume(grpc::ServerContext* context, const v1::ResumeRequest*,
                      v1::ResumeResponse*) override {
    return ToGrpc(api_.Resume(AuthorOf(*context)));
  }

  grpc::Status ListConnections(grpc::ServerContext*, const v1::ListConnectionsRequest* request,
                               v1::ListConnectionsResponse* response) override {
    return Reply(api_.ListConnections(*request), response);
  }

  grpc::Status GetProfile(grpc::ServerContext*, const v1::GetProfileRequest* request,
                          v1::GetProfileResponse* response) override {
    *response = api_.GetProfile(*request);
    return grpc::Status::OK;
  }

  grpc::Status WatchActivity(grpc::ServerContext* context, const v1::WatchActivityRequest* request,
                             grpc::ServerWriter<v1::WatchActivityResponse>* writer) override {
    return ToGrpc(api_.WatchActivity(
        *request, [writer](const v1::WatchActivityResponse& activity) { writer->Write(activity); },
        [context] { return context->IsCancelled(); }));
  }

 private:
  ControlApi& api_;
};

// The one address to bind. Given a name, gRPC would settle for whichever of its addresses is free,
// and so let a second process start.
absl::StatusOr<AddressText> ChooseAddress(const ControlSettings& settings) {
  absl::StatusOr<AddressText> text = AddressText::Parse(settings.address);
  if (!text.ok() || !text->unix_path.empty()) return text;
  const absl::StatusOr<std::vector<Address>> addresses = Address::Resolve(*text);
  if (!addresses.ok()) return addresses.status();
  if (!addresses->front().IsLoopback() && settings.client_ca.empty()) {
    return Invalid(Quoted(settings.address), " is beyond loopback, so it needs mutual TLS: pass ",
                   "--control-tls-cert, --control-tls-key and --control-tls-client-ca");
  }
  return text->host.empty() ? text : AddressText::Parse(addresses->front().ToString());
}

std::shared_ptr<grpc::ServerCredentials> NewCredentials(const ControlSettings& settings) {
  if (settings.client_ca.empty()) return grpc::InsecureServerCredentials();
  grpc::experimental::TlsServerCredentialsOptions options(
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
          settings.certificate.key, settings.certificate.certificate, settings.client_ca,
          kTlsRefreshSeconds));
  options.watch_identity_key_cert_pairs();
  options.watch_root_certs();
  options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  return grpc::experimental::TlsServerCredentials(options);
}

}  // namespace

struct ControlServer::Running {
  explicit Running(ControlApi& api) : service(api) {}

  Service service;
  std::unique_ptr<grpc::Server> server;
};

absl::Status ControlServer::Check(const ControlSettings& settings) {
  const absl::StatusOr<AddressText> address = ChooseAddress(settings);
  absl::Status status = address.status();
  if (status.ok() && !settings.client_ca.empty()) {
    status = tls::ServerCredentials::Load({{settings.certificate}, settings.client_ca}).status();
  }
  // gRPC would unlink a Unix socket that another process is serving on.
  if (status.ok()) status = ListeningSocket::Open(*address).status();
  return About("control API", status);
}

absl::StatusOr<std::unique_ptr<ControlServer>> ControlServer::Start(const ControlSettings& settings,
                                                                    ControlApi& api) {
  absl::StatusOr<AddressText> address = ChooseAddress(settings);
  if (!address.ok()) return About("control API", address.status());
  LogGrpcDiagnostics();
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();

  auto running = std::make_unique<Running>(api);
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort(ToGrpcAddress(*address, "::"), NewCredentials(settings), &port);
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMaxCalls + 1));
  builder.RegisterService(&running->service);
  running->server = builder.BuildAndStart();
  if (!running->server) {
    return absl::FailedPreconditionError("control API: cannot listen on " + settings.address);
  }
  running->server->GetHealthCheckService()->SetServingStatus(
      v1::ControlService::service_full_name(), true);
  address->port = static_cast<uint16_t>(port);
  const std::string bound =
      address->unix_path.empty() ? ToGrpcAddress(*address, "::") : "unix:" + address->unix_path;
  return std::unique_ptr<ControlServer>(new ControlServer(std::move(running), bound));
}

ControlServer::ControlServer(std::unique_ptr<Running> running, std::string address)
    : running_(std::move(running)), address_(std::move(address)) {}

ControlServer::~ControlServer() {
  running_->server->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
}

}  // namespace outrider
