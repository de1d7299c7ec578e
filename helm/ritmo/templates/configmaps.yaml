{{- range include "ritmo.components" . | fromJsonArray }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "ritmo.metadata" (list $ .) | nindent 2 }}
data:
  ritmo.toml: |
    {{- include "ritmo.config" (list $ .) | nindent 4 }}
{{- end }}
