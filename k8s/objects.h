// What Kubernetes objects are, and which of them concern which pods.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "k8s/yaml.h"

namespace outrider {

// The objects of these documents, with those inside any List.
std::vector<Yaml*> ObjectsOf(std::vector<Yaml>& documents);

// Other API groups have kinds of the same names, such as Knative's Service.
bool IsKind(const Yaml& object, absl::string_view api_version, absl::string_view kind);

// Such as `Deployment "shop/web"`.
std::string Describe(const Yaml& object);

// The mapping with the `metadata` and `spec` of the object's pods, or null if it is no workload.
// It is an error if a part that injection edits has the wrong type.
absl::StatusOr<Yaml*> PodOf(Yaml& object);

// An object that names no namespace may be applied to any.
bool MayShareNamespace(const Yaml& one, const Yaml& other);

// Whether `labels` has each entry of `wanted`.
bool HasLabels(const Yaml& labels, const Yaml& wanted);

// By a LabelSelector, of which an empty one matches everything.
bool Matches(const Yaml& selector, const Yaml& labels);

// Of a port of a container, a Service or a NetworkPolicy.
bool IsTcp(const Yaml& port);

// A null value takes the annotation away, and with it whatever that leaves empty.
void Annotate(Yaml& object, absl::string_view name, Yaml value);

}  // namespace outrider
