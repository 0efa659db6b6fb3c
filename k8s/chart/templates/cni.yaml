{{- if eq .Values.capture "cni" }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: outrider-cni, namespace: "{{ .Release.Namespace }}"}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: outrider-cni}}
  # A node's last installer removes the plugin as it stops, so the new one starts first.
  updateStrategy: {rollingUpdate: {maxSurge: 10%, maxUnavailable: 0}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: outrider-cni}
    spec:
      # It must be able to start when the pods' network cannot be set up. It opens no port.
      hostNetwork: true
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      containers:
      - name: installer
        image: "{{ .Values.image }}"
        args: [cni, install]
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
