"""Plays the operators in a `World`."""

from app.lab.operator_objects import pods_of
from tests.unit.racks import sized_pod

NODE = sized_pod("any", 8)  # a pod that takes all of a node's GPUs


def to_come(world, owner, ready=True, **progress):
    """The pods that its operator would make next. A bound pod is `ready` at once, or not yet."""
    bound = {name: world.node_objects[node] for name, node in world.bound.items()}
    pods = pods_of(owner, bound=bound, ready=bound if ready else (), **progress)
    return [pod for pod in pods if pod["metadata"]["name"] not in world.pods]


def apply(world, *owners):
    """With the pods that are made before any is bound."""
    for owner in owners:
        world.add(owner, *to_come(world, owner))
    return world.run()


def operate(world, *owners, **progress):
    """Until the operators have nothing more to make."""
    while pods := [pod for owner in owners for pod in to_come(world, owner, **progress)]:
        world.add(*pods).run()
    return world


def held(world):
    return sorted(hold.task.node for hold in world.ledger.holds.values())
