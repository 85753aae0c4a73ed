"""What a pod needs of its kubelet, by the names in a node's `status.declaredFeatures`."""

from app.model.shared import Json

_RESTART_ALL = "RestartAllContainersOnContainerExits"
_BIND_MOUNT_OPTIONS = "VolumeBindMountOptions"


def needed_features(spec: Json) -> tuple[str, ...]:
    needed = set()
    for container in (*(spec.get("containers") or ()), *(spec.get("initContainers") or ())):
        for rule in container.get("restartPolicyRules") or ():
            if rule.get("action") == "RestartAllContainers":
                needed.add(_RESTART_ALL)
        for mount in container.get("volumeMounts") or ():
            if mount.get("bindMountOptions"):
                needed.add(_BIND_MOUNT_OPTIONS)
    return tuple(sorted(needed))


def may_need_a_feature(spec: Json) -> bool:
    """A user namespace on the host's network needs one from 1.36 on, while 1.35 runs it with none.

    A pod does not tell the release, so this is left to kube-scheduler.
    """
    return spec.get("hostUsers") is False and bool(spec.get("hostNetwork"))
