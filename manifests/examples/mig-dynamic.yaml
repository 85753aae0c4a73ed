# An instance that HAMi 2.10 cuts for this pod.
apiVersion: v1
kind: Pod
metadata:
  name: mig-dynamic
  annotations:
    nvidia.com/vgpu-mode: mig # Without this, any HAMi card will do.
spec:
  schedulerName: berth # Leave this out when Berth runs in the default scheduler.
  restartPolicy: Never
  containers:
    - name: main
      image: nvidia/cuda:12.4.1-base-ubuntu22.04
      command: [sh, -c, nvidia-smi && sleep 3600]
      resources:
        limits:
          nvidia.com/gpu: 1
          nvidia.com/gpumem: 9000 # MiB; a 2g.10gb on an A100
