from dataclasses import dataclass

from app.model.strategy import Strategy


@dataclass(frozen=True)
class Settings:
    """Times are in seconds."""

    scheduler_names: frozenset[str] = frozenset({"berth"})
    node_policy: Strategy = Strategy.FILL
    card_policy: Strategy = Strategy.FILL
    shortlist: int = 0
    turn_timeout: float = 5
    backoff: float = 10
    handover_timeout: float = 30
    gang_timeout: float = 30
    late_members_timeout: float = 900
    reserve_after: float = 60
    stuck_after: float = 60
    nominate: bool = True
    nominate_from: int = 200  # nodes; with fewer, the patch costs more than the scheduler's look at each
    rest_from: int = 20  # pauses; after a longer round, the planner rests in proportion
    evictions: bool = True
    eviction_backoff: float = 300
    evict_short_gangs_after: float | None = None
    reclaim_from_volcano: bool = False
    own_podless_groups: bool = False
    pool_labels: tuple[str, ...] = ()  # with none, each vendor's own label on the nodes with its devices
    topology_labels: tuple[str, ...] = ()  # widest first
