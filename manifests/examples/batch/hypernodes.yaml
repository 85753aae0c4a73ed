# A Volcano PodGroup that must lie under one HyperNode of tier 2 at most. It needs Volcano's CRDs.
# No rack holds its four pods, and only spine-2 does.
# On a cluster whose nodes have 8 idle nvidia.com/gpu each:
#   nodes: 3 with example.com/rack=a
#   nodes: 2 with example.com/rack=b
#   nodes: 2 with example.com/rack=c
#   running: train=4
#   placed: train by example.com/rack b=2 c=2
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata: {name: rack-a}
spec:
  tier: 1
  members:
    - {type: Node, selector: {labelMatch: {matchLabels: {example.com/rack: a}}}}
---
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata: {name: rack-b}
spec:
  tier: 1
  members:
    - {type: Node, selector: {labelMatch: {matchLabels: {example.com/rack: b}}}}
---
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata: {name: rack-c}
spec:
  tier: 1
  members:
    - {type: Node, selector: {labelMatch: {matchLabels: {example.com/rack: c}}}}
---
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata: {name: spine-1}
spec:
  tier: 2
  members:
    - {type: HyperNode, selector: {exactMatch: {name: rack-a}}}
---
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata: {name: spine-2}
spec:
  tier: 2
  members:
    - {type: HyperNode, selector: {exactMatch: {name: rack-b}}}
    - {type: HyperNode, selector: {exactMatch: {name: rack-c}}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: train}
spec:
  minMember: 4
  networkTopology: {mode: hard, highestTierAllowed: 2}
---
apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  template:
    metadata:
      annotations: {scheduling.k8s.io/group-name: train}
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "3600"], resources: {limits: {nvidia.com/gpu: 8}}}
