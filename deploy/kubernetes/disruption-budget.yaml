apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: coroner
spec:
  maxUnavailable: 1
  # Or an outage of either server would block the draining of nodes.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: coroner}
