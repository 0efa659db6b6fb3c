#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/any_invocable.h"
#include "proxy/event/list.h"
#include "proxy/event/loop.h"
#include "proxy/files/asset.h"

namespace outrider::files {

// One worker's open files, and its way to the helper threads. A file stays for half a second from
// when it was opened, so every change is soon noticed and an idle worker holds no descriptor.
class Cache {
 public:
  // Leaving the list ends the wait.
  class Waiter : public ListNode<Waiter> {
   public:
    virtual void OnLookup(const Lookup& lookup) = 0;

   protected:
    ~Waiter() = default;
  };

  explicit Cache(Loop& loop);
  ~Cache();

  // What `OpenAsset` finds, if that is known now. If not, `waiter` is told later.
  std::optional<Lookup> Find(const std::string& directory, std::string_view path, Waiter& waiter);

  // Runs `job` on a helper thread, and then what it returns on this one. False if too many wait.
  [[nodiscard]] bool Offload(absl::AnyInvocable<Loop::Message()> job);

  Loop& loop() const { return loop_; }

 private:
  struct Entry;
  struct WayBack;

  void OnOpened(Entry& entry, const Lookup& lookup);
  void Evict(Entry& entry);
  void Expire();

  Loop& loop_;
  std::shared_ptr<WayBack> way_back_;
  absl::flat_hash_map<std::string_view, std::unique_ptr<Entry>> entries_;
  List<Entry> opened_;  // Oldest first. The other entries await a helper thread.
  Timer timer_;
  std::string key_;  // Kept for its capacity.
  size_t descriptors_ = 0;
  size_t jobs_ = 0;
};

}  // namespace outrider::files
