#include "proxy/net/descriptor_reserve.h"

#include <sys/eventfd.h>

#include <atomic>
#include <mutex>
#include <utility>

namespace outrider {
namespace {

// The limit on descriptors is the whole process's, and so are these.
std::mutex reserves_mutex;
std::vector<DescriptorReserve*> reserves;
std::atomic<bool> reserves_full = true;

}  // namespace

DescriptorReserve::DescriptorReserve() {
  {
    const std::lock_guard lock(reserves_mutex);
    reserves.push_back(this);
    reserves_full = false;
  }
  RefillAll();
}

DescriptorReserve::~DescriptorReserve() {
  const std::lock_guard lock(reserves_mutex);
  std::erase(reserves, this);
}

bool DescriptorReserve::RefillAll() {
  if (reserves_full) return true;
  const std::lock_guard lock(reserves_mutex);
  // The emptiest first.
  for (size_t level = 0; level < kSize; ++level) {
    for (DescriptorReserve* reserve : reserves) {
      if (reserve->spares_.size() > level) continue;
      // Unlike a duplicate, it also holds a place in the system's table of files.
      Fd spare(eventfd(0, EFD_CLOEXEC));
      if (!spare.valid()) return false;
      reserve->spares_.push_back(std::move(spare));
    }
  }
  return reserves_full = true;
}

bool DescriptorReserve::Lend(absl::FunctionRef<void()> use) {
  const std::lock_guard lock(reserves_mutex);
  if (spares_.empty()) return false;
  reserves_full = false;
  spares_.pop_back();
  use();
  return true;
}

}  // namespace outrider
