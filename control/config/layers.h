#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "absl/status/statusor.h"
#include "api/config.pb.h"
#include "api/control.pb.h"
#include "proxy/server/proxy_config.h"

namespace outrider {

// Every option at its default.
v1::Config DefaultConfig();

// The sources of a config. Each must have passed ValidateLayer.
struct Layers {
  std::array<std::pair<v1::Layer, const v1::Config*>, 4> LowestFirst() const;

  // Merges them as api/config.proto describes, and checks that the result is whole.
  absl::StatusOr<v1::Config> Resolve() const;

  v1::Config defaults = DefaultConfig();
  v1::Config file;
  v1::Config flags;
  v1::Config control;
};

// A config from `Layers::Resolve`, as the server takes it.
ProxyConfig ToProxyConfig(const v1::Config& config, uint64_t version);

}  // namespace outrider
