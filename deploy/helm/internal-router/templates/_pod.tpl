{{/* The pod, for the Deployment or the StatefulSet. */}}
{{- define "router.pod" -}}
{{- $secrets := concat (.Values.tls.secretNames | default list) (list .Values.tls.clientCaSecretName) (.Values.secretMounts | default list) | compact | uniq }}
{{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
{{- if .Values.rollOnConfigChange }}
  {{- $_ := set $annotations "checksum/config" (include "router.config" . | sha256sum) }}
{{- end -}}
metadata:
  labels:
    {{- merge (include "router.selectorLabels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 4 }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: {{ include "router.serviceAccountName" . }}
  automountServiceAccountToken: false
  enableServiceLinks: false
  terminationGracePeriodSeconds: {{ add .Values.shutdown.deadlineSeconds 5 }}
  {{- $optional := pick .Values "imagePullSecrets" "affinity" "priorityClassName" }}
  {{- $_ := set $optional "securityContext" (include "router.podSecurityContext" . | fromYaml) }}
  {{- $_ := set $optional "nodeSelector" (.Values.nodeSelector | default .Values.global.nodeSelector) }}
  {{- $_ := set $optional "tolerations" (.Values.tolerations | default .Values.global.tolerations) }}
  {{- range $key, $value := $optional }}
  {{- if $value }}
  {{- dict $key $value | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  {{- with .Values.topologySpreadConstraints }}
  topologySpreadConstraints:
    {{- range . }}
    {{- $selector := .labelSelector | default (dict "matchLabels" (include "router.selectorLabels" $ | fromYaml)) }}
    {{- set (deepCopy .) "labelSelector" $selector | list | toYaml | nindent 4 }}
    {{- end }}
  {{- end }}
  containers:
    - name: internal-router
      image: {{ include "router.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      env:
        {{- include "router.env" . | trim | nindent 8 }}
      {{- with .Values.envFrom }}
      envFrom:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      ports:
        - name: http
          containerPort: 8080
        {{- if .Values.tls.secretNames }}
        - name: https
          containerPort: 8443
        {{- end }}
        {{- if .Values.admin.enabled }}
        - name: admin
          containerPort: {{ .Values.admin.port }}
        {{- end }}
      readinessProbe:
        httpGet:
          path: /readyz
          port: http
        periodSeconds: 5
        timeoutSeconds: 3
      livenessProbe:
        httpGet:
          path: /healthz
          port: http
        timeoutSeconds: 5
        failureThreshold: 6
      resources:
        {{- toYaml .Values.resources | nindent 8 }}
      securityContext:
        {{- toYaml .Values.securityContext | nindent 8 }}
      # Whole folders: the kubelet never updates a subPath mount, so the router would see no change.
      volumeMounts:
        - name: config
          mountPath: /etc/internal-router/config
          readOnly: true
        {{- range $index, $name := $secrets }}
        - name: secret-{{ $index }}
          mountPath: /etc/internal-router/secrets/{{ $name }}
          readOnly: true
        {{- end }}
        {{- if (.Values.spool).enabled }}
        - name: spool
          mountPath: /var/lib/internal-router
        {{- end }}
        {{- with .Values.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    {{- with .Values.extraContainers }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  volumes:
    - name: config
      configMap:
        name: {{ include "router.fullname" . }}
    {{- range $index, $name := $secrets }}
    - name: secret-{{ $index }}
      secret:
        secretName: {{ $name | quote }}
    {{- end }}
    {{- with .Values.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{/*
A new volume belongs to root, and only an fsGroup lets the router write to it. OpenShift assigns one, and refuses a pod
that brings its own. `helm template` cannot ask the cluster, so the values that only OpenShift needs count as well.
*/}}
{{- define "router.podSecurityContext" -}}
{{- $context := deepCopy (.Values.podSecurityContext | default dict) }}
{{- if (.Values.spool).enabled }}
  {{- $hasItsApi := .Capabilities.APIVersions.Has "security.openshift.io/v1" }}
  {{- $isOpenShift := or $hasItsApi .Values.openshiftRoute.enabled (eq .Values.dnsNamespace "openshift-dns") }}
  {{- if not (or $isOpenShift (hasKey $context "fsGroup")) }}
    {{- $_ := set $context "fsGroup" 101 }}
  {{- end }}
  {{- /* Otherwise the kubelet would open the spool's private files to the group at each start. */}}
  {{- $context = merge $context (dict "fsGroupChangePolicy" "OnRootMismatch") }}
{{- end -}}
{{ toYaml $context }}
{{- end }}
