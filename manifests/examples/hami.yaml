# Part of a card under HAMi's device plugin.
apiVersion: v1
kind: Pod
metadata:
  name: hami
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
          nvidia.com/gpumem: 4000 # MiB
          nvidia.com/gpucores: 25 # percent
