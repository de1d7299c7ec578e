{{/* What every pod has, Redis's too. Takes (list $ SECTION-OF-THE-VALUES). */}}
{{- define "ritmo.pod" -}}
{{- $ := first . -}}
automountServiceAccountToken: false
# Service links would add variables such as RITMO_PROXY_PORT, which Ritmo would read as config.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
  {{- range $key, $value := $.Values.podSecurityContext }}
  {{ $key }}: {{ toJson $value }}
  {{- end }}
{{- with $.Values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- range $key, $value := pick (last .) "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{- define "ritmo.restricted" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* A container of Ritmo's image. Ends inside `env`, so that a caller can add to it. */}}
{{- define "ritmo.container" -}}
{{- $ := first . -}}
image: "{{ $.Values.image.repository }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}"
imagePullPolicy: {{ $.Values.image.pullPolicy }}
{{ include "ritmo.restricted" . }}
resources: {{ (get $.Values (last .)).resources | toJson }}
volumeMounts:
  - {name: config, mountPath: /etc/ritmo/config, readOnly: true}
  - {name: secrets, mountPath: /etc/ritmo/secrets, readOnly: true}
  {{- range $.Values.volumeMounts }}
  - {{ toJson . }}
  {{- end }}
env:
  - {name: RITMO_CONFIG, value: /etc/ritmo/config/ritmo.toml}
  {{- with $.Values.tracing.endpoint }}
  - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: {{ quote . }}}
  {{- end }}
  {{- range $.Values.env }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{/* A component's config, and only the secrets that it reads. */}}
{{- define "ritmo.volumes" -}}
{{- $ := first . -}}
{{- $component := last . -}}
volumes:
  - name: config
    configMap:
      name: {{ include "ritmo.name" . }}
  - name: secrets
    projected:
      sources:
        - secret:
            name: {{ include "ritmo.keysSecret" $ }}
            items:
              {{- range append (include "ritmo.acceptedKeys" . | fromJson | keys) (include "ritmo.ownKey" .) | uniq | sortAlpha }}
              - {key: {{ quote . }}, path: keys/{{ . }}}
              {{- end }}
        {{- with $.Values.tls.existingSecret }}
        - secret:
            name: {{ . }}
            items:
              - {key: ca.crt, path: tls/ca.crt}
              {{- if or $.Values.tls.mutual (ne $component "worker") }}
              - {key: tls.crt, path: tls/tls.crt}
              - {key: tls.key, path: tls/tls.key}
              {{- end }}
        {{- end }}
        {{- if and (eq $component "coordinator") $.Values.redis.caSecret }}
        - secret:
            name: {{ $.Values.redis.caSecret.name }}
            items: [{key: {{ quote $.Values.redis.caSecret.key }}, path: redis-ca.crt}]
        {{- end }}
        {{- if eq $component "worker" }}
        {{- with include "ritmo.sealingSecret" $ }}
        - secret:
            name: {{ . }}
            items:
              {{- range $.Values.sealing.keys }}
              - {key: {{ quote . }}, path: sealing/{{ . }}}
              {{- end }}
        {{- end }}
        {{- range $name, $account := $.Values.accounts }}
        - secret:
            name: {{ $account.tokenSecret.name }}
            items: [{key: {{ quote $account.tokenSecret.key }}, path: tokens/{{ $name }}}]
        {{- end }}
        {{- end }}
  {{- range $.Values.volumes }}
  - {{ toJson . }}
  {{- end }}
{{- end }}
