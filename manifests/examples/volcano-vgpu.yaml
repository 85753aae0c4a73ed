# A slice of one card from Volcano's vGPU plugin.
apiVersion: v1
kind: Pod
metadata:
  name: volcano-vgpu
spec:
  schedulerName: berth # Leave this out when Berth runs in the default scheduler.
  restartPolicy: Never
  containers:
    - name: main
      image: nvidia/cuda:12.4.1-base-ubuntu22.04
      command: [sh, -c, nvidia-smi && sleep 3600]
      resources:
        limits:
          volcano.sh/vgpu-number: 1 # cards
          volcano.sh/vgpu-memory: 4000 # MiB of each card, unless the plugin has a memory factor
          volcano.sh/vgpu-cores: 25 # percent of each card
