"""The names under which a pod is filed, so that explain finds it once the pod and its owners have gone."""

import re

from app.history.stays import storable
from app.model.owners import OWNERS_BY_LABEL, OWNERS_BY_NAME, kind_named
from app.model.pod import Pod


def filed_as(kind: str, name: str) -> str:
    return storable(f"{kind}/{name}")


def names_of(pod: Pod) -> tuple[str, ...]:
    """Its own, and each for which `belongs_to` holds."""
    labels = dict(pod.labels)
    found = [
        ("pod", pod.name),
        *((kind, labels[key]) for kind, key in OWNERS_BY_LABEL.items() if key in labels),
    ]
    if group := pod.member.group:
        found.append(("podgroup", group.name))
    if made := pod.controller:
        found.append((kind_named(made.kind), made.name))
        for kind, (between, suffix) in OWNERS_BY_NAME.items():
            if made.kind == between and (stem := re.fullmatch(f"(.+?){suffix}", made.name)):
                found.append((kind, stem[1]))
    return tuple(dict.fromkeys(filed_as(*each) for each in found))
