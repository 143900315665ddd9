{{- if .Values.autoscaling.enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
{{ include "router.metadata" (dict "root" .) }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    {{- include "router.workload" . | nindent 4 }}
  minReplicas: {{ .Values.autoscaling.minReplicas }}
  maxReplicas: {{ .Values.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: {{ .Values.autoscaling.targetCPUUtilizationPercentage }}
  {{- $behavior := deepCopy (.Values.autoscaling.behavior | default dict) }}
  {{- if and (.Values.spool).enabled (not $behavior.scaleDown) }}
    {{- /* A replica that is removed while a source is down would leave its webhooks on a volume that nobody reads. */}}
    {{- $_ := set $behavior "scaleDown" (dict "selectPolicy" "Disabled") }}
  {{- end }}
  {{- with $behavior }}
  behavior:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
