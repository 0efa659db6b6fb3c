{{- if eq .Values.capture "cni" }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: outrider-cni, namespace: "{{ .Release.Namespace }}"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: outrider-cni, namespace: "{{ .Release.Namespace }}"}
rules:
# An installer that is stopped removes the plugin only if one of these is being deleted.
- {apiGroups: [apps], resources: [daemonsets], resourceNames: [outrider-cni], verbs: [get]}
- apiGroups: [""]
  resources: [namespaces]
  resourceNames: ["{{ .Release.Namespace }}"]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: outrider-cni, namespace: "{{ .Release.Namespace }}"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: outrider-cni}
subjects:
- {kind: ServiceAccount, name: outrider-cni, namespace: "{{ .Release.Namespace }}"}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: outrider-cni, namespace: "{{ .Release.Namespace }}"}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: outrider-cni}}
  # The new installer starts first, so that one is always there to repair the plugin.
  updateStrategy: {rollingUpdate: {maxSurge: 10%, maxUnavailable: 0}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: outrider-cni}
    spec:
      # It must be able to start when the pods' network cannot be set up. It opens no port.
      hostNetwork: true
      serviceAccountName: outrider-cni
      priorityClassName: system-node-critical
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      containers:
      - name: installer
        image: "{{ .Values.image }}"
        args: [cni, install, "--namespace={{ .Release.Namespace }}"]
        readinessProbe:
          exec: {command: [outrider, cni, check]}
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          requests: {cpu: 10m, memory: 32Mi}
          limits: {memory: 256Mi}
        securityContext:
          runAsUser: 0
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL], add: [DAC_OVERRIDE]}
          seccompProfile: {type: RuntimeDefault}
        volumeMounts:
        - {name: plugins, mountPath: /opt/cni/bin}
        - {name: configs, mountPath: /etc/cni/net.d}
      volumes:
      - {name: plugins, hostPath: {path: "{{ .Values.cniBinDir }}", type: Directory}}
      - {name: configs, hostPath: {path: "{{ .Values.cniConfDir }}", type: Directory}}
{{- end }}
