{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- /* A rule with no peers admits everyone, so an empty list drops its rule instead. */}}
{{- range $component := include "ritmo.components" . | fromJsonArray }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "ritmo.metadata" (list $ $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "ritmo.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- if ne $component "worker" }}
    - ports: {{ eq $component "proxy" | ternary "[{port: 7421}, {port: 7424}]" "[{port: 7420}]" }}
      from:
        - podSelector:
            matchLabels:
              {{- include "ritmo.releaseSelector" $ | nindent 14 }}
        {{- range $policy.clients }}
        - {{ toJson . }}
        {{- end }}
    {{- end }}
    {{- with $policy.scrapers }}
    - ports: [{port: 7422}]
      from: {{ toJson . }}
    {{- end }}
{{- end }}
{{- if not .Values.redis.url }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "ritmo.metadata" (list . "redis") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "ritmo.selector" (list . "redis") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 6379}]
      from:
        - podSelector:
            matchLabels:
              {{- include "ritmo.selector" (list . "coordinator") | nindent 14 }}
{{- end }}
{{- end }}
