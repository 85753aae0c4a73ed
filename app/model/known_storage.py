"""The fields of storage objects in Kubernetes 1.29 to 1.37, as deep as they could tie a pod to nodes."""

from app.model.decoding import MARK
from app.model.known_fields import NODE_SELECTOR, Known, one_of, words
from app.model.known_pod import VOLUME_SOURCES

_COMMON = words("storageClassName volumeAttributesClassName volumeMode") | {
    "accessModes": one_of("ReadWriteOnce", "ReadWriteOncePod", "ReadWriteMany", "ReadOnlyMany")
}
CLAIM_SPEC: Known = _COMMON | words("dataSource dataSourceRef resources selector volumeName")
VOLUME_AFFINITY: Known = {"required": NODE_SELECTOR}
VOLUME_SPEC: Known = (
    _COMMON
    | VOLUME_SOURCES
    | words("capacity claimRef local mountOptions persistentVolumeReclaimPolicy")
    | {"nodeAffinity": VOLUME_AFFINITY}
)
STORAGE_CLASS: Known = words(
    "apiVersion kind metadata allowVolumeExpansion mountOptions parameters provisioner reclaimPolicy"
) | {
    MARK: None,
    "allowedTopologies": {"matchLabelExpressions": words("key values")},
    "volumeBindingMode": one_of("Immediate", "WaitForFirstConsumer"),
}
DRIVER_SPEC: Known = words(
    "attachRequired fsGroupPolicy nodeAllocatableUpdatePeriodSeconds podInfoOnMount "
    "preventPodSchedulingIfMissing requiresRepublish seLinuxMount serviceAccountTokenInSecrets "
    "storageCapacity tokenRequests volumeLifecycleModes"
)
