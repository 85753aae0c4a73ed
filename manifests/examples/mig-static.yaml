# An instance that was cut beforehand, under NVIDIA's plugin with the strategy `mixed`.
apiVersion: v1
kind: Pod
metadata:
  name: mig-static
spec:
  schedulerName: berth # Leave this out when Berth runs in the default scheduler.
  restartPolicy: Never
  containers:
    - name: main
      image: nvidia/cuda:12.4.1-base-ubuntu22.04
      command: [sh, -c, nvidia-smi && sleep 3600]
      resources:
        limits:
          nvidia.com/mig-1g.10gb: 1
