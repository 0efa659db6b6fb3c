apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: app
        image: web
        ports: [{name: http, containerPort: 8080}]
        readinessProbe: {httpGet: {port: http}}
        lifecycle: {preStop: {sleep: {seconds: 4}}}
      - name: logs
        image: logs
        lifecycle: {preStop: {exec: {command: [flush]}}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 8080}]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web}
spec: {podSelector: {matchLabels: {app: web}}, ingress: [{ports: [{port: 8080}]}]}
