#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace outrider {

// The tightest CPU quota, in cores, of this process's cgroup and those above it, under v1 or v2.
// `root` is where /proc and /sys are.
std::optional<double> CpuLimit(const std::filesystem::path& root = "/");

// The limit rounded up, or two without one; never more than the `cores` that we may run on.
uint32_t DefaultWorkerCount(std::optional<double> limit, uint32_t cores);

// How many cores this thread may run on.
uint32_t UsableCores();

}  // namespace outrider
