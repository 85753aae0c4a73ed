# Part of a card from HAMi's DRA driver. On 1.34 the cluster needs the gate DRAConsumableCapacity.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: quarter-gpu
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: hami-core-gpu.project-hami.io
            capacity:
              requests:
                memory: 4Gi
                cores: "25" # Without this the pod takes all 100, and so the whole card.
---
apiVersion: v1
kind: Pod
metadata:
  name: notebook
spec:
  schedulerName: berth
  restartPolicy: Never
  resourceClaims:
    - {name: gpu, resourceClaimTemplateName: quarter-gpu}
  containers:
    - name: main
      image: nvidia/cuda:12.4.1-base-ubuntu22.04
      command: [sh, -c, nvidia-smi && sleep 3600]
      resources:
        claims: [{name: gpu}]
