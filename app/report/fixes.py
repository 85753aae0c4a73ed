"""What to do about each refusal. The type checker sees to it that no reason goes without."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import assert_never

from app.devices.memory_units import PLUGIN_UNITS
from app.ledger.blind_spots import Lack
from app.ledger.ledger import Ledger
from app.ledger.records import Task
from app.model.selector import Selector
from app.model.time_limit import TIME_LIMIT
from app.placement.refusal import Reason, Refusal
from app.placement.relevance import Excess
from app.report.natural import in_order
from app.report.words import some

WAIT_FOR_ROOM = "Wait for running pods to end, give it a higher priority, or add nodes."
ASK_FOR_LESS = "Ask for less, or add a larger node."
LOOSEN_SELECTORS = "Correct its device selectors, or add a node that has such devices."

_MIB = 2**20
_MOST_VALUES = 8  # of one label


def fix_for(ledger: Ledger, task: Task, refusal: Refusal, nodes: Sequence[str] = ()) -> str:
    """`nodes` are those that refuse the pod so, the closest first. A queue's refusal has none."""
    queue, where = refusal.queue or ledger.jobs.queue_of(task), some(nodes, 3) or "the nodes"
    match refusal.reason:
        # The pod and its job.
        case Reason.FLAWED_POD:
            return _about_a_flaw(task)
        case Reason.SELECTOR_ERROR:
            return "Correct that selector in its claim, claim template or DeviceClass, and submit it again."
        case Reason.BAD_GROUP:
            return "Correct the PodGroup."
        case Reason.BAD_OWNER:
            return "Take that out of its job, and submit the job again."
        case Reason.NO_GROUP | Reason.NO_NATIVE_GROUP:
            return "Create the group, or correct its name in the pod template."
        case Reason.AWAITS_GROUP:
            return "If this lasts, check that Volcano's controller runs."
        case Reason.AWAITS_JOB | Reason.GANG_INCOMPLETE:
            return "If the other pods stay away, look for FailedCreate among their controller's events."
        case Reason.AWAITS_OWNER | Reason.NO_OWNER:
            return "Check that its owner exists. `berth doctor` says whether Berth may read that kind."
        case Reason.OTHER_SCHEDULER:
            return "Give it a schedulerName that Berth serves."
        case Reason.SET_ASIDE:
            return "This is a bug in Berth: report the traceback from its log."
        case Reason.BINDING_DENIED:
            return "Berth tries again by itself. If it is denied again, change the pod or what denies it."
        case Reason.VICTIMS_LEAVING | Reason.PLANNED_ELSEWHERE | Reason.PASSED_OVER | Reason.GANG_SCATTERED:
            return ""
        # Its queue.
        case Reason.NO_QUEUE:
            close = get_close_matches(queue, ledger.catalog.queues, 1)
            return f"Create Queue {queue}, or name one that exists{f', such as {close[0]}' if close else ''}."
        case Reason.BAD_QUEUE:
            return "Correct the Queue."
        case Reason.QUEUE_FORBIDDEN:
            return how_to_admit(ledger, task.pod.namespace, refusal.subject)
        case Reason.QUEUE_CLOSED:
            return f"Open Queue {refusal.subject}, or name another."
        case Reason.OVER_MAX_PRIORITY:
            return "Give it a lower priority, or raise the Queue's maxPriority."
        case Reason.OVER_MAX_TIME_LIMIT:
            return "Give it a shorter time limit, or raise the Queue's maxTimeLimit."
        case Reason.GROUP_CAP:
            return f"Wait for a job of queue {queue} to end, or raise its podGroupNumber."
        case Reason.OVER_CAPABILITY:
            if refusal.is_lasting:
                return f"Ask for less, or raise the capability of queue {queue}."
            return f"Wait for pods of queue {queue} to end, or raise its capability."
        case Reason.GUARANTEED:
            return "Wait for running pods to end, lower the other queues' guarantees, or add nodes."
        case Reason.QUOTA_HELD:
            return "Wait for that group to start, or lower its minResources."
        case Reason.OVER_SHARE:
            return f"Make the pod preemptable, or raise the deserved amount or weight of queue {queue}."
        case Reason.MIN_RESOURCES:
            return f"Wait for pods of queue {queue} to end, raise its limits, or lower minResources."
        case Reason.CLUSTER_TOO_SMALL:
            return "Lower minResources, or add nodes."
        case Reason.CLUSTER_TOO_FULL:
            return "Wait for running pods to end, lower minResources, or add nodes."
        # Nodes that are closed to it.
        case Reason.CORDONED:
            return f"Uncordon {where}."
        case Reason.TAINTED:
            return _about_a_taint(ledger, task, nodes)
        case Reason.MAINTENANCE:
            return f"Wait until the window is over, or give it a {TIME_LIMIT} that ends before the window."
        case Reason.SELECTOR:
            return _about_labels(ledger, "nodeSelector", [task.shape.rules.selector], nodes)
        case Reason.AFFINITY:
            terms = [term.labels for term in task.shape.rules.affinity or () if not term.fields.requirements]
            return _about_labels(ledger, "node affinity", terms, nodes)
        case Reason.NODE_GROUP:
            return f"Name another queue, or let queue {queue} use the node group of {where}."
        case Reason.FEATURE:
            return f"Turn that feature on in the kubelet of {where}, or do without it."
        case Reason.VOLUME:
            return "Add a node where its volume is, or give it another volume."
        case Reason.ALLOCATED_ELSEWHERE:
            return "Make room where that ResourceClaim is allocated, or give the pod one of its own."
        case Reason.UNMANAGED_NODE:
            return f"Label {where} to match Berth's --node-selector."
        case Reason.SWITCHED_OFF:
            return "Ask for another resource, or start Berth without that --disable-dialect."
        case Reason.NO_LABEL | Reason.NO_TIER | Reason.NO_DOMAIN | Reason.UNKNOWN_MODEL:
            return f"Label {where}, or correct what the pod requires."
        # Nodes that are out of order.
        case Reason.UNKNOWN_NODE | Reason.RESTING:
            return "This ends by itself. If it lasts, see `berth doctor`."
        case (
            Reason.UNREADABLE_NODE
            | Reason.UNSERVED_PLUGIN
            | Reason.PLUGIN_PROBLEM
            | Reason.STUCK
            | Reason.UNNAMED_LOSS
            | Reason.DOUBT
        ):
            return repair(nodes)
        # Nodes that would not do even if empty.
        case Reason.NOT_OFFERED | Reason.OTHER_PLUGIN:
            return "Ask for a resource that the nodes offer, or check their device plugin or DRA driver."
        case Reason.NODE_TOO_SMALL | Reason.REPLICAS:
            return ASK_FOR_LESS
        case Reason.NO_SUCH_CARDS | Reason.NO_SUCH_DEVICES:
            return f"Ask for fewer or other devices, or see with `berth nodes` what is wrong with {where}."
        case Reason.OTHER_MODEL | Reason.NO_CARD_CHOICE:
            return "Correct the annotations by which it chooses cards, or add a node that has such cards."
        # Other pods.
        case Reason.OTHER_DOMAIN | Reason.DOMAIN_TOO_SMALL:
            return "Make room in one domain, or require a wider level."
        case Reason.POD_AFFINITY:
            return "Start the pods that its affinity needs, or correct that affinity."
        case Reason.ANTI_AFFINITY | Reason.REPELLED | Reason.SKEW | Reason.HOST_PORT:
            return "Wait for the pods in its way to end, loosen that rule, or add nodes."
        case Reason.SPREAD_HELD | Reason.AFFINITY_HELD:
            return "Wait for that pod to start."
        case Reason.HELD:
            return "Wait for the jobs ahead to start, give it a higher priority, or add nodes."
        case Reason.SHORT | Reason.CARDS_BUSY | Reason.DEVICES_BUSY | Reason.RESERVED | Reason.GANG_WAITING:
            return WAIT_FOR_ROOM
        case _:
            assert_never(refusal.reason)


