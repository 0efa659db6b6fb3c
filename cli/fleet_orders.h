// `fleet drain` and `fleet resume`. As with `kubectl drain`, the command does the pacing: the
// controller stores no order, and once the command is interrupted no further sidecar begins.
#pragma once

#include <chrono>
#include <cstddef>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "api/fleet.pb.h"
#include "control/rpc/fleet_client.h"

namespace outrider {

inline constexpr std::chrono::milliseconds kFleetPollPeriod{100};

// For a command that is under way: waits up to a minute for a controller that is restarting.
template <typename Request>
auto CallPatiently(rpc::FleetClient& client, const Request& request) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (true) {
    auto response = client.Call(request);
    if (!absl::IsUnavailable(response.status()) || std::chrono::steady_clock::now() > deadline) {
      return response;
    }
    std::this_thread::sleep_for(kFleetPollPeriod);
  }
}

// Asks on the terminal if draining `chosen` would leave an application with no ready sidecar in
// `all`, which are one namespace's.
absl::Status ConfirmDrain(const std::vector<v1::Sidecar>& chosen,
                          const v1::ListSidecarsResponse& all);

// Has each of `chosen` carry out `order`, at most `limit` at a time, and prints the progress. It
// stops at the first that fails.
absl::Status RunOrder(rpc::FleetClient& client, v1::SidecarOrder order,
                      const std::vector<v1::Sidecar>& chosen, size_t limit);

}  // namespace outrider
