"""Why a group's pods wait, in one true sentence."""

from typing import NamedTuple

from app.ledger.holds import HoldKind
from app.ledger.jobs import Job
from app.ledger.records import Task
from app.model.quantity import PODS, show
from app.placement.refusal import Reason
from app.policy.engine import Engine
from app.report.words import ordinal

NO_ROOM = "NotEnoughResources"


class Diagnosis(NamedTuple):
    reason: str  # as Volcano spells them; empty if the gang can start
    message: str


def diagnose(engine: Engine, job: Job, now: float) -> Diagnosis:
    parts = engine.parts
    if refusal := parts.admission.refusal(job, now):
        return Diagnosis(NO_ROOM if refusal.reason is Reason.MIN_RESOURCES else "NotAdmitted", refusal.text)
    minimum, (missing, by_role) = job.minimum or 1, job.lacks(job.pending.values())
    if missing or not job.pending:
        exist = sum(1 for _ in job.counted()) + len(job.pending)
        if by_role and exist >= minimum:
            lacking = ", ".join(f"{count} of task {role}" for role, count in sorted(by_role.items()))
            return Diagnosis("NotEnoughPodsOfTask", f"the gang lacks {lacking}")
        gated = sum(bool(task.pod.waiting and task.pod.waiting.gated) for task in job.others.values())
        more = f", and {gated} more have scheduling gates" if gated else ""
        return Diagnosis("NotEnoughTasks", f"{exist} of {minimum} members exist{more}")
    if job.is_forming and not parts.gangs.could_complete(job):
        pod = next(task.pod for task in job.in_order if parts.attempts.is_blocked(task))
        return Diagnosis(
            "MemberUnschedulable", f"kube-scheduler refuses {pod.key}: {pod.waiting and pod.waiting.refusal}"
        )
    kinds = {hold.kind for hold in job.holds.values()}
    if HoldKind.PREEMPTOR in kinds:
        return Diagnosis(NO_ROOM, Reason.VICTIMS_LEAVING.value)
    if kinds - {HoldKind.RESERVATION} and not job.lacks(hold.task for hold in job.holds.values())[0]:
        return Diagnosis("", "room is held for every member that it needs")
    diagnosis = _try_to_seat(engine, job)
    if HoldKind.RESERVATION in kinds:
        return Diagnosis(NO_ROOM, f"{diagnosis.message}; freed room is being collected for it")
    if job.key in parts.attempts.backoff and not diagnosis.reason:
        return Diagnosis("BackOff", "its members were not all bound in time; it will be tried again shortly")
    return diagnosis


def _try_to_seat(engine: Engine, job: Job) -> Diagnosis:
    parts, minimum = engine.parts, job.minimum or 1
    seated: list[Task]
    with parts.pledges.reservation_lifted(job):
        if not job.is_forming:
            seated, stopped_at = [], None if parts.seating.find(job.in_order[0]) else job.in_order[0]
        else:
            seated, stopped_at, complete = parts.gangs.seat(job)
            stopped_at = None if complete else stopped_at
        try:
            if stopped_at is None:
                return Diagnosis("", f"all {minimum} members fit")
            fit = minimum - job.lacks(hold.task for hold in job.holds.values())[0] if job.is_forming else 0
            needs = f"the {ordinal(fit + 1)} needs {_request(stopped_at)}"
            return Diagnosis(
                NO_ROOM, f"{fit} of {minimum} members fit; {needs}: {_obstacle(engine, stopped_at)}"
            )
        finally:
            parts.gangs.drop(seated)


def _request(task: Task) -> str:
    asked = sorted(task.shape.request.items(), key=lambda item: "/" not in item[0])
    return ", ".join(f"{show(name, amount)} {name}" for name, amount in asked if name != PODS) or "a node"


def _obstacle(engine: Engine, task: Task) -> str:
    sheet = engine.placer.verdicts.of(task.shape)
    if over := next(filter(None, engine.parts.seating.over_limits(task).values()), None):
        return over.text
    if sheet.passing:
        return "kube-scheduler does not offer the nodes that have room"
    reason = sheet.commonest_refusal()
    only_its_own_holds = len(engine.ledger.holds) == len(engine.ledger.jobs.of(task).holds)
    return (
        "no room is left beside the others" if reason == Reason.HELD.value and only_its_own_holds else reason
    )
