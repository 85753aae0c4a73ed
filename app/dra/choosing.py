"""What a pod's choice of cards has against the devices that it has been given, or could be."""

from app.dra.cards import PLUGIN_RESOURCES
from app.dra.demand import DeviceDemand, Want
from app.dra.resource_claims import Given
from app.dra.stock import Stock, positions_in


def objection_to(given: Given, want: Want, stock: Stock) -> str:
    """A shared ResourceClaim may have been allocated for a pod that chose otherwise."""
    for result in given.results:
        if not ((option := want.spec.option(result.request)) and option.choice):
            continue
        if (at := stock.positions.get(result.device)) is not None:
            if what := stock.objection(option.choice, at):
                return what
        elif result.device.driver in PLUGIN_RESOURCES:
            return "cards, since its device is not listed"
    return ""


def first_objection(demand: DeviceDemand, stock: Stock) -> str:
    if demand.drops_choice:
        return "cards"
    for want in demand.wants:
        if want.given and (what := objection_to(want.given, want, stock)):
            return what
    for option in demand.options():
        for at in positions_in(stock.match(option).unwanted):
            return stock.objection(option.choice, at)
    return ""
