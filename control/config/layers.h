#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "api/config.pb.h"
#include "api/control.pb.h"
#include "control/config/grants.h"
#include "control/config/plain_config.h"

namespace outrider::config {

// Every option at its default.
v1::Config DefaultConfig();

// Changes the defaults that would stop an application from doing what it does without a sidecar.
void LoosenForMesh(v1::Config& defaults);

// The sources of a config. Each must have passed ValidateLayer.
struct Layers {
  std::vector<std::pair<v1::Layer, const v1::Config*>> LowestFirst() const;

  // Merges them as api/config.proto describes, and checks that the result is whole, that no layer
  // admits more callers than those below it, and that the policies keep to what the pod grants.
  // Whoever runs a config that has policies must also pass on its `confinements`.
  // `of_policies` also has those that the control layer lifts by giving endpoints of its own.
  absl::StatusOr<v1::Config> Resolve(Confinements* confinements = nullptr,
                                     Confinements* of_policies = nullptr) const;

  // Replaces the upstreams of `merged` with those that `Resolve` would give, and checks nothing.
  void MergeUpstreamsInto(v1::Config& merged) const;

  v1::Config defaults = DefaultConfig();
  v1::Config file;
  v1::Config flags;
  std::vector<v1::Config> fleet;  // The policies, lowest first.
  v1::Config control;

  // What the flags mean depends on the file, so each new file needs `flags` made again.
  std::function<absl::StatusOr<v1::Config>(const v1::Config& file)> flags_over =
      [](const v1::Config&) { return v1::Config(); };

  // Where the process's control API listens.
  std::string control_address;
};

}  // namespace outrider::config
