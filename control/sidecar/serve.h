// The life of a proxy process, from its start to the signal that ends it.
#pragma once

#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "control/capture/plan.h"
#include "control/config/layers.h"
#include "control/process/signals.h"
#include "control/sidecar/control_server.h"
#include "control/sidecar/subscription.h"
#include "proxy/server/reports.h"
#include "proxy/server/server.h"

namespace outrider::sidecar {

struct ServeSettings {
  config::Layers layers;

  // The file that `layers.file` came from, if any, and what it held.
  std::string config_path;
  std::string config_text;

  server::ServerSettings server;
  rpc::PortSettings control;
  std::optional<SubscriptionSettings> fleet;
  std::optional<capture::Plan> mesh;  // It needs `fleet`.
};

// Runs the proxy and its control API, and calls `on_serving` once both listen. SIGHUP reloads the
// file, and it and SIGUSR1 reopen the access log. SIGTERM or SIGINT drains and returns; a second
// one ends the process at once. Call `BlockServeSignals` before starting any thread of your own.
absl::Status Serve(
    const ServeSettings& settings,
    absl::FunctionRef<void(const server::ServerStatus& status, const std::string& control_address)>
        on_serving);

}  // namespace outrider::sidecar
