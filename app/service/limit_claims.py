"""Makes the ResourceClaim for a pod's limits, and names it in the pod's status, as kube-scheduler would.

It is allocated like any other, in `allocations.py`. One whose bind fails is never used again, and
`left_overs.py` deletes it.
"""

import asyncio
from collections import Counter
from collections.abc import Hashable, Sequence

from app.dra.limit_claim import Layout, claim_for, lay_out, status_for
from app.dra.specs import resource_of
from app.kube.errors import KubeError
from app.kube.pods import Pods, is_denial
from app.kube.resource_claims import CLAIM_COUNT, ResourceClaims
from app.ledger.dra.limits import kind_of
from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.model.shared import Json
from app.service.bind_errors import BindError, BindingFailed
from app.service.signals import Signals

_FOR_OUR_WATCH = 10  # seconds, to bring a ResourceClaim that has just been made
_ASK_AGAIN_AFTER = 5


class LimitClaims:
    def __init__(self, api: ResourceClaims, pods: Pods, ledger: Ledger, signals: Signals) -> None:
        self._api, self._pods, self._ledger, self._signals = api, pods, ledger, signals
        self._dra, self._limits = ledger.dra, ledger.dra.limits
        self._denied: dict[Hashable, Task] = {}  # one pod of each kind, on its node
        self._dra.on_limit_claim = signals.pulse

    async def make(self, claim: Task) -> str:
        """Returns its key once the watch has brought it, so that the ledger will also hear of its end."""
        try:
            made = await self._api.create(claim.pod.namespace, self._manifest(claim))
        except KubeError as error:
            raise self._failure(claim, error, "a ResourceClaim for its limits could not be made") from error
        self._limits.making[claim.uid] = made.key
        if not await self._signals.until(
            claim.uid, lambda: made.key in self._dra.resource_claims, _FOR_OUR_WATCH
        ):
            raise BindError("the ResourceClaim for its limits has not reached Berth's cache")
        return made.key

    async def await_schedulers(self, task: Task, node: str) -> None:
        """kube-scheduler's own allocator writes it before the call. Without it the pod gets no device."""
        state = self._ledger.nodes.get(node)
        if not (state and state.offer and task.shape.on(state.offer) is not task.shape):
            return

        def is_settled() -> bool:
            if (pending := self._ledger.pending.get(task.uid)) is None or pending.pod.waiting is None:
                return True
            name, link = pending.pod.waiting.named_claim, pending.pod.limit_claim
            return bool(name and (self._dra.resolver.blind or (link and link.key.endswith(f"/{name}"))))

        if not await self._signals.until(task.uid, is_settled, _FOR_OUR_WATCH):
            self._dra.forget_unseen(node)
            raise BindError(
                "no device plugin serves its limit here, and kube-scheduler has made no ResourceClaim"
            )

    async def name_in_status(self, claim: Task, pending: Task, version: int) -> int:
        """Before each try at the Binding. It also clears what an earlier bind left. Returns the version."""
        key = self._limits.making.get(claim.uid)
        is_stale = pending.pod.waiting and pending.pod.waiting.named_claim and not claim.as_served
        if not (key or (is_stale and claim.pod.scheduler not in self._dra.resolver.stock_schedulers)):
            return version
        status = status_for(key.partition("/")[2], layout_of(claim)) if key else None
        try:
            return await self._pods.name_limit_claim(claim.pod, str(version), status)
        except KubeError as error:
            if is_denial(error):
                raise self._failure(claim, error, "the pod's status could not be written") from error
            raise

    async def why_denied(self, claim: Task) -> str:
        """By dry runs, before anybody is evicted for it."""
        try:
            await self._api.create(claim.pod.namespace, self._manifest(claim), dry_run=True)
            await self._pods.try_status(claim.pod)
        except KubeError as error:
            if is_denial(error):
                return str(self._failure(claim, error, "a ResourceClaim for its limits could not be made"))
        except BindError:
            pass  # its class has gone, which ends its plan
        return ""

    async def why_over_quota(self, members: Sequence[Task]) -> str:
        """A dry run uses up no ResourceQuota, so it cannot tell whether there is enough for a whole gang."""
        served, classes = [task for task in members if task.as_served], self._dra.supply.serving
        if len(served) < 2:
            return ""
        needed = Counter({CLAIM_COUNT: len(served)})
        for request in (request for task in served for request in layout_of(task).requests):
            needed[resource_of(classes.get(request.resource, ""))] += request.number
        for quota, resource, left in await self._api.quota_left(served[0].pod.namespace, needed):
            if needed[resource] > left:
                return (
                    f"the ResourceClaims for its limits need {needed[resource]} {resource}, "
                    f"and ResourceQuota {quota} leaves {left}"
                )
        return ""

    async def run(self) -> None:
        """Lifts a denial once the roles, the quota or the policy allow what they did not."""
        while True:
            await asyncio.sleep(_ASK_AGAIN_AFTER)
            for kind, claim in list(self._denied.items()):
                if not (claim.uid in self._ledger.pending and await self.why_denied(claim)):
                    del self._denied[kind]
                    self._dra.set_denial(kind, "")

    def _failure(self, claim: Task, error: KubeError, what: str) -> BindError:
        """A denial closes only the nodes on which DRA serves the limit, so the pod need not back off."""
        if not is_denial(error):
            return BindingFailed(error, what)
        if (kind := kind_of(claim)) not in self._denied:
            self._denied[kind] = claim
            self._dra.set_denial(kind, f"{what}: {error}")
        return BindError(self._limits.denials[kind])

    def _manifest(self, claim: Task) -> Json:
        layout, classes = layout_of(claim), self._dra.supply.serving
        if missing := [request.resource for request in layout.requests if request.resource not in classes]:
            raise BindError(f"no DeviceClass serves {missing[0]} any more")
        return claim_for(claim.pod, layout, classes)


def layout_of(claim: Task) -> Layout:
    assert claim.pod.waiting and claim.shape.limits
    return lay_out(claim.pod.waiting.limits, claim.served_limits, lends=claim.shape.limits.lends)
