# Two whole cards from Volcano's plugin in number mode.
apiVersion: v1
kind: Pod
metadata:
  name: volcano-gpu-number
spec:
  schedulerName: berth # Leave this out when Berth runs in the default scheduler.
  restartPolicy: Never
  containers:
    - name: main
      image: nvidia/cuda:12.4.1-base-ubuntu22.04
      command: [sh, -c, nvidia-smi && sleep 3600]
      resources:
        limits:
          volcano.sh/gpu-number: 2
