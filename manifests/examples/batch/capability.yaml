# A ceiling, in a queue that only one namespace may use.
# On a cluster with 8 idle nvidia.com/gpu:
#   running: capped=2
#   then: kubectl patch queues.kube-berth.io capped --type merge -p '{"spec": {"capability": {"nvidia.com/gpu": 5}}}'
#   running: capped=5
apiVersion: kube-berth.io/v1alpha1
kind: Queue
metadata: {name: capped}
spec: {capability: {nvidia.com/gpu: 2}, namespaces: [default]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: capped}
spec:
  parallelism: 8
  template:
    metadata:
      annotations: {scheduling.volcano.sh/queue-name: capped}
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "3600"], resources: {limits: {nvidia.com/gpu: 1}}}
