# Two groups of a leader and two workers, which are made only once their leader is Ready.
# Nothing here declares a gang. On four nodes of 8 GPUs, one group serves and the other's leader waits.
# In a namespace that Berth manages, schedulerName can go too.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: llm}
spec:
  replicas: 2
  startupPolicy: LeaderReady
  leaderWorkerTemplate:
    size: 3
    workerTemplate:
      spec:
        schedulerName: berth
        containers:
          - name: main
            image: busybox
            command: [sleep, "3600"]
            resources: {limits: {cpu: 4, memory: 8Gi, nvidia.com/gpu: 8}}
