apiVersion: v1
kind: Service
metadata: {name: outrider-controller, namespace: "{{ .Release.Namespace }}"}
spec:
  selector: {app.kubernetes.io/name: outrider-controller}
  ports:
  - {name: fleet, port: 7692}
  - {name: webhook, port: 443, targetPort: webhook}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: outrider-controller, namespace: "{{ .Release.Namespace }}"}
spec:
  maxUnavailable: 1
  # Or replicas that cannot become ready would keep their nodes from being drained.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {app.kubernetes.io/name: outrider-controller}}
---
# Some clusters, such as GKE's, admit critical pods only where a quota covers them. It is meant to
# limit nothing: there is room for the CNI plugin on each node of the largest cluster.
apiVersion: v1
kind: ResourceQuota
metadata: {name: outrider-critical-pods, namespace: "{{ .Release.Namespace }}"}
spec:
  hard: {pods: 100k}
  scopeSelector:
    matchExpressions:
    - scopeName: PriorityClass
      operator: In
      values: [system-cluster-critical, system-node-critical]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: outrider-controller, namespace: "{{ .Release.Namespace }}"}
spec:
  replicas: 2
  selector: {matchLabels: {app.kubernetes.io/name: outrider-controller}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: outrider-controller}
    spec:
      serviceAccountName: outrider-controller
      # No meshed pod can start without it.
      priorityClassName: system-cluster-critical
      nodeSelector: {kubernetes.io/os: linux}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector: {matchLabels: {app.kubernetes.io/name: outrider-controller}}
      containers:
      - name: controller
        image: "{{ .Values.image }}"
        args:
        - controller
        - --listen=:7692
        - --admin=:7693
        - --advertise=$(POD_IP)
        - --namespace=$(POD_NAMESPACE)
        - --tls-cert=/etc/outrider/tls/tls.crt
        - --tls-key=/etc/outrider/tls/tls.key
        - --tls-ca=/etc/outrider/tls/ca.crt
        - --trust-domain={{ .Values.trustDomain }}
{{- if .Values.issuerSecret }}
        - --issuer-secret={{ .Values.issuerSecret }}
{{- end }}
        - --webhook=:7694
        - "--sidecar-image={{ .Values.image }}"
        - --capture={{ .Values.capture }}
        env:
        # Without its default apiVersion, a fieldRef conflicts with what a client-side apply stored.
        - {name: POD_IP, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: status.podIP}}}
        - name: POD_NAMESPACE
          valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}
        ports:
        - {name: fleet, containerPort: 7692}
        - {name: admin, containerPort: 7693}
        - {name: webhook, containerPort: 7694}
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
      # The certificate that sidecars from `inject --controller` trust, if you have made one.
      - {name: tls, secret: {secretName: outrider-controller-tls, optional: true}}
