{{/* A pod's revision label is this name and 11 more characters, and a label holds 63. The hash keeps long names apart. */}}
{{- define "router.statefulSetName" -}}
{{- $name := include "router.fullname" . }}
{{- gt (len $name) 52 | ternary (printf "%s-%s" (trunc 43 $name) (sha256sum $name | trunc 8)) $name }}
{{- end }}

{{/* The `kind` and `name` of what runs the pods. */}}
{{- define "router.workload" -}}
{{- if (.Values.spool).enabled -}}
kind: StatefulSet
name: {{ include "router.statefulSetName" . }}
{{- else -}}
kind: Deployment
name: {{ include "router.fullname" . }}
{{- end }}
{{- end }}

{{/*
When `spool.enabled` changes, Helm deletes the old workload without waiting for the new one's pods. This refuses that
outage. It takes the root context as `root`, and the `kind` and `name` of the workload that is no longer rendered.
*/}}
{{- define "router.checkSwitch" -}}
{{- $release := .root.Release }}
{{- if $release.IsUpgrade }}
  {{- $annotations := dig "metadata" "annotations" dict (lookup "apps/v1" .kind $release.Namespace .name) }}
  {{- $isOurs := eq (get $annotations "meta.helm.sh/release-name") $release.Name }}
  {{- if and $isOurs (ne (get $annotations "helm.sh/resource-policy") "keep") }}
    {{- $command := printf "kubectl annotate --namespace %s %s/%s helm.sh/resource-policy=keep" $release.Namespace (lower .kind) .name }}
    {{- fail (printf "this change of spool.enabled would stop the old pods before the new ones are ready. Run `%s`, upgrade again, and delete that %s when they are" $command .kind) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Kubernetes refuses to change the policy of a StatefulSet that exists, with a message that names no remedy. */}}
{{- define "router.checkPodManagement" -}}
{{- $name := include "router.statefulSetName" . }}
{{- if eq (dig "spec" "podManagementPolicy" "" (lookup "apps/v1" "StatefulSet" .Release.Namespace $name)) "Parallel" }}
  {{- $command := printf "kubectl delete --namespace %s statefulset/%s --cascade=orphan" .Release.Namespace $name }}
  {{- fail (printf "the StatefulSet must be made anew for its podManagementPolicy to change. Run `%s`, which leaves its pods running, and upgrade again" $command) }}
{{- end }}
{{- end }}
