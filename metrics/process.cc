#include "metrics/process.h"

#include <dirent.h>
#include <sys/resource.h>
#include <unistd.h>

#include <chrono>
#include <ctime>
#include <fstream>

namespace outrider::metrics {
namespace {

const std::chrono::duration<double> kStartTime =
    std::chrono::system_clock::now().time_since_epoch();

void AddLimit(const Family& family, decltype(RLIMIT_AS) resource, Exposition& out) {
  rlimit limit = {};
  if (getrlimit(resource, &limit) == 0) out.AddGauge(family, {}, limit.rlim_cur);
}

void AddEntries(const Family& family, const char* path, int own, Exposition& out) {
  DIR* directory = opendir(path);
  if (directory == nullptr) return;
  int count = 0;
  while (const dirent* entry = readdir(directory)) count += entry->d_name[0] != '.' ? 1 : 0;
  closedir(directory);
  out.AddGauge(family, {}, count - own);
}

}  // namespace

void AddProcess(const std::string& release, Exposition& out) {
  out.AddGauge({"outrider_build_info", "1, with the release as a label."}, {{"version", release}},
               1);
  out.AddGauge({"process_start_time_seconds", "When the process started, since the Unix epoch."},
               {}, kStartTime.count());
  out.AddCounter({"process_cpu_seconds_total", "User and system CPU time."}, {},
                 static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  AddEntries({"process_open_fds", "Open file descriptors."}, "/proc/self/fd", /*own=*/1, out);
  AddEntries({"process_threads", "Threads."}, "/proc/self/task", /*own=*/0, out);
  AddLimit({"process_max_fds", "The limit on open file descriptors."}, RLIMIT_NOFILE, out);
  AddLimit({"process_virtual_memory_max_bytes", "The limit on virtual memory."}, RLIMIT_AS, out);
  double mapped = 0;
  double resident = 0;
  if (std::ifstream("/proc/self/statm") >> mapped >> resident) {
    const double page = getpagesize();
    out.AddGauge({"process_virtual_memory_bytes", "Virtual memory."}, {}, mapped * page);
    out.AddGauge({"process_resident_memory_bytes", "Resident memory."}, {}, resident * page);
  }
}

}  // namespace outrider::metrics
