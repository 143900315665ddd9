{{- if (.Values.httpRoute).enabled }}
{{- $route := .Values.httpRoute }}
{{- if .Values.tls.redirect }}
  {{- fail "the HTTPRoute sends to the plain port, so with tls.redirect it would redirect forever" }}
{{- else if not $route.parentRefs }}
  {{- fail "httpRoute.enabled needs httpRoute.parentRefs" }}
{{- end }}
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
{{ include "router.metadata" (dict "root" . "labels" $route.labels "annotations" $route.annotations) }}
spec:
  parentRefs:
    {{- toYaml $route.parentRefs | nindent 4 }}
  {{- with $route.hostnames }}
  hostnames: {{ toJson . }}
  {{- end }}
  rules:
    - matches:
        {{- range $route.paths }}
        - path:
            type: PathPrefix
            value: {{ quote . }}
        {{- end }}
      backendRefs:
        - name: {{ include "router.fullname" . }}
          port: {{ .Values.service.port }}
      {{- with $route.timeouts }}
      timeouts:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
