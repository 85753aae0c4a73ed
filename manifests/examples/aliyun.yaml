# Part of a card under Alibaba Cloud's gpushare plugin.
apiVersion: v1
kind: Pod
metadata:
  name: aliyun
spec:
  schedulerName: berth # Leave this out when Berth runs in the default scheduler.
  restartPolicy: Never
  containers:
    - name: main
      image: nvidia/cuda:12.4.1-base-ubuntu22.04
      command: [sh, -c, nvidia-smi && sleep 3600]
      resources:
        limits:
          aliyun.com/gpu-mem: 4 # GiB, unless the plugin runs with --memory-unit=MiB
