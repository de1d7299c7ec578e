{{/* Templates that concern one component take (list $ COMPONENT). */}}

{{/* Short enough for the longest suffix, and for the hash that a StatefulSet adds to a label. */}}
{{- define "ritmo.fullname" -}}
{{- contains "ritmo" .Release.Name | ternary .Release.Name (printf "%s-ritmo" .Release.Name) | trunc 46 | trimSuffix "-" -}}
{{- end }}

{{- define "ritmo.name" -}}
{{ include "ritmo.fullname" (first .) }}-{{ last . }}
{{- end }}

{{- define "ritmo.host" -}}
{{ include "ritmo.name" . }}.{{ (first .).Release.Namespace }}.svc
{{- end }}

{{- define "ritmo.url" -}}
http{{ if (first .).Values.tls.existingSecret }}s{{ end }}://{{ include "ritmo.host" . }}:{{ eq (last .) "proxy" | ternary 7421 7420 }}
{{- end }}

{{- define "ritmo.releaseSelector" -}}
app.kubernetes.io/name: ritmo
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "ritmo.selector" -}}
{{ include "ritmo.releaseSelector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Ends inside `labels`, so that a caller can add to them. */}}
{{- define "ritmo.metadata" -}}
{{- $ := first . -}}
name: {{ include "ritmo.name" . }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "ritmo.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $.Release.Service }}
  helm.sh/chart: {{ $.Chart.Name }}-{{ $.Chart.Version | replace "+" "_" }}
{{- end }}

{{/* The components that get a Deployment, as a JSON list. */}}
{{- define "ritmo.components" -}}
{{- list "coordinator" (or .Values.accounts (include "ritmo.sealingSecret" .) | empty | ternary "" "worker") (.Values.proxy.enabled | ternary "proxy" "") | compact | toJson -}}
{{- end }}

{{- define "ritmo.keysSecret" -}}
{{ .Values.auth.existingSecret | default (include "ritmo.name" (list . "keys")) }}
{{- end }}

{{/* The name of the Secret with the sealing keys, or nothing if there are none. */}}
{{- define "ritmo.sealingSecret" -}}
{{- if and .Values.sealing.keys (or .Values.sealing.existingSecret (not .Values.auth.existingSecret)) -}}
{{ .Values.sealing.existingSecret | default (include "ritmo.name" (list . "sealing")) }}
{{- end -}}
{{- end }}

{{/* A Secret whose random entries survive upgrades. Takes (list $ SUFFIX ENTRIES). */}}
{{- define "ritmo.generatedSecret" -}}
{{- $named := initial . -}}
{{- $kept := lookup "v1" "Secret" (first .).Release.Namespace (include "ritmo.name" $named) | dig "data" dict -}}
apiVersion: v1
kind: Secret
metadata:
  {{- include "ritmo.metadata" $named | nindent 2 }}
  {{- if eq (last $named) "sealing" }}
  # Redis's data outlives the release, and the tokens in it open only with this.
  annotations: {helm.sh/resource-policy: keep}
  {{- end }}
data:
  {{- range last . }}
  {{ quote . }}: {{ get $kept . | default (randAlphaNum 40 | b64enc) | quote }}
  {{- end }}
{{- end }}

{{/* The secretKeyRef of Redis's password, or nothing. */}}
{{- define "ritmo.redisPassword" -}}
{{- if .Values.redis.passwordSecret -}}
{{ toJson .Values.redis.passwordSecret }}
{{- else if not .Values.redis.url -}}
{{ dict "name" (include "ritmo.name" (list . "redis")) "key" "password" | toJson }}
{{- end -}}
{{- end }}
