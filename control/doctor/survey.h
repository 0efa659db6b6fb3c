#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "api/fleet.pb.h"
#include "control/controller/manifests.h"
#include "control/doctor/doctor.h"
#include "control/kube/client.h"

namespace outrider::doctor {

inline constexpr char kInjectLabel[] = "outrider.internal/inject";

inline absl::Status NotAsked() { return absl::UnknownError("it was not asked for"); }

// A pod of the controller that is not terminating.
struct Replica {
  // The value of one of its metrics, which is named with its labels as in a scrape.
  std::optional<double> Metric(const std::string& series) const;

  std::string name;
  kube::Json pod;
  bool is_ready = false;
  absl::StatusOr<std::string> metrics = NotAsked();  // Asked only of one that is ready.
};

// What more than one check needs to know of the cluster. Each part has its own error.
struct Survey {
  static Survey Take(const std::shared_ptr<remote::Login>& login, const Scope& scope);

  // `collection` in the controller's namespace, as a path of the core API.
  std::string InSystem(const std::string& collection) const;
  // The same for the namespace of `scope`, or for all.
  std::string InScope(const std::string& collection) const;

  // Those whose new pods should be meshed.
  std::vector<std::string> MeshedNamespaces() const;
  bool IsMeshed(const std::string& its_namespace) const;

  // Asks a replica's admin port, through the API server.
  absl::StatusOr<std::string> Ask(const Replica& replica, const char* path) const;

  kube::Client& api;
  absl::StatusOr<absl::Time> now = NotAsked();  // By the API server's clock.
  absl::Duration own_clock_ahead;               // At least so far; negative if it is behind.

  Scope scope;  // With exactly one of its fields.
  // The value of kInjectLabel by namespace, for those in `scope` that have it.
  absl::StatusOr<std::map<std::string, std::string>> labels = NotAsked();

  // If not, nothing below has been read, and the settings are the defaults.
  bool is_installed = false;
  controller::InstallSettings settings;  // As far as `deployment` has them.
  absl::StatusOr<kube::Json> webhook = NotAsked();
  absl::StatusOr<kube::Json> deployment = NotAsked();
  absl::StatusOr<std::vector<Replica>> replicas = NotAsked();
  absl::StatusOr<std::string> roots = NotAsked();  // The PEM in the controller's own namespace.
  absl::StatusOr<v1::ListSidecarsResponse> sidecars = NotAsked();
};

const std::string& NameOf(const kube::Json& object);

// The condition of that type in an object's status, or null.
const kube::Json& ConditionOf(const kube::Json& object, const char* type);

// The value of `--NAME=VALUE` among a Deployment's arguments, or empty.
std::string FlagOf(const kube::Json& deployment, const std::string& name);

}  // namespace outrider::doctor
