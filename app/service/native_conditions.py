"""The condition of Kubernetes' own PodGroup, which kube-scheduler writes too if it has the feature gate.

Berth writes it only where the scheduler has not, or where the group has started since. It never takes a True
back, as the scheduler does not. So the two cannot overwrite each other for ever.
"""

from typing import NamedTuple

from app.kube.paths import segment
from app.model.group import Condition
from app.model.membership import NATIVE, GroupKey
from app.model.scalars import write_time
from app.model.shared import Json
from app.placement.refusal import SIGNATURE

_LONGEST_MESSAGE = 8000  # the API server allows 32,768 bytes


class Verdict(NamedTuple):
    status: str
    reason: str
    message: str


class Conditions(NamedTuple):
    """Of one PodGroup, as the API server has them."""

    api_version: str
    resource_version: str
    generation: int
    listed: list[Json]

    @property
    def type(self) -> str:
        is_of_1_36 = self.api_version == f"{NATIVE}/v1alpha2"
        return "PodGroupScheduled" if is_of_1_36 else "PodGroupInitiallyScheduled"

    @property
    def present(self) -> Json:
        return next((each for each in self.listed if each.get("type") == self.type), {})

    def change_for(self, found: Condition) -> Verdict | None:
        """What to write, given what Berth has found. None if the condition is to stay as it is."""
        present, message = self.present, SIGNATURE + found.message[:_LONGEST_MESSAGE]
        if present.get("status") == "True":
            return None
        if found.type == "Scheduled":
            return Verdict("True", "Scheduled", message)
        is_ours = str(present.get("message")).startswith(SIGNATURE)
        if present and (not is_ours or present["message"] == message):
            return None
        return Verdict("False", "Unschedulable", message)

    def patch(self, key: GroupKey, verdict: Verdict, now: float) -> tuple[str, Json]:
        """It replaces the whole list, and so names the version that it was made from."""
        since = (
            self.present.get("lastTransitionTime") if self.present.get("status") == verdict.status else None
        )
        ours = {
            "type": self.type,
            **verdict._asdict(),
            "observedGeneration": self.generation,
            "lastTransitionTime": since or write_time(now),
        }
        others = [each for each in self.listed if each.get("type") != self.type]
        path = f"/apis/{self.api_version}/namespaces/{segment(key.namespace)}/podgroups/{segment(key.name)}"
        body = {
            "metadata": {"resourceVersion": self.resource_version},
            "status": {"conditions": [*others, ours]},
        }
        return f"{path}/status", body


def read_conditions(obj: Json) -> Conditions:
    metadata, listed = obj["metadata"], (obj.get("status") or {}).get("conditions") or []
    return Conditions(obj["apiVersion"], metadata["resourceVersion"], metadata.get("generation") or 0, listed)
