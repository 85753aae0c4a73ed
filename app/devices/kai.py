"""KAI's way to ask for a part of a GPU. Only KAI's own binder gives the pod that GPU."""

import re

from app.model.shared import Json

_ANNOTATIONS = ("gpu-fraction", "gpu-memory")


def kai_flaw(annotations: Json) -> str:
    """For a pod that asks for no device in any other way, and so would start without one."""
    for key in _ANNOTATIONS:
        if key in annotations and re.fullmatch(r"[0-9.]*[1-9][0-9.]*", str(annotations[key])[:20]):
            return (
                f"the annotation {key} asks for a GPU in KAI's way, which Berth does not serve; "
                "ask for a share of one in the container's resources"
            )
    return ""
