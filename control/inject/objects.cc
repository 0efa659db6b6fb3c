#include "control/inject/objects.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "control/config/wording.h"

namespace outrider {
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

// False once more than `room` items have come.
bool Collect(Yaml& list, size_t& room, std::vector<Yaml*>& objects) {
  if (list.children.size() > room) return false;
  room -= list.children.size();
  for (Yaml& item : list.children) {
    if (absl::EndsWith(item["kind"].text, "List") && item["items"].kind == Yaml::Kind::kList) {
      if (!Collect(item.Ensure("items"), room, objects)) return false;
    } else if (item.kind == Yaml::Kind::kMapping) {
      objects.push_back(&item);
    }
  }
  return true;
}

absl::Status ExpectMapping(const Yaml& value) {
  if (value.is_null() || value.kind == Yaml::Kind::kMapping) return absl::OkStatus();
  return Invalid(value.key, " must be a mapping");
}

absl::Status ExpectMappings(const Yaml& list) {
  const auto is_mapping = [](const Yaml& item) { return item.kind == Yaml::Kind::kMapping; };
  const bool fits =
      list.kind == Yaml::Kind::kList && std::ranges::all_of(list.children, is_mapping);
  return fits || list.is_null() ? absl::OkStatus()
                                : Invalid(list.key, " must be a list of mappings");
}

absl::Status CheckTypes(const Yaml& pod) {
  const Yaml& spec = pod["spec"];
  absl::Status status = ExpectMapping(pod["metadata"]);
  status.Update(ExpectMapping(pod["metadata"]["annotations"]));
  for (const char* list : {"containers", "initContainers", "volumes"}) {
    status.Update(ExpectMappings(spec[list]));
  }
  for (const Yaml& container : spec["containers"].children) {
    status.Update(ExpectMappings(container["ports"]));
    status.Update(ExpectMapping(container["lifecycle"]));
    for (const Yaml& port : container["ports"].children) {
      const Yaml& number = port["containerPort"];
      if (number.number() < 1 || number.number() > kLastPort) {
        status.Update(Invalid("containerPort must be a number from 1 to ", kLastPort, ", not ",
                              Quoted(number.text)));
      }
    }
  }
  return status;
}

}  // namespace

absl::StatusOr<std::vector<Yaml*>> ObjectsOf(Yaml& documents) {
  std::vector<Yaml*> objects;
  size_t room = kMaxObjects;
  if (Collect(documents, room, objects)) return objects;
  return Invalid("the input has more than ", kMaxObjects, " objects; inject a part at a time");
}

bool IsKind(const Yaml& object, absl::string_view api_version, absl::string_view kind) {
  return object["apiVersion"].text == api_version && object["kind"].text == kind;
}

bool IsWorkloadKind(const Yaml& object) {
  return std::ranges::any_of(kWorkloadKinds, [&object](const WorkloadKind& each) {
    return IsKind(object, each.api_version, each.kind);
  });
}

const Yaml& ControllerOf(const Yaml& object) {
  static const Yaml kNobody;
  for (const Yaml& owner : object["metadata"]["ownerReferences"].children) {
    if (owner["controller"].is_true()) return owner;
  }
  return kNobody;
}

std::string Describe(const Yaml& object) {
  const Yaml& metadata = object["metadata"];
  const std::string& space = NamespaceOf(object);
  const Yaml& name = metadata["name"].is_null() ? metadata["generateName"] : metadata["name"];
  return absl::StrCat(object["kind"].text, " ",
                      Quoted(absl::StrCat(space, space.empty() ? "" : "/", name.text)));
}

absl::StatusOr<Yaml*> PodOf(Yaml& object) {
  for (const auto& [api_version, kind, path] : kWorkloadKinds) {
    if (!IsKind(object, api_version, kind)) continue;
    Yaml* pod = &object;
    for (const absl::string_view key : absl::StrSplit(path, '.', absl::SkipEmpty())) {
      if (pod != nullptr) pod = pod->Find(key);
    }
    if (pod == nullptr || (*pod)["spec"]["containers"].children.empty()) {
      return Invalid("it has no containers at ", path, *path == '\0' ? "" : ".",
                     "spec.containers; if it is a patch, inject the whole manifest instead");
    }
    if (absl::Status status = CheckTypes(*pod); !status.ok()) return status;
    return pod;
  }
  return static_cast<Yaml*>(nullptr);
}

const std::string& NamespaceOf(const Yaml& object) { return object["metadata"]["namespace"].text; }

bool Matches(const Yaml& selector, const Yaml& labels) {
  const auto holds = [&](const Yaml& expression) {
    const Yaml& label = labels[expression["key"].text];
    const std::string& op = expression["operator"].text;
    if (op == "Exists" || op == "DoesNotExist") return label.is_null() == (op == "DoesNotExist");
    const bool listed = !label.is_null() &&
                        std::ranges::count(expression["values"].children, label.text, &Yaml::text);
    return listed == (op == "In");
  };
  const auto is_there = [&](const Yaml& label) {
    return !labels[label.key].is_null() && labels[label.key].text == label.text;
  };
  return std::ranges::all_of(selector["matchLabels"].children, is_there) &&
         std::ranges::all_of(selector["matchExpressions"].children, holds);
}

std::optional<std::string> RequiredValue(const Yaml& selector, absl::string_view key) {
  if (const Yaml& label = selector["matchLabels"][key]; !label.is_null()) return label.text;
  for (const Yaml& expression : selector["matchExpressions"].children) {
    const Yaml::Children& values = expression["values"].children;
    if (expression["key"].text == key && expression["operator"].text == "In" &&
        values.size() == 1) {
      return values.begin()->text;
    }
  }
  return std::nullopt;
}

bool IsHeadless(const Yaml& service) { return service["spec"]["clusterIP"].text == "None"; }

bool IsTcp(const Yaml& port) {
  return port["protocol"].text.empty() || port["protocol"].text == "TCP";
}

void Annotate(Yaml& object, absl::string_view name, Yaml value) {
  if (!value.is_null()) {
    object.Ensure("metadata").Ensure("annotations").Set(name, std::move(value));
  } else if (!object["metadata"]["annotations"][name].is_null()) {
    Yaml& metadata = object.Ensure("metadata");
    metadata.Ensure("annotations").Erase(name);
    metadata.EraseIfEmpty("annotations");
    object.EraseIfEmpty("metadata");
  }
}

}  // namespace outrider
