"""What the plugins that know cards only by index have in common."""

from app.devices.cards import Card
from app.devices.dialect import PodView
from app.model.scalars import go_int
from app.model.shared import shared

MOST_CARDS = 1024


def equal_cards(count: int, total_memory: int, unhealthy: str) -> tuple[Card, ...]:
    broken = {go_int(token.strip()) for token in unhealthy.split(",")}
    size = max(total_memory, 0) // max(count, 1)
    return shared(tuple(Card(str(index), size, healthy=index not in broken) for index in range(count)))


def one_asker_flaw(view: PodView, resource: str) -> str:
    """These plugins mark the whole pod as served at their first call for it."""
    if any(resource in container.amounts for container in view.init_containers):
        return f"an init container asks for {resource}, and would use up the pod's card; ask in a regular one"
    if sum(resource in container.amounts for container in view.containers) > 1:
        return f"several containers ask for {resource}, but the plugin serves only one; ask in one container"
    return ""
