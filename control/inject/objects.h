// Small questions about Kubernetes objects: their kinds, owners, pods and selectors.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "control/yaml/node.h"

namespace outrider::inject {

inline constexpr size_t kMaxObjects = 200'000;
inline constexpr int64_t kLastPort = 65535;
inline constexpr auto kContainerLists =
    std::to_array<const char*>({"initContainers", "containers"});
inline constexpr auto kProbes =
    std::to_array<const char*>({"startupProbe", "readinessProbe", "livenessProbe"});

// The objects of a list of documents, with those inside any List.
absl::StatusOr<std::vector<yaml::Node*>> ObjectsOf(yaml::Node& documents);

// The API version matters because other groups have kinds of the same names, such as Knative's
// Service.
bool IsKind(const yaml::Node& object, absl::string_view api_version, absl::string_view kind);

// Whether an object, or a reference to one, is of a kind that makes pods.
bool IsWorkloadKind(const yaml::Node& object);

// The reference to the owner that controls the object, or null.
const yaml::Node& ControllerOf(const yaml::Node& object);

// Such as `Deployment "shop/web"`.
std::string Describe(const yaml::Node& object);

// The mapping with the `metadata` and `spec` of the object's pods, or null if it is no workload.
// It is an error if a part that injection edits has the wrong type.
absl::StatusOr<yaml::Node*> PodOf(yaml::Node& object);

// Whether the pod ends by itself, by its `restartPolicy`.
bool EndsByItself(const yaml::Node& spec);

// Empty if the object names no namespace.
const std::string& NamespaceOf(const yaml::Node& object);

// Whether `labels` satisfy a LabelSelector. An empty selector matches everything.
bool Matches(const yaml::Node& selector, const yaml::Node& labels);

// The one value that a LabelSelector allows for a label, if there is just one.
std::optional<std::string> RequiredValue(const yaml::Node& selector, absl::string_view key);

// Whether an item of `list` has that `name`.
bool HasNamed(const yaml::Node& list, absl::string_view name);

bool IsHeadless(const yaml::Node& service);

// `port` may belong to a container, a Service or a NetworkPolicy.
bool IsTcp(const yaml::Node& port);

// Sets an annotation. A null value removes it, and any mapping that is then empty.
void Annotate(yaml::Node& object, absl::string_view name, yaml::Node value);

}  // namespace outrider::inject
