# Berth on each control-plane node, where the cluster's own kube-scheduler reaches it on loopback.
# The verbs have no login, so they stay off the pod network. docs/install.md has the scheduler's side.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: berth
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
  template:
    metadata:
      labels:
        app.kubernetes.io/name: berth
    spec:
      hostNetwork: true
      nodeSelector:
        node-role.kubernetes.io/control-plane: ""
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
      priorityClassName: system-cluster-critical
      serviceAccountName: berth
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
          image: kube-berth:0.1.0 # Build it from the Dockerfile, and name your registry here.
          args: [serve, --probe-port=8889, --scheduler-name=default-scheduler]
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
            requests: {cpu: 500m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
