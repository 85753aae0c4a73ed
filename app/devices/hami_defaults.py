"""What HAMi's own webhook gives a new pod.

It also adds `gpucores: 100` to a bare request. That would keep the pod off nodes with whole GPUs, so the
dialect applies it when it reads the ask.
"""

from collections.abc import Collection

from app.devices.dialect import NewPod
from app.devices.options import Options
from app.model.request import declared
from app.model.shared import Json

OPTIONS = ("default-gpu-number", "core-policy", "runtime-class", "overwrite-env")
_WEBHOOK = "hami.io/webhook"


class HamiDefaults:
    def __init__(self, number: str, parts: Collection[str], priority: str, options: Options) -> None:
        self._number, self._parts, self._priority = number, parts, priority
        self._default_number = options.number("default-gpu-number", 1)
        self._core_policy = options.choice("core-policy", "default", "force", "disable")
        self._runtime_class = options.object_name("runtime-class")
        self._overwrite_env = options.choice("overwrite-env", "false", "true") == "true"

    def apply(self, pod: NewPod) -> None:
        for container in containers_to_default(pod):
            self._add_number(container)
            asked = declared(container)
            if self._priority in asked:
                set_env(container, "CUDA_TASK_PRIORITY", str(asked[self._priority] // 1000))
            if asked.get(self._number):
                if self._core_policy != "default":
                    set_env(container, "GPU_CORE_UTILIZATION_POLICY", self._core_policy)
                if self._runtime_class and not pod.spec.get("runtimeClassName"):
                    pod.spec["runtimeClassName"] = self._runtime_class
            elif self._overwrite_env and not self._has_other_gpus(container, pod):
                set_env(container, "NVIDIA_VISIBLE_DEVICES", "none")

    def _add_number(self, container: Json) -> None:
        asked = declared(container)
        if self._default_number and self._number not in asked and any(part in asked for part in self._parts):
            set_limit(container, self._number, self._default_number)

    def _has_other_gpus(self, container: Json, pod: NewPod) -> bool:
        """The pod's own variable would win over the one by which another plugin hands over its card."""
        others = {name for name, n in declared(container).items() if n} - {self._priority, *self._parts}
        return bool(
            any(name in pod.gpu_resources or name.startswith("nvidia.com/") for name in others)
            or (container.get("resources") or {}).get("claims")
            or (container.get("securityContext") or {}).get("privileged")
        )


def containers_to_default(pod: NewPod) -> list[Json]:
    """None if the pod or its namespace has opted out of HAMi's webhook."""
    if "ignore" in (pod.labels.get(_WEBHOOK), pod.namespace_labels.get(_WEBHOOK)):
        return []
    return [*(pod.spec.get("initContainers") or ()), *pod.spec["containers"]]


def set_limit(container: Json, resource: str, amount: int) -> None:
    resources = container["resources"]
    for side in ("limits", "requests"):
        resources[side] = (resources.get(side) or {}) | {resource: str(amount)}


def set_env(container: Json, name: str, value: str) -> None:
    """In place of the container's own, since later variables may refer to it."""
    ours = {"name": name, "value": value}
    env = [ours if entry.get("name") == name else entry for entry in container.get("env") or ()]
    container["env"] = env if ours in env else [*env, ours]
