apiVersion: v1
kind: Service
metadata:
  name: echo-http
spec:
  selector: {app: echo}
  ports:
  - {name: http, port: 80, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  name: echo-grpc
spec:
  selector: {app: echo}
  ports:
  - {name: grpc, port: 9000, targetPort: grpc}
---
apiVersion: v1
kind: Service
metadata:
  name: echo-ws
spec:
  selector: {app: echo}
  ports:
  - {name: ws, port: 80, targetPort: ws}
