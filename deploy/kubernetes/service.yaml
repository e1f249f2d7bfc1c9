apiVersion: v1
kind: Service
metadata:
  name: coroner
spec:
  # No pod is ready while the broker is down, which is when the console is wanted.
  publishNotReadyAddresses: true
  ports:
    - {name: http, port: 8470, targetPort: http}
