// What a container's preStop hook does, as far as its words tell.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "control/yaml/node.h"

namespace outrider {

// How long the hook sleeps, rounded up, if it does nothing else.
std::optional<std::chrono::seconds> SleepOf(const Yaml& hook);

// Whether it waits for /drained on this port before it does anything but sleep.
bool WaitsForDrainFirst(const Yaml& hook, int64_t admin_port);

}  // namespace outrider
