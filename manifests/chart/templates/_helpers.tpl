{{- define "berth.labels" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "berth.subject" -}}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}}
{{- end }}

{{- define "berth.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The Lease to follow, as NAMESPACE/NAME. */}}
{{- define "berth.lease" -}}
{{- if eq .Values.mode "second-scheduler" }}{{ .Release.Namespace }}/{{ .Values.schedulerName }}
{{- else if eq .Values.mode "in-default-scheduler" }}kube-system/kube-scheduler
{{- else if ne .Values.mode "read-only" }}{{ fail "mode must be second-scheduler, in-default-scheduler or read-only" }}
{{- end }}
{{- end }}

{{- define "berth.schedulerConfig" -}}
{{- $config := .Files.Get "files/scheduler-config.yaml" | fromYaml }}
{{- $_ := merge (dict) (set $config.leaderElection "resourceNamespace" .Release.Namespace) (set $config.leaderElection "resourceName" .Values.schedulerName) }}
{{- $profile := first $config.profiles }}
{{- $fit := (first $profile.pluginConfig).args }}
{{- $_ = set $fit "ignoredResources" (concat $fit.ignoredResources .Values.scheduler.extraIgnoredResources) }}
{{- $profiles := list }}
{{- range prepend .Values.scheduler.extraNames .Values.schedulerName }}
{{- $profiles = append $profiles (set (deepCopy $profile) "schedulerName" .) }}
{{- end }}
{{- toYaml (set $config "profiles" $profiles) }}
{{- end }}
