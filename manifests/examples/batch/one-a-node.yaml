# A gang with one member a node, by anti-affinity. Without the rule, all three would share a node.
# On a cluster whose nodes have 8 idle nvidia.com/gpu each:
#   nodes: 3
#   running: train=3
#   placed: train by kubernetes.io/hostname gpu-1=1 gpu-2=1 gpu-3=1
apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  template:
    metadata:
      labels: {scheduling.x-k8s.io/pod-group: train}
      annotations: {kube-berth.io/min-member: "3"}
    spec:
      schedulerName: berth
      restartPolicy: Never
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector: {matchLabels: {scheduling.x-k8s.io/pod-group: train}}
      containers:
        - {name: main, image: busybox, command: [sleep, "3600"], resources: {limits: {nvidia.com/gpu: 2}}}
