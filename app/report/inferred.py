"""Where a gang comes from that nobody has declared."""

from itertools import chain

from app.ledger.job import Job
from app.model.kin import GANG
from app.workloads.kueue import POD_GROUP
from app.workloads.table import BY_RESOURCE

OPT_OUT = f'to start its pods one by one, put the annotation {GANG}: "false" on its pod template'


def inferred_from(job: Job) -> str | None:
    """Such as "JobSet train"."""
    if not job.is_inferred:
        return None
    tasks = chain(job.placed.values(), job.pending.values(), job.others.values(), job.finished.values())
    if (kin := next(filter(None, (task.pod.member.kin for task in tasks)), None)) is None:
        return None
    kind = BY_RESOURCE[kin.kind]
    return f"{'Kueue pod group' if kind is POD_GROUP else kind.name} {kin.owner}"


def title_of(job: Job) -> str:
    """To begin a sentence with."""
    owner = inferred_from(job)
    return f"Gang {job.name}, inferred from {owner}" if owner else f"Gang {job.name}"
