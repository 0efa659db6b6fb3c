// The settings of an injection, and the annotation in which a pod records them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "control/yaml/node.h"

namespace outrider::inject {

// Lines for the person who runs the command.
using Notes = std::vector<std::string>;

// With the value "false", on a workload or its pod, it keeps the sidecar out.
inline constexpr char kOptOutAnnotation[] = "outrider.internal/inject";

// It holds the Injection of a pod that `outrider inject` has changed.
inline constexpr char kInjectionAnnotation[] = "outrider.internal/injection";

// The flags that a pod records for later runs. Empty or false stands for one that was not given.
struct InjectSettings {
  // Takes each flag that `later` has. Options add up, and so do calls on different ports.
  void Update(const InjectSettings& later);

  // Whether only a NetworkPolicy can keep callers without a certificate from the application.
  bool NeedsClosingPolicy() const { return mutual_tls && !loopback; }

  bool operator==(const InjectSettings&) const = default;

  std::string config_map;
  std::string tls_secret;
  std::string outbound_secret;
  std::string lb_delay;
  std::string controller;
  std::vector<std::string> assignments;
  std::vector<std::string> outbound;
  std::vector<std::string> allowed_peers;
  bool mutual_tls = false;
  bool loopback = false;
};

// The PORT of `[tcp:]PORT=URL`, or -1.
int64_t OutboundPort(absl::string_view outbound);

// A port of the application whose traffic the proxy takes.
struct HandedPort {
  // The new name of the application's own port, whose old name goes to the proxy's port.
  std::string DirectName() const { return "direct-" + std::to_string(application); }

  std::string name;    // Of its listener and its upstream.
  std::string scheme;  // `http` or `h2c`.
  int64_t application = 0;
  int64_t proxy = 0;
};

// What was done to one pod. It is stored in an annotation of the pod, so that a later run can
// update or remove the sidecar.
struct Injection {
  // Returns nothing if the pod has no such annotation, and an error if it is damaged.
  static absl::StatusOr<std::optional<Injection>> Read(const yaml::Node& pod);
  static void Erase(yaml::Node& pod);
  void Write(yaml::Node& pod) const;

  // False if the proxy only carries calls out: nothing is routed to it, and a Job should end at
  // once.
  bool HasDrain() const { return !ports.empty() || !settings.config_map.empty(); }

  // The port that has this `number` as its `side`, or null.
  const HandedPort* Find(int64_t HandedPort::* side, int64_t number) const;

  InjectSettings settings;
  std::vector<HandedPort> ports;
  int64_t admin_port = 0;
  yaml::Node undo;  // The values that injection replaced, for removal to restore.
};

inline std::span<const HandedPort> PortsIn(const std::optional<Injection>& injection) {
  return injection ? injection->ports : std::span<const HandedPort>();
}

}  // namespace outrider::inject
