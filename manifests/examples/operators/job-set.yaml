# Two Jobs of two pods, each Job in a rack of its own. JobSet makes a Job's second pod only once its first is bound.
# Nothing here declares a gang. On racks of 1, 2 and 2 nodes of 8 GPUs, no Job begins in the small one.
# In a namespace that Berth manages, schedulerName can go too.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train
  annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: example.com/rack}
spec:
  replicatedJobs:
    - name: work
      replicas: 2
      template:
        spec:
          completions: 2
          parallelism: 2
          template:
            spec:
              schedulerName: berth
              restartPolicy: Never
              containers:
                - name: main
                  image: busybox
                  command: [sleep, "3600"]
                  resources: {limits: {cpu: 4, memory: 8Gi, nvidia.com/gpu: 8}}
