# One gang of two Jobs. All of it must lie in one block, and each Job in one rack.
# Block 1 has as many nodes as block 2, but no rack for the three pods of prefill.
# On a cluster whose nodes have 8 idle nvidia.com/gpu each:
#   nodes: 2 with example.com/block=1 example.com/rack=a
#   nodes: 2 with example.com/block=1 example.com/rack=b
#   nodes: 1 with example.com/block=1 example.com/rack=c
#   nodes: 3 with example.com/block=2 example.com/rack=d
#   nodes: 2 with example.com/block=2 example.com/rack=e
#   running: prefill=3 decode=2
#   placed: prefill by example.com/rack d=3
#   placed: decode by example.com/rack e=2
apiVersion: batch/v1
kind: Job
metadata: {name: prefill}
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  template:
    metadata:
      labels: {scheduling.x-k8s.io/pod-group: serve, kube-berth.io/subgroup: prefill}
      annotations:
        kube-berth.io/min-member: "5"
        kube-berth.io/required-topology: example.com/block
        kube-berth.io/subgroup-topology: example.com/rack
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "3600"], resources: {limits: {nvidia.com/gpu: 8}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: decode}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    metadata:
      labels: {scheduling.x-k8s.io/pod-group: serve, kube-berth.io/subgroup: decode}
      annotations:
        kube-berth.io/min-member: "5"
        kube-berth.io/required-topology: example.com/block
        kube-berth.io/subgroup-topology: example.com/rack
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "3600"], resources: {limits: {nvidia.com/gpu: 8}}}
