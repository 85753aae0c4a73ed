"""PersistentVolumeClaims, PersistentVolumes and StorageClasses, as far as they tie a pod to nodes."""

from sys import intern
from typing import NamedTuple

from app.model import known_storage
from app.model.known_fields import Known, first_unknown, unknown_paths
from app.model.node import Node
from app.model.rules import AffinityTerm, read_affinity_term
from app.model.selector import Requirement, Selector
from app.model.shared import Json, shared

SELECTED_NODE = "volume.kubernetes.io/selected-node"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
NO_PROVISIONER = "kubernetes.io/no-provisioner"
_BETA_CLASS = "volume.beta.kubernetes.io/storage-class"
_SUCCESSORS = {
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}
_ZONE_LABELS = (*_SUCCESSORS, *_SUCCESSORS.values())
_MIGRATED_TO_CSI = ("awsElasticBlockStore", "azureDisk", "cinder", "gcePersistentDisk", "vsphereVolume")


class Topology(NamedTuple):
    """The nodes that match any of the terms."""

    text: str
    terms: tuple[AffinityTerm, ...]

    def includes(self, node: Node) -> bool:
        return any(term.matches(node) for term in self.terms)


class VolumeRules(NamedTuple):
    """What all of a pod's volumes ask of its node. It names no volume, so like pods have equal ones."""

    topologies: tuple[Topology, ...] = ()
    is_judged: bool = True  # else kube-scheduler may refuse nodes within those too
    is_bound: bool = True  # else kube-scheduler may wait for a volume between filter and bind

    def excluding(self, node: Node) -> Topology | None:
        return next((topology for topology in self.topologies if not topology.includes(node)), None)


NO_VOLUMES = VolumeRules()
UNKNOWN_VOLUMES = VolumeRules(is_judged=False, is_bound=False)


class VolumeClaim(NamedTuple):
    storage_class: str
    volume: str
    is_bound: bool  # a claim may name its volume before that
    selected_node: str  # where kube-scheduler has asked for its volume to be made
    access_modes: frozenset[str]
    owner: str  # the UID of its controller, which for an ephemeral volume is the pod
    is_deleted: bool
    unknown: str  # here and below: a field or a value that Berth does not know

    @property
    def is_for_one_pod(self) -> bool:
        return "ReadWriteOncePod" in self.access_modes

    @property
    def is_for_many_nodes(self) -> bool:
        return not self.access_modes.isdisjoint(("ReadWriteMany", "ReadOnlyMany"))


class Volume(NamedTuple):
    topologies: tuple[Topology, ...]
    available_in: str  # its class, while no claim has it
    driver: str
    unknown: str


class StorageClass(NamedTuple):
    provisioner: str  # empty if its volumes are made by hand
    waits_for_consumer: bool
    topology: Topology | None
    unknown: str


class Driver(NamedTuple):
    """A CSIDriver."""

    has_capacity: bool  # kube-scheduler checks that it has room for a new volume on the node
    unknown: str


def read_volume_claim(obj: Json) -> VolumeClaim:
    metadata, spec = obj["metadata"], obj.get("spec") or {}
    notes = metadata.get("annotations") or {}
    volume = spec.get("volumeName") or ""
    is_bound = bool(volume) and BIND_COMPLETED in notes
    controllers = (owner for owner in metadata.get("ownerReferences") or () if owner.get("controller"))
    return VolumeClaim(
        storage_class=_class_of(obj),
        volume=volume,
        is_bound=is_bound,
        selected_node="" if is_bound else notes.get(SELECTED_NODE) or "",
        access_modes=shared(frozenset(spec.get("accessModes") or ())),
        owner=next((owner["uid"] for owner in controllers), ""),
        is_deleted=bool(metadata.get("deletionTimestamp")),
        unknown=_unknown_in(spec, known_storage.CLAIM_SPEC),
    )


