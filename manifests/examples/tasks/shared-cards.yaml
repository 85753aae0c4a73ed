apiVersion: apps/v1
kind: Deployment
metadata: {name: embed}
spec:
  replicas: 2
  selector: {matchLabels: {app: embed}}
  template:
    metadata:
      labels: {app: embed}
    spec:
      schedulerName: berth
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources:
            limits:
              volcano.sh/vgpu-number: 1     # cards
              volcano.sh/vgpu-memory: 4000  # of each
              volcano.sh/vgpu-cores: 25     # percent of each
              cpu: 1
              memory: 2Gi
