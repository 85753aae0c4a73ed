# A PodGroup with a minimum of four. Its other pods are elastic.
# On a cluster with 8 idle nvidia.com/gpu:
#   running: train=8
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata: {name: train}
spec: {minMember: 4}
---
apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  parallelism: 10
  template:
    metadata:
      labels: {scheduling.x-k8s.io/pod-group: train}
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "3600"], resources: {limits: {nvidia.com/gpu: 1}}}
