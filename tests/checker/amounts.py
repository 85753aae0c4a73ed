"""What there is, what branches use, and what plans hold for them."""

from collections import Counter
from dataclasses import replace

from tests.checker.dra_charges import charged_beside
from tests.checker.dra_objects import FABRIC_DEVICES
from tests.checker.tree import ROOT


def in_pool(state, pool):
    """As if there were no other nodes. None stands for all pools."""
    if pool is None:
        return state
    nodes = {name: node for name, node in state.nodes.items() if node.pool == pool}
    pods = {name: pod for name, pod in state.pods.items() if pod.may_have_room_held or pod.node in nodes}
    return replace(state, nodes=nodes, pods=pods)


def total(pods):
    amounts = Counter()
    for pod in pods:
        for name, amount in pod.charge.items():
            amounts[name] += amount
    return amounts


def charged(state, branch):
    """The pods that count against a branch."""
    pods = filter(state.is_charged, state.pods.values())
    return [pod for pod in pods if branch == ROOT or state.tree.contains(branch, pod.queue)]


def held_pods(state, plans):
    def held(plan):
        places = (place for place in plan.places if place.node in state.nodes)
        return [state.pods[p.pod]._replace(node=p.node, cards=p.cards, devices=p.devices) for p in places]

    return [pod for plan in plans for pod in charged_beside(state, held(plan))]


def owner(state, plan):
    """One pod that stands for the plan's workload."""
    return state.pods[plan.pods[0]]


def plans_of(state, branch, plans):
    return [plan for plan in plans if state.tree.contains(branch, owner(state, plan).queue)]


def still_waiting(state, plans):
    """In the middle of a step, a plan may still name a pod that has just been bound or deleted."""
    waiting = {name for name, pod in state.pods.items() if pod.may_have_room_held}
    for plan in plans:
        if pods := tuple(name for name in plan.pods if name in waiting):
            yield plan._replace(pods=pods, places=[place for place in plan.places if place.pod in waiting])


def held_by(state, plans):
    return sum((Counter(plan.quota) for plan in plans), total(held_pods(state, plans)))


def used(state, branch, plans=()):
    """Holds count on top of the pods that they wait for."""
    return total(charged(state, branch)) + held_by(state, plans_of(state, branch, plans))


def capacity(state):
    """Less what fillers take. A node that takes no pods counts only as far as queues still use it."""
    amounts, open_nodes = Counter(), {name for name, node in state.nodes.items() if node.takes_pods}
    for name in open_nodes:
        amounts.update(state.nodes[name].offered)
    if amounts[FABRIC_DEVICES]:  # every node reaches the same ones
        amounts[FABRIC_DEVICES] //= len(open_nodes)
    amounts -= total(p for p in state.pods.values() if p.is_filler and p.takes_room and p.node in open_nodes)
    return amounts + total(p for p in charged(state, ROOT) if p.node in state.nodes.keys() - open_nodes)
