# A second scheduler named "berth": a stock kube-scheduler, and Berth beside it on loopback.
apiVersion: v1
kind: ConfigMap
metadata:
  name: berth-scheduler
  namespace: berth-system
data:
  # The output of `berth scheduler-config`.
  config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    percentageOfNodesToScore: 100
    leaderElection:
      leaderElect: true
      resourceNamespace: berth-system
      resourceName: berth
    clientConnection:
      qps: 500
      burst: 1000
    podInitialBackoffSeconds: 1
    podMaxBackoffSeconds: 1
    profiles:
    - schedulerName: berth
      plugins:
        score:
          disabled:
          - name: NodeResourcesFit
          - name: NodeResourcesBalancedAllocation
          - name: ImageLocality
          - name: TaintToleration
      pluginConfig:
      - name: NodeResourcesFit
        args:
          ignoredResources:
          - nvidia.com/gpucores
          - nvidia.com/gpumem
          - nvidia.com/gpumem-percentage
          - nvidia.com/priority
          - volcano.sh/vgpu-cores
          - volcano.sh/vgpu-memory
          - volcano.sh/vgpu-memory-percentage
      - name: PodTopologySpread
        args:
          defaultingType: List
    extenders:
    - urlPrefix: http://127.0.0.1:8888
      filterVerb: filter
      prioritizeVerb: prioritize
      bindVerb: bind
      preemptVerb: preempt
      nodeCacheCapable: true
      httpTimeout: 90s
      ignorable: false
      weight: 1
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
spec:
  replicas: 1
  # The old Berth finishes its binds before the new one starts counting.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
  template:
    metadata:
      labels:
        app.kubernetes.io/name: berth
    spec:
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
          args: [serve, --probe-port=8889]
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
        - name: kube-scheduler
          image: registry.k8s.io/kube-scheduler:v1.34.3 # Match your cluster's minor version.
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
            requests: {cpu: 200m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/berth, readOnly: true}
      volumes:
        - name: config
          configMap: {name: berth-scheduler}
