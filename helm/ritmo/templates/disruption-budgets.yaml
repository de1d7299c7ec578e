{{- range include "ritmo.components" . | fromJsonArray }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "ritmo.metadata" (list $ .) | nindent 2 }}
spec:
  maxUnavailable: 1
  # Coordinators and workers are unready while Redis is away, and that must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "ritmo.selector" (list $ .) | nindent 6 }}
{{- end }}
