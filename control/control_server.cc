#include "control/control_server.h"

#include <grpcpp/resource_quota.h>

#include <chrono>
#include <utility>

#include "api/control.grpc.pb.h"
#include "control/config/wording.h"
#include "control/grpc_setup.h"

namespace outrider {
namespace {

// Each call in progress holds a thread. One more call gets RESOURCE_EXHAUSTED.
constexpr int kMaxCalls = 128;
constexpr int kMaxRequestBytes = 8 << 20;

// Long enough for a Drain call to send its last message.
constexpr std::chrono::milliseconds kShutdownGrace{500};

template <typename Response>
grpc::Status Reply(absl::StatusOr<Response> result, Response* response) {
  if (!result.ok()) return ToGrpc(result.status());
  *response = *std::move(result);
  return grpc::Status::OK;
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

  grpc::Status ListEndpoints(grpc::ServerContext*, const v1::ListEndpointsRequest*,
                             v1::ListEndpointsResponse* response) override {
    *response = api_.ListEndpoints();
    return grpc::Status::OK;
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

}  // namespace

struct ControlServer::Running {
  explicit Running(ControlApi& api) : service(api) {}

  Service service;
  std::unique_ptr<grpc::Server> server;
};

absl::Status ControlServer::Check(const ControlSettings& settings) {
  return About(
      "control API",
      CheckGrpcPort(
          settings,
          "mutual TLS: pass --control-tls-cert, --control-tls-key and --control-tls-client-ca"));
}

absl::StatusOr<std::unique_ptr<ControlServer>> ControlServer::Start(const ControlSettings& settings,
                                                                    ControlApi& api) {
  auto running = std::make_unique<Running>(api);
  absl::StatusOr<GrpcServer> started = StartGrpcServer(
      settings, ClientCertificate::kRequired, v1::ControlService::service_full_name(),
      [&](grpc::ServerBuilder& builder) {
        builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
        builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMaxCalls + 1));
        builder.RegisterService(&running->service);
      });
  if (!started.ok()) return About("control API", started.status());
  running->server = std::move(started->server);
  return std::unique_ptr<ControlServer>(new ControlServer(std::move(running), started->address));
}

ControlServer::ControlServer(std::unique_ptr<Running> running, std::string address)
    : running_(std::move(running)), address_(std::move(address)) {}

ControlServer::~ControlServer() {
  running_->server->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
}

}  // namespace outrider
