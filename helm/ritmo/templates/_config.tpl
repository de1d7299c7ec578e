{{/*
The API keys that a component accepts, as JSON. A coordinator accepts all. The others get only
those that their own listeners need, so the admin key never reaches them.
*/}}
{{- define "ritmo.acceptedKeys" -}}
{{- $ := first . -}}
{{- $component := last . -}}
{{- $accepted := dict -}}
{{- range $name, $roles := $.Values.auth.keys -}}
  {{- if and $roles (or (eq $component "coordinator") (has "metrics" $roles) (and (eq $component "proxy") (has "permits" $roles))) -}}
    {{- $_ := set $accepted $name (dict "key_file" (printf "/etc/ritmo/secrets/keys/%s" $name) "roles" $roles) -}}
  {{- end -}}
{{- end -}}
{{- if not $accepted -}}
  {{- fail "auth.keys needs a key with the role `metrics`: every pod's telemetry port wants one" -}}
{{- end -}}
{{- toJson $accepted -}}
{{- end }}

{{/* The name of the key that a section of the values asks for. */}}
{{- define "ritmo.ownKey" -}}
{{- $values := (first .).Values -}}
{{- $name := (get $values (last .)).apiKey -}}
{{- if not (get $values.auth.keys $name) -}}
  {{- fail (printf "%s.apiKey is %q, which is not in auth.keys" (last .) $name) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{/* A component's ritmo.toml. */}}
{{- define "ritmo.config" -}}
{{- $ := first . -}}
{{- $component := last . -}}
{{- $tls := $.Values.tls -}}
{{- $secrets := "/etc/ritmo/secrets" -}}
{{- $ca := print $secrets "/tls/ca.crt" -}}
{{- $identity := dict "cert_file" (print $secrets "/tls/tls.crt") "key_file" (print $secrets "/tls/tls.key") -}}

{{- $config := dict
  "auth" (dict "keys" (include "ritmo.acceptedKeys" . | fromJson))
  "client" (dict "api_key_file" (print $secrets "/keys/" (include "ritmo.ownKey" .)))
  "coordinator" (dict "urls" (list (include "ritmo.url" (list $ "coordinator"))))
  "shutdown" (dict "deadline" (printf "%ds" (int $.Values.shutdownSeconds)))
  "telemetry" (dict "listen" "0.0.0.0:7422") -}}

{{- if ne $component "worker" -}}
  {{- $server := dict "listen" (eq $component "proxy" | ternary "0.0.0.0:7421" "0.0.0.0:7420") -}}
  {{- if $tls.existingSecret }}{{ $_ := set $server "tls" (deepCopy $identity) }}{{ end -}}
  {{- $_ := merge $config (dict $component $server) -}}
{{- end -}}

{{- if $tls.existingSecret }}{{ $_ := set $config.client "ca_file" $ca }}{{ end -}}
{{- if $tls.mutual }}{{ $_ := merge $config.client $identity }}{{ end -}}

{{- if eq $component "proxy" -}}
  {{- $_ := set $config "api" (mergeOverwrite (deepCopy $config.proxy) (dict "listen" "0.0.0.0:7424")) -}}
  {{- if $tls.mutual }}{{ $_ := set $config.api.tls "client_ca_file" $ca }}{{ end -}}
  {{- with $.Values.tracing.jaegerUrl }}{{ $_ := set $config.api "jaeger_url" . }}{{ end -}}
{{- end -}}

{{- if eq $component "coordinator" -}}
  {{- if $tls.mutual }}{{ $_ := set $config.coordinator.tls "client_ca_file" $ca }}{{ end -}}
  {{- $_ := set $config.coordinator "upgrade_after" (printf "%ds" (add $.Values.dnsCacheSeconds 5)) -}}
  {{- $redis := dict "url" ($.Values.redis.url | default (printf "redis://%s:6379" (include "ritmo.host" (list $ "redis")))) -}}
  {{- if $.Values.redis.caSecret }}{{ $_ := set $redis "ca_file" (print $secrets "/redis-ca.crt") }}{{ end -}}
  {{- with $.Values.redis.tlsServerName }}{{ $_ := set $redis "tls_server_name" . }}{{ end -}}
  {{- $_ := set $redis "replicas" $.Values.redis.replicas -}}
  {{- $_ := set $config "redis" $redis -}}
{{- end -}}

{{- if ne $component "proxy" -}}
  {{- range $name, $account := $.Values.accounts -}}
    {{- $account = set (omit $account "tokenSecret") "token_file" (print $secrets "/tokens/" $name) -}}
    {{- $_ := merge $config (dict "accounts" (dict $name $account)) -}}
  {{- end -}}
{{- end -}}

{{- if and (eq $component "worker") (include "ritmo.sealingSecret" $) -}}
  {{- $files := list -}}
  {{- range $.Values.sealing.keys }}{{ $files = append $files (print $secrets "/sealing/" .) }}{{ end -}}
  {{- $_ := set $config "worker" (dict "sealing_key_files" $files) -}}
{{- end -}}

{{- include "ritmo.toml" (list "" (mergeOverwrite $config (deepCopy $.Values.config))) | trim -}}
{{- end }}

{{/* Takes (list PREFIX TABLE). Helm's own toToml would write 256 as 256.0, which is no count. */}}
{{- define "ritmo.toml" -}}
{{- $prefix := first . -}}
{{- range $key, $value := last . -}}
  {{- $path := print $prefix (regexMatch "^[\\w-]+$" $key | ternary $key (toJson $key)) -}}
  {{- if kindIs "map" $value -}}
    {{- include "ritmo.toml" (list (print $path ".") $value) -}}
  {{- else if not (kindIs "invalid" $value) -}}
    {{- printf "%s = %s\n" $path (toJson $value) -}}
  {{- end -}}
{{- end -}}
{{- end }}
