# What a cluster needs once, whatever the number of sidecars: scraping, alerts and the dashboard.
# It needs the Prometheus Operator. Apply it in a namespace that Prometheus and Grafana watch.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- pod-monitor.yaml
- ../monitoring
