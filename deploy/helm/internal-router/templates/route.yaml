{{- if .Values.openshiftRoute.enabled }}
{{- $route := .Values.openshiftRoute }}
{{- $port := has ($route.tls).termination (list "reencrypt" "passthrough") | ternary "https" "http" }}
{{- if and (eq $port "https") (not .Values.tls.secretNames) }}
  {{- fail "a reencrypt or passthrough Route needs tls.secretNames" }}
{{- else if and (eq $port "http") .Values.tls.redirect }}
  {{- fail "this Route sends to the plain port, so with tls.redirect it would redirect forever" }}
{{- end }}
apiVersion: route.openshift.io/v1
kind: Route
{{ include "router.metadata" (dict "root" . "annotations" $route.annotations) }}
spec:
  {{- with $route.host }}
  host: {{ quote . }}
  {{- end }}
  {{- with $route.path }}
  {{- if eq (toString ($route.tls).termination) "passthrough" }}
    {{- fail "a passthrough Route cannot see paths, so it takes no openshiftRoute.path" }}
  {{- end }}
  path: {{ quote . }}
  {{- end }}
  to:
    kind: Service
    name: {{ include "router.fullname" . }}
  port:
    targetPort: {{ $port }}
  {{- with $route.tls }}
  tls:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
