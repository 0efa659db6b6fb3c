#include "control/inject/config_maps.h"

#include <utility>

#include "absl/strings/str_split.h"
#include "control/config/config_file.h"
#include "control/config/wording.h"
#include "control/inject/objects.h"

namespace outrider::inject {
namespace {

constexpr char kConfigKey[] = "config.yaml";

}  // namespace

void ConfigMaps::Add(const yaml::Node& config_map) {
  by_name_and_namespace_[config_map["metadata"]["name"].text].emplace(NamespaceOf(config_map),
                                                                      &config_map);
}

absl::Status ConfigMaps::Resolve(const yaml::Node& workload, std::string& reference, Notes& notes) {
  if (reference.empty()) return absl::OkStatus();
  std::pair<std::string, std::string> parts = absl::StrSplit(reference, ':');
  auto& [name, key] = parts;
  const auto& named = by_name_and_namespace_[name];
  // An object that names no namespace may be applied to any.
  const std::string& space = NamespaceOf(workload);
  auto found = named.find(space);
  if (found == named.end()) found = space.empty() ? named.begin() : named.find("");
  if (found != named.end()) {
    const yaml::Node& config_map = *found->second;
    const yaml::Node::Children& data = config_map["data"].children;
    if (key.empty()) key = data.size() == 1 ? data.begin()->key : kConfigKey;
    if (absl::Status status = Check(config_map, key, notes); !status.ok()) return status;
  }
  reference = absl::StrCat(name, ":", key.empty() ? kConfigKey : key);
  return absl::OkStatus();
}

absl::Status ConfigMaps::Check(const yaml::Node& config_map, const std::string& key, Notes& notes) {
  const yaml::Node& value = config_map["data"][key];
  if (value.is_null()) {
    return config::Invalid(Describe(config_map), " has no key ", config::Quoted(key),
                           "; name the right one, as in --config-map NAME:KEY");
  }
  if (!checked_.insert(&value).second) return absl::OkStatus();
  const absl::StatusOr<config::ConfigFile> file = config::ConfigFile::Parse(key, value.text);
  if (!file.ok()) return config::About(Describe(config_map), file.status());
  if (file->config().options().has_drain()) {
    notes.push_back(absl::StrCat("warning: the sidecar's flags override the drain options of ",
                                 Describe(config_map),
                                 ", since those must fit the grace period; give them with --set"));
  }
  return absl::OkStatus();
}

}  // namespace outrider::inject
