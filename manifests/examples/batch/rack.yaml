# A gang that must lie in one rack. It takes the smallest that fits, so the largest stays whole.
# On a cluster whose nodes have 8 idle nvidia.com/gpu each:
#   nodes: 2 with example.com/rack=a
#   nodes: 4 with example.com/rack=b
#   nodes: 3 with example.com/rack=c
#   running: train=3
#   placed: train by example.com/rack c=3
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
      annotations:
        kube-berth.io/min-member: "3"
        kube-berth.io/required-topology: example.com/rack
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "3600"], resources: {limits: {nvidia.com/gpu: 8}}}
