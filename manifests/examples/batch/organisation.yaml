# A department with two teams, a third team beside it, and two GPU models. One team borrows, and the others reclaim.
# On a cluster whose nodes each have 8 idle nvidia.com/gpu and 64 CPUs:
#   nodes: 2 with nvidia.com/gpu.product=NVIDIA-H100-80GB-HBM3
#   nodes: 1 with nvidia.com/gpu.product=NVIDIA-L4
#   running: vision=16
#   then: kubectl scale deployment llm --replicas=6
#   running: vision=10 llm=6
#   then: kubectl scale deployment serving --replicas=3
#   running: vision=9 llm=6 serving=3
#   placed: vision by nvidia.com/gpu.product NVIDIA-H100-80GB-HBM3=7 NVIDIA-L4=2
apiVersion: kube-berth.io/v1alpha1
kind: Queue
metadata: {name: research}
spec:
  pools:
    NVIDIA-H100-80GB-HBM3: {deserved: {nvidia.com/gpu: 12}, capability: {nvidia.com/gpu: 14}}
    NVIDIA-L4: {capability: {nvidia.com/gpu: 2}}
---
apiVersion: kube-berth.io/v1alpha1
kind: Queue
metadata: {name: llm}
spec:
  parent: research
  pools:
    NVIDIA-H100-80GB-HBM3: {deserved: {nvidia.com/gpu: 8}}
---
apiVersion: kube-berth.io/v1alpha1
kind: Queue
metadata: {name: vision}
spec: {parent: research}
---
apiVersion: kube-berth.io/v1alpha1
kind: Queue
metadata: {name: serving}
spec:
  pools:
    NVIDIA-H100-80GB-HBM3: {guarantee: {nvidia.com/gpu: 2}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: vision}
spec:
  replicas: 20
  selector: {matchLabels: {team: vision}}
  template:
    metadata:
      labels: {team: vision}
      annotations: {scheduling.volcano.sh/queue-name: vision}
    spec:
      schedulerName: berth
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources: {limits: {nvidia.com/gpu: 1, cpu: 6, memory: 24Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: llm}
spec:
  replicas: 0
  selector: {matchLabels: {team: llm}}
  template:
    metadata:
      labels: {team: llm}
      annotations: {scheduling.volcano.sh/queue-name: llm}
    spec:
      schedulerName: berth
      nodeSelector: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources: {limits: {nvidia.com/gpu: 1, cpu: 7, memory: 28Gi}}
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
      nodeSelector: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources: {limits: {nvidia.com/gpu: 1, cpu: 2, memory: 8Gi}}
