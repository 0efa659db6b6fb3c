// What this process's cgroups allow it, under v1 or v2. `root` is where /proc and /sys are.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace outrider::server {

// The tightest limits of its group and those above it, in cores and in bytes.
std::optional<double> CpuLimit(const std::filesystem::path& root = "/");
std::optional<uint64_t> MemoryLimit(const std::filesystem::path& root = "/");

struct CpuThrottling {
  double periods = 0;
  double throttled_periods = 0;
  double throttled_seconds = 0;
};

// Of the group with the tightest CPU limit; zeros if none has one. Empty if it cannot be read.
std::optional<CpuThrottling> ReadCpuThrottling(const std::filesystem::path& root = "/");

// The limit rounded up, or two without one; never more than the `cores` that we may run on.
uint32_t DefaultWorkerCount(std::optional<double> limit, uint32_t cores);

// How many cores this thread may run on.
uint32_t UsableCores();

}  // namespace outrider::server
