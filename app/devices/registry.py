"""All dialects behind one object, so that nothing outside this package names one."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from app.devices.aliyun import Aliyun
from app.devices.cards import ANY_CARD, Allocation, Ask, CardFilter, Inventory
from app.devices.detection import Detected, Detector
from app.devices.dialect import (
    Config,
    Container,
    Dialect,
    Handover,
    Leftover,
    NewPod,
    NodeLock,
    NodeView,
    PodView,
)
from app.devices.hami import Hami, binds_numa, card_filter
from app.devices.hami_vendors import DOMAIN_OF, NUMBERS, vendor_dialects
from app.devices.nvidia_labels import is_static_mig
from app.devices.options import Options
from app.devices.unserved import AMBIGUOUS, VENDOR_OF, unserved_flaw
from app.devices.volcano_gpu import VolcanoGpu
from app.devices.volcano_vgpu import VolcanoVgpu
from app.devices.whole import GPU_RESOURCES, Whole
from app.model.pod import Pod
from app.model.quantity import Resources, read_resources
from app.model.request import declared, is_sidecar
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
    # Static MIG instances, by name. The kubelet counts them beside any plugin, so they need no ask.
    instances: tuple[tuple[str, int], ...] = ()
    # For devices that are only counted.
    only: CardFilter = ANY_CARD
    one_numa: bool = False
    widest: int = 1  # the most that one container asks for

    @property
    def wants_gpus(self) -> bool:
        return bool(self.resources or self.instances)

    @property
    def is_choosy(self) -> bool:
        return self.widest > 1 or self.only is not ANY_CARD

    def names(self, resource: str) -> bool:
        return resource in self.resources or any(name == resource for name, _ in self.instances)

    def without(self, resources: Collection[str]) -> "Wish":
        """For a pod that gets these from no device plugin."""
        instances = tuple(each for each in self.instances if each[0] not in resources)
        if any(name in resources for name in self.resources):
            return self._replace(resources=(), asks=(), instances=instances)
        return self._replace(instances=instances)

    def is_counted_by(self, inventory: Inventory) -> bool:
        """Whether the kubelet picks all of `resources` there, so that the pod needs none of the cards."""
        return {each.resource for each in inventory.picked_by_kubelet}.issuperset(self.resources)

    def ask_in(self, dialect: str) -> Ask | None:
        for ask in self.asks:
            if ask.dialect == dialect:
                return ask
        return None


_MOST_ASKERS = 32

NO_WISH = Wish()


class Devices:
    def __init__(self, settings: DeviceSettings | None = None) -> None:
        self._settings = settings = settings or DeviceSettings()
        named_whole = dict.fromkeys((*GPU_RESOURCES, *NUMBERS, *settings.gpu_resources))
        whole = [name for name in named_whole if name not in settings.ignored]
        static = set(filter(is_static_mig, whole))
        renameable: list[str] = []

        def rename(usual: str) -> str:
            renameable.append(usual)
            return settings.renamed.get(usual, usual)

        of_nvidia = [
            Hami(rename, Options(Hami.name, settings.options)),
            VolcanoVgpu(rename, settings.vgpu_plugin_version),
            VolcanoGpu(),
            Aliyun(),
        ]
        # Where a node shows traces of several plugins, the first live one counts.
        dialects = [
            *of_nvidia,
            *vendor_dialects(rename, settings.options, settings.ignored),
            Whole([name for name in whole if name not in static]),
        ]
        known_options = [f"{dialect.name}.{option}" for dialect in dialects for option in dialect.options]
        if unknown_options := settings.options.keys() - known_options:
            raise ValueError(
                f"there is no option {min(unknown_options)!r}; choose from {', '.join(known_options)}"
            )
        if fixed := settings.renamed.keys() - renameable:
            raise ValueError(f"no plugin lets {min(fixed)!r} be renamed; choose from {', '.join(renameable)}")
        self.rival_webhooks = {dialect.webhook for dialect in dialects if dialect.webhook}
        self.configs = {config for d in dialects if d.name not in settings.disabled for config in d.configs}
        self._dialects: dict[str, Dialect] = {dialect.name: dialect for dialect in dialects}
        self._of_dialects = frozenset[str]().union(*(dialect.resources for dialect in dialects))
        self._unserved = frozenset(VENDOR_OF.keys() - settings.ignored - self._of_dialects)
        self._known = self._of_dialects | self._unserved
        # A scheduler's profile cannot name a prefix.
        self.resources = self._known | static | (AMBIGUOUS - settings.ignored)
        # The scheduler passes a pod that no dialect serves on to Berth, which can say why it waits.
        self.unadvertised = self._unserved.union(*(dialect.unadvertised for dialect in dialects))
        self.of_other_vendors = self.resources.difference(static, *(d.resources for d in of_nvidia))
        self._speakers = {name: [d for d in dialects if name in d.resources] for name in self._of_dialects}
        self._with_leftovers = [dialect for dialect in dialects if dialect.leaves_leftovers]
        self._detector = Detector(self._dialects, settings.disabled, settings.ignored)
        if unknown := settings.disabled.difference(self._dialects):
            raise ValueError(
                f"no dialect is called {min(unknown)!r}; choose from {', '.join(self._dialects)}"
            )
        if needed := settings.ignored & self.resources:
            raise ValueError(f"{min(needed)} cannot be ignored: its plugin needs Berth to choose a card")

    def read_node(self, obj: Json) -> Inventory | None:
        return self.detect(obj).inventory

    def detect(self, obj: Json) -> Detected:
        status = obj.get("status") or {}
        view = NodeView(
            read_resources(status.get("capacity")),
            read_resources(status.get("allocatable") or status.get("capacity")),
            obj["metadata"].get("annotations") or {},
            obj["metadata"].get("labels") or {},
        )
        return self._detector.detect(view)

    def configured(
        self, inventory: Inventory, node: str, config_maps: Mapping[tuple[str, str], Json]
    ) -> Inventory:
        dialect = self._dialects[inventory.dialect]
        keys = ((config.namespace, config.name_for(node)) for config in dialect.configs)
        return dialect.configured(inventory, next((config_maps[k] for k in keys if k in config_maps), None))

    def configs_for(self, inventory: Inventory) -> tuple[Config, ...]:
        """Those that have a say about that node."""
        dialect = self._dialects[inventory.dialect]
        return dialect.configs if dialect.depends_on_configs(inventory) else ()

    def read_pod(
        self, obj: Json, pod: Pod, request: Resources
    ) -> tuple[Wish, Allocation | None, Leftover | None]:
        spec, annotations = obj.get("spec") or {}, (obj.get("metadata") or {}).get("annotations") or {}
        named = self._known.intersection(request)
        static = [name for name in request if is_static_mig(name) and name not in self._settings.ignored]
        if not named and not static and not annotations:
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
        leftovers = (dialect.read_leftover(view) for dialect in self._with_leftovers)
        leftover = next(filter(None, leftovers), None)
        if not named and not static:
            # DRA may give it cards, through a ResourceClaim or a limit of any name.
            may_get_cards = spec.get("resourceClaims") or any("/" in name for name in request)
            return (
                self._wish_for_counted(spec, view, static, ()) if may_get_cards else NO_WISH,
                None,
                leftover,
            )
        if not named:
            return self._wish_for_counted(spec, view, static, ()), None, leftover
        resources, flaw = tuple(sorted(named)), ""
        if not self._unserved.isdisjoint(resources):
            flaw = unserved_flaw(min(named & self._unserved))
            # Once another scheduler has bound it, such a pod takes nothing from the cards that Berth knows.
            if not (resources := tuple(sorted(named := named - self._unserved))):
                return Wish(flaw=flaw), None, leftover
        asks = tuple(d.read_ask(view) for d in self._speakers[resources[0]] if named <= d.resources)
        wish = self._wish_for_counted(spec, view, static, asks)
        allocations = (self._dialects[ask.dialect].read_allocation(view, ask) for ask in asks if view.node)
        return (
            wish._replace(resources=resources, asks=asks, flaw=flaw or self._flaw(resources, asks)),
            next(filter(None, allocations), None),
            leftover,
        )

    def _wish_for_counted(self, spec: Json, view: PodView, static: list[str], asks: tuple[Ask, ...]) -> Wish:
        names = [
            name for name in view.request if name in static or name in self._dialects[Whole.name].resources
        ]
        widest = 1
        if any(view.request[name] > 1 for name in names):
            containers = (*(spec.get("initContainers") or ()), *(spec.get("containers") or ()))
            asked = (declared(container).get(name, 0) for container in containers for name in names)
            widest = max([1, *(milli // 1000 for milli in asked)])
        instances = tuple((name, view.request[name]) for name in sorted(static))
        if not view.annotations:
            return Wish(instances=instances, widest=widest)
        only = card_filter(view.annotations)
        if asks and asks[0].dialect in DOMAIN_OF and (own := asks[0].only._replace(modes=None)) != ANY_CARD:
            only = own  # by another vendor's annotations; soft mode means nothing for a whole card
        if only is not ANY_CARD:  # a label has hyphens where the model's name has blanks
            only = only._replace(models=_hyphenated(only.models), not_models=_hyphenated(only.not_models))
        return Wish(instances=instances, only=only, one_numa=binds_numa(view.annotations), widest=widest)

    def apply_defaults(
        self, spec: Json, labels: Mapping[str, str], namespace_labels: Mapping[str, str]
    ) -> None:
        """To the spec of a pod that is being admitted, in place."""
        pod = NewPod(spec, labels, namespace_labels, self.resources)
        for name, dialect in self._dialects.items():
            if name not in self._settings.disabled:
                dialect.apply_defaults(pod)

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
            name: -(-milli // 1000)
            for name, milli in declared(container).items()
            if name in self._of_dialects
        }
        amounts = {name: amount for name, amount in named.items() if amount > 0}
        return Container(amounts, frozenset(named.keys() - amounts.keys()), is_sidecar(container))


def _hyphenated(models: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(model.replace(" ", "-").replace("_", "-") for model in models)


def _init_has_ended(pod: Json) -> bool:
    statuses = (pod.get("status") or {}).get("initContainerStatuses") or ()
    ended = {
        s.get("name") for s in statuses if (s.get("state") or {}).get("terminated", {}).get("exitCode") == 0
    }
    return bool(ended) and all(
        is_sidecar(c) or c.get("name") in ended for c in pod["spec"].get("initContainers") or ()
    )
