// Reads a container's preStop hook to find out whether it only sleeps, or waits for the drain.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "control/yaml/node.h"

namespace outrider::inject {

// How long the hook sleeps, rounded up, if it does nothing else.
std::optional<std::chrono::seconds> SleepOf(const yaml::Node& hook);

// How long it sleeps before it does anything else, rounded up.
std::chrono::seconds FirstSleepOf(const yaml::Node& hook);

// Whether it is the hook that a container without one is given.
bool OnlyAsksIfDrained(const yaml::Node& hook, int64_t admin_port);

// Whether it waits for /drained on this port before it does anything but sleep.
bool WaitsForDrainFirst(const yaml::Node& hook, int64_t admin_port);

}  // namespace outrider::inject
