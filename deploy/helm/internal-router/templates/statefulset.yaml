{{- if (.Values.spool).enabled }}
{{- include "router.checkSwitch" (dict "root" . "kind" "Deployment" "name" (include "router.fullname" .)) -}}
{{- include "router.checkPodManagement" . -}}
apiVersion: apps/v1
kind: StatefulSet
{{ include "router.metadata" (dict "root" . "name" (include "router.statefulSetName" .)) }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicaCount }}
  {{- end }}
  serviceName: {{ include "router.fullname" . }}
  # Only under this policy does a rollout wait for every pod to be up before it stops one.
  podManagementPolicy: OrderedReady
  # A rollout stops one pod at a time. Load balancers get as long to find the new pod as to let go of the old one.
  minReadySeconds: {{ .Values.shutdown.delaySeconds }}
  # A volume may hold webhooks that exist nowhere else.
  persistentVolumeClaimRetentionPolicy:
    whenScaled: Retain
    whenDeleted: Retain
  selector:
    matchLabels:
      {{- include "router.selectorLabels" . | nindent 6 }}
  template:
    {{- include "router.pod" . | nindent 4 }}
  # Kubernetes refuses any change here, so nothing in it may follow the chart's version.
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: spool
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.spool.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.spool.size }}
{{- end }}
