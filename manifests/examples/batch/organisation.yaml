# Two departments, three teams and two GPU models. One team borrows everything, and the others reclaim.
# On a cluster whose nodes each have 8 idle nvidia.com/gpu:
#   nodes: 1 with nvidia.com/gpu.product=H100
#   nodes: 1 with nvidia.com/gpu.product=L4
#   running: vision=14
#   then: kubectl scale deployment speech --replicas=4
#   running: vision=10 speech=4
#   then: kubectl scale deployment serving --replicas=10
#   running: vision=5 speech=3 serving=8
#   placed: vision by nvidia.com/gpu.product H100=3 L4=2
#   placed: serving by nvidia.com/gpu.product H100=2 L4=6
apiVersion: kube-berth.io/v1alpha1
kind: Queue
metadata: {name: research}
spec:
  pools:
    H100: {weight: 3}
    L4: {capability: {nvidia.com/gpu: 6}}
---
apiVersion: kube-berth.io/v1alpha1
kind: Queue
metadata: {name: vision}
spec: {parent: research}
---
apiVersion: kube-berth.io/v1alpha1
kind: Queue
metadata: {name: speech}
spec: {parent: research}
---
apiVersion: kube-berth.io/v1alpha1
kind: Queue
metadata: {name: product}
spec:
  pools:
    L4: {deserved: {nvidia.com/gpu: 6}}
---
apiVersion: kube-berth.io/v1alpha1
kind: Queue
metadata: {name: serving}
spec: {parent: product}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: vision}
spec:
  replicas: 16
  selector: {matchLabels: {team: vision}}
  template:
    metadata:
      labels: {team: vision}
      annotations: {scheduling.volcano.sh/queue-name: vision}
    spec:
      schedulerName: berth
      containers:
        - {name: main, image: busybox, command: [sleep, "3600"], resources: {limits: {nvidia.com/gpu: 1}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: speech}
spec:
  replicas: 0
  selector: {matchLabels: {team: speech}}
  template:
    metadata:
      labels: {team: speech}
      annotations: {scheduling.volcano.sh/queue-name: speech}
    spec:
      schedulerName: berth
      nodeSelector: {nvidia.com/gpu.product: H100}
      containers:
        - {name: main, image: busybox, command: [sleep, "3600"], resources: {limits: {nvidia.com/gpu: 1}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: serving}
spec:
  replicas: 0
  selector: {matchLabels: {team: serving}}
  template:
    metadata:
      labels: {team: serving}
      annotations: {scheduling.volcano.sh/queue-name: serving}
    spec:
      schedulerName: berth
      containers:
        - {name: main, image: busybox, command: [sleep, "3600"], resources: {limits: {nvidia.com/gpu: 1}}}
