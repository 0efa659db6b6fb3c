#include "proxy/files/cache.h"

#include <sys/resource.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <mutex>
#include <utility>

#include "proxy/files/helper_threads.h"

namespace outrider::files {
namespace {

constexpr Duration kLifetime = std::chrono::milliseconds(500);

constexpr size_t kMaxJobs = 4096;

// One cache's bound, and the part of the process's limit that all of them together may take.
constexpr size_t kMaxDescriptors = 512;
constexpr size_t kShareOfLimit = 16;

std::atomic<size_t> all_descriptors = 0;

}  // namespace

struct Cache::Entry : ListNode<Entry> {
  std::string key;
  std::shared_ptr<const Asset> asset;  // Null while it is being opened.
  List<Waiter> waiters;
  MonotonicTime expires;
  MonotonicTime checked;
};

// Shared with jobs, which may outlast the worker.
struct Cache::WayBack {
  std::mutex mutex;
  Loop* loop = nullptr;
};

Cache::Cache(Loop& loop)
    : loop_(loop),
      way_back_(std::make_shared<WayBack>()),
      timer_(loop.timers(), Callback::To<&Cache::Expire>(this)) {
  way_back_->loop = &loop;
}

Cache::~Cache() {
  all_descriptors -= descriptors_;
  const std::lock_guard lock(way_back_->mutex);
  way_back_->loop = nullptr;
}

std::optional<Lookup> Cache::Find(const std::string& directory, std::string_view path,
                                  Waiter& waiter) {
  key_.assign(directory).append(1, '\0').append(path);
  if (const auto found = entries_.find(key_); found != entries_.end()) {
    Entry& entry = *found->second;
    if (entry.asset == nullptr) {
      entry.waiters.PushBack(waiter);
      return std::nullopt;
    }
    // A file that was rewritten in place must not go out with its old length, even for a moment.
    // One check serves all the requests that had arrived by then.
    if (entry.checked > loop_.woken()) return Lookup{entry.asset};
    entry.checked = loop_.now();
    if (entry.asset->IsCurrent()) return Lookup{entry.asset};
    Evict(entry);
  }
  auto owned = std::make_unique<Entry>();
  Entry* entry = owned.get();
  const bool begun = Offload([this, entry, directory, path = std::string(path)] {
    return [this, entry, lookup = OpenAsset(directory, path)] { OnOpened(*entry, lookup); };
  });
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): it loses track of AnyInvocable.
  if (!begun) return Lookup{.error = EAGAIN};
  entry->key = key_;
  entry->waiters.PushBack(waiter);
  entries_.emplace(entry->key, std::move(owned));
  return std::nullopt;
}

bool Cache::Offload(absl::AnyInvocable<Loop::Message()> job) {
  auto work = [this, way_back = way_back_, job = std::move(job)]() mutable {
    Loop::Message sequel = job();
    const std::lock_guard lock(way_back->mutex);
    if (way_back->loop == nullptr) return;
    way_back->loop->Post([this, sequel = std::move(sequel)]() mutable {
      --jobs_;
      sequel();
    });
  };
  const bool begun = jobs_ < kMaxJobs && RunOnHelperThread(std::move(work));
  if (begun) ++jobs_;
  return begun;
}

void Cache::OnOpened(Entry& entry, const Lookup& lookup) {
  while (!entry.waiters.empty()) entry.waiters.PopFront().OnLookup(lookup);
  if (lookup.asset == nullptr) {
    entries_.erase(entries_.find(entry.key));
    while (IsShortage(lookup.error) && !opened_.empty()) Evict(opened_.front());
    return;
  }
  entry.asset = lookup.asset;
  entry.expires = loop_.now() + kLifetime;
  if (!timer_.armed()) timer_.Set(entry.expires);
  opened_.PushBack(entry);
  descriptors_ += entry.asset->descriptors();
  all_descriptors += entry.asset->descriptors();
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  while (!opened_.empty() &&
         (descriptors_ > kMaxDescriptors || all_descriptors > limit.rlim_cur / kShareOfLimit)) {
    Evict(opened_.front());
  }
}

void Cache::Evict(Entry& entry) {
  descriptors_ -= entry.asset->descriptors();
  all_descriptors -= entry.asset->descriptors();
  entries_.erase(entries_.find(entry.key));
}

void Cache::Expire() {
  while (!opened_.empty() && opened_.front().expires <= loop_.now()) Evict(opened_.front());
  if (!opened_.empty()) timer_.Set(opened_.front().expires);
}

}  // namespace outrider::files
