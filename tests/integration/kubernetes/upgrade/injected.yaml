apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "7690"
        prometheus.io/path: /metrics
        outrider.internal/injection: '{"config-map": "proxy:config.yaml", "tls-secret": "tls", "outbound-secret": "client", "lb-delay": "10s", "controller": "c:7692", "set": ["log.level=debug"], "outbound": ["9000=https://orders"], "allow-peer": ["a.example"], "mutual-tls": true, "ports": {"http": {"scheme": "http", "application": 8080, "proxy": 7680}}, "admin": 7690, "undo": {"grace": {"from": null, "to": 40}, "preStop": {"app": {"sleep": {"seconds": 4}}}, "scrape": true}}'
    spec:
      containers:
      - name: app
        image: web
        ports: [{name: http, containerPort: 7680}, {name: direct-8080, containerPort: 8080}]
        readinessProbe: {httpGet: {port: direct-8080}}
        lifecycle: {preStop: {httpGet: {path: /drained, port: 7690}}}
      - name: logs
        image: logs
        lifecycle: {preStop: {exec: {command: [flush]}}}
      terminationGracePeriodSeconds: 40
      volumes:
      - name: outrider-control
        emptyDir: {medium: Memory, sizeLimit: 1Mi}
      - name: outrider-tls
        secret:
          secretName: tls
      - name: outrider-outbound
        secret:
          secretName: client
      - name: outrider-config
        configMap:
          name: proxy
      - name: outrider-fleet
        projected:
          sources:
          - serviceAccountToken: {audience: outrider-controller, expirationSeconds: 3600, path: token}
          - configMap: {name: outrider-controller-ca, optional: true, items: [{key: ca.crt, path: ca.crt}]}
          - downwardAPI: {items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}]}
      initContainers:
      - name: outrider
        image: outrider:0.1.0
        restartPolicy: Always
        args:
        - run
        - --inbound-tls=http=:7680=http://[$(OUTRIDER_POD_IP)]:8080
        - --tls-cert=/var/run/outrider/tls/tls.crt
        - --tls-key=/var/run/outrider/tls/tls.key
        - --tls-client-ca=/var/run/outrider/tls/ca.crt
        - --allow-peer=a.example
        - --outbound=9000=https://orders
        - --outbound-ca=/var/run/outrider/outbound/ca.crt
        - --outbound-cert=/var/run/outrider/outbound/tls.crt
        - --outbound-key=/var/run/outrider/outbound/tls.key
        - --config=/var/run/outrider/config/config.yaml
        - --controller=c:7692
        - --controller-tls-ca=/var/run/outrider/fleet/ca.crt
        - --controller-tls-server-name=outrider-controller
        - --controller-token=/var/run/outrider/fleet/token
        - --labels-file=/var/run/outrider/fleet/labels
        - --admin=:7690
        - --set=drain.accept_timeout=11s
        - --set=drain.deadline=35s
        - --set=drain.min_period=12s
        - --set=drain.quiet_period=2s
        - --set=log.level=debug
        env:
        - {name: OUTRIDER_CONTROL, value: 'unix:/var/run/outrider/control/socket'}
        - {name: OUTRIDER_POD_IP, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: status.podIP}}}
        ports:
        - {name: outrider-admin, containerPort: 7690, protocol: TCP}
        volumeMounts:
        - {name: outrider-control, mountPath: /var/run/outrider/control}
        - {name: outrider-tls, mountPath: /var/run/outrider/tls, readOnly: true}
        - {name: outrider-outbound, mountPath: /var/run/outrider/outbound, readOnly: true}
        - {name: outrider-config, mountPath: /var/run/outrider/config, readOnly: true}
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
---
apiVersion: v1
kind: Service
metadata: {name: web, annotations: {outrider.internal/implicit-target-8080: "true"}}
spec: {selector: {app: web}, ports: [{port: 8080, targetPort: 7680}]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web}
spec: {podSelector: {matchLabels: {app: web}}, ingress: [{ports: [{port: 8080}, {port: 7680, protocol: TCP}]}]}
