"""What a pod takes from its node, by the rules that kube-scheduler and the kubelet apply."""

from sys import intern

from app.model.quantity import CPU, MEMORY, PODS, Resources, in_units, thousandths
from app.model.shared import Frozen, Json, shared

_Milli = dict[str, int]


def pod_request(spec: Json, status: Json) -> Resources:
    resize = _Resize(status)
    running: _Milli = {}
    starting: _Milli = {}
    for container in spec.get("initContainers") or ():
        if is_sidecar(container):
            _add(running, resize.applied(container))
        else:
            own = resize.applied(container)
            _raise_to(starting, {name: n + running.get(name, 0) for name, n in own.items()})
    for container in spec.get("containers") or ():
        _add(running, resize.applied(container))
    _raise_to(running, starting)

    # The status of a pod that is not bound may be left from a bind that failed.
    if (claims := status.get("nodeAllocatableResourceClaimStatuses")) and spec.get("nodeName"):
        for claim in claims:
            _add(running, _from_claim(claim))

    if pod_level := spec.get("resources"):
        # As the API server defaults it: a limit stands in only where no container asks.
        chosen = {name: n for name, n in _read(pod_level.get("limits")).items() if name not in running}
        chosen = resize.applied_to_pod(chosen | _read(pod_level.get("requests")))
        running |= {name: n for name, n in chosen.items() if _allowed_at_pod_level(name)}
    _add(running, _read(spec.get("overhead")))

    # A refusal names the first resource that is short, and a node without an idle GPU lacks that above all.
    names = sorted((name for name, milli in running.items() if milli > 0), key=lambda name: "/" not in name)
    request = {intern(name): in_units(name, running[name]) for name in names}
    return shared(Frozen(request | {PODS: 1}))


def is_sidecar(init_container: Json) -> bool:
    return init_container.get("restartPolicy") == "Always"


def declared(container: Json) -> _Milli:
    """In thousandths. A manifest may give only limits; the API server copies them to requests."""
    resources = container.get("resources") or {}
    return _read((resources.get("limits") or {}) | (resources.get("requests") or {}))


def _from_claim(claim: Json) -> _Milli:
    """The CPU and memory that come with a ResourceClaim's devices. Only 1.36 has `resources`."""
    total = _read(claim.get("resources"))
    for mapped in claim.get("mapping") or ():
        _add(total, {mapped["name"]: thousandths(mapped.get("quantity") or 0)})
    for overhead in claim.get("overhead") or ():
        for_containers = thousandths(overhead.get("perContainer") or 0) * len(claim.get("containers") or ())
        _add(total, {overhead["name"]: thousandths(overhead.get("perPod") or 0) + for_containers})
    return total


class _Resize:
    """During an in-place resize a container or pod holds the larger of what it has and what it wants.

    From 1.37 kube-scheduler sums the containers first, and so counts less while one grows and another
    shrinks. A pod does not tell the release, and the larger sum overbooks none.
    """

    def __init__(self, status: Json) -> None:
        self._status = status
        statuses = [*(status.get("containerStatuses") or ()), *(status.get("initContainerStatuses") or ())]
        self._by_name = {entry.get("name"): entry for entry in statuses if entry.get("resources")}
        self._infeasible = status.get("resize") == "Infeasible" or any(
            condition.get("type") == "PodResizePending" and condition.get("reason") == "Infeasible"
            for condition in status.get("conditions") or ()
        )

    def applied(self, container: Json) -> _Milli:
        wanted = declared(container)
        if (entry := self._by_name.get(container.get("name"))) is None:
            return wanted
        actual = _actual(entry)
        return wanted | actual if self._infeasible else _raise_to(wanted, actual)

    def applied_to_pod(self, wanted: _Milli) -> _Milli:
        if self._status.get("resources") is None:
            return wanted
        actual = _actual(self._status)
        if self._infeasible:
            return {name: actual[name] for name in wanted if name in actual}
        return {name: max(amount, actual.get(name, 0)) for name, amount in wanted.items()}


def _actual(status: Json) -> _Milli:
    """What the kubelet has given, by the status of a container or of a pod."""
    return _raise_to(_read(status["resources"].get("requests")), _read(status.get("allocatedResources")))


def _allowed_at_pod_level(name: str) -> bool:
    return name in (CPU, MEMORY) or name.startswith("hugepages-")


def _read(quantities: Json | None) -> _Milli:
    return {name: thousandths(value) for name, value in quantities.items()} if quantities else {}


def _add(total: _Milli, more: _Milli) -> _Milli:
    for name, amount in more.items():
        total[name] = total.get(name, 0) + amount
    return total


def _raise_to(total: _Milli, floor: _Milli) -> _Milli:
    for name, amount in floor.items():
        total[name] = max(total.get(name, 0), amount)
    return total
