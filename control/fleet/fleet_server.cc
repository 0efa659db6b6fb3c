#include "control/fleet/fleet_server.h"

#include <grpcpp/resource_quota.h>

#include <array>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "absl/strings/strip.h"
#include "api/fleet.grpc.pb.h"
#include "control/config/paths.h"
#include "control/config/wording.h"
#include "control/fleet/policy.h"
#include "control/grpc_setup.h"

namespace outrider::fleet {
namespace {

// Each operator's call holds a thread. One more gets RESOURCE_EXHAUSTED.
constexpr int kMaxCalls = 64;

// Parsed, a request may take many times its size, and anybody with a token may send one.
constexpr int kMaxRequestBytes = 1 << 20;
constexpr size_t kMaxReportBytes = 64 << 10;

// Then a sidecar shows its credentials again, and may land on a replica that is newer.
constexpr int kMaxConnectionMilliseconds = 60 * 60 * 1000;

constexpr std::chrono::milliseconds kShutdownGrace{200};

Caller CallerOf(const grpc::ServerContextBase& context) {
  Caller caller = {.author = AuthorOf(context)};
  for (const grpc::string_ref& name : context.auth_context()->GetPeerIdentity()) {
    caller.names.emplace_back(name.begin(), name.end());
  }
  const auto field = context.client_metadata().find("authorization");
  if (field != context.client_metadata().end()) {
    caller.token = std::string(absl::StripPrefix(
        absl::string_view(field->second.data(), field->second.size()), "Bearer "));
  }
  return caller;
}

// One sidecar's stream. It has at most one write under way and one waiting, whatever the sidecar
// does, so a slow one costs no other anything. It deletes itself.
class Stream final : public grpc::ServerBidiReactor<v1::Sidecar, v1::SidecarCommand>,
                     private Roster::Link {
 public:
  Stream(Controller& controller, grpc::CallbackServerContext& context)
      : controller_(controller), context_(context) {}

  // May wait for Kubernetes.
  void Admit() {
    if (context_.IsCancelled()) return End(absl::CancelledError());
    absl::StatusOr<Gate::SidecarIdentity> identity =
        controller_.gate().AdmitSidecar(CallerOf(context_));
    if (!identity.ok()) return End(identity.status());
    identity_ = *std::move(identity);
    StartRead(&report_);
  }

  void End(const absl::Status& status) {
    if (number_) controller_.roster().Leave(*number_);
    std::unique_lock lock(mutex_);
    ending_ = status;
    if (writing_) return;
    lock.unlock();
    Finish(ToGrpc(status));
  }

 private:
  absl::Status Join() {
    if (!identity_.name.empty()) report_.set_name(identity_.name);
    if (!identity_.its_namespace.empty()) report_.set_namespace_(identity_.its_namespace);
    if (report_.namespace_().empty()) report_.set_namespace_(kDefaultNamespace);
    absl::Status status = About("namespace", ValidateNamespace(report_.namespace_()));
    if (!IsName(report_.instance_id()))
      status.Update(Invalid("instance_id: is missing or malformed"));
    if (!status.ok()) return status;
    const absl::StatusOr<uint64_t> number = controller_.roster().Join(*this, std::move(report_));
    if (number.ok()) number_ = *number;
    return number.status();
  }

  void OnReadDone(bool ok) override {
    if (!ok) return End(absl::OkStatus());
    if (report_.ByteSizeLong() > kMaxReportBytes) {
      return End(Invalid("a sidecar's labels and state may take ", kMaxReportBytes >> 10, " KiB"));
    }
    if (number_) {
      controller_.roster().Update(*number_, std::move(report_));
    } else if (const absl::Status status = Join(); !status.ok()) {
      return End(status);
    }
    StartRead(&report_);
  }

  void Send(v1::SidecarCommand command) override {
    std::unique_lock lock(mutex_);
    if (command.has_assignment()) waiting_.set_allocated_assignment(command.release_assignment());
    if (command.has_order()) waiting_.set_allocated_order(command.release_order());
    if (!writing_) WriteWaiting(lock);
  }

  void OnWriteDone(bool ok) override {
    std::unique_lock lock(mutex_);
    writing_ = false;
    sending_.Clear();
    if (ending_) {
      const grpc::Status status = ToGrpc(*ending_);
      lock.unlock();
      Finish(status);
    } else if (ok && (waiting_.has_assignment() || waiting_.has_order())) {
      WriteWaiting(lock);
    }
  }

  void WriteWaiting(std::unique_lock<std::mutex>& lock) {
    writing_ = true;
    sending_.Swap(&waiting_);
    lock.unlock();
    StartWrite(&sending_);
  }

  void OnDone() override { delete this; }

  Controller& controller_;
  grpc::CallbackServerContext& context_;
  Gate::SidecarIdentity identity_;
  v1::Sidecar report_;
  std::optional<uint64_t> number_;

  std::mutex mutex_;
  v1::SidecarCommand sending_;
  v1::SidecarCommand waiting_;
  bool writing_ = false;
  std::optional<absl::Status> ending_;
};

// Where new streams wait to be admitted, since gRPC's callbacks must not block.
class Lobby {
 public:
  Lobby() {
    for (std::jthread& thread : threads_) {
      thread = std::jthread([this](const std::stop_token& stop) { Run(stop); });
    }
  }

