"""Why a pod does not go on a node.

The scheduler writes these messages into the pod's status, and a changed status requeues the pod.
So no message holds a clock, a count, or anything else that moves while the pod waits.
"""

from enum import Enum
from functools import lru_cache
from typing import NamedTuple

SIGNATURE = "berth: "  # marks our refusals in a pod's condition, where a restart can find them


class Reason(Enum):
    FLAWED_POD = "{}"
    UNKNOWN_NODE = "the node is not known yet"
    UNMANAGED_NODE = "the node is outside --node-selector"
    UNREADABLE_NODE = "the node object cannot be read"
    CORDONED = "the node is cordoned"
    TAINTED = "the node has a taint that the pod does not tolerate"
    SELECTOR = "the node does not match the pod's node selector"
    AFFINITY = "the node does not match the pod's node affinity"
    FEATURE = "the node does not declare a feature that the pod needs"
    VOLUME = "the node is outside the topology of one of the pod's volumes"
    NODE_GROUP = "the node is not in a node group that its queue may use"
    MAINTENANCE = "the pod would run into the node's maintenance window"
    NO_LABEL = "the node lacks the label {}"
    NO_TIER = "the node is in no domain of the required tier"
    OTHER_DOMAIN = "the pods that it belongs with are in another {}"
    DOMAIN_TOO_SMALL = "the node's {} could never hold all the pods of its Job"
    POD_AFFINITY = "no pod that its affinity needs shares the node's {}"
    ANTI_AFFINITY = "a pod that its anti-affinity forbids shares the node's {}"
    REPELLED = "a pod whose anti-affinity forbids it shares the node's {}"
    SKEW = "it would skew its topology spread over {}"
    SPREAD_HELD = "it could skew the spread over {} of a pod that is about to start"
    AFFINITY_HELD = "a pod whose affinity selects it is about to start, and must be the first of its kind"
    HOST_PORT = "its host port is taken"
    NOT_OFFERED = "the node does not offer {}"
    OTHER_PLUGIN = "the node's device plugin does not serve {}"
    UNSERVED_PLUGIN = "the node's {} belongs to a sharing plugin that Berth cannot serve"
    PLUGIN_PROBLEM = "the node's cards cannot be read"
    SWITCHED_OFF = "the {} dialect is switched off by --disable-dialect"
    NODE_TOO_SMALL = "the node has too little {} in all"
    NO_SUCH_CARDS = "too few cards are healthy, supported, selected and large enough"
    OTHER_MODEL = "the pod's annotations exclude the node's GPU model"
    UNKNOWN_MODEL = (
        "the pod selects a GPU model, and no label such as nvidia.com/gpu.product tells the node's"
    )
    NO_CARD_CHOICE = "the node's device plugin lets nobody choose cards by {}"
    REPLICAS = "the node's {} are replicas, and cannot give one container that many cards"
    NO_SUCH_DEVICES = "too few devices meet the pod's requests{}"
    SELECTOR_ERROR = "a device selector fails: {}"
    ALLOCATED_ELSEWHERE = "ResourceClaim {} is allocated on other nodes"
    STUCK = "the device plugin has not served an earlier pod"
    RESTING = "the node rests after an UnexpectedAdmissionError"
    UNNAMED_LOSS = "a card has died, and the device plugin has not said which"
    SHORT = "not enough idle {}"
    CARDS_BUSY = "not enough room on the node's cards"
    DEVICES_BUSY = "the devices that would do are taken"
    DOUBT = "a pod whose card is unknown could collide"
    HELD = "the room is held for pods that are ahead"
    PLANNED_ELSEWHERE = "room is held for the pod on another node"
    PASSED_OVER = "kube-scheduler does not offer the node"
    VICTIMS_LEAVING = "waiting for preempted pods to leave"
    RESERVED = "no node has room for the pod yet, and what comes free is reserved for it"
    OTHER_SCHEDULER = "gangs of scheduler {} are not planned: it is not in --scheduler-name"
    NO_GROUP = "there is no PodGroup {}, and the pod has no kube-berth.io/min-member"
    NO_NATIVE_GROUP = "waiting for its group: {}"
    BAD_GROUP = "the PodGroup is invalid: {}"
    BAD_OWNER = "its job asks for what Berth cannot honour: {}"
    NO_DOMAIN = "its required topology has no domain: {}"
    AWAITS_GROUP = "waiting for Volcano's controller to give the pod a group"
    AWAITS_JOB = "{} goes first, and its pods are still being made"
    AWAITS_OWNER = "waiting for its {}, which Berth has not seen yet"
    NO_OWNER = 'it says kube-berth.io/gang: "true", but Berth cannot read {}, which has the size'
    GANG_INCOMPLETE = "too few pods of gang {} exist"
    GANG_WAITING = "waiting until all of gang {} can start"
    GANG_SCATTERED = "gang {} did not assemble"
    MIN_RESOURCES = "the PodGroup's minResources needs more {} than its queue has left"
    CLUSTER_TOO_SMALL = "the PodGroup's minResources needs more {} than the whole cluster has"
    CLUSTER_TOO_FULL = "the PodGroup's minResources needs more {} than is idle, or could be taken back"
    NO_QUEUE = "there is no queue {}"
    BAD_QUEUE = "the queue is invalid: {}"
    QUEUE_FORBIDDEN = "this namespace may not use queue {}"
    OVER_MAX_PRIORITY = "over maxPriority: its priority is {}"
    OVER_MAX_TIME_LIMIT = "over maxTimeLimit: its time limit is {}"
    SET_ASIDE = "planning it failed, so it is set aside for a while; `berth doctor` has the error"
    QUEUE_CLOSED = "closed queue {} starts no pods"
    GROUP_CAP = "podGroupNumber is reached in queue {}"
    OVER_CAPABILITY = "over capability: {}"
    GUARANTEED = "the idle {} is guaranteed to other queues"
    QUOTA_HELD = "the idle {} is kept for another group's minResources"
    BINDING_DENIED = "backing off, because {}"
    OVER_SHARE = "pods that are not preemptable already have the queue's share of {}"

    @property
    def code(self) -> str:
        """As metrics and explanations spell it, which must not change."""
        return "too_firm" if self is Reason.OVER_SHARE else self.name.lower()


