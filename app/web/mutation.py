"""What admission makes of a new pod or Job. A second pass changes nothing, so it may be called again.

Which namespaces are Berth's is left to the API server's selector: a label that was added a moment ago may
not be in the cache yet.
"""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass

from app.devices.registry import Devices
from app.model.pod import GATE
from app.model.request import pod_request
from app.model.shared import Json
from app.quota.charges import is_device
from app.web.failure_policy import may_have_policy, with_policy

_DEFAULT_SCHEDULER = "default-scheduler"
_MIRROR = "kubernetes.io/config.mirror"
_APPLICATION = "app.kubernetes.io/name"


@dataclass(frozen=True)
class Mutation:
    scheduler_names: tuple[str, ...]  # a pod that names none gets the first
    devices: Devices
    read_only: bool = False
    own_namespace: str = ""

    def applied(self, pod: Json, namespace: str, namespace_labels: Mapping[str, str]) -> Json:
        metadata = pod.get("metadata") or {}
        if not self._takes(pod, namespace):
            return pod
        spec = deepcopy(pod["spec"])
        if _scheduler_of(spec) not in self.scheduler_names:
            spec["schedulerName"] = self.scheduler_names[0]
        gates = spec.get("schedulingGates") or []
        others = [gate for gate in gates if gate.get("name") != GATE]
        if spec.get("nodeName"):
            # Another webhook may have chosen the node since our first pass, and both together are invalid.
            if others != gates:
                spec["schedulingGates"] = others
        else:
            if others == gates:
                spec["schedulingGates"] = [*gates, {"name": GATE}]
            self.devices.apply_defaults(spec, metadata.get("labels") or {}, namespace_labels)
        return pod | {"spec": spec}

    def applied_to_job(self, job: Json, namespace: str) -> Json:
        template = job["spec"]["template"]
        is_ours = self._takes(template, namespace) and _has_devices(template["spec"])
        return with_policy(job) if is_ours and may_have_policy(job) else job

    def _takes(self, pod: Json, namespace: str) -> bool:
        metadata, spec = pod.get("metadata") or {}, pod["spec"]
        if self.read_only or self._is_exempt(metadata, spec, namespace):
            return False
        if (scheduler := _scheduler_of(spec)) in self.scheduler_names:
            return True
        return scheduler == _DEFAULT_SCHEDULER and not (spec.get("nodeName") or _is_a_daemon(metadata))

    def _is_exempt(self, metadata: Json, spec: Json, namespace: str) -> bool:
        """Berth must not wait for itself, nor for what it runs on, whatever the selector says."""
        return (
            namespace in ("kube-system", self.own_namespace)
            or ((metadata.get("labels") or {}).get(_APPLICATION) == "berth" and _is_harmless(spec))
            or _MIRROR in (metadata.get("annotations") or {})
        )


def _is_harmless(spec: Json) -> bool:
    """Anybody can copy Berth's label, to take devices or to have the default scheduler preempt."""
    return not _has_devices(spec) and (spec.get("priority") or 0) <= 0


def _has_devices(spec: Json) -> bool:
    return bool(spec.get("resourceClaims")) or any(map(is_device, pod_request(spec, {})))


def _scheduler_of(spec: Json) -> str:
    return spec.get("schedulerName") or _DEFAULT_SCHEDULER


def _is_a_daemon(metadata: Json) -> bool:
    return any(owner.get("kind") == "DaemonSet" for owner in metadata.get("ownerReferences") or ())
