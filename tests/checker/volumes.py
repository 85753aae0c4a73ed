"""Zonal volumes: their API objects, and which nodes reach them."""

from tests.checker.labels import matches

CONFLICT = "node(s) had volume node affinity conflict"
_CLASS = "zonal"


def volume_objects(name, namespace, zone):
    """A StorageClass, a PersistentVolume in the zone, and the claim that is bound to it."""
    in_zone = {"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]}
    common = {"storageClassName": _CLASS, "accessModes": ["ReadWriteMany"]}
    storage_class = {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": _CLASS},
        "provisioner": "disk.example.com",
        "volumeBindingMode": "WaitForFirstConsumer",
    }
    volume = {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": f"pv-{name}"},
        "spec": {
            **common,
            "capacity": {"storage": "1Gi"},
            "csi": {"driver": "disk.example.com", "volumeHandle": name},
            "claimRef": {"namespace": namespace, "name": name},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [in_zone]}},
        },
        "status": {"phase": "Bound"},
    }
    claim = {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {
            "name": name,
            "namespace": namespace,
            "annotations": {"pv.kubernetes.io/bind-completed": "yes"},
        },
        "spec": {**common, "resources": {"requests": {"storage": "1Gi"}}, "volumeName": f"pv-{name}"},
        "status": {"phase": "Bound"},
    }
    return storage_class, volume, claim


def read_volume(obj):
    """The selector of the nodes that reach it."""
    (term,) = obj["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"]
    return term


def read_volume_claim(obj):
    return obj["spec"]["volumeName"]


def reaches_volumes(state, pod, node):
    return all(matches(state.volumes[state.volume_claims[name]], node.labels) for name in pod.volume_claims)
