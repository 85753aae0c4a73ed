{{- $port := include "berth.admissionPort" . }}
{{- if $port }}
{{- $admission := .Values.admission }}
{{- $name := printf "%s-admission" .Release.Name }}
{{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $trusted := "" }}
{{- if not (dig "certManager" "enabled" false $admission) }}
{{- $days := dig "certificate" "days" 3650 $admission | int }}
{{- $generation := dig "certificate" "generation" 1 $admission | int | toString }}
{{- $old := lookup "v1" "Secret" .Release.Namespace $name }}
{{- $data := dig "data" dict $old }}
{{- $oldAuthority := get $data "ca.crt" | b64dec }}
{{- /* A template cannot read a certificate's dates, so the Secret says when it is due. */}}
{{- $due := dig "metadata" "annotations" "kube-berth.io/renew-after" "" $old }}
{{- $format := "2006-01-02T15:04:05Z" }}
{{- $sameGeneration := eq $generation (dig "metadata" "annotations" "kube-berth.io/generation" "" $old) }}
{{- $trusted = $oldAuthority }}
{{- if not (and $oldAuthority $sameGeneration (lt (dateInZone $format now "UTC") $due)) }}
{{- $authority := genCA (printf "%s-ca" $name) $days }}
{{- $certificate := genSignedCert $name nil (list $host) $days $authority }}
{{- $data = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $certificate.Cert) "tls.key" (b64enc $certificate.Key) }}
{{- $due = dateInZone $format (dateModify (printf "%dh" (mul $days 16)) now) "UTC" }}
{{- /* Pods serve the old certificate until their kubelets have refreshed the volume. */}}
{{- $trusted = print $authority.Cert $oldAuthority }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "berth.admissionSecret" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
  annotations:
    kube-berth.io/generation: {{ quote $generation }}
    kube-berth.io/renew-after: {{ quote $due }}
type: kubernetes.io/tls
data: {{ toJson $data }}
---
{{- end }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "berth.labels" . | nindent 4 }}
  ports:
    - {name: https, port: {{ $port }}, targetPort: admission}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
  {{- if not $trusted }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
  {{- end }}
webhooks:
  - name: pods.kube-berth.io
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ quote .Release.Namespace }}, port: {{ $port }}, path: /mutate}
      {{- with $trusted }}
      caBundle: {{ b64enc . }}
      {{- end }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE, UPDATE], scope: Namespaced}
    # A Job's own manifest lacks the podFailurePolicy that it was given, and that field cannot change.
    matchConditions:
      - name: is-new-or-loses-its-policy
        expression: >-
          request.operation == 'CREATE' ||
          has(oldObject.spec.podFailurePolicy) && !has(object.spec.podFailurePolicy)
    namespaceSelector:
      matchLabels:
        kube-berth.io/managed: "true"
      # Berth's own pods, and those that it needs, must never wait for Berth.
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ list .Release.Namespace "kube-system" | uniq | toJson }}
    failurePolicy: Ignore
    # For containers that later webhooks add.
    reinvocationPolicy: IfNeeded
    sideEffects: None
    timeoutSeconds: {{ $admission.timeoutSeconds | default 3 }}
{{- end }}
