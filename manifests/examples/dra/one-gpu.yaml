# A GPU of at least 32 GiB from NVIDIA's DRA driver. Each pod gets its own ResourceClaim from the template.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: large-gpu
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.nvidia.com
            selectors:
              - cel:
                  expression: device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('32Gi')) >= 0
---
apiVersion: v1
kind: Pod
metadata:
  name: train
spec:
  schedulerName: berth
  restartPolicy: Never
  resourceClaims:
    - {name: gpu, resourceClaimTemplateName: large-gpu}
  containers:
    - name: main
      image: nvidia/cuda:12.4.1-base-ubuntu22.04
      command: [sh, -c, nvidia-smi && sleep 3600]
      resources:
        claims: [{name: gpu}]
