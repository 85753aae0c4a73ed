# second-scheduler:     a stock kube-scheduler with Berth beside it; pods opt in by schedulerName.
# in-default-scheduler: Berth on each control-plane node, for the cluster's own kube-scheduler.
# read-only:            explains and measures a cluster that another scheduler runs.
mode: second-scheduler

# No image is published. Build it from the Dockerfile, and name your registry here.
image: kube-berth:0.1.0
imagePullSecrets: []

# The second scheduler's name and its Lease's. In read-only mode, the scheduler to look at.
schedulerName: berth
replicas: 2

# Further flags for `berth serve`, such as --own-podless-groups.
extraArgs: []
resources:
  requests: {cpu: 500m, memory: 512Mi}
nodeSelector: {}
tolerations: []

scheduler:
  image: registry.k8s.io/kube-scheduler:v1.34.3 # Match your cluster's minor version.
  # Further profiles, such as volcano for controllers that force that name.
  extraNames: []
  # Renamed resources that nodes do not advertise.
  extraIgnoredResources: []
  resources:
    requests: {cpu: 200m, memory: 256Mi}

networkPolicy:
  enabled: true
  # Who may scrape metrics, as NetworkPolicy peers. Empty means every pod.
  from: []

# Helm makes the namespace itself. This is for `helm template`.
createNamespace: false
