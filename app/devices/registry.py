"""All dialects behind one object, so that nothing outside this package names one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from app.devices.aliyun import Aliyun
from app.devices.cards import Allocation, Ask, Inventory
from app.devices.dialect import Container, Dialect, Handover, Leftover, NodeLock, NodeView, PodView
from app.devices.hami import Hami
from app.devices.volcano_gpu import VolcanoGpu
from app.devices.volcano_vgpu import VolcanoVgpu
from app.devices.whole import GPU_RESOURCES, Whole
from app.model.pod import Pod
from app.model.quantity import Resources, read_resources
from app.model.request import declared, is_sidecar
from app.model.scalars import go_int
from app.model.shared import Json


@dataclass(frozen=True, slots=True)
class DeviceSettings:
    disabled: frozenset[str] = frozenset()
    ignored: frozenset[str] = frozenset()  # resources that never cause a refusal
    gpu_resources: tuple[str, ...] = ()
    vgpu_plugin_version: str = ""
    renamed: Mapping[str, str] = field(default_factory=dict)
    options: Mapping[str, str] = field(default_factory=dict)  # by "dialect.option"


class Wish(NamedTuple):
    """What a pod wants of cards."""

    resources: tuple[str, ...] = ()
    asks: tuple[Ask, ...] = ()  # one for each dialect that understands all of `resources`
    flaw: str = ""

    def ask_in(self, dialect: str) -> Ask | None:
        for ask in self.asks:
            if ask.dialect == dialect:
                return ask
        return None


_MOST_ASKERS = 32

NO_WISH = Wish()
FORCED_DIALECT = "kube-berth.io/dialect"  # on a node, in place of detection


class Devices:
    def __init__(self, settings: DeviceSettings | None = None) -> None:
        self._settings = settings = settings or DeviceSettings()
        whole = [name for name in (*GPU_RESOURCES, *settings.gpu_resources) if name not in settings.ignored]
        renameable: list[str] = []

        def rename(usual: str) -> str:
            renameable.append(usual)
            return settings.renamed.get(usual, usual)

        # Where a node shows traces of several plugins, the first live one counts.
        dialects = [
            Hami(rename, _options_of(Hami.name, settings)),
            VolcanoVgpu(rename, settings.vgpu_plugin_version),
            VolcanoGpu(),
            Aliyun(),
            Whole(whole),
        ]
        known_options = [f"{dialect.name}.{option}" for dialect in dialects for option in dialect.options]
        if unknown_options := settings.options.keys() - known_options:
            raise ValueError(
                f"there is no option {min(unknown_options)!r}; choose from {', '.join(known_options)}"
            )
        if fixed := settings.renamed.keys() - renameable:
            raise ValueError(f"no plugin lets {min(fixed)!r} be renamed; choose from {', '.join(renameable)}")
        self.rival_webhooks = {dialect.webhook for dialect in dialects if dialect.webhook}
        self.configs = {d.config for d in dialects if d.config and d.name not in settings.disabled}
        self._dialects: dict[str, Dialect] = {dialect.name: dialect for dialect in dialects}
        self.resources = frozenset[str]().union(*(dialect.resources for dialect in dialects))
        self.unadvertised = frozenset[str]().union(*(dialect.unadvertised for dialect in dialects))
        if unknown := settings.disabled.difference(self._dialects):
            raise ValueError(
                f"no dialect is called {min(unknown)!r}; choose from {', '.join(self._dialects)}"
            )
        if needed := settings.ignored & self.resources:
            raise ValueError(f"{min(needed)} cannot be ignored: its plugin needs Berth to choose a card")

    def read_node(self, obj: Json) -> Inventory | None:
        status = obj.get("status") or {}
        view = NodeView(
            read_resources(status.get("capacity")),
            read_resources(status.get("allocatable") or status.get("capacity")),
            obj["metadata"].get("annotations") or {},
        )
        forced = view.annotations.get(FORCED_DIALECT)
        if forced is not None and forced not in self._dialects:
            raise ValueError(f"the annotation {FORCED_DIALECT} must be one of {', '.join(self._dialects)}")
        found = [
            i for name, d in self._dialects.items() if forced in (None, name) and (i := d.read_node(view))
        ]
        # A sharing plugin fails a pod that lacks its annotations, so its slots must not pass for cards.
        shared_names = {inventory.resource for inventory in found if not inventory.kubelet_picks}
        found = [i for i in found if not (i.kubelet_picks and i.resource in shared_names)]
        disabled = self._settings.disabled
        chosen = min(found, key=lambda i: (not i.live, i.dialect in disabled, not i.cards), default=None)
        if chosen and chosen.dialect in disabled:
            return replace(chosen, problem=f"the {chosen.dialect} dialect is switched off", disabled=True)
        others = (d for d in self._dialects.values() if chosen and d.name != chosen.dialect and not forced)
        remark = next(filter(None, (dialect.remark_on(view) for dialect in others)), "")
        if chosen and (rivals := [i.resource for i in found if i.live and i is not chosen]):
            # They may be the same cards, so only one of them is given out.
            remark = f"{rivals[0]} is offered too, but only {chosen.resource} is used; see {FORCED_DIALECT}"
        return replace(chosen, remark=remark) if chosen and remark else chosen

    def configured(
        self, inventory: Inventory, node: str, config_maps: Mapping[tuple[str, str], Json]
    ) -> Inventory:
        dialect = self._dialects[inventory.dialect]
        if dialect.config is None:
            return inventory
        return dialect.configured(
            inventory, config_maps.get((dialect.config.namespace, dialect.config.prefix + node), {})
        )

    def read_pod(
        self, obj: Json, pod: Pod, request: Resources
    ) -> tuple[Wish, Allocation | None, Leftover | None]:
        spec, annotations = obj.get("spec") or {}, (obj.get("metadata") or {}).get("annotations") or {}
        named = self.resources.intersection(request)
        if not named and not annotations:
            return NO_WISH, None, None
        view = PodView(
            pod,
            spec.get("nodeName") or "",
            request,
            annotations,
            tuple(map(self._container, spec.get("initContainers") or ())) if named else (),
            tuple(map(self._container, spec.get("containers") or ())) if named else (),
            initialised=pod.phase == "Running" or (bool(named) and _init_has_ended(obj)),
        )
        leftovers = (dialect.read_leftover(view) for dialect in self._dialects.values())
        leftover = next(filter(None, leftovers), None)
        if not named:
            return NO_WISH, None, leftover
        asks = tuple(
            dialect.read_ask(view) for dialect in self._dialects.values() if named <= dialect.resources
        )
        resources = tuple(sorted(named))
        allocations = (self._dialects[ask.dialect].read_allocation(view, ask) for ask in asks if view.node)
        return (
            Wish(resources, asks, self._flaw(resources, asks)),
            next(filter(None, allocations), None),
            leftover,
        )

    def annotations(self, handover: Handover) -> dict[str, str]:
        return self._dialects[handover.inventory.dialect].annotations(handover)

    def labels(self, dialect: str, node: str) -> dict[str, str]:
        return self._dialects[dialect].labels(node)

    def lock_of(self, dialect: str) -> NodeLock | None:
        return self._dialects[dialect].lock

    def _flaw(self, resources: tuple[str, ...], asks: tuple[Ask, ...]) -> str:
        """What keeps the pod off every node."""
        if not asks:
            return f"{' and '.join(resources)} belong to different device plugins; ask for one kind"
        if any(len(ask.needs) > _MOST_ASKERS for ask in asks):
            return f"more than {_MOST_ASKERS} containers ask for GPUs; split the pod"
        enabled = [ask for ask in asks if ask.dialect not in self._settings.disabled]
        if not enabled:
            return f"the {asks[0].dialect} dialect is switched off by --disable-dialect"
        return enabled[0].flaw if all(ask.flaw and not ask.flaw_spares_one_card for ask in enabled) else ""

    def _container(self, container: Json) -> Container:
        named = {
            name: -(-milli // 1000) for name, milli in declared(container).items() if name in self.resources
        }
        amounts = {name: amount for name, amount in named.items() if amount > 0}
        return Container(amounts, frozenset(named.keys() - amounts.keys()), is_sidecar(container))


def _options_of(dialect: str, settings: DeviceSettings) -> dict[str, int]:
    options = {}
    for key, text in settings.options.items():
        if (number := go_int(text)) is None or number < 0:
            raise ValueError(f"the option {key} must be a whole number, not {text!r}")
        if key.startswith(f"{dialect}."):
            options[key.removeprefix(f"{dialect}.")] = number
    return options


def _init_has_ended(pod: Json) -> bool:
    statuses = (pod.get("status") or {}).get("initContainerStatuses") or ()
    ended = {
        s.get("name") for s in statuses if (s.get("state") or {}).get("terminated", {}).get("exitCode") == 0
    }
    return bool(ended) and all(
        is_sidecar(c) or c.get("name") in ended for c in pod["spec"].get("initContainers") or ()
    )
