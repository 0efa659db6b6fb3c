# Lets whoever is signed in find the controller, verify it and connect to it through the API
# server, as any pod can. The controller then asks RBAC about each call.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: outrider-access}
rules:
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [outrider]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: outrider-access}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: outrider-access}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: outrider-access, namespace: "{{ .Release.Namespace }}"}
rules:
- {apiGroups: [""], resources: [configmaps], resourceNames: [outrider-trust], verbs: [get]}
- apiGroups: [""]
  resources: [services/proxy]
  resourceNames: ["outrider-controller:fleet"]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: outrider-access, namespace: "{{ .Release.Namespace }}"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: outrider-access}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
