# With a maintenance window three hours away, only the short job starts. See docs/maintenance.md.
apiVersion: batch/v1
kind: Job
metadata: {name: short}
spec:
  parallelism: 1
  template:
    metadata:
      annotations: {kube-berth.io/time-limit: 2h}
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
metadata: {name: long}
spec:
  parallelism: 1
  template:
    metadata:
      annotations: {kube-berth.io/time-limit: 8h}
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources: {limits: {nvidia.com/gpu: 4, cpu: 1, memory: 1Gi}}
