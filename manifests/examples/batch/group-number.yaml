# One gang at a time.
# On a cluster with 8 idle nvidia.com/gpu:
#   running: first=2
#   then: kubectl patch job second -p '{"spec": {"suspend": false}}'
#   running: first=2
#   then: kubectl patch queues.kube-berth.io serial --type merge -p '{"spec": {"podGroupNumber": 2}}'
#   running: first=2 second=2
apiVersion: kube-berth.io/v1alpha1
kind: Queue
metadata: {name: serial}
spec: {podGroupNumber: 1}
---
apiVersion: batch/v1
kind: Job
metadata: {name: first}
spec:
  parallelism: 2
  template:
    metadata:
      labels: {scheduling.x-k8s.io/pod-group: first}
      annotations: {scheduling.volcano.sh/queue-name: serial, kube-berth.io/min-member: "2"}
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "3600"], resources: {limits: {nvidia.com/gpu: 1}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: second}
spec:
  parallelism: 2
  suspend: true
  template:
    metadata:
      labels: {scheduling.x-k8s.io/pod-group: second}
      annotations: {scheduling.volcano.sh/queue-name: serial, kube-berth.io/min-member: "2"}
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "3600"], resources: {limits: {nvidia.com/gpu: 1}}}
