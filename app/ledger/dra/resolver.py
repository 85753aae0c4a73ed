"""ResourceClaims and the pods that use them, and what each such pod therefore wants or has."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from app.dra.demand import BEING_EVALUATED, DeviceDemand, Want
from app.dra.resource_claims import MOST_USERS, ResourceClaim
from app.dra.specs import DeviceClass, Spec
from app.ledger.dra.consumers import is_reserved_for, was_made_for
from app.ledger.dra.sharers import Sharers
from app.ledger.dra.supply import Supply
from app.ledger.facts import Facts
from app.ledger.records import Task
from app.model.pod import ClaimRef
from app.model.shared import shared

# Each is compared with every node. One ResourceClaim can have 32 requests of 8 subrequests.
_MOST_CLAIMS = _MOST_OPTIONS = _MOST_SELECTORS = 256
_LONGEST_SELECTOR = 10 * 1024  # as in the API server, which a posted manifest has not been through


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
    def __init__(self, supply: Supply, facts: Facts) -> None:
        self._supply, self._selectors, self._jobs = supply, supply.selectors, facts.jobs
        self._catalog, self.sharers = facts.catalog, Sharers(facts)
        self.resource_claims: dict[str, ResourceClaim] = {}  # by namespace/name
        self.templates: dict[str, Spec] = {}
        self.users = self.sharers.users
        self.lost: dict[str, dict[str, ResourceClaim]] = {}  # deleted while in use; by pod UID, then by key
        self.blind = ""  # why these objects cannot be seen
        self.stock_schedulers: set[str] = set()  # those whose own allocator is on

    def gist(self, key: str) -> Hashable:
        """All that `resolve` reads of a ResourceClaim and its pods, but for which of them pays."""
        found, payer = self.resource_claims.get(key), self.sharers.payer(key)
        is_full = found and len(found.reserved_for) >= MOST_USERS
        facts = found and (
            found.spec,
            found.given,
            found.owner,
            found.is_deleted,
            is_full,
            found.unknown_field,
        )
        of_a_group = found and (found.pod_group, found.is_kept_for_a_group)
        return facts, of_a_group, len(self.users[key]) > 1, payer.uid is None, payer.is_kept

    def keys_of(self, task: Task) -> list[str]:
        lost = self.lost.get(task.uid, {})
        return [lost[key].key if key in lost else key for key in task.pod.resource_claim_keys]

    def resolve(self, task: Task, posted: Posted | None = None) -> Task:
        """With the demand and the devices that its ResourceClaims now give it, in place of any earlier."""
        shape, devices = task.shape, []
        own_flaw = "" if shape.dra and shape.flaw == shape.dra.flaw else shape.flaw
        if task.node:
            lost = self.lost.get(task.uid, {})
            keys = (ref.key for ref in task.pod.resource_claims or ())
            known = filter(None, (lost.get(key) or self.resource_claims.get(key) for key in keys))
            allocated = [(each, each.given) for each in known if each.given]
            devices = [given for _, given in allocated]
            wants = (
                Want(
                    self.with_classes(each.spec),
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
        is_stock, refs = task.pod.scheduler in self.stock_schedulers, task.pod.resource_claims or ()
        texts: tuple[str, ...] = ()
        try:
            if self.blind:
                raise _Beyond(f"it has ResourceClaims, but {self.blind}")
            _at_most(len(refs), _MOST_CLAIMS, "ResourceClaims")
            wants = tuple(self._want(ref, task, posted) for ref in refs)
            specs = {ref.key: want.spec for ref, want in zip(refs, wants, strict=True) if not want.given}
            texts = _selectors_of(specs)
            self._check_selectors(texts, specs, task)
        except _Flaw as flaw:
            if is_stock and isinstance(flaw, _Beyond):  # it still counts against its queue's limits
                return DeviceDemand(is_stock=True, expected=self._expected(task), selectors=texts)
            is_early = isinstance(flaw, _Early)
            expected = self._expected(task) if isinstance(flaw, _Early | _Beyond) else ()
            return DeviceDemand((), str(flaw), is_early, is_stock, expected, texts)
        return DeviceDemand(wants, is_stock=is_stock, selectors=texts)

    def _expected(self, task: Task) -> tuple[Want, ...]:
        wants = []
        for ref in task.pod.resource_claims or ():
            if found := self.resource_claims.get(ref.key):
                wants.append(Want(found.spec, given=found.given, pays=self._pays(ref.key, task)))
            elif spec := self.templates.get(f"{task.pod.namespace}/{ref.template}"):
                wants.append(Want(spec))
        return tuple(wants)

    def _want(self, ref: ClaimRef, task: Task, posted: Posted) -> Want:
        if not ref.is_named:
            template = f"{task.pod.namespace}/{ref.template}"
            if (spec := posted.templates.get(template) or self.templates.get(template)) is None:
                raise _Early(f"there is no ResourceClaimTemplate {template}")
            # Else it is only a manifest, or its ResourceClaim may be made once its gates are off.
            if task.pod.version and not (task.pod.waiting and task.pod.waiting.gated):
                raise _Early(f"no ResourceClaim has been made from template {template} yet")
            return Want(self._checked(spec, f"ResourceClaimTemplate {template}"))
        # The other pods of a posted job, or those that an owner makes later, name it too.
        has_fellows = posted.is_many or (task.pod.member.kin and not ref.template)
        shared_as = ref.key if has_fellows else self._shared_as(ref.key, task)
        if (found := self.resource_claims.get(ref.key)) is None:
            if spec := posted.resource_claims.get(ref.key):
                return Want(self._checked(spec, f"ResourceClaim {ref.key}"), shared_as)
            if ref.template and not task.pod.version:  # it is only a manifest
                return self._want(ref._replace(is_named=False), task, posted)._replace(shared_as=shared_as)
            raise _Early(f"there is no ResourceClaim {ref.key}")
        if found.is_deleted:
            raise _Flaw(f"ResourceClaim {ref.key} is being deleted")
        if ref.template and task.uid and not was_made_for(task.pod, found):
            raise _Flaw(f"ResourceClaim {ref.key} was not made for this pod")
        if len(found.reserved_for) >= MOST_USERS and not is_reserved_for(task.pod, found, self._jobs):
            raise _Flaw(f"ResourceClaim {ref.key} has {MOST_USERS} users already")
        if found.unknown_field:
            what = f"the allocation of ResourceClaim {ref.key}"
            raise _Beyond(f"{what} has the field {found.unknown_field}, which Berth does not know")
        spec = found.spec if found.given else self._checked(found.spec, f"ResourceClaim {ref.key}")
        return Want(spec, shared_as, found.given, self._pays(ref.key, task))

    def _checked(self, spec: Spec, owner: str) -> Spec:
        if spec.unknown_field:
            raise _Beyond(f"{owner} has the field {spec.unknown_field}, which Berth does not know")
        for option in spec.options():
            name = option.device_class
            if (known := self._supply.classes.get(name)) is None:
                raise _Flaw(f"there is no DeviceClass {name}")
            if known.unknown_field:
                raise _Beyond(
                    f"DeviceClass {name} has the field {known.unknown_field}, which Berth does not know"
                )
            for what, amount in (("devices", option.number or 0), *option.capacity):
                if amount < 0:
                    raise _Flaw(f"request {option.name} of {owner} asks for a negative amount of {what}")
        return self.with_classes(spec)

    def with_classes(self, spec: Spec) -> Spec:
        classes = self._supply.classes
        return _merged(spec, tuple(classes.get(o.device_class) or DeviceClass() for o in spec.options()))

    def _check_selectors(self, texts: tuple[str, ...], specs: Mapping[str, Spec], task: Task) -> None:
        is_known = True
        for text in texts:
            if flaw := self._selectors.flaw_of(text):
                key = next(k for k, spec in specs.items() if any(text in o.selectors for o in spec.options()))
                raise _Beyond(f"a selector of {_called(key, task)} or of its class {flaw}")
            is_known &= flaw is not None
        if is_known:
            return
        if task.pod.scheduler in self.stock_schedulers and not self._jobs.is_ours(task):
            raise _Beyond("nobody would wake it")
        if self._selectors.is_full(task.pod.namespace):
            raise _Early("its namespace's other waiting pods have too many selectors that tell nodes apart")
        raise _Early(BEING_EVALUATED)

    def _shared_as(self, key: str, task: Task) -> str:
        users = self.users.get(key, {})
        return key if len(users) > (task.uid in users) else ""

    def _pays(self, key: str, task: Task) -> bool:
        if not task.node and self._is_paid_by_its_stand_in(key):
            return False
        if not self._shared_as(key, task):
            return True
        payer, is_kept = self.sharers.payer(key)
        # If joining were free, victims' replacements would keep the quota that a preemptor waits for.
        return payer in (None, task.uid) or not (task.node or is_kept)

    def _is_paid_by_its_stand_in(self, key: str) -> bool:
        """A PodGroup keeps its devices between pods, and its namespace's queue is charged for them."""
        found = self.resource_claims.get(key)
        if not (found and found.is_kept_for_a_group and self._catalog.is_managed(found.namespace)):
            return False
        return self.sharers.payer(key).uid is None


