#include "control/remote/controller_route.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "control/config/fleet/policy.h"
#include "control/remote/socket_carrier.h"
#include "control/rpc/detour.h"
#include "control/rpc/fleet_client.h"

namespace outrider::remote {
namespace {

// Any signed-in user may do all that is asked here, once the install's RBAC is in place.
absl::Status ExplainStep(const Context& context, const char* step, const absl::Status& status) {
  const char* advice = absl::IsFailedPrecondition(status)
                           ? "; is Outrider installed there, with its outrider-access roles?"
                           : "";
  return absl::UnavailableError(
      absl::StrCat("context ", context.name, ": cannot ", step, ": ", status.message(), advice));
}

}  // namespace

const std::string& ControllerNamespaceIn(const kube::Json& webhook) {
  const kube::Json::array_t& hooks = kube::ArrayAt(webhook, {"webhooks"});
  return kube::TextAt(hooks.empty() ? webhook : hooks.front(),
                      {"clientConfig", "service", "namespace"});
}

absl::StatusOr<std::string> ReadRoots(kube::Api& api, const std::string& its_namespace) {
  const absl::StatusOr<kube::Json> trust =
      api.Call({.target = "/api/v1/namespaces/" + its_namespace + "/configmaps/outrider-trust"});
  if (!trust.ok() && !absl::IsNotFound(trust.status())) return trust.status();
  // gRPC would take no roots to mean the system's.
  if (!trust.ok() || kube::TextAt(*trust, {"data", "ca.crt"}).empty()) {
    return absl::NotFoundError("the controller has published none; see `outrider doctor`");
  }
  return kube::TextAt(*trust, {"data", "ca.crt"});
}

absl::StatusOr<rpc::ControlTarget> RouteToController(const std::shared_ptr<Login>& login) {
  const Context& context = login->context();
  const absl::StatusOr<kube::Json> webhook = login->api().Call({.target = kWebhookPath});
  if (!webhook.ok() && !absl::IsNotFound(webhook.status())) {
    return ExplainStep(context, "find the controller", webhook.status());
  }
  if (!webhook.ok() || !fleet::ValidateNamespace(ControllerNamespaceIn(*webhook)).ok()) {
    return absl::NotFoundError(absl::StrCat(
        "context ", context.name,
        ": the cluster has no MutatingWebhookConfiguration outrider to name its controller; apply "
        "`outrider install`, or pass another --context or --controller ADDR"));
  }
  const std::string place = "/api/v1/namespaces/" + ControllerNamespaceIn(*webhook);
  const absl::StatusOr<std::string> roots =
      ReadRoots(login->api(), ControllerNamespaceIn(*webhook));
  if (!roots.ok()) return ExplainStep(context, "read the mesh's roots", roots.status());
  const absl::StatusOr<Credentials> credentials = login->CurrentCredentials();
  if (!credentials.ok()) return credentials.status();
  absl::StatusOr<std::shared_ptr<SocketCarrier>> carrier =
      SocketCarrier::Start([login, place](const std::stop_token& stop) {
        auto tunnel = login->api().Upgrade(
            {.target = place + "/services/outrider-controller:fleet/proxy/", .stop = stop},
            rpc::kTunnelProtocol);
        if (!tunnel.ok()) {
          tunnel = ExplainStep(login->context(), "reach the controller", tunnel.status());
        }
        return tunnel;
      });
  if (!carrier.ok()) return carrier.status();
  rpc::Detour detour = {
      .socket_name = (*carrier)->socket_name(),
      .ca = *roots,
      .certificate = credentials->certificate,
      .key = credentials->key,
      .read_token = [login] { return login->CurrentToken(); },
      .explain =
          [login, carrier = *carrier](const std::string& words) {
            absl::Status status = carrier->failure();
            status.Update(ExplainStep(login->context(), "make a TLS connection to the controller",
                                      absl::UnavailableError(words)));
            return status;
          }};
  return rpc::ControlTarget{.address = "the controller of context " + context.name,
                            .server_name = rpc::kMeshServerName,
                            .detour = std::make_shared<rpc::Detour>(std::move(detour))};
}

}  // namespace outrider::remote
