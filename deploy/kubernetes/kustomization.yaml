apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, disruption-budget.yaml]
labels:
  - pairs: {app.kubernetes.io/name: coroner}
    includeSelectors: true
images:
  # Build the Dockerfile, and push it to a registry of yours.
  - {name: coroner, newName: registry.example.com/coroner, newTag: 0.1.0}
# Its name follows its content, so a change to the file rolls the pods.
configMapGenerator:
  - {name: coroner, files: [coroner.yaml]}