def read_volume(obj: Json) -> Volume:
    spec, labels = obj.get("spec") or {}, obj["metadata"].get("labels") or {}
    topologies = [_zone_topology(key, labels[key]) for key in _ZONE_LABELS if key in labels]
    topologies.append(_affinity_topology(spec))
    is_taken = (spec.get("claimRef") or {}).get("uid")
    return shared(
        Volume(
            topologies=tuple(filter(None, topologies)),
            available_in="" if is_taken else _class_of(obj),
            driver=(spec.get("csi") or {}).get("driver") or "",
            unknown=_unknown_in(spec, known_storage.VOLUME_SPEC),
        )
    )


def read_storage_class(obj: Json) -> StorageClass:
    terms, unknown = [], _unknown_in(obj, known_storage.STORAGE_CLASS, root="")
    for term in () if unknown else obj.get("allowedTopologies") or ():
        expressions = term.get("matchLabelExpressions") or ()
        terms.append(_term(*(Requirement(e["key"], "In", tuple(e["values"])) for e in expressions)))
    provisioner = obj.get("provisioner") or ""
    return StorageClass(
        provisioner="" if provisioner == NO_PROVISIONER else provisioner,
        waits_for_consumer=obj.get("volumeBindingMode") == "WaitForFirstConsumer",
        topology=_any_of(terms) if terms else None,
        unknown=unknown,
    )


def read_driver(obj: Json) -> Driver:
    spec = obj.get("spec") or {}
    return Driver(bool(spec.get("storageCapacity")), _unknown_in(spec, known_storage.DRIVER_SPEC))


def only_on(node: str) -> Topology:
    return _any_of([AffinityTerm(Selector(), Selector((Requirement("metadata.name", "In", (node,)),)))])


def _unknown_in(given: Json, known: Known, root: str = "spec") -> str:
    return min(unknown_paths(given, known, root), default="")


def _class_of(obj: Json) -> str:
    notes, spec = obj["metadata"].get("annotations") or {}, obj.get("spec") or {}
    return intern(notes.get(_BETA_CLASS, spec.get("storageClassName") or ""))


def _affinity_topology(spec: Json) -> Topology | None:
    required = (spec.get("nodeAffinity") or {}).get("required")
    if not required or first_unknown(spec["nodeAffinity"], known_storage.VOLUME_AFFINITY):
        return None
    terms = [read_affinity_term(term) for term in required.get("nodeSelectorTerms") or ()]
    if any(term.fields.requirements for term in terms):
        raise ValueError("its node affinity has matchFields")  # kube-scheduler shows it only labels
    if any(source in spec for source in _MIGRATED_TO_CSI):
        # kube-scheduler translates these for the CSI driver, so a node need not have the beta labels.
        terms += [_without_beta_labels(term) for term in terms]
    return _any_of(terms)


def _without_beta_labels(term: AffinityTerm) -> AffinityTerm:
    requirements = term.labels.requirements
    return _term(*(each._replace(key=_SUCCESSORS.get(each.key, each.key)) for each in requirements))


def _zone_topology(key: str, value: str) -> Topology | None:
    """A volume's label, as kube-scheduler's VolumeZone plugin reads it. A node with no zone passes."""
    zones = tuple(zone.strip() for zone in value.split("__"))
    if not all(zones):
        return None
    wanted = Requirement(key, "In", zones)
    terms = [_term(wanted), _term(*(Requirement(label, "DoesNotExist") for label in _ZONE_LABELS))]
    if key in _SUCCESSORS:
        terms.append(_term(Requirement(key, "DoesNotExist"), wanted._replace(key=_SUCCESSORS[key])))
    return Topology(str(wanted), tuple(terms))


def _term(*requirements: Requirement) -> AffinityTerm:
    return AffinityTerm(Selector(requirements), Selector())


def _any_of(terms: list[AffinityTerm]) -> Topology:
    distinct = tuple(dict.fromkeys(terms))
    return Topology(" or ".join(map(str, distinct)), distinct)
