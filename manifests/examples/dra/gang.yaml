# Two workers start together or not at all, each with two GPUs under one PCIe root.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: gpu-pair
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly: {deviceClassName: gpu.nvidia.com, count: 2}
      constraints:
        - matchAttribute: resource.kubernetes.io/pcieRoot
---
apiVersion: batch/v1
kind: Job
metadata:
  name: workers
spec:
  parallelism: 2
  template:
    metadata:
      labels: {scheduling.x-k8s.io/pod-group: workers}
      annotations: {kube-berth.io/min-member: "2"}
    spec:
      schedulerName: berth
      restartPolicy: Never
      resourceClaims:
        - {name: gpus, resourceClaimTemplateName: gpu-pair}
      containers:
        - name: main
          image: nvidia/cuda:12.4.1-base-ubuntu22.04
          command: [sh, -c, nvidia-smi && sleep 3600]
          resources:
            claims: [{name: gpus}]