  void Add(Stream& stream) {
    std::unique_lock lock(mutex_);
    if (streams_.size() >= Roster::kMaxStreams) {
      lock.unlock();
      return stream.End(absl::ResourceExhaustedError("too many sidecars are connecting at once"));
    }
    streams_.push_back(&stream);
    arrived_.notify_one();
  }

 private:
  void Run(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (arrived_.wait(lock, stop, [this] { return !streams_.empty(); })) {
      Stream& stream = *streams_.front();
      streams_.pop_front();
      lock.unlock();
      stream.Admit();
      lock.lock();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any arrived_;
  std::deque<Stream*> streams_;
  std::array<std::jthread, 4> threads_;
};

// A unary call on the wire. Unlike a plain one, it lets the server know its caller before it takes
// in the request.
template <typename Request, typename Response>
using Call = grpc::ServerUnaryStreamer<Request, Response>;

class Service final : public v1::FleetService::WithCallbackMethod_Subscribe<
                          v1::FleetService::StreamedUnaryService> {
 public:
  explicit Service(Controller& controller) : controller_(controller) {}

  grpc::ServerBidiReactor<v1::Sidecar, v1::SidecarCommand>* Subscribe(
      grpc::CallbackServerContext* context) override {
    auto* stream = new Stream(controller_, *context);
    lobby_.Add(*stream);
    return stream;
  }

  grpc::Status StreamedListSidecars(
      grpc::ServerContext* context,
      Call<v1::ListSidecarsRequest, v1::ListSidecarsResponse>* call) override {
    return Answer(*context, *call, &Controller::ListSidecars);
  }

  grpc::Status StreamedOrderSidecars(
      grpc::ServerContext* context,
      Call<v1::OrderSidecarsRequest, v1::OrderSidecarsResponse>* call) override {
    return Answer(*context, *call, &Controller::OrderSidecars);
  }

  grpc::Status StreamedListPolicies(
      grpc::ServerContext* context,
      Call<v1::ListPoliciesRequest, v1::ListPoliciesResponse>* call) override {
    return Answer(*context, *call, &Controller::ListPolicies);
  }

  grpc::Status StreamedApplyPolicy(grpc::ServerContext* context,
                                   Call<v1::Policy, v1::Policy>* call) override {
    return Answer(*context, *call, &Controller::ApplyPolicy);
  }

  grpc::Status StreamedDeletePolicy(grpc::ServerContext* context,
                                    Call<v1::DeletePolicyRequest, v1::Policy>* call) override {
    return Answer(*context, *call, &Controller::DeletePolicy);
  }

  grpc::Status StreamedRollBackPolicy(grpc::ServerContext* context,
                                      Call<v1::RollBackPolicyRequest, v1::Policy>* call) override {
    return Answer(*context, *call, &Controller::RollBackPolicy);
  }

  grpc::Status StreamedRelay(grpc::ServerContext* context,
                             Call<v1::RelayRequest, v1::RelayResponse>* call) override {
    return Answer(*context, *call, &Controller::Relay);
  }

 private:
  template <typename Request, typename Response, typename Method>
  grpc::Status Answer(const grpc::ServerContext& context, Call<Request, Response>& call,
                      Method method) {
    const Caller caller = CallerOf(context);
    const absl::Status admitted = controller_.gate().AdmitOperator(caller);
    if (!admitted.ok()) return ToGrpc(admitted);
    Request request;
    if (!call.Read(&request)) return {grpc::INTERNAL, "the request is missing or malformed"};
    const absl::StatusOr<Response> response = (controller_.*method)(caller, std::move(request));
    if (response.ok()) call.Write(*response);
    return ToGrpc(response.status());
  }

  Controller& controller_;
  Lobby lobby_;
};

}  // namespace

struct FleetServer::Running {
  explicit Running(Controller& controller) : service(controller) {}

