#include "control/inject/merge_patch.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

namespace outrider::inject {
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

const yaml::Node* Counterpart(const yaml::Node& item, const yaml::Node& list, const Keys& keys) {
  const auto found = std::ranges::find_if(list.children, [&](const yaml::Node& other) {
    return std::ranges::all_of(keys, [&](const char* key) { return item[key] == other[key]; });
  });
  return found == list.children.end() ? nullptr : &*found;
}

yaml::Node Identity(const yaml::Node& value, const Keys& keys) {
  yaml::Node identity;
  for (const char* key : keys) {
    if (!value[key].is_null()) identity.Set(key, value[key]);
  }
  return identity;
}

yaml::Node Difference(const yaml::Node& was, const yaml::Node& now, yaml::Node patch);

// Kustomize merges ports wrongly where two have one number, or only some have a protocol.
bool IsMergeable(const yaml::Node& list, const Keys& keys) {
  const auto is_twin = [&](const yaml::Node& item) {
    return Counterpart(item, list, keys) != &item;
  };
  if (std::ranges::any_of(list.children, is_twin)) return false;
  const auto is_bare = [](const yaml::Node& item) { return item["protocol"].is_null(); };
  return std::ranges::all_of(list.children, is_bare) ||
         std::ranges::none_of(list.children, is_bare);
}

yaml::Node ListDifference(const yaml::Node& was, const yaml::Node& now, const Keys& keys) {
  yaml::Node patch;
  if (!IsMergeable(was, keys) || !IsMergeable(now, keys)) {
    patch = now;
    patch.Append(yaml::Node::Literal("$patch: replace"));
    return patch;
  }
  for (const yaml::Node& item : now.children) {
    const yaml::Node* old = Counterpart(item, was, keys);
    // Kustomize puts what a patch names first, and the first container is kubectl's default.
    if (old != nullptr && *old == item && now.key != "containers") continue;
    patch.Append(old == nullptr ? item : Difference(*old, item, Identity(item, keys)));
  }
  for (const yaml::Node& item : was.children) {
    if (Counterpart(item, now, keys) != nullptr) continue;
    patch.Append(Identity(item, keys)).Set("$patch", yaml::Node::String("delete"));
  }
  return patch;
}

// Adds to `patch` what differs between two mappings.
yaml::Node Difference(const yaml::Node& was, const yaml::Node& now, yaml::Node patch) {
  const auto old_entries = was.Index();
  const auto new_entries = now.Index();
  const yaml::Node absent;
  const auto find = [&absent](const auto& index, const std::string& key) -> const yaml::Node& {
    const auto entry = index.find(key);
    return entry != index.end() ? *entry->second : absent;
  };
  for (const yaml::Node& entry : now.children) {
    const yaml::Node& old = find(old_entries, entry.key);
    if (old == entry) continue;
    const Keys keys = MergeKeys(entry.key);
    if (old.kind == entry.kind && old.kind == yaml::Kind::kMapping) {
      patch.Set(entry.key, Difference(old, entry, patch[entry.key]));
    } else if (old.kind == entry.kind && old.kind == yaml::Kind::kList && !keys.empty()) {
      patch.Set(entry.key, ListDifference(old, entry, keys));
    } else {
      patch.Set(entry.key, entry);
    }
  }
  for (const yaml::Node& old : was.children) {
    if (!old.is_null() && find(new_entries, old.key).is_null()) patch.Set(old.key, {});
  }
  return patch;
}

}  // namespace

yaml::Node MergePatch(const yaml::Node& was, const yaml::Node& now) {
  yaml::Node patch = Identity(was, {"apiVersion", "kind"});
  patch.Set("metadata", Identity(was["metadata"], {"name", "namespace"}));
  return Difference(was, now, std::move(patch));
}

}  // namespace outrider::inject
