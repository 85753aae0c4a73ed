"""A pod's word that it will be done within some time of its bind. Limits are in seconds, and 0 is none."""

from app.model.duration import read_duration
from app.model.scalars import go_int
from app.model.shared import Json

TIME_LIMIT = "kube-berth.io/time-limit"
BOUND_LIMIT = "kube-berth.io/bound-limit"  # in seconds, written at the bind, wherever the limit came from
KUEUE_LIMIT = "kueue.x-k8s.io/max-exec-time-seconds"

_LONGEST = 2**31 - 1  # Kubernetes and Kueue allow no more seconds


def read_time_limit(notes: Json, labels: Json, spec: Json) -> float:
    """One that cannot be read is none, and `time_limit_flaw` keeps its pod waiting."""
    try:
        if BOUND_LIMIT in notes and spec.get("nodeName"):
            return _from_duration(f"{notes[BOUND_LIMIT]}s")
        return _stated(notes, labels, spec)
    except ValueError:
        return 0


def read_deadline(spec: Json) -> int:
    seconds = spec.get("activeDeadlineSeconds")
    return min(seconds, _LONGEST) if isinstance(seconds, int) and seconds > 0 else 0


def write_bound_limit(seconds: float) -> str:
    return f"{seconds:.9f}".rstrip("0").rstrip(".")


def time_limit_flaw(metadata: Json, spec: Json) -> str:
    try:
        _stated(metadata.get("annotations") or {}, metadata.get("labels") or {}, spec)
    except ValueError as error:
        return str(error)
    return ""


def _stated(notes: Json, labels: Json, spec: Json) -> float:
    if TIME_LIMIT in notes:
        try:
            return _from_duration(str(notes[TIME_LIMIT]))
        except ValueError as error:
            raise ValueError(f"the annotation {TIME_LIMIT} is invalid: {error}") from None
    if TIME_LIMIT in labels:
        raise ValueError(f"{TIME_LIMIT} must be an annotation, and not a label")
    if (deadline := read_deadline(spec)) or KUEUE_LIMIT not in labels:
        return deadline
    if not 0 < (seconds := go_int(str(labels[KUEUE_LIMIT])) or 0) <= _LONGEST:
        raise ValueError(f"the label {KUEUE_LIMIT} must be a whole number of seconds above 0")
    return seconds


def _from_duration(text: str) -> float:
    if not (seconds := read_duration(text)):
        raise ValueError(f"{text!r} leaves no time; for no limit, leave it out")
    return seconds
