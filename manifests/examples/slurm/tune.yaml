# sbatch --partition=research --nodes=2 --gpus-per-node=8 --time=1:00:00
apiVersion: batch/v1
kind: Job
metadata: {name: tune}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  # An eviction then requeues the job, and does not count as its failure.
  podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}
  template:
    metadata:
      annotations:
        scheduling.volcano.sh/queue-name: research
        kube-berth.io/time-limit: 1h
        kube-berth.io/gang: "true"
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources: {limits: {nvidia.com/gpu: 8, cpu: 4, memory: 8Gi}}
