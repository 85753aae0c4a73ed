# Three GPUs stay free for a queue that is idle.
# On a cluster with 8 idle nvidia.com/gpu:
#   then: kubectl patch job batch -p '{"spec": {"suspend": false}}'
#   running: batch=5
#   then: kubectl patch job serving -p '{"spec": {"suspend": false}}'
#   running: batch=5 serving=3
apiVersion: kube-berth.io/v1alpha1
kind: Queue
metadata: {name: serving}
spec: {guarantee: {nvidia.com/gpu: 3}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: batch}
spec:
  parallelism: 8
  suspend: true
  template:
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "3600"], resources: {limits: {nvidia.com/gpu: 1}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: serving}
spec:
  parallelism: 3
  suspend: true
  template:
    metadata:
      annotations: {scheduling.volcano.sh/queue-name: serving}
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "3600"], resources: {limits: {nvidia.com/gpu: 1}}}
