{{- if not (.Values.spool).enabled }}
{{- include "router.checkSwitch" (dict "root" . "kind" "StatefulSet" "name" (include "router.statefulSetName" .)) -}}
apiVersion: apps/v1
kind: Deployment
{{ include "router.metadata" (dict "root" .) }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicaCount }}
  {{- end }}
  # An old pod gets its SIGTERM only once its replacement is ready, and then drains.
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 25%
  selector:
    matchLabels:
      {{- include "router.selectorLabels" . | nindent 6 }}
  template:
    {{- include "router.pod" . | nindent 4 }}
{{- end }}
