# Room is reserved for a large job. A job that will have ended before that could start uses it meanwhile.
# On a cluster with one node of 8 idle nvidia.com/gpu:
#   running: old=1
#   then: kubectl patch job large -p '{"spec": {"suspend": false}}'
#   then: wait until `berth nodes -o json` shows reservation holds
#   then: kubectl patch job slow -p '{"spec": {"suspend": false}}'
#   running: old=1
#   then: kubectl patch job quick -p '{"spec": {"suspend": false}}'
#   running: old=1 quick=1
#   then: kubectl delete job old quick
#   running: large=1
apiVersion: batch/v1
kind: Job
metadata: {name: old}
spec:
  parallelism: 1
  template:
    metadata:
      annotations: {kube-berth.io/time-limit: 4h}
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources: {limits: {nvidia.com/gpu: 4, cpu: 1, memory: 1Gi}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: large}
spec:
  parallelism: 1
  suspend: true
  template:
    metadata:
      annotations: {kube-berth.io/time-limit: 24h}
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
metadata: {name: slow}
spec:
  parallelism: 1
  suspend: true
  template:
    metadata:
      annotations: {kube-berth.io/time-limit: 6h}
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources: {limits: {nvidia.com/gpu: 2, cpu: 1, memory: 1Gi}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: quick}
spec:
  parallelism: 1
  suspend: true
  template:
    metadata:
      annotations: {kube-berth.io/time-limit: 1h}
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources: {limits: {nvidia.com/gpu: 2, cpu: 1, memory: 1Gi}}
