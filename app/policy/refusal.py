"""Why a pod does not go on a node.

The scheduler writes these messages into the pod's status, and a changed status requeues the pod.
So no message holds a clock, a count, or anything else that moves while the pod waits.
"""

from enum import Enum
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
    NOT_OFFERED = "the node does not offer {}"
    OTHER_PLUGIN = "the node's device plugin does not serve {}"
    PLUGIN_PROBLEM = "the node's cards cannot be read"
    NODE_TOO_SMALL = "the node has too little {} in all"
    NO_SUCH_CARDS = "too few cards are healthy, supported, selected and large enough"
    STUCK = "the device plugin has not served pod {}"
    SHORT = "not enough idle {}"
    CARDS_BUSY = "not enough room on the node's cards"
    DOUBT = "a pod whose card is unknown could collide"
    HELD = "the room is held for pods that are ahead"
    PLANNED_ELSEWHERE = "room is held for the pod on another node"


_EVICTION_CAN_HELP = frozenset({Reason.SHORT, Reason.CARDS_BUSY, Reason.DOUBT, Reason.HELD})


class Refusal(NamedTuple):
    reason: Reason
    subject: str = ""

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
    matching = (reason for reason in Reason if text.startswith(reason.value.partition("{")[0]))
    return max(matching, key=lambda reason: len(reason.value))


def waits_for_room(condition: str | None) -> bool:
    """Whether a PodScheduled=False message says that we refused the pod, or that resources are short."""
    return any(mark in (condition or "") for mark in (SIGNATURE, "Insufficient ", "Too many pods"))
