"""Writes the patches by which the planner wakes pods, nominates their nodes and lifts their gates."""

import logging
import time

from app.kube.errors import KubeError, Rejected
from app.kube.pods import Pods, is_denial
from app.planner.scheduler import Outcome, Ungate, Wake
from app.service.clock import now

log = logging.getLogger(__name__)

WOKEN = "kube-berth.io/woken"


async def wake(pods: Pods, effect: Wake) -> Outcome:
    pod = effect.task.pod
    notes = {WOKEN: str(time.time_ns())} if effect.retry else {}
    try:
        # The version keeps the patch off a pod that was bound meanwhile, where it could fail the plugin.
        if effect.nominate is None:
            await pods.annotate(pod, notes, str(pod.version))
        else:
            await pods.nominate(pod, effect.nominate, notes)
    except KubeError as error:
        status = error.status if isinstance(error, Rejected) else 0
        if status not in (404, 409):
            what = "wake" if effect.nominate is None else "nominate"
            log.warning("cannot %s a pod", what, extra={"pod": pod.key, "error": str(error)})
        return Outcome(str(error), denied=status == 403)
    return Outcome()


async def ungate(pods: Pods, effect: Ungate) -> Outcome:
    try:
        await pods.ungate(effect.task.pod, now())
    except KubeError as error:
        if not (isinstance(error, Rejected) and error.status == 404):
            log.warning("cannot lift a gate", extra={"pod": effect.task.pod.key, "error": str(error)})
        return Outcome(str(error), denied=is_denial(error))
    return Outcome()
