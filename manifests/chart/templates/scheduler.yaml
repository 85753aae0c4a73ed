{{- if eq .Values.mode "second-scheduler" }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-scheduler
  namespace: {{ quote .Release.Namespace }}
data:
  config.yaml: |
    {{- include "berth.schedulerConfig" . | nindent 4 }}
{{- range list "kube-scheduler" "volume-scheduler" }}
---
# For the kube-scheduler beside Berth: the two share a pod, and so a ServiceAccount.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $.Release.Name }}-{{ . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:{{ . }}"}
{{ include "berth.subject" $ }}
{{- end }}
---
# kube-scheduler reads the cluster's client CA before it opens its health port.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .Release.Name }}-authentication-reader
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
{{ include "berth.subject" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-lease
  namespace: {{ quote .Release.Namespace }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ .Values.schedulerName }}], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .Release.Name }}-lease
  namespace: {{ quote .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name }}-lease}
{{ include "berth.subject" . }}
{{- end }}
