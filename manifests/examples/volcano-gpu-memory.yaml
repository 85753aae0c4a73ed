# Part of one card from Volcano's plugin in share mode.
apiVersion: v1
kind: Pod
metadata:
  name: volcano-gpu-memory
spec:
  schedulerName: berth # Leave this out when Berth runs in the default scheduler.
  restartPolicy: Never
  containers:
    - name: main
      image: nvidia/cuda:12.4.1-base-ubuntu22.04
      command: [sh, -c, nvidia-smi && sleep 3600]
      resources:
        limits:
          volcano.sh/gpu-memory: 4000 # MiB, unless the plugin has a memory factor
