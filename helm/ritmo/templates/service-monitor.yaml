{{- if .Values.serviceMonitor.enabled }}
{{- $this := list . "telemetry" }}
apiVersion: v1
kind: Service
metadata:
  {{- include "ritmo.metadata" $this | nindent 2 }}
spec:
  clusterIP: None
  # An unready pod's metrics say why it is unready.
  publishNotReadyAddresses: true
  # Redis's pod matches too, but has no port of this name.
  selector:
    {{- include "ritmo.releaseSelector" . | nindent 4 }}
  ports:
    - {name: telemetry, port: 7422, targetPort: telemetry}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "ritmo.metadata" $this | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "ritmo.selector" $this | nindent 6 }}
  endpoints:
    - port: telemetry
      interval: {{ .Values.serviceMonitor.interval }}
      authorization:
        credentials:
          name: {{ include "ritmo.keysSecret" . }}
          key: {{ include "ritmo.ownKey" (list . "serviceMonitor") | quote }}
{{- end }}
