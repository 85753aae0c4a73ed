"""One pod's stay on its node, and how two accounts of the same stay become one.

Times are whole seconds since 1970, as in Kubernetes' objects.
"""

from typing import NamedTuple

from app.history.endings import Ending

_LONGEST_NAME, LONGEST_WORDS = 320, 1000


class Stay(NamedTuple):
    uid: str
    namespace: str
    name: str
    node: str
    queue: str
    pool: str
    priority: int
    owner: str  # its controller, as Kind/name
    lineage: str  # what it has in common with the pods that replace it
    gang: str  # the name of its gang, if it is in one
    gang_key: str  # tells apart gangs of one name
    cpu: float  # cores
    gpus: float
    devices: str  # by resource, as JSON, so that SQL can group the pods that have the same
    limit: int
    submit: int
    start: int
    charged_since: int  # later than `start` if its devices have changed, as when it inherits a shared claim
    seen: int  # when it was last known to have those
    version: int  # a resourceVersion at which it existed
    outcome: str
    reason: str
    why: str
    evidence: int
    told_at: int | None = None  # when it was told to end
    end: int | None = None
    is_exact: bool = True  # else nobody saw it end, and `end` is the last time that it was known to run
    run: str = ""  # which the store chooses

    @property
    def ending(self) -> Ending:
        return Ending(self.outcome, self.reason, self.why, self.evidence)

    @property
    def stopped(self) -> int | None:
        """When it ceased to work, though it may have kept its devices for its grace period."""
        return min((time for time in (self.told_at, self.end) if time is not None), default=None)


class Sighting(NamedTuple):
    stay: Stay
    names: tuple[str, ...]  # all by which explain may be asked for it, as kind/name


def merged(known: Stay, news: Stay) -> Stay:
    """Hearing the same twice changes nothing, so every replica can tell all that it sees.

    Who and where stay as they were first told: a pod's standing is fixed when it is bound.
    """
    if news.evidence > known.evidence:
        known = known._replace(outcome=news.outcome, reason=news.reason, why=news.why, evidence=news.evidence)
    if known.told_at is None and news.told_at is not None:
        known = known._replace(told_at=news.told_at)
    if news.end is not None and _is_better_end(known, news.end, news.is_exact):
        known = known._replace(end=max(news.end, known.charged_since), is_exact=news.is_exact)
    if known.end is None and news.devices != known.devices and news.seen >= known.seen:
        known = known._replace(devices=news.devices, gpus=news.gpus, charged_since=news.seen, seen=news.seen)
    return known


def _is_better_end(known: Stay, end: int, is_exact: bool) -> bool:
    return known.end is None or (not known.is_exact and (is_exact or end > known.end))


def storable(text: str, longest: int = _LONGEST_NAME) -> str:
    """An annotation may hold anything, but PostgreSQL takes no NUL, and indexes no long text."""
    return text[:longest].replace("\0", "\N{REPLACEMENT CHARACTER}")
