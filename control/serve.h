// The life of a proxy process, from its start to the signal that ends it.
#pragma once

#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "control/config/layers.h"
#include "control/control_server.h"
#include "control/fleet/subscription.h"
#include "proxy/server/reports.h"
#include "proxy/server/server.h"

namespace outrider {

struct ServeSettings {
  Layers layers;

  // The file that `layers.file` came from, if any, and what it held.
  std::string config_path;
  std::string config_text;

  ServerSettings server;
  ControlSettings control;
  std::optional<fleet::SubscriptionSettings> fleet;
};

// Keeps SIGTERM, SIGINT and SIGHUP for `Serve` to wait on. It calls this itself, but a thread that
// is started earlier must inherit the mask too, or it would take the signal.
void BlockServeSignals();

// Returns at SIGTERM or SIGINT, which must be blocked.
void AwaitStopSignal();

// Runs the proxy and its control API, and calls `on_serving` once both listen. SIGHUP reloads the
// file. SIGTERM or SIGINT drains and returns; a second one ends the process at once.
absl::Status Serve(
    const ServeSettings& settings,
    absl::FunctionRef<void(const ServerStatus& status, const std::string& control_address)>
        on_serving);

}  // namespace outrider
