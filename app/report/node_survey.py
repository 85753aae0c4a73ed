"""One pod on every node: where it fits, which nodes matter, and what would open them to it."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from typing_extensions import TypedDict

from app.ledger.records import Task
from app.placement.refusal import Reason, Refusal, reason_of
from app.placement.relevance import Cause, Relevance, too_large
from app.planner.scheduler import Scheduler, Search
from app.report.fixes import LOOSEN_SELECTORS, fix_for, fix_for_size, repair
from app.report.shortfall import FITS, Closeness, Examiner, Shortfall
from app.report.words import count

NEVER = "No node can run the pod: "

_MOST_HOLDERS = 10  # of one shortfall, in a paged answer
_SAID_BY_THE_NUMBERS = (Reason.SHORT, Reason.NODE_TOO_SMALL, Reason.CARDS_BUSY, Reason.DEVICES_BUSY)


class NodeVerdict(TypedDict):
    name: str
    fits: bool
    reason: str | None
    resolvable: bool  # removing pods could help
    refusal: str | None  # as kube-scheduler hears it
    message: str
    brief: str  # the part of the message that decides
    shortfalls: list[Shortfall]


class NodePage(NamedTuple):
    """Which nodes an answer lists. Its words are always about all of them."""

    limit: int | None = None
    offset: int = 0
    only_relevant: bool = False


class NodeSurvey:
    def __init__(self, scheduler: Scheduler, task: Task) -> None:
        self._ledger, self._task, self._examiner = scheduler.ledger, task, Examiner(scheduler, task)
        self.nodes: list[Closeness] = []  # the closest first
        self.fitting: list[str] = []
        self.nearest: list[Closeness] = []  # those that would do, or else those that come closest to that

    def judge(self) -> Search[None]:
        for name in [name for name, state in self._ledger.nodes.items() if state.offer]:
            self.nodes.append(self._examiner.standing(name))
            yield
        self.nodes.sort()
        self.fitting = [each.node for each in self.nodes if not each.is_refused]
        least = max(self.nodes[0].relevance, Relevance.BARRED) if self.nodes else Relevance.BARRED
        self.nearest = [each for each in self.nodes if each.is_refused and each.relevance <= least]

    def verdicts(self, nodes: Sequence[Closeness], page: NodePage, not_yet: str) -> Search[list[NodeVerdict]]:
        """`not_yet` says what stops the pod on the nodes where it fits, if anything does."""
        verdicts = []
        for each in nodes[page.offset :][: page.limit]:
            yield
            verdicts.append(self._verdict(each.node, not_yet, is_paged=page.limit is not None))
        return verdicts

    def _verdict(self, name: str, not_yet: str, *, is_paged: bool) -> NodeVerdict:
        detail = self._examiner.detail(self._ledger.nodes.get(name))
        refusal, message, brief = detail.refusal, detail.text, detail.in_brief
        if refusal is None and not_yet:
            message = f"{not_yet}; by itself it would fit{message.removeprefix(FITS)}"
        if refusal and brief and refusal.reason not in _SAID_BY_THE_NUMBERS:
            brief = f"{detail.lead}: {brief}"
        if is_paged:
            for shortfall in detail.shortfalls:
                del shortfall["holders"][_MOST_HOLDERS:]
        return {
            "name": name,
            "fits": refusal is None,
            "reason": refusal.reason.code if refusal else None,
            "resolvable": refusal is not None and refusal.resolvable,
            "refusal": refusal.text if refusal else None,
            "message": message,
            "brief": brief or message,
            "shortfalls": detail.shortfalls,
        }

    def at(self, relevance: Relevance) -> list[Closeness]:
        return [each for each in self.nearest if each.relevance is relevance]

    def refusing_with(self, text: str) -> list[str]:
        return [each.node for each in self.nearest if each.cause and each.cause.text == text]

    # In words.

    def why_never(self) -> tuple[str, str] | None:
        """What is wrong with the request itself, and its fix, for a pod that fits nowhere."""
        if flaw := self._task.shape.flaw:
            return f"{NEVER}{flaw}.", fix_for(self._ledger, self._task, Refusal(Reason.FLAWED_POD))
        if why := too_large({each.node: each.cause for each in self.nodes if each.cause}):
            excesses = (excess for each in self.nearest if each.cause for excess in each.cause.excesses)
            return f"{NEVER}{why}.", fix_for_size(excesses)
        if self.at(Relevance.UNRELATED) and (unserved := self._on_offer()):
            return unserved, fix_for(self._ledger, self._task, Refusal(Reason.NOT_OFFERED))
        return None

    def why_nowhere(self) -> str:
        if not self.nodes:
            return "Berth sees no nodes."
        return f"The pod fits on none of {count(len(self.nodes), 'node')}: {_tally(self.nearest, 5)}."

    def about_the_closest(self) -> str:
        if not self.nearest:
            return ""
        name, cause = self.nearest[0].node, self.nearest[0].cause
        detail = self._examiner.detail(self._ledger.nodes.get(name))
        assert cause
        # The node's first obstacle may hide the one that lasts. It is then news, unless numbers tell it.
        is_news = detail.lead != cause.text and not detail.shortfalls
        facts = ": ".join(filter(None, (detail.lead if is_news else "", detail.in_brief)))
        return f"On {name}: {facts}." if facts else ""

    def about_the_rest(self) -> str:
        """It goes without saying that nodes without its kind of device would not do."""
        rest = self.nodes[len(self.fitting) + len(self.nearest) :]
        rest = [each for each in rest if each.relevance is not Relevance.UNRELATED]
        return f"Other nodes would not do even if empty: {_tally(rest, 3)}." if rest else ""

    def fix(self, nodes: Sequence[Closeness]) -> str:
        """For the commonest cause on these nodes. Empty if there are none."""
        if not (ranked := _ranked(nodes)):
            return ""
        cause = ranked[0][0]
        alike = [each for each in nodes if each.cause and each.cause.text == cause.text]
        names, refusal = [each.node for each in alike], alike[0].refusal
        assert refusal
        if cause.relevance is not Relevance.FULL and refusal.text != cause.text:
            refusal = Refusal(reason_of(cause.text))  # the cause lies behind the node's first obstacle
        if cause.relevance is Relevance.BARRED and refusal.reason in (Reason.FLAWED_POD, Reason.NOT_OFFERED):
            return repair(names)  # a card is unhealthy, or the device plugin is away
        if cause.relevance is Relevance.EXCLUDED and refusal.reason is Reason.FLAWED_POD:
            return LOOSEN_SELECTORS
        return fix_for(self._ledger, self._task, refusal, names)

    def _on_offer(self) -> str:
        """For a pod that asks for GPUs by a name that no node knows."""
        shape, wish = self._task.shape, self._task.shape.wish
        offers = [state.empty.offer for state in self._ledger.managed()]
        inventories = [offer.inventory for offer in offers if offer.inventory and offer.inventory.live]
        offered = {inventory.resource for inventory in inventories}
        offered |= {each.resource for inventory in inventories for each in inventory.counted}  # MIG profiles
        served = any(
            (ask := wish.ask_in(i.dialect))
            and ask.mode == i.mode
            and not {i.resource, *(each.resource for each in i.counted)}.isdisjoint(wish.resources)
            for i in inventories
        )
        served = served or any(shape.on(offer).wish != wish for offer in offers)
        known = {name for each in offers for name in (*each.node.allocatable, *each.unchecked, *each.served)}
        unknown = [name for name in shape.request if "/" in name and name not in known]
        wanted = wish.resources if wish.resources and not served else unknown
        if not wanted or not offered:
            return ""
        return f"No node serves {' with '.join(wanted)}; GPUs are on offer as {', '.join(sorted(offered))}."


def _ranked(nodes: Sequence[Closeness]) -> list[tuple[Cause, int]]:
    """The causes that say most first, and among those the commonest."""
    counts = Counter(each.cause._replace(excesses=()) for each in nodes if each.cause)
    return sorted(counts.items(), key=lambda item: (item[0].relevance, -item[1]))


def _tally(nodes: Sequence[Closeness], most: int) -> str:
    ranked = _ranked(nodes)
    listed = [f"{cause.text} ({count(number, 'node')})" for cause, number in ranked[:most]]
    left = sum(number for _, number in ranked[most:])
    return "; ".join(listed) + (f"; other reasons ({count(left, 'node')})" if left else "")
