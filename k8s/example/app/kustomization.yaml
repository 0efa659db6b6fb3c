# The application as it is without Outrider.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- deployment.yaml
- services.yaml
configMapGenerator:
- name: echo
  files: [echo.js]
