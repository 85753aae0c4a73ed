"""Whether one pod fits on one node. Every verb, the planner and explain ask here."""

from app.ledger.node_state import NodeState
from app.ledger.records import Offer, Shape
from app.ledger.room import Room
from app.placement.cards import cards_fit
from app.placement.counted import unsuited
from app.placement.dra import devices_fit, in_doubt, why_never
from app.placement.node_rules import node_rules
from app.placement.refusal import Reason, Refusal


def judge(shape: Shape, state: NodeState | None, own_uid: str = "") -> Refusal | None:
    """The whole verdict, beside the claims and the holds of other pods."""
    if state is None:
        return Refusal(Reason.UNKNOWN_NODE)
    if refusal := barred(shape, state):
        return refusal
    return lacks_room(shape, state, state.room_without({own_uid}) if own_uid in state.holds else state.room)


def could_ever_fit(shape: Shape, state: NodeState | None) -> bool:
    """Whether the pod would fit on that node if nothing else ran there."""
    return state is not None and not barred(shape, state) and not misfit(shape, state.empty)


def barred(shape: Shape, state: NodeState) -> Refusal | None:
    """What keeps the pod off this node however much room there is."""
    offer = state.offer
    if offer is None:
        return Refusal(Reason.UNKNOWN_NODE)
    return unfit_to_bind(shape, state, offer) or _breaks_rules(shape, offer)


def barred_for_good(shape: Shape, offer: Offer) -> bool:
    """The same without what passes, such as a cordon or a node that is not ready."""
    rules, node = node_rules(shape), offer.node
    is_chosen = offer.managed and rules.selector_allows(node) and rules.affinity_allows(node)
    is_closed = shape.volumes.excluding(node) or shape.rules.undeclared(node)
    return not is_chosen or rules.barred_by_lasting_taint(node) or bool(is_closed)


def unfit_to_bind(shape: Shape, state: NodeState, offer: Offer) -> Refusal | None:
    if shape.limits:
        shape = shape.on(offer)
    if shape.flaw:
        return Refusal(Reason.FLAWED_POD, shape.flaw)
    if not offer.managed:
        return Refusal(Reason.UNMANAGED_NODE)
    if offer.problem:
        return Refusal(Reason.UNREADABLE_NODE)
    if offer.withheld and (name := withheld_from(shape, offer)):
        return Refusal(Reason.UNSERVED_PLUGIN, name)
    if state.unserved and shape.wish.resources:
        return Refusal(Reason.STUCK)
    if state.rests_after and shape.wish.resources:
        return Refusal(Reason.RESTING)
    if offer.unnamed_loss and shape.wish.resources:
        return Refusal(Reason.UNNAMED_LOSS)
    return None


def withheld_from(shape: Shape, offer: Offer) -> str:
    """A resource of the pod's that the node has through a sharing plugin which Berth does not speak."""
    return next((each.resource for each in offer.withheld if each.resource in shape.request), "")


def _breaks_rules(shape: Shape, offer: Offer) -> Refusal | None:
    given, node = shape.rules, offer.node
    if node.cordoned or node.taints or given.selector.requirements or given.affinity is not None:
        rules = node_rules(shape)
        if node.cordoned and rules.barred_by_cordon(node):
            return Refusal(Reason.CORDONED)
        if node.taints and rules.barred_by_taint(node):
            return Refusal(Reason.TAINTED)
        if not rules.selector_allows(node):
            return Refusal(Reason.SELECTOR)
        if not rules.affinity_allows(node):
            return Refusal(Reason.AFFINITY)
    if given.features and given.undeclared(node):
        return Refusal(Reason.FEATURE)
    if shape.volumes.topologies and shape.volumes.excluding(node):
        return Refusal(Reason.VOLUME)
    return None


def lacks_room(shape: Shape, state: NodeState, room: Room) -> Refusal | None:
    """Tells apart what no eviction can mend, what one could, and what is only held."""
    refusal = misfit(shape, room)
    if refusal is None or not refusal.resolvable:
        return refusal
    if hopeless := misfit(shape, state.empty):
        if hopeless.reason is Reason.SHORT:
            offered = state.empty.idle.get(hopeless.subject, 0) > 0
            return Refusal(Reason.NODE_TOO_SMALL if offered else Reason.NOT_OFFERED, hopeless.subject)
        if hopeless.reason is Reason.DEVICES_BUSY and (demand := shape.on(room.offer).dra):
            return why_never(demand, state.empty)
        return Refusal(Reason.NO_SUCH_CARDS)
    return (misfit(shape, state.claimed) or Refusal(Reason.HELD)) if state.holds else refusal


def misfit(shape: Shape, room: Room) -> Refusal | None:
    """Room alone. A deficit counts only in a resource that the pod asks for."""
    if shape.limits:
        shape = shape.on(room.offer)
    offer, wish = room.offer, shape.wish
    inventory, ask = offer.inventory, None
    if wish.resources:
        if inventory is None:
            return Refusal(Reason.NOT_OFFERED, wish.resources[-1])
        ask = wish.ask_in(inventory.dialect)
        if ask is None or ask.mode != inventory.mode:
            if ask or not wish.is_counted_by(inventory):
                return Refusal(Reason.OTHER_PLUGIN, " with ".join(wish.resources))
        elif inventory.disabled:
            return Refusal(Reason.SWITCHED_OFF, inventory.dialect)
        elif inventory.problem:
            return Refusal(Reason.PLUGIN_PROBLEM)
        elif ask.flaw and ask.flaw_on(inventory):
            return Refusal(Reason.FLAWED_POD, ask.flaw)

    if inventory and wish.is_choosy and (refusal := unsuited(wish, inventory)):
        return refusal

    idle = room.idle
    for resource, amount in shape.request.items():
        if amount > idle.get(resource, 0) and resource not in offer.unchecked:
            return Refusal(Reason.SHORT, resource)

    if shape.dra and not devices_fit(shape.dra, room):
        return Refusal(Reason.DEVICES_BUSY)
    if shape.dra and offer.served and in_doubt(shape.dra, room):
        return Refusal(Reason.DOUBT)
    if ask is None or inventory is None:
        return None
    if inventory.kubelet_picks:
        return Refusal(Reason.DOUBT) if room.doubted else None
    if cards_fit(ask, inventory, room.use):
        return None
    return Refusal(
        Reason.DOUBT if room.doubted and cards_fit(ask, inventory, room.sure) else Reason.CARDS_BUSY
    )
