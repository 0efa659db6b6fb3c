#include "control/controller/manifests.h"

#include "absl/strings/str_replace.h"
#include "control/controller/policy_schema.h"
#include "control/kube/json.h"

namespace outrider::controller {
namespace {

constexpr char kManifests[] = R"yaml(apiVersion: v1
kind: Namespace
metadata:
  name: $NAMESPACE
---
apiVersion: apiextensions.k8s.io/v1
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
---
apiVersion: v1
kind: ServiceAccount
metadata: $METADATA
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: outrider-controller}
rules:
# It writes a spec only for `outrider fleet`, and only if the caller may do the same.
- apiGroups: [outrider.internal]
  resources: [proxypolicies]
  verbs: [list, watch, create, patch, delete]
- {apiGroups: [outrider.internal], resources: [proxypolicies/status], verbs: [update]}
# A follower passes drains on to the leader.
- {apiGroups: [outrider.internal], resources: [proxypolicies/drain], verbs: [create]}
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: outrider-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: outrider-controller}
subjects:
- {kind: ServiceAccount, name: outrider-controller, namespace: $NAMESPACE}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: $METADATA
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [outrider-controller]
  verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: $METADATA
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: outrider-controller}
subjects:
- {kind: ServiceAccount, name: outrider-controller, namespace: $NAMESPACE}
---
# Bind this to those who run `outrider fleet`, in a namespace or in all. A policy can reroute
# its pods' traffic, so grant it as you would the right to edit their Services.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: outrider-operator}
rules:
- apiGroups: [outrider.internal]
  resources: [proxypolicies]
  verbs: [get, list, watch, create, update, patch, delete]
- {apiGroups: [outrider.internal], resources: [proxypolicies/drain], verbs: [create]}
---
apiVersion: v1
kind: Service
metadata: $METADATA
spec:
  selector: $LABELS
  ports:
  - {name: fleet, port: 7692}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: $METADATA
spec:
  maxUnavailable: 1
  selector: {matchLabels: $LABELS}
---
apiVersion: apps/v1
kind: Deployment
metadata: $METADATA
spec:
  replicas: 2
  selector: {matchLabels: $LABELS}
  template:
    metadata:
      labels: $LABELS
    spec:
      serviceAccountName: outrider-controller
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector: {matchLabels: $LABELS}
      containers:
      - name: controller
        image: $IMAGE
        args:
        - controller
        - --listen=:7692
        - --admin=:7693
        - --advertise=$(POD_IP)
        - --namespace=$(POD_NAMESPACE)
        - --tls-cert=/etc/outrider/tls/tls.crt
        - --tls-key=/etc/outrider/tls/tls.key
        - --tls-ca=/etc/outrider/tls/ca.crt
        env:
        - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
        - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
        ports:
        - {name: fleet, containerPort: 7692}
        - {name: admin, containerPort: 7693}
        livenessProbe: {httpGet: {path: /livez, port: admin}, timeoutSeconds: 5}
        readinessProbe: {httpGet: {path: /readyz, port: admin}, periodSeconds: 2, timeoutSeconds: 5}
        resources:
          requests: {cpu: 50m, memory: 128Mi}
          limits: {memory: 1Gi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: tls, mountPath: /etc/outrider/tls, readOnly: true}
      volumes:
      # Yours to make: tls.crt, for the DNS name outrider-controller, with tls.key and ca.crt.
      - {name: tls, secret: {secretName: outrider-controller-tls}}
)yaml";

}  // namespace

std::string ControllerManifests(const std::string& image, const std::string& its_namespace) {
  const std::string quoted = kube::FormatJson(its_namespace);
  return absl::StrReplaceAll(
      kManifests, {{"$SCHEMA", PolicySchema("        ")},
                   {"$UNKNOWN_KEYS", UnknownPolicyKeys("      ")},
                   {"$IMAGE", kube::FormatJson(image)},
                   {"$NAMESPACE", quoted},
                   {"$METADATA", "{name: outrider-controller, namespace: " + quoted + "}"},
                   {"$LABELS", "{app.kubernetes.io/name: outrider-controller}"}});
}

}  // namespace outrider::controller
