# Written by `make manifests`. Change the chart or the code instead.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
percentageOfNodesToScore: 100
leaderElection:
  leaderElect: true
  resourceNamespace: berth-system
  resourceName: berth
  retryPeriod: 500ms
clientConnection:
  qps: 500
  burst: 1000
podInitialBackoffSeconds: 1
podMaxBackoffSeconds: 1
profiles:
- schedulerName: berth
  plugins:
    preFilter:
      disabled:
      - name: DynamicResources
    filter:
      disabled:
      - name: DynamicResources
    postFilter:
      disabled:
      - name: DynamicResources
    score:
      disabled:
      - name: NodeResourcesFit
      - name: NodeResourcesBalancedAllocation
      - name: ImageLocality
      - name: TaintToleration
      - name: DynamicResources
    reserve:
      disabled:
      - name: DynamicResources
    preBind:
      disabled:
      - name: DynamicResources
    podGroupPostFilter:
      disabled:
      - name: DynamicResources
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
  filterVerb: filter?dra=berth
  prioritizeVerb: prioritize
  bindVerb: bind?dra=berth
  preemptVerb: preempt
  nodeCacheCapable: true
  httpTimeout: 90s
  ignorable: false
  weight: 1
