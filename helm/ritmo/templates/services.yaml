apiVersion: v1
kind: Service
metadata:
  {{- include "ritmo.metadata" (list . "coordinator") | nindent 2 }}
spec:
  # Headless, so that a client sees every coordinator. A virtual IP would pin its one long-lived
  # connection to one pod.
  clusterIP: None
  # While Redis is away every coordinator is unready, and only they can say why. Clients check each
  # one's health themselves.
  publishNotReadyAddresses: true
  selector:
    {{- include "ritmo.selector" (list . "coordinator") | nindent 4 }}
  ports:
    - {name: grpc, port: 7420, targetPort: grpc}
{{- if .Values.proxy.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "ritmo.metadata" (list . "proxy") | nindent 2 }}
spec:
  selector:
    {{- include "ritmo.selector" (list . "proxy") | nindent 4 }}
  ports:
    - {name: proxy, port: 7421, targetPort: proxy}
    - {name: api, port: 7424, targetPort: api}
{{- end }}
