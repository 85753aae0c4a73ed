# A notebook that is past its limit runs on until somebody waits, and then gives way.
# On a cluster with one node of 8 idle nvidia.com/gpu:
#   running: notebook=1
#   then: kubectl patch job train -p '{"spec": {"suspend": false}}'
#   running: train=1
apiVersion: kube-berth.io/v1alpha1
kind: Queue
metadata: {name: lab}
spec:
  defaultTimeLimit: 5s   # 8h, in earnest
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: notebook}
spec:
  replicas: 1
  selector: {matchLabels: {app: notebook}}
  template:
    metadata:
      labels: {app: notebook}
      annotations: {scheduling.volcano.sh/queue-name: lab}
    spec:
      schedulerName: berth
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources: {limits: {nvidia.com/gpu: 8, cpu: 1, memory: 1Gi}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  parallelism: 1
  suspend: true
  template:
    metadata:
      annotations: {kube-berth.io/time-limit: 2h, scheduling.volcano.sh/queue-name: lab}
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources: {limits: {nvidia.com/gpu: 8, cpu: 1, memory: 1Gi}}
