# A gang that needs no CRD. Four of its six pods would fit at first, so none starts.
# On a cluster with 8 idle nvidia.com/gpu:
#   running: busy=4
#   then: kubectl patch job train -p '{"spec": {"suspend": false}}'
#   running: busy=4
#   then: kubectl delete job busy
#   running: train=6
apiVersion: batch/v1
kind: Job
metadata: {name: busy}
spec:
  parallelism: 4
  template:
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "3600"], resources: {limits: {nvidia.com/gpu: 1}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  parallelism: 6
  suspend: true
  template:
    metadata:
      labels: {scheduling.x-k8s.io/pod-group: train}
      annotations: {kube-berth.io/min-member: "6"}
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "3600"], resources: {limits: {nvidia.com/gpu: 1}}}
