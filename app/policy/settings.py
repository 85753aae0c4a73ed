from dataclasses import dataclass

from app.model.strategy import Strategy


@dataclass(frozen=True)
class PolicySettings:
    """Times are in seconds."""

    scheduler_names: frozenset[str] = frozenset({"berth"})
    node_policy: Strategy = Strategy.FILL
    card_policy: Strategy = Strategy.FILL
    shortlist: int = 0
    turn_timeout: float = 5
    backoff: float = 10
    handover_timeout: float = 30
    gang_timeout: float = 30
    reserve_after: float = 60
    evictions: bool = True
    eviction_backoff: float = 300
    evict_short_gangs_after: float | None = None
    reclaim_from_volcano: bool = False
    own_podless_groups: bool = False
    topology_label: str = ""
