# Within a job, the higher task priority goes first.
# On a cluster with 8 idle nvidia.com/gpu:
#   running: nothing
#   then: kubectl patch queues.kube-berth.io serial --type merge -p '{"spec": {"closed": false}}'
#   running: sooner=1
apiVersion: kube-berth.io/v1alpha1
kind: Queue
metadata: {name: serial}
spec: {closed: true, capability: {nvidia.com/gpu: 1}}
---
apiVersion: v1
kind: Pod
metadata:
  name: later
  labels: {scheduling.x-k8s.io/pod-group: steps}
  annotations: {kube-berth.io/min-member: "1", scheduling.volcano.sh/queue-name: serial, volcano.sh/task-priority: "1"}
spec:
  schedulerName: berth
  containers:
    - {name: main, image: busybox, command: [sleep, "3600"], resources: {limits: {nvidia.com/gpu: 1}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: sooner
  labels: {scheduling.x-k8s.io/pod-group: steps}
  annotations: {kube-berth.io/min-member: "1", scheduling.volcano.sh/queue-name: serial, volcano.sh/task-priority: "9"}
spec:
  schedulerName: berth
  containers:
    - {name: main, image: busybox, command: [sleep, "3600"], resources: {limits: {nvidia.com/gpu: 1}}}
