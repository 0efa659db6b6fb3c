# A pod that version 0.1.0 injected with --image IMAGE --controller ADDRESS and one --outbound.
apiVersion: v1
kind: Pod
metadata: {name: old, labels: {app: web}, annotations: {prometheus.io/scrape: "true", prometheus.io/port: "7690", prometheus.io/path: /metrics, outrider.internal/injection: '{"controller": "ADDRESS", "outbound": ["9000=http://127.0.0.1:9001"], "admin": 7690, "undo": {"scrape": true}}'}}
spec:
  terminationGracePeriodSeconds: 10
  containers:
  - name: app
    image: localhost/busybox:1
    securityContext:
      runAsNonRoot: true
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
      seccompProfile: {type: RuntimeDefault}
  volumes:
  - name: outrider-control
    emptyDir: {medium: Memory, sizeLimit: 1Mi}
  - name: outrider-fleet
    projected:
      sources:
      - serviceAccountToken: {audience: outrider-controller, expirationSeconds: 3600, path: token}
      - configMap: {name: outrider-controller-ca, optional: true, items: [{key: ca.crt, path: ca.crt}]}
      - downwardAPI: {items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}]}
  initContainers:
  - name: outrider
    image: IMAGE
    restartPolicy: Always
    args:
    - run
    - --outbound=9000=http://127.0.0.1:9001
    - --controller=ADDRESS
    - --controller-tls-ca=/var/run/outrider/fleet/ca.crt
    - --controller-tls-server-name=outrider-controller
    - --controller-token=/var/run/outrider/fleet/token
    - --labels-file=/var/run/outrider/fleet/labels
    - --admin=:7690
    env:
    - {name: OUTRIDER_CONTROL, value: 'unix:/var/run/outrider/control/socket'}
    - {name: OUTRIDER_POD_IP, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: status.podIP}}}
    ports:
    - {name: outrider-admin, containerPort: 7690, protocol: TCP}
    volumeMounts:
    - {name: outrider-control, mountPath: /var/run/outrider/control}
    - {name: outrider-fleet, mountPath: /var/run/outrider/fleet, readOnly: true}
    startupProbe:
      httpGet: {path: /livez, port: 7690}
      periodSeconds: 1
      failureThreshold: 60
    readinessProbe:
      httpGet: {path: /readyz, port: 7690}
      periodSeconds: 2
      timeoutSeconds: 2
    livenessProbe:
      httpGet: {path: /livez, port: 7690}
      timeoutSeconds: 5
    lifecycle:
      preStop:
        exec: {command: [outrider, ctl, drain, --wait]}
    resources:
      requests: {cpu: 50m, memory: 32Mi}
      limits: {cpu: "1", memory: 256Mi}
    securityContext:
      runAsNonRoot: true
      readOnlyRootFilesystem: true
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
      seccompProfile: {type: RuntimeDefault}
