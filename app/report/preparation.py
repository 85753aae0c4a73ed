"""What a pod that is being bound waits for."""

from app.ledger.ledger import Ledger
from app.ledger.records import Task


def awaited_device(ledger: Ledger, task: Task) -> str:
    """A binding condition of its own devices, or else of a member that it starts with. Empty if none."""
    job = ledger.jobs.by_key.get(task.pod.member.group) if task.pod.member.group else None
    fellows = filter(ledger.is_binding, job.placed.values() if job and ledger.is_binding(task) else ())
    for member in (task, *fellows):
        for known in filter(None, map(ledger.dra.resource_claims.get, member.pod.resource_claim_keys)):
            if known.unmet:
                return str(known.unmet[0]) + ("" if member is task else f", for {member.pod.key}")
    return ""