  Service service;
  GrpcServer grpc;
};

absl::Status FleetServer::Check(const ControlSettings& settings) {
  return CheckGrpcPort(settings, "TLS: pass --tls-cert and --tls-key");
}

absl::StatusOr<std::unique_ptr<FleetServer>> FleetServer::Start(const ControlSettings& settings,
                                                                Controller& controller) {
  auto running = std::make_unique<Running>(controller);
  absl::StatusOr<GrpcServer> started = StartGrpcServer(
      settings, ClientCertificate::kOptional, v1::FleetService::service_full_name(),
      [&](grpc::ServerBuilder& builder) {
        for (const auto& [name, value] : std::initializer_list<std::pair<const char*, int>>{
                 {GRPC_ARG_KEEPALIVE_TIME_MS, kKeepAliveMilliseconds},
                 {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepAliveMilliseconds / 2},
                 {GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                  kKeepAliveMilliseconds / 2},
                 {GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0},
                 {GRPC_ARG_HTTP2_BDP_PROBE, 0},
                 {GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, kKeepAliveMilliseconds},
                 {GRPC_ARG_MAX_CONNECTION_IDLE_MS, 3 * kKeepAliveMilliseconds},
                 {GRPC_ARG_MAX_CONNECTION_AGE_MS, kMaxConnectionMilliseconds},
                 {GRPC_ARG_MAX_CONNECTION_AGE_GRACE_MS, kKeepAliveMilliseconds},
                 {GRPC_ARG_MAX_CONCURRENT_STREAMS, kMaxCalls},
                 // Each connection keeps a buffer of each size, and messages are small.
                 {GRPC_ARG_TSI_MAX_FRAME_SIZE, 2048},
                 {GRPC_ARG_TCP_READ_CHUNK_SIZE, 1024},
                 // An identity provider's token may list many groups.
                 {GRPC_ARG_MAX_METADATA_SIZE, 64 << 10}}) {
          builder.AddChannelArgument(name, value);
        }
        builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
        builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMaxCalls + 1));
        builder.RegisterService(&running->service);
      });
  if (!started.ok()) return started.status();
  running->grpc = *std::move(started);
  return std::unique_ptr<FleetServer>(new FleetServer(std::move(running)));
}

FleetServer::FleetServer(std::unique_ptr<Running> running) : running_(std::move(running)) {}

FleetServer::~FleetServer() {
  running_->grpc.server->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
}

const std::string& FleetServer::address() const { return running_->grpc.address; }

}  // namespace outrider::fleet
