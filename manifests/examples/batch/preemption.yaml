# An urgent gang evicts just as many pods as it needs.
# On a cluster with 8 idle nvidia.com/gpu:
#   running: batch=8
#   then: kubectl patch job urgent -p '{"spec": {"suspend": false}}'
#   running: batch=5 urgent=3
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: example-urgent}
value: 1000
---
apiVersion: batch/v1
kind: Job
metadata: {name: batch}
spec:
  # Or each eviction would count toward backoffLimit.
  podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}
  # Or each eviction would double the Job controller's wait before it replaces any pod.
  completionMode: Indexed
  backoffLimitPerIndex: 6
  completions: 8
  parallelism: 8
  template:
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "3600"], resources: {limits: {nvidia.com/gpu: 1}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: urgent}
spec:
  parallelism: 3
  suspend: true
  template:
    metadata:
      labels: {scheduling.x-k8s.io/pod-group: urgent}
      annotations: {kube-berth.io/min-member: "3"}
    spec:
      schedulerName: berth
      priorityClassName: example-urgent
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "3600"], resources: {limits: {nvidia.com/gpu: 1}}}
