#include "control/inject/objects.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "control/config/wording.h"

namespace outrider::inject {
namespace {

struct WorkloadKind {
  const char* api_version;
  const char* kind;
  const char* path_to_pod;
};

constexpr auto kWorkloadKinds = std::to_array<WorkloadKind>({
    {"apps/v1", "Deployment", "spec.template"},
    {"apps/v1", "StatefulSet", "spec.template"},
    {"apps/v1", "DaemonSet", "spec.template"},
    {"apps/v1", "ReplicaSet", "spec.template"},
    {"batch/v1", "Job", "spec.template"},
    {"batch/v1", "CronJob", "spec.jobTemplate.spec.template"},
    {"v1", "Pod", ""},
});

// Adds the items of `list` to `objects`, and those of Lists within it. Fails beyond `room` items.
bool Collect(yaml::Node& list, size_t& room, std::vector<yaml::Node*>& objects) {
  if (list.children.size() > room) return false;
  room -= list.children.size();
  for (yaml::Node& item : list.children) {
    if (absl::EndsWith(item["kind"].text, "List") && item["items"].kind == yaml::Kind::kList) {
      if (!Collect(item.Ensure("items"), room, objects)) return false;
    } else if (item.kind == yaml::Kind::kMapping) {
      objects.push_back(&item);
    }
  }
  return true;
}

absl::Status ExpectMapping(const yaml::Node& value) {
  if (value.is_null() || value.kind == yaml::Kind::kMapping) return absl::OkStatus();
  return config::Invalid(value.key, " must be a mapping");
}

absl::Status ExpectMappings(const yaml::Node& list) {
  const auto is_mapping = [](const yaml::Node& item) { return item.kind == yaml::Kind::kMapping; };
  const bool fits =
      list.kind == yaml::Kind::kList && std::ranges::all_of(list.children, is_mapping);
  return fits || list.is_null() ? absl::OkStatus()
                                : config::Invalid(list.key, " must be a list of mappings");
}

absl::Status CheckTypes(const yaml::Node& pod) {
  const yaml::Node& spec = pod["spec"];
  absl::Status status = ExpectMapping(pod["metadata"]);
  status.Update(ExpectMapping(pod["metadata"]["annotations"]));
  for (const char* list : {"containers", "initContainers", "volumes"}) {
    status.Update(ExpectMappings(spec[list]));
  }
  for (const yaml::Node& container : spec["containers"].children) {
    status.Update(ExpectMappings(container["ports"]));
    status.Update(ExpectMapping(container["lifecycle"]));
    for (const yaml::Node& port : container["ports"].children) {
      const yaml::Node& number = port["containerPort"];
      if (number.number() < 1 || number.number() > kLastPort) {
        status.Update(config::Invalid("containerPort must be a number from 1 to ", kLastPort,
                                      ", not ", config::Quoted(number.text)));
      }
    }
  }
  return status;
}

}  // namespace

absl::StatusOr<std::vector<yaml::Node*>> ObjectsOf(yaml::Node& documents) {
  std::vector<yaml::Node*> objects;
  size_t room = kMaxObjects;
  if (Collect(documents, room, objects)) return objects;
  return config::Invalid("the input has more than ", kMaxObjects,
                         " objects; inject a part at a time");
}

bool IsKind(const yaml::Node& object, absl::string_view api_version, absl::string_view kind) {
  return object["apiVersion"].text == api_version && object["kind"].text == kind;
}

bool IsWorkloadKind(const yaml::Node& object) {
  return std::ranges::any_of(kWorkloadKinds, [&object](const WorkloadKind& each) {
    return IsKind(object, each.api_version, each.kind);
  });
}

const yaml::Node& ControllerOf(const yaml::Node& object) {
  static const yaml::Node kNobody;
  for (const yaml::Node& owner : object["metadata"]["ownerReferences"].children) {
    if (owner["controller"].is_true()) return owner;
  }
  return kNobody;
}

std::string Describe(const yaml::Node& object) {
  const yaml::Node& metadata = object["metadata"];
  const std::string& space = NamespaceOf(object);
  const yaml::Node& name = metadata["name"].is_null() ? metadata["generateName"] : metadata["name"];
  return absl::StrCat(object["kind"].text, " ",
                      config::Quoted(absl::StrCat(space, space.empty() ? "" : "/", name.text)));
}

absl::StatusOr<yaml::Node*> PodOf(yaml::Node& object) {
  for (const auto& [api_version, kind, path] : kWorkloadKinds) {
    if (!IsKind(object, api_version, kind)) continue;
    yaml::Node* pod = &object;
    for (const absl::string_view key : absl::StrSplit(path, '.', absl::SkipEmpty())) {
      if (pod != nullptr) pod = pod->Find(key);
    }
    if (pod == nullptr || (*pod)["spec"]["containers"].children.empty()) {
      return config::Invalid(
          "it has no containers at ", path, *path == '\0' ? "" : ".",
          "spec.containers; if it is a patch, inject the whole manifest instead");
    }
    if (absl::Status status = CheckTypes(*pod); !status.ok()) return status;
    return pod;
  }
  return static_cast<yaml::Node*>(nullptr);
}

bool EndsByItself(const yaml::Node& spec) {
  return spec["restartPolicy"].text == "Never" || spec["restartPolicy"].text == "OnFailure";
}

const std::string& NamespaceOf(const yaml::Node& object) {
  return object["metadata"]["namespace"].text;
}

bool Matches(const yaml::Node& selector, const yaml::Node& labels) {
  const auto holds = [&](const yaml::Node& expression) {
    const yaml::Node& label = labels[expression["key"].text];
    const std::string& op = expression["operator"].text;
    if (op == "Exists" || op == "DoesNotExist") return label.is_null() == (op == "DoesNotExist");
    const bool listed = !label.is_null() && std::ranges::count(expression["values"].children,
                                                               label.text, &yaml::Node::text);
    return listed == (op == "In");
  };
  const auto is_there = [&](const yaml::Node& label) {
    return !labels[label.key].is_null() && labels[label.key].text == label.text;
  };
  return std::ranges::all_of(selector["matchLabels"].children, is_there) &&
         std::ranges::all_of(selector["matchExpressions"].children, holds);
}

std::optional<std::string> RequiredValue(const yaml::Node& selector, absl::string_view key) {
  if (const yaml::Node& label = selector["matchLabels"][key]; !label.is_null()) return label.text;
  for (const yaml::Node& expression : selector["matchExpressions"].children) {
    const yaml::Node::Children& values = expression["values"].children;
    if (expression["key"].text == key && expression["operator"].text == "In" &&
        values.size() == 1) {
      return values.begin()->text;
    }
  }
  return std::nullopt;
}

bool HasNamed(const yaml::Node& list, absl::string_view name) {
  return std::ranges::any_of(list.children,
                             [name](const yaml::Node& item) { return item["name"].text == name; });
}

bool IsHeadless(const yaml::Node& service) { return service["spec"]["clusterIP"].text == "None"; }

bool IsTcp(const yaml::Node& port) {
  return port["protocol"].text.empty() || port["protocol"].text == "TCP";
}

void Annotate(yaml::Node& object, absl::string_view name, yaml::Node value) {
  if (!value.is_null()) {
    object.Ensure("metadata").Ensure("annotations").Set(name, std::move(value));
  } else if (!object["metadata"]["annotations"][name].is_null()) {
    yaml::Node& metadata = object.Ensure("metadata");
    metadata.Ensure("annotations").Erase(name);
    metadata.EraseIfEmpty("annotations");
    object.EraseIfEmpty("metadata");
  }
}

}  // namespace outrider::inject
