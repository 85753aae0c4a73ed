# Two jobs that wait in one queue get equal parts of it.
# On a cluster with 8 idle nvidia.com/gpu:
#   running: nothing
#   then: kubectl patch queues.kube-berth.io shared --type merge -p '{"spec": {"closed": false}}'
#   running: one=4 two=4
apiVersion: kube-berth.io/v1alpha1
kind: Queue
metadata: {name: shared}
spec: {closed: true}
---
apiVersion: batch/v1
kind: Job
metadata: {name: one}
spec:
  parallelism: 8
  template:
    metadata:
      annotations: {scheduling.volcano.sh/queue-name: shared}
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "3600"], resources: {limits: {nvidia.com/gpu: 1}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: two}
spec:
  parallelism: 8
  template:
    metadata:
      annotations: {scheduling.volcano.sh/queue-name: shared}
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "3600"], resources: {limits: {nvidia.com/gpu: 1}}}
