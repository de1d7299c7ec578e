{{- if not .Values.auth.existingSecret }}
---
{{ include "ritmo.generatedSecret" (list . "keys" (include "ritmo.acceptedKeys" (list . "coordinator") | fromJson | keys | sortAlpha)) }}
{{- end }}
{{- if not (or .Values.redis.url .Values.redis.passwordSecret) }}
---
{{ include "ritmo.generatedSecret" (list . "redis" (list "password")) }}
{{- end }}
{{- if and (include "ritmo.sealingSecret" .) (not .Values.sealing.existingSecret) }}
---
{{ include "ritmo.generatedSecret" (list . "sealing" .Values.sealing.keys) }}
{{- end }}
