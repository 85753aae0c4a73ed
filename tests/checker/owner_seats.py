"""Which pods each kind of owner makes, in which order, and which of them belong together.

This is the checker's own account of the operators. It takes nothing from Berth's table of kinds.
"""

from typing import NamedTuple

LWS, JOB_SET, PYTORCH, JOB = "LeaderWorkerSet", "JobSet", "PyTorchJob", "Job"

# These say when a pod comes. All else is in its role's template.
_OF_ONE_POD = ("late", "other_gate_for", "missed")


class Seat(NamedTuple):
    """The place of one pod, which its replacements take in turn."""

    role: str
    replica: int  # which Job of a JobSet's role
    index: int
    member: dict
    after: str = ""  # the role that must first be ready, or complete
    is_led: bool = False  # it is made once the first pod of its replica is bound, and is pinned beside that

    def is_led_by(self, other):
        return (
            self.is_led and other.index == 0 and other.replica == self.replica and other.role in self.leaders
        )

    @property
    def leaders(self):
        return self.role, "leader"


def kind_of(job):
    return job["owner"].get("kind", JOB)


def seats_of(job):
    lay_out = {
        LWS: _leader_and_workers,
        JOB_SET: _replicated_jobs,
        PYTORCH: _master_and_workers,
        JOB: _one_job,
    }
    seats = lay_out[kind_of(job)](job["pods"], job["owner"])
    return [
        seat._replace(member=_member(seat, pod) | {"template": f"{job['name']}-{seat.role}"})
        for seat, pod in zip(seats, job["pods"], strict=False)
    ]


def is_gang(job):
    """Without a declaration."""
    says = job["owner"].get("says")
    return says == "true" if kind_of(job) == JOB else says != "false"


def _member(seat, pod):
    template = {key: value for key, value in seat.member.items() if key not in _OF_ONE_POD}
    return template | {key: pod[key] for key in _OF_ONE_POD if key in pod}


def _leader_and_workers(pods, owner):
    after, is_led = "leader" if owner.get("order") else "", "exclusive" in owner
    workers = (Seat("worker", 0, index, pods[-1], after, is_led) for index in range(1, len(pods)))
    return [Seat("leader", 0, 0, pods[0]), *workers]


def _replicated_jobs(pods, owner):
    """`leads` has the sizes of the first roles, each of one Job. The last role's Jobs share the rest."""
    roles, left = [], list(pods)
    for size in owner.get("leads", ()):
        if size < len(left):
            roles.append((f"lead{len(roles)}", 1, size, left[0]))
            left = left[size:]
    replicas = min(owner.get("replicas", 1), len(left))
    roles.append(("work", replicas, len(left) // replicas, left[-1]))
    seats, order = [], owner.get("order")
    for at, (role, replicas, size, template) in enumerate(roles):
        after = roles[at - 1][0] if at and order else ""
        seats += [
            Seat(role, replica, index, template, after, index > 0 and "exclusive" in owner)
            for replica in range(replicas)
            for index in range(size)
        ]
    return seats


def _master_and_workers(pods, owner):
    """An elastic one has no master."""
    masters = [] if "minimum" in owner else [Seat("master", 0, 0, pods[0])]
    return [*masters, *(Seat("worker", 0, index, pods[-1]) for index in range(len(pods) - len(masters)))]


def _one_job(pods, owner):
    return [Seat("work", 0, index, pods[0]) for index in range(len(pods))]
