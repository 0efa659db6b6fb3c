// What Kubernetes objects are, and which of them concern which pods.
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

namespace outrider {

inline constexpr size_t kMaxObjects = 200'000;
inline constexpr int64_t kLastPort = 65535;
inline constexpr auto kProbes =
    std::to_array<const char*>({"startupProbe", "readinessProbe", "livenessProbe"});

// The objects of a list of documents, with those inside any List.
absl::StatusOr<std::vector<Yaml*>> ObjectsOf(Yaml& documents);

// Other API groups have kinds of the same names, such as Knative's Service.
bool IsKind(const Yaml& object, absl::string_view api_version, absl::string_view kind);

// Of an object, or of a reference to one.
bool IsWorkloadKind(const Yaml& object);

// The reference to the owner that controls the object, or null.
const Yaml& ControllerOf(const Yaml& object);

// Such as `Deployment "shop/web"`.
std::string Describe(const Yaml& object);

// The mapping with the `metadata` and `spec` of the object's pods, or null if it is no workload.
// It is an error if a part that injection edits has the wrong type.
absl::StatusOr<Yaml*> PodOf(Yaml& object);

// Empty if it names none.
const std::string& NamespaceOf(const Yaml& object);

// By a LabelSelector, of which an empty one matches everything.
bool Matches(const Yaml& selector, const Yaml& labels);

// The one value that a LabelSelector allows for a label, if there is just one.
std::optional<std::string> RequiredValue(const Yaml& selector, absl::string_view key);

bool IsHeadless(const Yaml& service);

// Of a port of a container, a Service or a NetworkPolicy.
bool IsTcp(const Yaml& port);

// A null value takes the annotation away, and with it whatever that leaves empty.
void Annotate(Yaml& object, absl::string_view name, Yaml value);

}  // namespace outrider