def _at_most(number: int, most: int, what: str) -> None:
    if number > most:
        raise _Beyond(f"it has {number:,} {what}, and Berth judges at most {most:,}")


def _selectors_of(specs: Mapping[str, Spec]) -> tuple[str, ...]:
    number = sum(len(request) for spec in specs.values() for request in spec.requests)
    _at_most(number, _MOST_OPTIONS, "device requests and subrequests")
    options = (option for spec in specs.values() for option in spec.options())
    texts = tuple({text: None for option in options for text in option.selectors})
    _at_most(len(texts), _MOST_SELECTORS, "different device selectors")
    _at_most(max(map(len, texts), default=0), _LONGEST_SELECTOR, "characters in one device selector")
    return texts


def _called(key: str, task: Task) -> str:
    """By its template if it has one, so that the pods of a job are refused in the same words."""
    template = next(ref.template for ref in task.pod.resource_claims or () if ref.key == key)
    return f"ResourceClaimTemplate {task.pod.namespace}/{template}" if template else f"ResourceClaim {key}"


@lru_cache(maxsize=1024)
def _merged(spec: Spec, classes: tuple[DeviceClass, ...]) -> Spec:
    """`classes` has one for each option."""
    each = iter(classes)
    requests = tuple(
        tuple(option._replace(selectors=(*next(each).selectors, *option.selectors)) for option in request)
        for request in spec.requests
    )
    return spec._replace(requests=requests)
