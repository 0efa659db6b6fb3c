#include "k8s/objects.h"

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

void Collect(Yaml& object, std::vector<Yaml*>& objects) {
  if (absl::EndsWith(object["kind"].text, "List") && object["items"].kind == Yaml::Kind::kList) {
    for (Yaml& item : object.Items("items")) Collect(item, objects);
  } else if (object.kind == Yaml::Kind::kMapping) {
    objects.push_back(&object);
  }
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
      // YAML 1.1 reads a leading zero as octal.
      if (number.number() < 1 || number.number() > 65535 || number.text[0] == '0') {
        status.Update(Invalid("containerPort must be a decimal number from 1 to 65535, not ",
                              Quoted(number.text)));
      }
    }
  }
  return status;
}

}  // namespace

std::vector<Yaml*> ObjectsOf(std::vector<Yaml>& documents) {
  std::vector<Yaml*> objects;
  for (Yaml& document : documents) Collect(document, objects);
  return objects;
}

bool IsKind(const Yaml& object, absl::string_view api_version, absl::string_view kind) {
  return object["apiVersion"].text == api_version && object["kind"].text == kind;
}

std::string Describe(const Yaml& object) {
  const Yaml& metadata = object["metadata"];
  const std::string& space = metadata["namespace"].text;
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

bool MayShareNamespace(const Yaml& one, const Yaml& other) {
  const std::string& first = one["metadata"]["namespace"].text;
  const std::string& second = other["metadata"]["namespace"].text;
  return first.empty() || second.empty() || first == second;
}

bool HasLabels(const Yaml& labels, const Yaml& wanted) {
  return std::ranges::all_of(wanted.children, [&](const Yaml& label) {
    return !labels[label.key].is_null() && labels[label.key].text == label.text;
  });
}

bool Matches(const Yaml& selector, const Yaml& labels) {
  const auto holds = [&](const Yaml& expression) {
    const Yaml& label = labels[expression["key"].text];
    const std::string& op = expression["operator"].text;
    if (op == "Exists" || op == "DoesNotExist") return label.is_null() == (op == "DoesNotExist");
    const bool listed = !label.is_null() &&
                        std::ranges::count(expression["values"].children, label.text, &Yaml::text);
    return listed == (op == "In");
  };
  return HasLabels(labels, selector["matchLabels"]) &&
         std::ranges::all_of(selector["matchExpressions"].children, holds);
}

bool IsTcp(const Yaml& port) {
  return port["protocol"].is_null() || port["protocol"].text == "TCP";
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
