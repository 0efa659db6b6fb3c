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
