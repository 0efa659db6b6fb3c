#include "control/controller/manifests.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "control/config/wording.h"
#include "control/controller/policy_schema.h"

namespace outrider::controller {
namespace {

constexpr size_t kMaxImageBytes = 512;
constexpr size_t kMaxFolderBytes = 1024;
constexpr size_t kMaxTrustDomainBytes = 255;

// The files of k8s/chart/templates, by name. Edit the manifests there: nothing needs regenerating.
constexpr std::pair<const char*, const char*> kChartTemplates[] = {
#include "k8s/chart_templates.inc"
};

// Helm makes the namespace itself, so the chart has none.
constexpr char kNamespaceTemplate[] = R"yaml(apiVersion: v1
kind: Namespace
metadata:
  name: "{{ .Release.Namespace }}"
{{- if eq .Values.capture "cni" }}
  # The plugin's installer writes to the node's own folders.
  labels: {pod-security.kubernetes.io/enforce: privileged}
{{- end }}
)yaml";

// After a change to this or to api/, run tools/chart to update the chart's copy.
constexpr char kPolicyResource[] = R"yaml(apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: proxypolicies.outrider.internal
spec:
  group: outrider.internal
  scope: Namespaced
  names: {kind: ProxyPolicy, singular: proxypolicy, plural: proxypolicies}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: Phase, type: string, jsonPath: .status.phase}
    - {name: Revision, type: integer, jsonPath: .status.stableRevision}
    - {name: Matched, type: integer, jsonPath: .status.matched}
    - {name: Updated, type: integer, jsonPath: .status.updated}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    - {name: Message, type: string, priority: 1, jsonPath: '.status.conditions[0].message'}
    schema:
      openAPIV3Schema:
$SCHEMA---
# The schema keeps every key of a spec, so this is what refuses a mistyped one, from any client.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: proxypolicies.outrider.internal}
spec:
  matchConstraints:
    resourceRules:
    - apiGroups: [outrider.internal]
      apiVersions: [v1alpha1]
      resources: [proxypolicies]
      operations: [CREATE, UPDATE]
  validations:
  - expression: variables.unknown == ''
    message: the spec has unknown fields
    messageExpression: "'unknown field' + variables.unknown"
  variables:
  - name: unknown
    expression: |-
$UNKNOWN_KEYS
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: proxypolicies.outrider.internal}
spec: {policyName: proxypolicies.outrider.internal, validationActions: [Deny]}
)yaml";

// Does what Helm does, for the part of its language that the templates may use: the values below,
// and the conditions below, each on a line of its own and not nested.
std::string RenderTemplate(absl::string_view text, const InstallSettings& settings) {
  const std::map<absl::string_view, bool> conditions = {
      {R"({{- if eq .Values.capture "cni" }})", settings.capture == "cni"},
      {"{{- if .Values.issuerSecret }}", !settings.issuer_secret.empty()},
      {"{{- end }}", true}};
  std::string kept;
  bool is_keeping = true;
  for (const absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    if (const auto condition = conditions.find(line); condition != conditions.end()) {
      is_keeping = condition->second;
    } else if (is_keeping) {
      absl::StrAppend(&kept, line, "\n");
    }
  }
  return absl::StrReplaceAll(kept, {{"{{ .Release.Namespace }}", settings.its_namespace},
                                    {"{{ .Values.image }}", settings.image},
                                    {"{{ .Values.capture }}", settings.capture},
                                    {"{{ .Values.cniBinDir }}", settings.cni_bin_dir},
                                    {"{{ .Values.cniConfDir }}", settings.cni_conf_dir},
                                    {"{{ .Values.trustDomain }}", settings.trust_domain},
                                    {"{{ .Values.issuerSecret }}", settings.issuer_secret}});
}

bool IsSpelledWith(const std::string& text, absl::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [punctuation](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains(punctuation, c);
  });
}

}  // namespace

// The same rules as k8s/chart/values.schema.json. They leave nothing that YAML would need escaped.
absl::Status InstallSettings::Validate() const {
  if (!IsSpelledWith(image, "._:/@-") || !absl::ascii_isalnum(image[0]) ||
      image.size() > kMaxImageBytes) {
    return config::Invalid("--image: expected a reference like REGISTRY/NAME:TAG, not ",
                           config::Quoted(image));
  }
  if (capture != "init" && capture != "cni") {
    return config::Invalid("--capture: must be init or cni, not ", config::Quoted(capture));
  }
  if (!IsSpelledWith(trust_domain, "._-") || trust_domain != absl::AsciiStrToLower(trust_domain) ||
      trust_domain.size() > kMaxTrustDomainBytes) {
    return config::Invalid("--trust-domain: must be at most ", kMaxTrustDomainBytes,
                           " lower-case letters, digits, dots, dashes and underscores, not ",
                           config::Quoted(trust_domain));
  }
  for (const auto& [flag, folder] :
       {std::pair("--cni-bin-dir", cni_bin_dir), {"--cni-conf-dir", cni_conf_dir}}) {
    if (!IsSpelledWith(folder, "._/-") || folder[0] != '/' || folder.size() < 2 ||
        folder.size() > kMaxFolderBytes) {
      return config::Invalid(flag, ": expected an absolute path, not ", config::Quoted(folder));
    }
  }
  if (issuer_secret == "outrider-ca") {
    return config::Invalid(
        "--issuer-secret: the controller writes outrider-ca itself; give your Secret another name");
  }
  absl::Status status = config::About("--namespace", fleet::ValidateNamespace(its_namespace));
  if (!issuer_secret.empty()) {
    status.Update(config::About("--issuer-secret", fleet::ValidateObjectName(issuer_secret)));
  }
  return status;
}

std::string InstallManifests(const InstallSettings& settings) {
  std::string manifests = RenderTemplate(kNamespaceTemplate, settings);
  const auto add = [&manifests](const char* name, const std::string& text) {
    if (!text.empty()) absl::StrAppend(&manifests, "---\n# Source: ", name, "\n", text);
  };
  add("proxy-policy.yaml",
      absl::StrReplaceAll(kPolicyResource, {{"$SCHEMA", PolicySchema("        ")},
                                            {"$UNKNOWN_KEYS", UnknownPolicyKeys("      ")}}));
  for (const auto& [name, text] : kChartTemplates) add(name, RenderTemplate(text, settings));
  return manifests;
}

}  // namespace outrider::controller
