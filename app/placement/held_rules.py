"""Tallies of the held pods whose own rules a newcomer could break, which kube-scheduler would allow."""

from collections.abc import Iterable
from dataclasses import dataclass

from app.ledger.holds import HoldKind
from app.ledger.job import JobKey, job_key
from app.ledger.ledger import Ledger
from app.ledger.levels import Division, division_of
from app.model.membership import GroupKey
from app.model.pod import Pod
from app.model.pod_rules import Term
from app.model.topology import Level

_ABOUT_TO_START = (HoldKind.PREEMPTOR, HoldKind.TURN, HoldKind.GANG)


@dataclass(frozen=True)
class HeldToSpread:
    """Pods that are about to start under this spread. One more that it selects could skew it for them."""

    term: Term
    but: GroupKey | None  # a gang's own members are planned together

    def matches(self, pod: Pod, ledger: Ledger) -> bool:
        hold = ledger.holds.get(pod.uid)
        if hold is None or hold.kind not in _ABOUT_TO_START or (self.but and pod.member.group == self.but):
            return False
        return any(spread.term == self.term for spread in pod.rules.spread)

    def nodes(self, ledger: Ledger) -> Iterable[str] | None:
        return ()

    def division(self, ledger: Ledger) -> Division:
        return ledger.levels.of(Level(self.term.key))


@dataclass(frozen=True)
class HeldAsFirst:
    """Pods that are about to start as the first that this term selects. Any other would draw them away."""

    term: Term
    but: JobKey  # a job's own pods follow its first

    def matches(self, pod: Pod, ledger: Ledger) -> bool:
        hold = ledger.holds.get(pod.uid)
        if hold is None or not hold.is_first or job_key(hold.task) == self.but:
            return False
        return self.term in pod.rules.affinity

    def nodes(self, ledger: Ledger) -> Iterable[str] | None:
        return ()

    def division(self, ledger: Ledger) -> Division:
        return division_of("cluster", dict.fromkeys(ledger.levels.of(Level(self.term.key)).domain_of, ""))
