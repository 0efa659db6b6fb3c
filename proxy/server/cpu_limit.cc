#include "proxy/server/cpu_limit.h"

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "proxy/http/field.h"

namespace outrider {
namespace {

constexpr double kWorkersWithoutLimit = 2;

// No quota is written "max" under v2 and -1 under v1.
std::optional<double> Quota(const std::filesystem::path& group) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return quota / period;
}

}  // namespace

std::optional<double> CpuLimit(const std::filesystem::path& root) {
  std::optional<double> tightest;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // ID:CONTROLLERS:PATH, with no controllers under v2.
    const std::vector<std::string> parts = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (parts.size() != 3 || !(parts[1].empty() || ListContains(parts[1], "cpu"))) continue;
    const std::filesystem::path mount = root / "sys/fs/cgroup" / (parts[1].empty() ? "" : "cpu");
    // A container may see the host's path here while its own group is the mount's root.
    for (auto path = std::filesystem::path(parts[2]).relative_path();; path = path.parent_path()) {
      if (const std::optional<double> quota = Quota(mount / path)) {
        tightest = std::min(*quota, tightest.value_or(*quota));
      }
      if (path.empty()) break;
    }
  }
  return tightest;
}

uint32_t DefaultWorkerCount(std::optional<double> limit, uint32_t cores) {
  return static_cast<uint32_t>(
      std::min<double>(std::ceil(limit.value_or(kWorkersWithoutLimit)), cores));
}

uint32_t UsableCores() {
  cpu_set_t set;
  return sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : CPU_SETSIZE;
}

}  // namespace outrider
