#include "proxy/server/cgroup.h"

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "proxy/http/field.h"

namespace outrider::server {
namespace {

using std::filesystem::path;

constexpr double kWorkersWithoutLimit = 2;

// Under v1, no memory limit is written as a number just below 2^63.
constexpr uint64_t kNoMemoryLimit = uint64_t{1} << 62;

// The directories of the process's group and those above it, innermost first.
std::vector<path> Groups(const path& root, const char* controller) {
  std::vector<path> groups;
  std::ifstream list(root / "proc/self/cgroup");
  for (std::string line; std::getline(list, line);) {
    // ID:CONTROLLERS:PATH, with no controllers under v2.
    const std::vector<std::string> parts = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (parts.size() != 3 || !(parts[1].empty() || ListContains(parts[1], controller))) continue;
    const path mount = root / "sys/fs/cgroup" / (parts[1].empty() ? "" : controller);
    // A container may see the host's path here while its own group is the mount's root.
    for (path group = path(parts[2]).relative_path();; group = group.parent_path()) {
      groups.push_back(mount / group);
      if (group.empty()) break;
    }
  }
  return groups;
}

struct CpuQuota {
  double cores;
  path group;
};

// No quota is written "max" under v2 and -1 under v1.
std::optional<CpuQuota> TightestQuota(const std::vector<path>& groups) {
  std::optional<CpuQuota> tightest;
  for (const path& group : groups) {
    double quota = 0;
    double period = 0;
    if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
      std::ifstream(group / "cpu.cfs_quota_us") >> quota;
      std::ifstream(group / "cpu.cfs_period_us") >> period;
    }
    if (quota <= 0 || period <= 0) continue;
    if (!tightest || quota / period < tightest->cores) tightest = {quota / period, group};
  }
  return tightest;
}

}  // namespace

std::optional<double> CpuLimit(const path& root) {
  const std::optional<CpuQuota> quota = TightestQuota(Groups(root, "cpu"));
  return quota ? std::optional(quota->cores) : std::nullopt;
}

std::optional<uint64_t> MemoryLimit(const path& root) {
  uint64_t tightest = kNoMemoryLimit;
  for (const path& group : Groups(root, "memory")) {
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      if (uint64_t bytes = 0; std::ifstream(group / file) >> bytes) {
        tightest = std::min(tightest, bytes);
      }
    }
  }
  return tightest < kNoMemoryLimit ? std::optional(tightest) : std::nullopt;
}

std::optional<CpuThrottling> ReadCpuThrottling(const path& root) {
  const std::vector<path> groups = Groups(root, "cpu");
  // Zeros for want of a descriptor would look like counters that had started again.
  if (groups.empty()) return std::nullopt;
  CpuThrottling throttling;
  const std::optional<CpuQuota> quota = TightestQuota(groups);
  if (!quota) return throttling;
  std::ifstream stat(quota->group / "cpu.stat");
  if (!stat) return std::nullopt;
  std::string name;
  for (double value = 0; stat >> name >> value;) {
    if (name == "nr_periods") throttling.periods = value;
    if (name == "nr_throttled") throttling.throttled_periods = value;
    if (name == "throttled_usec") throttling.throttled_seconds = value / 1e6;
    if (name == "throttled_time") throttling.throttled_seconds = value / 1e9;
  }
  return throttling;
}

uint32_t DefaultWorkerCount(std::optional<double> limit, uint32_t cores) {
  return static_cast<uint32_t>(
      std::min<double>(std::ceil(limit.value_or(kWorkersWithoutLimit)), cores));
}

uint32_t UsableCores() {
  cpu_set_t set;
  return sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : CPU_SETSIZE;
}

}  // namespace outrider::server
