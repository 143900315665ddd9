{{/* The built-in routes as `routing` sets them, with `routes` merged over them by name. */}}
{{- define "router.routes" -}}
{{- $routes := list }}
{{- $builtIn := dict }}
{{- range $route := (.Files.Get "files/router.yaml" | fromYaml).routes }}
  {{- $routing := get ($.Values.routing | default dict) $route.name | default dict }}
  {{- with $routing.internalUrl }}
    {{- $url := urlParse . }}
    {{- $_ := set $route "upstream" (printf "%s://%s" $url.scheme $url.host) }}
    {{- if eq $route.name "argocd" }}
      {{- $rootpath := trimAll "/" $url.path }}
      {{- $_ := set $route "prefix" (print "/" $rootpath) }}
      {{- if not $rootpath }}
        {{- /* At the root it takes what is left over, gRPC included, and must hide no other route. */}}
        {{- $route = omit $route "final" "grpcPackages" }}
      {{- end }}
    {{- else }}
      {{- /* As in a runtime's nginx file, the URL's path replaces app-proxy's prefix, and Workflows ignores it. */}}
      {{- if and (eq $route.name "app-proxy") $url.path (ne $url.path $route.prefix) }}
        {{- $_ := set $route "replacePrefix" $url.path }}
      {{- end }}
      {{- if eq $url.scheme "https" }}
        {{- /* A runtime's own services make up a certificate at each start. */}}
        {{- $_ := set $route "tls" (dict "insecure" true) }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- $_ := set $builtIn $route.name $route }}
  {{- /* A runtime takes a `routing.workflows` that is not empty as it stands, so then `enabled` has no default. */}}
  {{- $isOptIn := or (eq $route.name "argocd") (and (eq $route.name "workflows") (not (empty $routing))) }}
  {{- if dig "enabled" (not $isOptIn) $routing }}
    {{- $routes = append $routes $route }}
  {{- end }}
{{- end }}
{{- range $route := .Values.routes }}
  {{- if hasKey $builtIn $route.name }}
    {{- $_ := mergeOverwrite (get $builtIn $route.name) $route }}
  {{- else }}
    {{- $routes = append $routes $route }}
  {{- end }}
{{- end -}}
{{ toYaml (dict "routes" $routes) }}
{{- end }}

{{- define "router.listeners" -}}
{{- $tls := .Values.tls -}}
listen:
  {{- if $tls.redirect }}
  - address: ":8080"
    redirectToHttps: {{ .Values.service.httpsPort }}
  {{- else }}
  - ":8080"
  {{- end }}
  {{- with $tls.secretNames }}
  - address: ":8443"
    tls:
      certificates:
        {{- range . }}
        - cert: /etc/internal-router/secrets/{{ . }}/tls.crt
          key: /etc/internal-router/secrets/{{ . }}/tls.key
        {{- end }}
      {{- with $tls.clientCaSecretName }}
      clientCa: /etc/internal-router/secrets/{{ . }}/ca.crt
      {{- end }}
  {{- else }}
    {{- if or $tls.redirect $tls.clientCaSecretName }}
      {{- fail "tls.redirect and tls.clientCaSecretName need tls.secretNames" }}
    {{- end }}
  {{- end }}
{{- end }}

{{/* Webhooks may fill two thirds of the volume. The rest is for the store's journal and the file system. */}}
{{- define "router.spool" -}}
{{- $spool := deepCopy ((.Values.config).spool | default dict) }}
{{- $size := .Values.spool.size }}
{{- $mebibytes := mul (regexFind "^[0-9]+" $size) (hasSuffix "Gi" $size | ternary 1024 1) }}
{{- $_ := set $spool "maxSize" (printf "%dMiB" (div (mul $mebibytes 2) 3)) -}}
{{ toYaml (dict "spool" $spool) }}
{{- end }}

{{/* The native file. */}}
{{- define "router.config" -}}
{{- if gt (int .Values.shutdown.delaySeconds) (int .Values.shutdown.deadlineSeconds) }}
  {{- fail "shutdown.deadlineSeconds must be at least shutdown.delaySeconds" }}
{{- end -}}
{{ include "router.listeners" . }}
clusterDomain: {{ .Values.clusterDomain }}
shutdown:
  delay: {{ .Values.shutdown.delaySeconds }}s
  deadline: {{ .Values.shutdown.deadlineSeconds }}s
{{- if (.Values.spool).enabled }}
{{ include "router.spool" . }}
{{- end }}
{{- with omit (.Values.config | default dict) "workers" "spool" }}
{{ toYaml . }}
{{- end }}
{{ include "router.routes" . }}
{{- end }}

{{/*
The container's variables. They are not arguments, so that `kubectl exec … explain` sees what `serve` sees.
The router reads the admin address and the workers only at its start; here, a change to them replaces the pods.
*/}}
{{- define "router.env" -}}
{{- $dns := printf "%s.%s.svc.%s" .Values.dnsService .Values.dnsNamespace .Values.clusterDomain }}
{{- $servers := list }}
{{- /* A runtime pastes `resolver` into nginx's directive, so it may list several servers, and options. */}}
{{- range .Values.resolver | default $dns | splitList " " | compact }}
  {{- if not (contains "=" .) }}
    {{- $servers = append $servers . }}
  {{- end }}
{{- end }}
{{- $env := dict "ROUTER_CONFIG" "/etc/internal-router/config/router.yaml" "ROUTER_DNS_SERVICE" (join "," $servers) }}
{{- if .Values.admin.enabled }}
  {{- $_ := set $env "ROUTER_ADMIN" (printf ":%d" (int .Values.admin.port)) }}
{{- end }}
{{- if (.Values.spool).enabled }}
  {{- /* The top of the volume belongs to root. A folder below it is the router's own, and can be private. */}}
  {{- $_ := set $env "ROUTER_SPOOL" "/var/lib/internal-router/spool" }}
{{- end }}
{{- with (.Values.config).workers }}
  {{- $_ := set $env "ROUTER_WORKERS" . }}
{{- end }}
{{- range $name, $value := mergeOverwrite $env (.Values.env | default dict) }}
- name: {{ $name }}
  {{- if kindIs "map" $value }}
  {{- toYaml $value | nindent 2 }}
  {{- else }}
  value: {{ include "router.text" $value | quote }}
  {{- end }}
{{- end }}
{{- end }}
