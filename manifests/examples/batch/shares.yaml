# One team borrows everything, and the other reclaims its share.
# On a cluster with 8 idle nvidia.com/gpu:
#   running: product=8
#   then: kubectl patch job research -p '{"spec": {"suspend": false}}'
#   running: product=2 research=6
apiVersion: kube-berth.io/v1alpha1
kind: Queue
metadata: {name: research}
spec: {weight: 3}
---
apiVersion: kube-berth.io/v1alpha1
kind: Queue
metadata: {name: product}
spec: {weight: 1}
---
apiVersion: batch/v1
kind: Job
metadata: {name: product}
spec:
  # Or each eviction would count toward backoffLimit.
  podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}
  # Or each eviction would double the Job controller's wait before it replaces any pod.
  completionMode: Indexed
  backoffLimitPerIndex: 6
  completions: 8
  parallelism: 8
  template:
    metadata:
      annotations: {scheduling.volcano.sh/queue-name: product}
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "3600"], resources: {limits: {nvidia.com/gpu: 1}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: research}
spec:
  parallelism: 8
  suspend: true
  template:
    metadata:
      annotations: {scheduling.volcano.sh/queue-name: research}
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "3600"], resources: {limits: {nvidia.com/gpu: 1}}}
