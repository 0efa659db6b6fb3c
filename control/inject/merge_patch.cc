#include "control/inject/merge_patch.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

namespace outrider {
namespace {

using Keys = std::vector<const char*>;

// What identifies an item, in those lists that are merged and that injection changes.
Keys MergeKeys(const std::string& list) {
  if (list == "containers" || list == "initContainers" || list == "volumes" || list == "env") {
    return {"name"};
  }
  if (list == "volumeMounts") return {"mountPath"};
  if (list == "ports") return {"containerPort", "port", "protocol"};
  return {};
}

const Yaml* Counterpart(const Yaml& item, const Yaml& list, const Keys& keys) {
  const auto found = std::ranges::find_if(list.children, [&](const Yaml& other) {
    return std::ranges::all_of(keys, [&](const char* key) { return item[key] == other[key]; });
  });
  return found == list.children.end() ? nullptr : &*found;
}

Yaml Identity(const Yaml& value, const Keys& keys) {
  Yaml identity;
  for (const char* key : keys) {
    if (!value[key].is_null()) identity.Set(key, value[key]);
  }
  return identity;
}

Yaml Difference(const Yaml& was, const Yaml& now, Yaml patch);

// Kustomize merges ports wrongly where two have one number, or only some have a protocol.
bool IsMergeable(const Yaml& list, const Keys& keys) {
  const auto is_twin = [&](const Yaml& item) { return Counterpart(item, list, keys) != &item; };
  if (std::ranges::any_of(list.children, is_twin)) return false;
  const auto is_bare = [](const Yaml& item) { return item["protocol"].is_null(); };
  return std::ranges::all_of(list.children, is_bare) ||
         std::ranges::none_of(list.children, is_bare);
}

Yaml ListDifference(const Yaml& was, const Yaml& now, const Keys& keys) {
  Yaml patch;
  if (!IsMergeable(was, keys) || !IsMergeable(now, keys)) {
    patch = now;
    patch.Append(Yaml::Literal("$patch: replace"));
    return patch;
  }
  for (const Yaml& item : now.children) {
    const Yaml* old = Counterpart(item, was, keys);
    // Kustomize puts what a patch names first, and the first container is kubectl's default.
    if (old != nullptr && *old == item && now.key != "containers") continue;
    patch.Append(old == nullptr ? item : Difference(*old, item, Identity(item, keys)));
  }
  for (const Yaml& item : was.children) {
    if (Counterpart(item, now, keys) != nullptr) continue;
    patch.Append(Identity(item, keys)).Set("$patch", Yaml::String("delete"));
  }
  return patch;
}

// Adds to `patch` what differs between two mappings.
Yaml Difference(const Yaml& was, const Yaml& now, Yaml patch) {
  const auto old_entries = was.Index();
  const auto new_entries = now.Index();
  const Yaml absent;
  const auto find = [&absent](const auto& index, const std::string& key) -> const Yaml& {
    const auto entry = index.find(key);
    return entry != index.end() ? *entry->second : absent;
  };
  for (const Yaml& entry : now.children) {
    const Yaml& old = find(old_entries, entry.key);
    if (old == entry) continue;
    const Keys keys = MergeKeys(entry.key);
    if (old.kind == entry.kind && old.kind == Yaml::Kind::kMapping) {
      patch.Set(entry.key, Difference(old, entry, patch[entry.key]));
    } else if (old.kind == entry.kind && old.kind == Yaml::Kind::kList && !keys.empty()) {
      patch.Set(entry.key, ListDifference(old, entry, keys));
    } else {
      patch.Set(entry.key, entry);
    }
  }
  for (const Yaml& old : was.children) {
    if (!old.is_null() && find(new_entries, old.key).is_null()) patch.Set(old.key, {});
  }
  return patch;
}

}  // namespace

Yaml MergePatch(const Yaml& was, const Yaml& now) {
  Yaml patch = Identity(was, {"apiVersion", "kind"});
  patch.Set("metadata", Identity(was["metadata"], {"name", "namespace"}));
  return Difference(was, now, std::move(patch));
}

}  // namespace outrider