def fix_for_size(excesses: Iterable[Excess]) -> str:
    """No card has a million of any unit, so such an amount was written in bytes, as 4Gi or 4G."""
    in_bytes = next((each for each in excesses if each.holder == "card" and each.wanted >= 10**6), None)
    if in_bytes is None:
        return ASK_FOR_LESS
    size = 1024 * _MIB if in_bytes.unit == "GiB" else _MIB
    number = -(-in_bytes.wanted // size)
    if in_bytes.unit == PLUGIN_UNITS:
        return (
            f"Write card memory with no suffix: {number}, if the plugin counts in MiB as it does by default."
        )
    return f"Write card memory in {in_bytes.unit}, with no suffix: {number}."


def hand_over(scheduler_names: Collection[str]) -> str:
    return f"To have Berth place it, set schedulerName: {min(scheduler_names)}."


def repair(nodes: Sequence[str]) -> str:
    return f"Repair {some(nodes, 3) or 'the nodes'}: `berth doctor` says how."


def either(fix: str, other: str) -> str:
    return f"{fix} Or {other[0].lower()}{other[1:]}" if fix and other and other != fix else fix or other


def how_to_admit(ledger: Ledger, namespace: str, named: str) -> str:
    tree = ledger.catalog.tree
    if excluding := tree.excluding(named, namespace):
        return f"Name another queue, or add {namespace} to spec.namespaces of Queue {excluding.name}."
    if named in tree.children:
        return f"Name another queue, or make {named} the namespace's own."
    return f"Name another queue, or list {namespace} and the other users in spec.namespaces of Queue {named}."


def _about_a_flaw(task: Task) -> str:
    """The flaw itself says what is wrong, so this says where to mend it."""
    flaw, devices = task.shape.flaw, task.shape.dra
    if isinstance(flaw, Lack):
        return "The pod is not at fault. `berth doctor` says what Berth cannot read, and how to mend that."
    if devices and flaw and flaw == devices.flaw:
        return "If this lasts, create or correct its claim, template or DeviceClass, or see `berth doctor`."
    return "Correct that in the manifest of the pod or its job, then delete it and submit it again."


def _about_labels(ledger: Ledger, field: str, terms: Sequence[Selector], nodes: Sequence[str]) -> str:
    """A label that a node has already, such as its GPU's model, is a fact that nobody should overwrite."""
    labels = {name: state.offer.node.labels for name, state in ledger.nodes.items() if state.offer}
    for wanted in (each for term in terms for each in term.requirements if each.operator == "In"):
        values = {each[wanted.key] for each in labels.values() if wanted.key in each}
        if values and values.isdisjoint(wanted.values):
            there_are = some(in_order(values), _MOST_VALUES)
            return f"Correct its {field}: no node has {wanted}. That label's values are {there_are}."

    def only_lacks_labels(has: Mapping[str, str]) -> bool:
        return any(all(r.met_by(has) or r.key not in has for r in term.requirements) for term in terms)

    if unlabelled := [name for name in nodes if name in labels and only_lacks_labels(labels[name])]:
        return f"Correct its {field}, or label {some(unlabelled, 3)}."
    return f"Correct its {field}, or add a node that matches it."


def _about_a_taint(ledger: Ledger, task: Task, nodes: Sequence[str]) -> str:
    offers = (state.offer for state in map(ledger.nodes.get, nodes) if state and state.offer)
    taints = {offer.node.name: task.shape.rules.untolerated(offer.node) for offer in offers}
    if (taint := next(filter(None, taints.values()), None)) is None:
        return "Give it a toleration, or remove the taint."
    where = some([name for name, other in taints.items() if other == taint], 3)
    if taint.key.startswith("node.kubernetes.io/"):
        return f"Repair {where}: Kubernetes has set the taint {taint}."
    return f"Give it a toleration for {taint}, or remove that taint from {where}."
