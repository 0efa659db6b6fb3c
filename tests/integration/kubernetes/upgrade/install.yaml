# What `outrider install --image IMAGE --namespace NAMESPACE` printed in version 0.1.0.
apiVersion: v1
kind: Namespace
metadata:
  name: "NAMESPACE"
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
        type: object
        required: [spec]
        properties:
          spec:
            required: [selector, config]
            type: object
            properties:
              selector:
                type: object
                properties:
                  matchLabels: {type: object, additionalProperties: {type: string}}
                  matchExpressions:
                    type: array
                    items:
                      type: object
                      properties:
                        key: {type: string}
                        operator: {type: string}
                        values:
                          type: array
                          items: {type: string}
              config:
                type: object
                properties:
                  version: {x-kubernetes-int-or-string: true}
                  listeners:
                    type: array
                    items:
                      type: object
                      properties:
                        name: {type: string}
                        address: {type: string}
                        tls:
                          type: object
                          properties:
                            certificates:
                              type: array
                              items:
                                type: object
                                properties:
                                  certificate: {type: string}
                                  key: {type: string}
                            client_ca: {type: string}
                        routes:
                          type: array
                          items:
                            type: object
                            properties:
                              name: {type: string}
                              hosts:
                                type: array
                                items: {type: string}
                              path_prefix: {type: string}
                              path_exact: {type: string}
                              method: {type: string}
                              headers:
                                type: array
                                items:
                                  type: object
                                  properties:
                                    name: {type: string}
                                    value: {type: string}
                              upstream: {type: string}
                              files:
                                type: object
                                properties:
                                  directory: {type: string}
                                  index: {type: string}
                                  fallback: {type: string}
                                  cache_control: {type: string}
                              request_redirect:
                                type: object
                                properties:
                                  scheme: {type: string}
                                  hostname: {type: string}
                                  port: {x-kubernetes-int-or-string: true}
                                  path:
                                    type: object
                                    properties:
                                      replace_prefix_match: {type: string}
                                      replace_full_path: {type: string}
                                  status_code: {x-kubernetes-int-or-string: true}
                              direct_response:
                                type: object
                                properties:
                                  status_code: {x-kubernetes-int-or-string: true}
                                  body: {type: string}
                                  content_type: {type: string}
                              backend_refs:
                                type: array
                                items:
                                  type: object
                                  properties:
                                    name: {type: string}
                                    weight: {x-kubernetes-int-or-string: true}
                              url_rewrite:
                                type: object
                                properties:
                                  hostname: {type: string}
                                  path:
                                    type: object
                                    properties:
                                      replace_prefix_match: {type: string}
                                      replace_full_path: {type: string}
                              request_header_modifier:
                                type: object
                                properties:
                                  set:
                                    type: array
                                    items:
                                      type: object
                                      properties:
                                        name: {type: string}
                                        value: {type: string}
                                  add:
                                    type: array
                                    items:
                                      type: object
                                      properties:
                                        name: {type: string}
                                        value: {type: string}
                                  remove:
                                    type: array
                                    items: {type: string}
                              timeouts:
                                type: object
                                properties:
                                  request: {x-kubernetes-int-or-string: true}
                                  backend_request: {x-kubernetes-int-or-string: true}
                              retry:
                                type: object
                                properties:
                                  attempts: {x-kubernetes-int-or-string: true}
                                  codes:
                                    type: array
                                    items: {x-kubernetes-int-or-string: true}
                                  backoff: {x-kubernetes-int-or-string: true}
                                  idempotent: {type: boolean}
                              response_header_modifier:
                                type: object
                                properties:
                                  set:
                                    type: array
                                    items:
                                      type: object
                                      properties:
                                        name: {type: string}
                                        value: {type: string}
                                  add:
                                    type: array
                                    items:
                                      type: object
                                      properties:
                                        name: {type: string}
                                        value: {type: string}
                                  remove:
                                    type: array
                                    items: {type: string}
                              allowed_peers:
                                type: array
                                items: {type: string}
                              remove: {type: boolean}
                        outbound: {type: boolean}
                        tcp_upstream: {type: string}
                        remove: {type: boolean}
                  upstreams:
                    type: array
                    items:
                      type: object
                      properties:
                        name: {type: string}
                        endpoints:
                          type: array
                          items: {type: string}
                        tls:
                          type: object
                          properties:
                            ca: {type: string}
                            server_name: {type: string}
                            client_certificate:
                              type: object
                              properties:
                                certificate: {type: string}
                                key: {type: string}
                            allowed_peers:
                              type: array
                              items: {type: string}
                        balancing: {type: string, description: "One of least_loaded, round_robin."}
                        connect_timeout: {x-kubernetes-int-or-string: true}
                        health_check:
                          type: object
                          properties:
                            protocol: {type: string, description: "One of http, grpc, tcp."}
                            path: {type: string}
                            service: {type: string}
                            interval: {x-kubernetes-int-or-string: true}
                            timeout: {x-kubernetes-int-or-string: true}
                            unhealthy_threshold: {x-kubernetes-int-or-string: true}
                            healthy_threshold: {x-kubernetes-int-or-string: true}
                        ejection:
                          type: object
                          properties:
                            consecutive_failures: {x-kubernetes-int-or-string: true}
                            duration: {x-kubernetes-int-or-string: true}
                            max_percent: {x-kubernetes-int-or-string: true}
                        retry_budget:
                          type: object
                          properties:
                            percent: {x-kubernetes-int-or-string: true}
                            min_per_second: {x-kubernetes-int-or-string: true}
                        max_connections: {x-kubernetes-int-or-string: true}
                        max_pending_requests: {x-kubernetes-int-or-string: true}
                        remove: {type: boolean}
                  options:
                    type: object
                    properties:
                      buffer:
                        type: object
                        properties:
                          min_size: {x-kubernetes-int-or-string: true, minimum: 1024, maximum: 1048576, description: "Default 8KiB; from 1KiB to 1MiB."}
                          max_size: {x-kubernetes-int-or-string: true, minimum: 1024, maximum: 1048576, description: "Default 128KiB; from 1KiB to 1MiB."}
                          reads_per_turn: {x-kubernetes-int-or-string: true, minimum: 1, maximum: 1024, description: "Default 4; from 1 to 1024."}
                          memory_limit: {x-kubernetes-int-or-string: true, minimum: 0, maximum: 1099511627776, description: "Default unset; from 1MiB to 1TiB."}
                      http:
                        type: object
                        properties:
                          max_header_bytes: {x-kubernetes-int-or-string: true, minimum: 1024, maximum: 1048576, description: "Default 64KiB; from 1KiB to 1MiB."}
                          max_headers: {x-kubernetes-int-or-string: true, minimum: 8, maximum: 10000, description: "Default 256; from 8 to 10000."}
                          max_body_size: {x-kubernetes-int-or-string: true, minimum: 0, maximum: 1125899906842624, description: "Default unset; from 1 to 1024TiB."}
                          head_timeout: {x-kubernetes-int-or-string: true, description: "Default 10s; from 1ms to 8760h."}
                          idle_timeout: {x-kubernetes-int-or-string: true, description: "Default 65m; from 1ms to 8760h."}
                          stall_timeout: {x-kubernetes-int-or-string: true, description: "Default 60s; from 1ms to 8760h."}
                          response_timeout: {x-kubernetes-int-or-string: true, description: "Default unset; from 1ms to 8760h."}
                          max_connection_age: {x-kubernetes-int-or-string: true, description: "Default unset; from 1ms to 8760h."}
                          forwarded_headers: {x-kubernetes-preserve-unknown-fields: true, description: "Default append; one of append, replace, off."}
                          request_buffer_size: {x-kubernetes-int-or-string: true, minimum: 0, maximum: 1073741824, description: "Default 0; from 0 to 1GiB."}
                          response_buffer_size: {x-kubernetes-int-or-string: true, minimum: 0, maximum: 1073741824, description: "Default 0; from 0 to 1GiB."}
                          replay_buffer_size: {x-kubernetes-int-or-string: true, minimum: 0, maximum: 1073741824, description: "Default 64KiB; from 0 to 1GiB."}
                      tcp:
                        type: object
                        properties:
                          keepalive: {x-kubernetes-int-or-string: true, description: "Default 75s; from 1s to 9h."}
                      http1:
                        type: object
                        properties:
                          upstream_idle_timeout: {x-kubernetes-int-or-string: true, description: "Default 1s; from 0s to 8760h."}
                          shutdown_timeout: {x-kubernetes-int-or-string: true, description: "Default 5s; from 0s to 8760h."}
                      http2:
                        type: object
                        properties:
                          max_concurrent_streams: {x-kubernetes-int-or-string: true, minimum: 1, maximum: 100000, description: "Default 256; from 1 to 100000."}
                          goaway_initial_timeout: {x-kubernetes-int-or-string: true, description: "Default 1s; from 0s to 8760h."}
                          goaway_complete_timeout: {x-kubernetes-int-or-string: true, description: "Default 3s; from 0s to 8760h."}
                          max_stream_buffer_size: {x-kubernetes-int-or-string: true, minimum: 16384, maximum: 1073741824, description: "Default 256KiB; from 16KiB to 1GiB."}
                          max_connection_buffer_size: {x-kubernetes-int-or-string: true, minimum: 1048576, maximum: 1073741824, description: "Default 32MiB; from 1MiB to 1GiB."}
                          connection_window_margin_size: {x-kubernetes-int-or-string: true, minimum: 0, maximum: 1073741824, description: "Default 1MiB; from 0 to 1GiB."}
                          stream_window_margin_size: {x-kubernetes-int-or-string: true, minimum: 0, maximum: 1073741824, description: "Default 256KiB; from 0 to 1GiB."}
                          max_connection_window_size: {x-kubernetes-int-or-string: true, minimum: 65535, maximum: 2147483647, description: "Default 16MiB; from 65535 to 2147483647."}
                          max_stream_window_size: {x-kubernetes-int-or-string: true, minimum: 1024, maximum: 2147483647, description: "Default 4MiB; from 1KiB to 2147483647."}
                          connection_window_update_threshold: {x-kubernetes-int-or-string: true, minimum: 0, maximum: 2147483647, description: "Default 8MiB; from 0 to 2147483647."}
                          stream_window_update_threshold: {x-kubernetes-int-or-string: true, minimum: 0, maximum: 2147483647, description: "Default 3MiB; from 0 to 2147483647."}
                          write_coalesce_size: {x-kubernetes-int-or-string: true, minimum: 1024, maximum: 1048576, description: "Default 64KiB; from 1KiB to 1MiB."}
                          max_received_frame_rate: {x-kubernetes-int-or-string: true, description: "Default 1000/10s; from 1 to 1000000000."}
                          max_reset_stream_rate: {x-kubernetes-int-or-string: true, description: "Default 10/10s; from 1 to 1000000000."}
                          max_cancel_stream_rate: {x-kubernetes-int-or-string: true, description: "Default 500/10s; from 1 to 1000000000."}
                          stream_window_data_threshold: {x-kubernetes-int-or-string: true, minimum: 0, maximum: 1048576, description: "Default 16KiB; from 0 to 1MiB."}
                      drain:
                        type: object
                        properties:
                          min_period: {x-kubernetes-int-or-string: true, description: "Default 0s; from 0s to 8760h."}
                          quiet_period: {x-kubernetes-int-or-string: true, description: "Default 0s; from 0s to 8760h."}
                          accept_timeout: {x-kubernetes-int-or-string: true, description: "Default 15s; from 0s to 8760h."}
                          deadline: {x-kubernetes-int-or-string: true, description: "Default unset; from 1ms to 8760h."}
                      log:
                        type: object
                        properties:
                          level: {x-kubernetes-preserve-unknown-fields: true, description: "Default info; one of debug, info, warning, error."}
                          access: {x-kubernetes-preserve-unknown-fields: true, description: "Default off; one of off, errors, slow, all."}
                          slow_threshold: {x-kubernetes-int-or-string: true, description: "Default 1s; from 0s to 8760h."}
                      server:
                        type: object
                        properties:
                          max_connections: {x-kubernetes-int-or-string: true, minimum: 0, maximum: 100000000, description: "Default unset; from 1 to 100000000."}
                      scheduler:
                        type: object
                        properties:
                          heavy_handshakes: {type: boolean, description: "Default true."}
                          low_latency: {type: boolean, description: "Default false."}
                          profiling: {x-kubernetes-preserve-unknown-fields: true, description: "Default on; one of on, auto, off."}
                          max_waiting_handshakes: {x-kubernetes-int-or-string: true, minimum: 1, maximum: 1000000, description: "Default 4096; from 1 to 1000000."}
                      websocket:
                        type: object
                        properties:
                          max_message_size: {x-kubernetes-int-or-string: true, minimum: 125, maximum: 1125899906842624, description: "Default 64MiB; from 125 to 1024TiB."}
                          compression: {x-kubernetes-preserve-unknown-fields: true, description: "Default passthrough; one of passthrough, terminate."}
                          compression_level: {x-kubernetes-int-or-string: true, minimum: 1, maximum: 9, description: "Default 1; from 1 to 9."}
                          compression_window_bits: {x-kubernetes-int-or-string: true, minimum: 9, maximum: 15, description: "Default 15; from 9 to 15."}
                          compression_context_takeover: {type: boolean, description: "Default false."}
                          ping_interval: {x-kubernetes-int-or-string: true, description: "Default unset; from 10ms to 8760h."}
                          drain_spread: {x-kubernetes-int-or-string: true, description: "Default unset; from 1ms to 8760h."}
                          max_received_frame_rate: {x-kubernetes-int-or-string: true, description: "Default 1000/10s; from 1 to 1000000000."}
              priority: {type: integer, minimum: -2147483648, maximum: 2147483647}
              rollout:
                type: object
                properties:
                  canaryPercent: {type: integer, minimum: 1, maximum: 100}
                  pause: {type: string}
                  maxErrorRate: {type: number, minimum: 0, maximum: 1}
          status:
            default: {observedGeneration: 0}
            type: object
            properties:
              observedGeneration: {type: integer}
              phase: {type: string}
              since: {type: string, format: date-time}
              stableRevision: {type: integer}
              candidateRevision: {type: integer}
              canaryThreshold: {type: integer}
              canaries: {type: integer}
              attempts: {type: integer}
              matched: {type: integer}
              updated: {type: integer}
              rejected: {type: integer}
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type: {type: string}
                    status: {type: string}
                    reason: {type: string}
                    message: {type: string}
                    lastTransitionTime: {type: string, format: date-time}
                    observedGeneration: {type: integer}
              history:
                type: array
                items:
                  type: object
                  properties:
                    number: {type: integer}
                    spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    time: {type: string, format: date-time}
                    outcome: {type: string}
                    message: {type: string}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: outrider-controller, namespace: "NAMESPACE"}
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
- {kind: ServiceAccount, name: outrider-controller, namespace: "NAMESPACE"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: outrider-controller, namespace: "NAMESPACE"}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [outrider-controller]
  verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: outrider-controller, namespace: "NAMESPACE"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: outrider-controller}
subjects:
- {kind: ServiceAccount, name: outrider-controller, namespace: "NAMESPACE"}
---
# Bind this to those who run `outrider fleet`, in a namespace or in all. A policy can expose a
# pod's token, TLS keys and control API, so grant it as you would the right to create pods.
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
metadata: {name: outrider-controller, namespace: "NAMESPACE"}
spec:
  selector: {app.kubernetes.io/name: outrider-controller}
  ports:
  - {name: fleet, port: 7692}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: outrider-controller, namespace: "NAMESPACE"}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app.kubernetes.io/name: outrider-controller}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: outrider-controller, namespace: "NAMESPACE"}
spec:
  replicas: 2
  selector: {matchLabels: {app.kubernetes.io/name: outrider-controller}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: outrider-controller}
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
        labelSelector: {matchLabels: {app.kubernetes.io/name: outrider-controller}}
      containers:
      - name: controller
        image: "IMAGE"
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