_FORMS = {reason: reason.value.partition("{}") for reason in Reason}
_EVICTION_CAN_HELP = frozenset(
    {Reason.SHORT, Reason.CARDS_BUSY, Reason.DOUBT, Reason.HELD, Reason.VICTIMS_LEAVING, Reason.RESERVED}
    | {Reason.ANTI_AFFINITY, Reason.REPELLED, Reason.SKEW, Reason.SPREAD_HELD, Reason.HOST_PORT}
    | {Reason.AFFINITY_HELD, Reason.DEVICES_BUSY}
)


class Refusal(NamedTuple):
    reason: Reason
    subject: str = ""
    # For a queue's limits.
    resource: str = ""
    queue: str = ""  # whose limit it is
    pool: str | None = None
    is_lasting: bool = False  # it would be over the limit even if the queue ran nothing else

    @property
    def resolvable(self) -> bool:
        return self.reason in _EVICTION_CAN_HELP

    @property
    def text(self) -> str:
        return self.reason.value.format(self.subject)

    @property
    def message(self) -> str:
        return SIGNATURE + self.text


def reason_of(message: str) -> Reason:
    text = message.removeprefix(SIGNATURE)
    matching = (
        reason for reason, (head, _, tail) in _FORMS.items() if text.startswith(head) and text.endswith(tail)
    )
    return max(matching, key=lambda reason: len(reason.value))


@lru_cache(maxsize=1024)
def lacks_resources(condition: str | None) -> bool:
    """Whether a PodScheduled=False message says that the scheduler itself found some node too full."""
    return any(mark in (condition or "") for mark in ("Insufficient ", "Too many pods"))


def names_unjudged_rule(condition: object) -> bool:
    return any(mark in str(condition).lower() for mark in ("volume", "all claims"))


def names_volume_limit(condition: str | None) -> bool:
    """A node that lacks the volume's driver can attach none."""
    text = condition or ""
    return "exceed max volume count" in text or "CSI driver is not installed" in text


def names_features(condition: str | None) -> bool:
    return "required features" in (condition or "")


@lru_cache(maxsize=1024)
def names_rule_between_pods(condition: str | None) -> bool:
    marks = ("pod affinity", "anti-affinity rules", "pod topology spread", "free ports")
    return any(mark in (condition or "") for mark in marks)


def waits_for_room(condition: str | None) -> bool:
    return condition is not None and (SIGNATURE in condition or lacks_resources(condition))
