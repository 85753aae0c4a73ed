"""What kube-scheduler's calls and conditions mean when it takes a PodGroup's members in one cycle.

It filters each member in turn, and gives up as soon as the minimum is out of reach. For a topology key it
does so once for each domain, with only that domain's nodes. Whether its feature gate is on cannot be seen
from here, so all of this also holds for a scheduler that takes the members one by one.
"""

import re
from collections.abc import Collection

from app.ledger.ledger import Ledger
from app.ledger.levels import Division
from app.ledger.records import Task

_VERDICT_ON_ONE_POD = re.compile(r"0/(\d{1,9}) nodes are available")


def domains_tried(task: Task, ledger: Ledger) -> Division | None:
    """Those that the scheduler may offer the pod one at a time."""
    key = task.pod.member.native_group
    job = ledger.jobs.by_key.get(key) if key else None
    if not (job and job.group and job.group.topology):
        return None
    return ledger.levels.of(*(wish.level for wish in job.group.topology))


def domain_offered(task: Task, names: Collection[str], ledger: Ledger) -> Collection[str] | None:
    """All nodes of the one domain that this offer is about. None if it is about the whole cluster."""
    if (division := domains_tried(task, ledger)) is None:
        return None
    domains = {division.domain_of[name] for name in names if name in division.domain_of}
    return division.domains[domains.pop()] if len(domains) == 1 else None


def domain_around(task: Task, ledger: Ledger) -> Collection[str]:
    """The same for the node that is held for the pod. Empty if the scheduler does not go by domains."""
    return domain_offered(task, [task.node], ledger) or ()


def tries_another_domain(task: Task, names: Collection[str], ledger: Ledger) -> bool:
    """Than that of the pod's hold. Such an offer says nothing against the node that is held."""
    if (hold := ledger.holds.get(task.uid)) is None:
        return False
    domain = domain_offered(task, names, ledger)
    return domain is not None and hold.task.node not in domain


def was_refused_with_its_group(task: Task, ledger: Ledger) -> bool:
    """Whether its condition speaks of the whole group, or of one domain, and so is no verdict on the pod."""
    refusal = task.pod.waiting and task.pod.waiting.refusal
    if not (refusal and task.pod.member.native_group):
        return False
    if (verdict := _VERDICT_ON_ONE_POD.match(refusal)) is None:
        return True
    division = domains_tried(task, ledger)
    return division is not None and int(verdict[1]) < len(division.domain_of)
