apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- prometheus-rule.yaml
configMapGenerator:
- name: outrider-dashboard
  files:
  - outrider.json=dashboard.json
  options:
    disableNameSuffixHash: true
    labels:
      grafana_dashboard: "1"  # What Grafana's Helm chart looks for.
