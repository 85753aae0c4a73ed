"""ResourceClaims and the pods that use them, and what each such pod therefore wants or has."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from cachetools import LRUCache

from app.dra.demand import DeviceDemand, Want
from app.dra.resource_claims import MOST_USERS, ResourceClaim
from app.dra.selectors import flaw_in
from app.dra.specs import DeviceClass, Option, Spec
from app.ledger.dra.supply import Supply
from app.ledger.records import Task
from app.model.pod import ClaimRef
from app.model.shared import shared

if TYPE_CHECKING:
    from app.ledger.ledger import Ledger

_FEW_DEVICES = 256  # a new selector is evaluated on so many at once, and on more in small steps
_MOST_WARM = 48  # fewer than each stock remembers


class _Flaw(Exception):
    """Why the pod can have no devices."""


class _Early(_Flaw):
    """It should pass by itself."""


class _Beyond(_Flaw):
    """Berth cannot judge it, though kube-scheduler may."""


class Posted(NamedTuple):
    """What came in one file with a pod that does not exist yet."""

    templates: Mapping[str, Spec] = {}
    resource_claims: Mapping[str, Spec] = {}
    is_many: bool = False  # its fellows name the same ResourceClaims


_NOT_POSTED = Posted()


class Resolver:
    def __init__(self, supply: Supply, ledger: "Ledger") -> None:
        self._supply, self._ledger, self._tasks = supply, ledger, ledger.tasks
        self.resource_claims: dict[str, ResourceClaim] = {}  # by namespace/name
        self.templates: dict[str, Spec] = {}
        self.unreadable: dict[str, str] = {}  # why, by the same keys
        self.users: dict[str, dict[str, None]] = {}  # the UIDs of the pods that name each
        self.blind = ""  # why these objects cannot be seen
        self.stock_schedulers: set[str] = set()  # those whose own allocator is on
        self.cold: dict[Option, None] = {}
        self.warm: LRUCache[tuple[str, ...], bool] = LRUCache(_MOST_WARM)
        self._payers: dict[str, tuple[str | None, bool]] = {}  # and whether any bound user is staying

    def users_changed(self, key: str) -> None:
        self._payers.pop(key, None)

    def resolve(self, task: Task, posted: Posted | None = None) -> Task:
        """With the demand and the devices that its ResourceClaims now give it, in place of any earlier."""
        shape, devices = task.shape, []
        own_flaw = "" if shape.dra and shape.flaw == shape.dra.flaw else shape.flaw
        if task.node:
            known = filter(None, map(self.resource_claims.get, task.pod.resource_claim_keys))
            allocated = [(each, each.given) for each in known if each.given]
            devices = [given for _, given in allocated]
            wants = (
                Want(
                    self._with_classes(each.spec),
                    self._shared_as(each.key, task),
                    None,
                    self._pays(each.key, task),
                )
                for each, _ in allocated
            )
            demand = DeviceDemand(tuple(wants))
        else:
            demand = self._demand(task, posted or _NOT_POSTED)
        shape = shared(replace(shape, dra=shared(demand), flaw=own_flaw or demand.flaw))
        return replace(task, shape=shape, devices=tuple(devices))

    def _demand(self, task: Task, posted: Posted) -> DeviceDemand:
        is_stock = task.pod.scheduler in self.stock_schedulers
        try:
            if self.blind:
                raise _Beyond(f"it has ResourceClaims, but {self.blind}")
            wants = tuple(self._want(ref, task, posted) for ref in task.pod.resource_claims or ())
            demand = DeviceDemand(wants, is_stock=is_stock)
            self._check_warm(demand, task)
        except _Flaw as flaw:
            if is_stock and isinstance(flaw, _Beyond):
                return DeviceDemand(is_stock=True)
            is_early = isinstance(flaw, _Early)
            return DeviceDemand((), str(flaw), is_early, is_stock, self._expected(task) if is_early else ())
        return demand

    def _expected(self, task: Task) -> tuple[Want, ...]:
        specs = (
            found.spec
            if (found := self.resource_claims.get(ref.key))
            else self.templates.get(f"{task.pod.namespace}/{ref.template}")
            for ref in task.pod.resource_claims or ()
        )
        return tuple(Want(spec) for spec in specs if spec)

    def _want(self, ref: ClaimRef, task: Task, posted: Posted) -> Want:
        if not ref.is_named:
            template = f"{task.pod.namespace}/{ref.template}"
            if (spec := posted.templates.get(template) or self.templates.get(template)) is None:
                raise _Early(f"there is no ResourceClaimTemplate {template}")
            # Else it is only a manifest, or its ResourceClaim may be made once its gates are off.
            if task.pod.version and not (task.pod.waiting and task.pod.waiting.gated):
                raise _Early(f"no ResourceClaim has been made from template {template} yet")
            return Want(self._checked(spec, f"ResourceClaimTemplate {template}"))
        shared_as = ref.key if posted.is_many else self._shared_as(ref.key, task)
        if (found := self.resource_claims.get(ref.key)) is None:
            if spec := posted.resource_claims.get(ref.key):
                return Want(self._checked(spec, f"ResourceClaim {ref.key}"), shared_as)
            if error := self.unreadable.get(ref.key):
                raise _Beyond(f"ResourceClaim {ref.key} cannot be read: {error}")
            raise _Early(f"there is no ResourceClaim {ref.key}")
        if found.is_deleted:
            raise _Flaw(f"ResourceClaim {ref.key} is being deleted")
        if ref.template and task.uid and found.owner != task.uid:
            raise _Flaw(f"ResourceClaim {ref.key} was not made for this pod")
        if len(found.reserved_for) >= MOST_USERS and not found.is_reserved_for(task.uid):
            raise _Flaw(f"ResourceClaim {ref.key} has {MOST_USERS} users already")
        spec = found.spec if found.given else self._checked(found.spec, f"ResourceClaim {ref.key}")
        return Want(spec, shared_as, found.given, self._pays(ref.key, task))

    def _checked(self, spec: Spec, owner: str) -> Spec:
        if spec.unknown_field:
            raise _Beyond(f"{owner} has the field {spec.unknown_field}, which Berth does not know")
        for name in (option.device_class for option in spec.options()):
            if (known := self._supply.classes.get(name)) is None:
                raise _Flaw(f"there is no DeviceClass {name}")
            if known.unknown_field:
                raise _Beyond(
                    f"DeviceClass {name} has the field {known.unknown_field}, which Berth does not know"
                )
        spec = self._with_classes(spec)
        if error := flaw_in(selector for option in spec.options() for selector in option.selectors):
            raise _Beyond(f"a selector of {owner} or of its class cannot be compiled: {error}")
        return spec

    def _with_classes(self, spec: Spec) -> Spec:
        classes = self._supply.classes
        return _merged(spec, tuple(classes.get(o.device_class) or DeviceClass() for o in spec.options()))

    def _check_warm(self, demand: DeviceDemand, task: Task) -> None:
        if self._supply.size <= _FEW_DEVICES:
            return
        known = self._tasks.get(task.uid)
        if known and known.shape.dra and known.shape.dra.wants and not known.shape.dra.flaw:
            return  # however many other selectors have come since
        if cold := [option for option in demand.options() if not self.warm.get(option.selectors)]:
            self.cold |= dict.fromkeys(cold)
            raise _Early("its selectors are being evaluated")

    def _shared_as(self, key: str, task: Task) -> str:
        users = self.users.get(key, {})
        return key if len(users) > (task.uid in users) else ""

    def _pays(self, key: str, task: Task) -> bool:
        if not self._shared_as(key, task):
            return True
        if key not in self._payers:
            users = (self._tasks[uid] for uid in self.users[key])
            bound = [user for user in users if user.node and not self._ledger.is_written_off(user)]
            oldest = min(bound, key=lambda user: (user.pod.started, user.pod.name), default=None)
            is_kept = any(not user.pod.terminating or user.uid in self._ledger.stuck for user in bound)
            self._payers[key] = oldest.uid if oldest else None, is_kept
        payer, is_kept = self._payers[key]
        # If joining were free, victims' replacements would keep the quota that a preemptor waits for.
        return payer in (None, task.uid) or not (task.node or is_kept)


@lru_cache(maxsize=1024)
def _merged(spec: Spec, classes: tuple[DeviceClass, ...]) -> Spec:
    """`classes` has one for each option."""
    each = iter(classes)
    requests = tuple(
        tuple(option._replace(selectors=(*next(each).selectors, *option.selectors)) for option in request)
        for request in spec.requests
    )
    return spec._replace(requests=requests)
