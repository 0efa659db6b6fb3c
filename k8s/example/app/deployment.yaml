apiVersion: apps/v1
kind: Deployment
metadata:
  name: echo
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: echo}
  template:
    metadata:
      labels: {app: echo}
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: echo
        image: node:22-slim
        command: [node, /app/echo.js]
        ports:
        - {name: http, containerPort: 8080}
        - {name: grpc, containerPort: 9000}
        - {name: ws, containerPort: 8081}
        readinessProbe:
          httpGet: {path: /, port: http}
          periodSeconds: 1
          timeoutSeconds: 5
        resources:
          requests: {cpu: 50m, memory: 64Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: source, mountPath: /app}
      volumes:
      - name: source
        configMap: {name: echo}
