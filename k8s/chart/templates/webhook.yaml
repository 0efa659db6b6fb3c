# The controller sets the caBundle, which is left out here so that applying this again keeps it.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: outrider}
webhooks:
- name: inject.outrider.internal
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  reinvocationPolicy: IfNeeded
  timeoutSeconds: 10
  clientConfig:
    service:
      name: outrider-controller
      namespace: "{{ .Release.Namespace }}"
      port: 443
      path: /inject
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
  namespaceSelector:
    matchExpressions:
    - {key: outrider.internal/inject, operator: In, values: [enabled]}
    # The controller's own pods, and those that it needs, must start while it is down.
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: [kube-system, "{{ .Release.Namespace }}"]
