# An HTTP, a gRPC and a WebSocket service, with the sidecar. The patch comes from:
#   kustomize build k8s/example/app | outrider inject - --output kustomize >k8s/example/outrider.yaml
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- app
patches:
- path: outrider.yaml
images:
- name: localhost/outrider
  newName: localhost/outrider  # Put your registry's name here.
