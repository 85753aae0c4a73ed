{{- if and (include "berth.admissionPort" .) (dig "admission" "certManager" "enabled" false .Values.AsMap) }}
{{- $name := printf "%s-admission" .Release.Name }}
{{- $issuer := .Values.admission.certManager.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
spec:
  secretName: {{ include "berth.admissionSecret" . }}
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  issuerRef: {{ $issuer | default (dict "name" $name) | toJson }}
{{- if not $issuer }}
---
# An authority that outlives the certificate, so that a renewal does not change what the API server trusts.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
spec:
  ca: {secretName: {{ $name }}-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}-ca
  namespace: {{ quote .Release.Namespace }}
spec:
  isCA: true
  commonName: {{ $name }}-ca
  secretName: {{ $name }}-ca
  duration: 87600h
  issuerRef: {name: {{ $name }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}-self-signed
  namespace: {{ quote .Release.Namespace }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
