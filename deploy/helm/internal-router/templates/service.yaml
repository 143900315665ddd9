apiVersion: v1
kind: Service
{{ include "router.metadata" (dict "root" . "annotations" .Values.service.annotations) }}
spec:
  type: {{ .Values.service.type }}
  {{- with .Values.service.externalTrafficPolicy }}
  externalTrafficPolicy: {{ . }}
  {{- end }}
  {{- range $key, $value := pick .Values.service "loadBalancerClass" "loadBalancerSourceRanges" }}
  {{- if $value }}
  {{- if ne $.Values.service.type "LoadBalancer" }}
    {{- fail (printf "service.%s needs service.type: LoadBalancer" $key) }}
  {{- end }}
  {{ $key }}: {{ toJson $value }}
  {{- end }}
  {{- end }}
  {{- include "router.serviceSpec" . | nindent 2 }}
  ports:
    - name: http
      port: {{ .Values.service.port }}
      targetPort: http
    {{- if .Values.tls.secretNames }}
    - name: https
      port: {{ .Values.service.httpsPort }}
      targetPort: https
    {{- end }}
