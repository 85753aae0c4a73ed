"""Node selectors that a controller has put on a pod, and that its author never wrote."""

from collections.abc import Collection
from dataclasses import replace

from app.ledger.records import Shape, Task
from app.model.selector import Requirement, Selector


def leaders_pins(task: Task, shape: Shape) -> list[Requirement]:
    """Under an exclusive topology, the operator pins each follower to the domain that its leader has."""
    topology = task.pod.member.topology
    levels = {part.label for part in topology.parts} if topology else set()
    return [each for each in shape.rules.selector.requirements if each.key in levels]


def without(shape: Shape, pins: Collection[Requirement]) -> Shape:
    selector = Selector(tuple(each for each in shape.rules.selector.requirements if each not in pins))
    return replace(shape, rules=replace(shape.rules, selector=selector)) if pins else shape
