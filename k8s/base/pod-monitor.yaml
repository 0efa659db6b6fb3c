# Scrapes each pod, in any namespace, that has a port called outrider-admin.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: outrider
spec:
  namespaceSelector: {any: true}
  selector: {}
  podMetricsEndpoints:
  - port: outrider-admin
    path: /metrics
    interval: 15s
    relabelings:
    - {action: replace, targetLabel: job, replacement: outrider}  # The alerts look for it.
---
# Scrapes the fleet controller's replicas, if `outrider install` has made any.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: outrider-controller
spec:
  namespaceSelector: {any: true}
  selector:
    matchLabels: {app.kubernetes.io/name: outrider-controller}
  podMetricsEndpoints:
  - port: admin
    path: /metrics
    interval: 15s
