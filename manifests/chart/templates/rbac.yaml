{{- $acts := ne .Values.mode "read-only" }}
{{- if .Values.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace }}
  labels:
    {{- if eq .Values.mode "in-default-scheduler" }}
    # Berth shares the host's network with kube-scheduler, which no stricter level allows.
    pod-security.kubernetes.io/enforce: privileged
    {{- else }}
    pod-security.kubernetes.io/enforce: restricted
    {{- end }}
---
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [kube-berth.io, scheduling.volcano.sh], resources: [queues], verbs: [list, watch]}
  - {apiGroups: [scheduling.volcano.sh, scheduling.x-k8s.io], resources: [podgroups], verbs: [list, watch]}
  # Kubernetes' own groups, where it serves them. Without these, pods that name one wait.
  - {apiGroups: [scheduling.k8s.io], resources: [podgroups, workloads], verbs: [list, watch]}
  # Owners, from which gangs are inferred. Without these, their pods may start in part.
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list, watch]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list, watch]}
  - {apiGroups: [ray.io], resources: [rayclusters], verbs: [list, watch]}
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [list, watch]
  - {apiGroups: [scheduler.grove.io], resources: [podgangs], verbs: [list, watch]}
  # Without these two, only kube-scheduler judges namespace selectors, and tiers come from --topology-label.
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  - {apiGroups: [topology.volcano.sh], resources: [hypernodes], verbs: [list, watch]}
  # Without these, Berth evicts for a pod with volumes only on nodes that kube-scheduler has vouched for.
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [csidrivers, storageclasses], verbs: [list, watch]}
  # Volcano vGPU's MIG geometries, which may be in volcano-system.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [volcano-vgpu-device-config], verbs: [list, watch]}
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  {{- if $acts }}
  # Berth allocates DRA devices. Kubernetes 1.36 asks for the last of these too.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaims/status, resourceclaims/binding], verbs: [patch]}
  # For a limit that DRA serves, Berth makes the pod's ResourceClaim, and deletes it if the bind fails.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [create, delete]}
  # Nobody is evicted for a gang whose ResourceClaims a quota would not allow.
  - {apiGroups: [""], resources: [resourcequotas], verbs: [list]}
  # A patch wakes a refused pod, or takes a device plugin's lock on a node.
  - {apiGroups: [""], resources: [nodes, pods], verbs: [get, patch]}
  - {apiGroups: [""], resources: [pods/binding, pods/eviction, events], verbs: [create]}
  # A pod's status names that ResourceClaim, and the node that the pod is nominated for.
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  # Volcano's PodGroups have no status subresource.
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [patch]}
  - {apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io], resources: [podgroups/status], verbs: [patch]}
  - {apiGroups: [kube-berth.io], resources: [queues/status], verbs: [patch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .Release.Name }}}
{{ include "berth.subject" . }}
---
# Aliyun's unhealthy cards are listed in ConfigMaps there.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-unhealthy-cards
  namespace: kube-system
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .Release.Name }}-unhealthy-cards
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name }}-unhealthy-cards}
{{ include "berth.subject" . }}
{{- with include "berth.lease" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $.Release.Name }}-follow-lease
  namespace: {{ dir . }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ base . }}], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $.Release.Name }}-follow-lease
  namespace: {{ dir . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $.Release.Name }}-follow-lease}
{{ include "berth.subject" $ }}
{{- end }}
