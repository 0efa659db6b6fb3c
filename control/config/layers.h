#pragma once

#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "api/config.pb.h"
#include "api/control.pb.h"
#include "control/config/plain_config.h"

namespace outrider {

// Every option at its default.
v1::Config DefaultConfig();

// The sources of a config. Each must have passed ValidateLayer.
struct Layers {
  std::vector<std::pair<v1::Layer, const v1::Config*>> LowestFirst() const;

  // Merges them as api/config.proto describes, and checks that the result is whole.
  absl::StatusOr<v1::Config> Resolve() const;

  v1::Config defaults = DefaultConfig();
  v1::Config file;
  v1::Config flags;
  std::vector<v1::Config> fleet;  // The policies, lowest first.
  v1::Config control;
};

}  // namespace outrider
