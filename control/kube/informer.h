#pragma once

#include <algorithm>
#include <concepts>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "control/kube/list_watch.h"

namespace outrider::kube {

// A cache of one collection, kept up to date on a thread of its own. Each object is reduced to a
// `T` as it arrives, and the rest of its JSON is dropped. An event touches only its own entry.
// While the API server is away, the cache stays as it was.
template <std::equality_comparable T>
class Informer final : private ListWatch::Handler {
 public:
  // A value never changes, so the observer may keep it and pass it to other threads.
  using Objects = std::map<ObjectKey, std::shared_ptr<const T>>;

  // Valid only during the call to the observer.
  struct Update {
    const Objects& objects;

    // In order, the keys whose `T` is new, different or gone. A new list reports only what differs
    // from the cache. Empty if the version alone has changed.
    const std::vector<ObjectKey>& changed;

    const std::string& version;  // The collection's `resourceVersion`.
  };

  // Returns nothing for an object that it cannot read, whose last `T` then stays in the cache.
  using Reader = std::function<std::optional<T>(const Json& object)>;

  // Is called after each whole list and each event.
  using Observer = std::function<void(const Update&)>;

  // `api` outlives this. Both functions run on the informer's thread, until this is destroyed.
  Informer(Api& api, Collection collection, Reader read, Observer observer)
      : read_(std::move(read)),
        observer_(std::move(observer)),
        list_watch_(api, std::move(collection), *this) {}

  // Whether changes are being heard of. Any thread may call.
  bool synced() const { return list_watch_.synced(); }

 private:
  std::shared_ptr<const T> Cached(const ObjectKey& key) const {
    const auto found = objects_.find(key);
    return found == objects_.end() ? nullptr : found->second;
  }

  // Returns the cached pointer, which may be null, unless the object differs from it.
  std::shared_ptr<const T> Read(const ObjectKey& key, const Json& object) const {
    std::shared_ptr<const T> cached = Cached(key);
    std::optional<T> value = read_(object);
    if (!value || (cached && *cached == *value)) return cached;
    return std::make_shared<const T>(*std::move(value));
  }

  void OnListBegin() override { listed_.clear(); }

  void OnListed(const ObjectKey& key, const Json& object) override {
    if (std::shared_ptr<const T> value = Read(key, object)) listed_[key] = std::move(value);
  }

  void OnListEnd(const std::string& version) override {
    std::vector<ObjectKey> changed;
    for (const auto& [key, value] : listed_) {
      if (value != Cached(key)) changed.push_back(key);
    }
    for (const auto& [key, value] : objects_) {
      if (!listed_.contains(key)) changed.push_back(key);
    }
    std::ranges::sort(changed);
    objects_ = std::exchange(listed_, {});
    observer_({objects_, changed, version});
  }

  void OnPut(const ObjectKey& key, const Json& object, const std::string& version) override {
    std::vector<ObjectKey> changed;
    if (std::shared_ptr<const T> value = Read(key, object); value != Cached(key)) {
      objects_[key] = std::move(value);
      changed.push_back(key);
    }
    observer_({objects_, changed, version});
  }

  void OnDeleted(const ObjectKey& key, const std::string& version) override {
    std::vector<ObjectKey> changed;
    if (objects_.erase(key) > 0) changed.push_back(key);
    observer_({objects_, changed, version});
  }

  void OnBookmark(const std::string& version) override { observer_({objects_, {}, version}); }

  const Reader read_;
  const Observer observer_;
  Objects objects_;
  Objects listed_;        // The pages so far of a list that is under way.
  ListWatch list_watch_;  // Last, since its thread uses the rest.
};

}  // namespace outrider::kube
