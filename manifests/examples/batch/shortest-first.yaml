# A short job passes a long one that came before it.
# On a cluster with one node of 8 idle nvidia.com/gpu:
#   running: old=1
#   then: kubectl patch job long -p '{"spec": {"suspend": false}}'
#   running: old=1
#   then: kubectl patch job short -p '{"spec": {"suspend": false}}'
#   running: old=1
#   then: kubectl delete job old
#   running: short=1
apiVersion: kube-berth.io/v1alpha1
kind: Queue
metadata: {name: research}
spec:
  shortestFirst: true
  defaultTimeLimit: 8h
  maxTimeLimit: 72h
---
apiVersion: batch/v1
kind: Job
metadata: {name: old}
spec:
  parallelism: 1
  template:
    metadata:
      annotations: {scheduling.volcano.sh/queue-name: research}
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources: {limits: {nvidia.com/gpu: 8, cpu: 1, memory: 1Gi}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: long}
spec:
  parallelism: 1
  suspend: true
  template:
    metadata:
      annotations: {kube-berth.io/time-limit: 48h, scheduling.volcano.sh/queue-name: research}
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources: {limits: {nvidia.com/gpu: 8, cpu: 1, memory: 1Gi}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: short}
spec:
  parallelism: 1
  suspend: true
  template:
    metadata:
      annotations: {kube-berth.io/time-limit: 30m, scheduling.volcano.sh/queue-name: research}
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources: {limits: {nvidia.com/gpu: 8, cpu: 1, memory: 1Gi}}
