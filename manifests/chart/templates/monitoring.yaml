{{- if dig "podMonitor" "enabled" false .Values.AsMap }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ merge (include "berth.labels" . | fromYaml) (.Values.podMonitor.labels | default dict) | toJson }}
spec:
  selector:
    matchLabels:
      {{- include "berth.labels" . | nindent 6 }}
  podMetricsEndpoints:
    - {port: probes, path: /metrics}
{{- end }}
{{- if dig "prometheusRule" "enabled" false .Values.AsMap }}
{{- $alerts := .Files.Get "files/alerts.yaml" | fromYaml }}
{{- range $alerts.groups }}
{{- $rules := list }}
{{- range .rules }}
{{- if not (and (eq $.Values.mode "read-only") (eq .alert "BerthNobodyActs")) }}
{{- $rules = append $rules . }}
{{- end }}
{{- end }}
{{- $_ := set . "rules" $rules }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ merge (include "berth.labels" . | fromYaml) (.Values.prometheusRule.labels | default dict) | toJson }}
spec:
  {{- toYaml $alerts | nindent 2 }}
{{- end }}
