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
