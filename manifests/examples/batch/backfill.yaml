# Room collects for a gang once it has waited a minute. A willing job borrows it until then.
# On a cluster with 8 idle nvidia.com/gpu:
#   running: old=6
#   then: kubectl patch job gang -p '{"spec": {"suspend": false}}'
#   then: wait until `berth nodes -o json` shows reservation holds
#   then: kubectl patch job small -p '{"spec": {"suspend": false}}'
#   running: old=6
#   then: kubectl patch job filler -p '{"spec": {"suspend": false}}'
#   running: old=6 filler=2
#   then: kubectl delete job old
#   running: gang=8
apiVersion: batch/v1
kind: Job
metadata: {name: old}
spec:
  parallelism: 6
  template:
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "3600"], resources: {limits: {nvidia.com/gpu: 1}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: gang}
spec:
  parallelism: 8
  suspend: true
  template:
    metadata:
      labels: {scheduling.x-k8s.io/pod-group: gang}
      annotations: {kube-berth.io/min-member: "8"}
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "3600"], resources: {limits: {nvidia.com/gpu: 1}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: small}
spec:
  parallelism: 2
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
metadata: {name: filler}
spec:
  # Or each eviction would count toward backoffLimit.
  podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}
  # Or each eviction would double the Job controller's wait before it replaces any pod.
  completionMode: Indexed
  backoffLimitPerIndex: 6
  completions: 2
  parallelism: 2
  suspend: true
  template:
    metadata:
      annotations: {volcano.sh/preemptable: "true"}
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "3600"], resources: {limits: {nvidia.com/gpu: 1}}}
