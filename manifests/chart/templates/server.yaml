{{- $second := eq .Values.mode "second-scheduler" }}
{{- $inDefault := eq .Values.mode "in-default-scheduler" }}
apiVersion: apps/v1
kind: {{ if $inDefault }}DaemonSet{{ else }}Deployment{{ end }}
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
spec:
  {{- if not $inDefault }}
  replicas: {{ if $second }}{{ .Values.replicas }}{{ else }}1{{ end }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "berth.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "berth.labels" . | nindent 8 }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8889"
        {{- if $second }}
        # kube-scheduler reads its configuration only when it starts.
        checksum/config: {{ include "berth.schedulerConfig" . | sha256sum | trunc 16 | quote }}
        {{- end }}
    spec:
      {{- if $inDefault }}
      # The verbs have no login, so they stay on the loopback of the scheduler's own host.
      hostNetwork: true
      nodeSelector:
        node-role.kubernetes.io/control-plane: ""
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
      {{- else }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "berth.labels" . | nindent 14 }}
      {{- end }}
      {{- if or $second $inDefault }}
      priorityClassName: system-cluster-critical
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      serviceAccountName: {{ .Release.Name }}
      # A Service named "berth" would otherwise set BERTH_PORT to an address.
      enableServiceLinks: false
      # Binds in flight finish first.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: berth
          image: {{ .Values.image }}
          args:
            - serve
            - --probe-port=8889
            - --scheduler-name={{ if $inDefault }}default-scheduler{{ else }}{{ prepend .Values.scheduler.extraNames .Values.schedulerName | join "," }}{{ end }}
            - {{ with include "berth.lease" . }}--follow-lease={{ . }}{{ else }}--read-only{{ end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: probes, containerPort: 8889}
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            initialDelaySeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          {{- include "berth.confined" . | nindent 10 }}
        {{- if $second }}
        - name: kube-scheduler
          image: {{ .Values.scheduler.image }}
          command: [kube-scheduler]
          args: [--config=/etc/berth/config.yaml]
          ports:
            - {name: scheduler, containerPort: 10259}
          livenessProbe:
            httpGet: {path: /healthz, port: scheduler, scheme: HTTPS}
            initialDelaySeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /healthz, port: scheduler, scheme: HTTPS}
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.scheduler.resources | nindent 12 }}
          {{- include "berth.confined" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/berth, readOnly: true}
      volumes:
        - name: config
          configMap: {name: {{ .Release.Name }}-scheduler}
        {{- end }}
{{- if and $second (gt (int .Values.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "berth.labels" . | nindent 6 }}
{{- end }}
{{- if and .Values.networkPolicy.enabled (not $inDefault) }}
---
# Only probes and metrics can be reached, even if Berth is told to listen beyond loopback.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
spec:
  podSelector:
    matchLabels:
      {{- include "berth.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8889}{{ if $second }}, {port: 10259}{{ end }}]
      {{- with .Values.networkPolicy.from }}
      from: {{ toJson . }}
      {{- end }}
{{- end }}
