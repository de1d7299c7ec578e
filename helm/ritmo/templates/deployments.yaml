{{- range $component := include "ritmo.components" . | fromJsonArray }}
{{- $this := list $ $component }}
{{- $values := get $.Values $component }}
{{- /*
How long a pod still serves once it is told to stop. Clients know coordinators from a cached DNS
answer, which they renew every 5 seconds. Plain HTTP clients do not fail over, so a proxy serves
until no node routes to it.
*/}}
{{- $lingers := get (dict "coordinator" (add $.Values.dnsCacheSeconds 10) "proxy" 5) $component | default 0 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "ritmo.metadata" $this | nindent 2 }}
spec:
  {{- if not $values.autoscaling.enabled }}
  replicas: {{ $values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      {{- include "ritmo.selector" $this | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "ritmo.selector" $this | nindent 8 }}
      annotations:
        checksum/config: {{ include "ritmo.config" $this | sha256sum | quote }}
        {{- with $values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "ritmo.pod" (list $ $values) | nindent 6 }}
      terminationGracePeriodSeconds: {{ add $lingers $.Values.shutdownSeconds 10 }}
      topologySpreadConstraints:
        {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "ritmo.selector" $this | nindent 14 }}
        {{- end }}
      containers:
        - name: {{ $component }}
          args: [{{ $component }}]
          {{- include "ritmo.container" $this | nindent 10 }}
            {{- if eq $component "coordinator" }}
            {{- with include "ritmo.redisPassword" $ }}
            - name: RITMO_REDIS__PASSWORD
              valueFrom:
                secretKeyRef: {{ . }}
            {{- end }}
            {{- with $.Values.redis.sentinelPasswordSecret }}
            - name: RITMO_REDIS__SENTINEL_PASSWORD
              valueFrom:
                secretKeyRef: {{ toJson . }}
            {{- end }}
            {{- end }}
          ports:
            {{- if eq $component "coordinator" }}
            - {name: grpc, containerPort: 7420}
            {{- else if eq $component "proxy" }}
            - {name: proxy, containerPort: 7421}
            - {name: api, containerPort: 7424}
            {{- end }}
            - {name: telemetry, containerPort: 7422}
          # Liveness holds while Redis is away, since a restart would mend nothing.
          livenessProbe:
            httpGet: {path: /healthz, port: telemetry}
            timeoutSeconds: 5
            failureThreshold: 6
          {{- if eq $component "proxy" }}
          # A new proxy must reach a coordinator that serves. After that it stays in its Service,
          # so that while Redis is away callers get a 503 with the cause, not a refused connection.
          startupProbe:
            httpGet: {path: /readyz, port: telemetry}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          {{- end }}
          readinessProbe:
            httpGet: {path: {{ eq $component "proxy" | ternary "/healthz" "/readyz" }}, port: telemetry}
            periodSeconds: 2
            timeoutSeconds: 2
          {{- if $lingers }}
          lifecycle:
            preStop:
              sleep: {seconds: {{ $lingers }}}
          {{- end }}
      {{- include "ritmo.volumes" $this | nindent 6 }}
{{- end }}
