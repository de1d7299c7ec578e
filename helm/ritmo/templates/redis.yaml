{{- if not .Values.redis.url }}
{{- $this := list . "redis" }}
{{- $values := .Values.redis.bundled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "ritmo.metadata" $this | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "ritmo.selector" $this | nindent 4 }}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "ritmo.metadata" $this | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ include "ritmo.name" $this }}
  selector:
    matchLabels:
      {{- include "ritmo.selector" $this | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "ritmo.selector" $this | nindent 8 }}
    spec:
      {{- include "ritmo.pod" (list . $values) | nindent 6 }}
      containers:
        - name: redis
          image: {{ quote $values.image }}
          command: [redis-server]
          args: [
            --dir, /data, --appendonly, "yes", --appendfsync, always, --save, "",
            --maxmemory, {{ quote $values.maxmemory }}, --maxmemory-policy, noeviction,
            --requirepass, $(REDISCLI_AUTH)]
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {{ include "ritmo.redisPassword" . }}
          ports:
            - {name: redis, containerPort: 6379}
          # The port is open while Redis loads its file, and PING fails until it has.
          livenessProbe:
            tcpSocket: {port: redis}
            failureThreshold: 6
          readinessProbe:
            exec:
              command: [redis-cli, -e, ping]
            periodSeconds: 2
            timeoutSeconds: 5
          {{- include "ritmo.restricted" . | nindent 10 }}
          resources: {{ toJson $values.resources }}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $values.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote $values.storage }}}
{{- end }}
