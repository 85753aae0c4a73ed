"""Whether pods fit on nodes, by trying every way."""

from itertools import combinations

from app.lab.objects import VGPU_NUMBER


def broken_rule(pod, node):
    """In kube-scheduler's words."""
    if node.cordoned:
        return "node(s) were unschedulable"
    if untolerated := node.taints - pod.tolerations:
        return f"node(s) had untolerated taint {{{min(untolerated)}: }}"
    if not pod.selector.items() <= node.labels.items():
        return "node(s) didn't match Pod's node affinity/selector"
    return None


def lacking(pod, node, tenants):
    """The resources of which the node's total is too small. A deficit in any other blocks nobody."""
    return [
        name
        for name, amount in pod.request.items()
        if amount + sum(tenant.request.get(name, 0) for tenant in tenants) > node.allocatable.get(name, 0)
    ]


def cards_with_room(pod, node, tenants):
    def has_room(card, slots, memory):
        sharers = [tenant.card_memory for tenant in tenants if card in tenant.cards]
        return len(sharers) < slots and sum(sharers) + pod.card_memory <= memory

    return [card for card, size in node.cards.items() if has_room(card, *size)]


def places_on(pod, node, tenants):
    """The pod on this node, once for each set of cards that it could have there."""
    if broken_rule(pod, node) or lacking(pod, node, tenants):
        return []
    card_sets = combinations(cards_with_room(pod, node, tenants), pod.request.get(VGPU_NUMBER, 0))
    return [pod._replace(node=node.name, cards=cards) for cards in card_sets]


def tenants_by_node(state, held=()):
    tenants = {name: [] for name in state.nodes}
    for pod in (*state.pods.values(), *held):
        if pod.takes_room and pod.node in tenants:
            tenants[pod.node].append(pod)
    return tenants


def arrange(state, pods, held=()):
    """Some way to place all of `pods` beside the bound and the `held` ones, or None."""

    def search(pods, tenants):
        if not pods:
            return []
        for name, node in state.nodes.items():
            for placed in places_on(pods[0], node, tenants[name]):
                rest = search(pods[1:], tenants | {name: [*tenants[name], placed]})
                if rest is not None:
                    return [placed, *rest]
        return None

    return search(pods, tenants_by_node(state, held))
