"""Kueue's pod groups. Their pods state the whole gang, so there is nothing to watch."""

from app.model.kin import Kin
from app.model.scalars import go_int
from app.model.shared import Json
from app.workloads.fields import controller_of
from app.workloads.outline import Outline, OwnerKind, Role

_NAME, _TOTAL, _FAST_ADMISSION = (
    f"kueue.x-k8s.io/pod-group-{key}" for key in ("name", "total-count", "fast-admission")
)


def _kin(kind: OwnerKind, metadata: Json) -> Kin | None:
    notes = metadata.get("annotations") or {}
    name = (metadata.get("labels") or {}).get(_NAME) or notes.get(_NAME)
    size = go_int(notes.get(_TOTAL)) or 0
    # Such a group is admitted on its first pod, because the next may be made only once that one is ready.
    comes_in_turn = (
        notes.get(_FAST_ADMISSION) == "true" or controller_of(metadata).get("kind") == "StatefulSet"
    )
    return Kin(kind.resource, name, size=size) if name and size > 0 and not comes_in_turn else None


def _stated(kin: Kin, outline: Outline | None) -> Outline:
    return Outline((Role("", None, kin.size),))


POD_GROUP = OwnerKind("kueue.x-k8s.io/v1beta2", "Workload", _NAME, _kin, stated=_stated)
