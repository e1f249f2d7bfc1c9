apiVersion: apps/v1
kind: Deployment
metadata:
  name: coroner
spec:
  # One drains each DLQ, and the other takes over if it dies.
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8470"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: coroner}
      containers:
        - name: coroner
          image: coroner
          args: [serve]
          env:
            - {name: AMQP_URL_FILE, value: /run/secrets/coroner/amqp-url}
            - {name: CORONER_DATABASE_URL_FILE, value: /run/secrets/coroner/database-url}
            - {name: CORONER_CONFIG, value: /etc/coroner/coroner.yaml}
            - {name: CORONER_HTTP_ADDR, value: ":8470"}
            - {name: CORONER_LOG_FORMAT, value: json}
          ports:
            - {name: http, containerPort: 8470}
          # Not /readyz: a restart during an outage would only hand unacknowledged messages back.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/coroner, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/coroner, readOnly: true}
            # For commands run with kubectl exec, such as `coroner edit`.
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: coroner}
        - name: secrets
          secret: {secretName: coroner, defaultMode: 288} # 0440
        - name: tmp
          emptyDir: {}
