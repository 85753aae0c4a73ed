"""Limits that a DeviceClass serves, on those nodes where no device plugin does."""

from collections.abc import Container, Mapping
from dataclasses import replace
from typing import NamedTuple

from app.dra.demand import DeviceDemand, Want
from app.dra.limit_claim import request_for
from app.dra.specs import Option, Spec
from app.model.shared import Frozen

UNSEEN = ""  # in place of a class: kube-scheduler finds devices on that node, and Berth cannot see them


class Limits(NamedTuple):
    """Those of one waiting pod that DRA serves on some node."""

    options: Frozen[Option | None]  # by resource; None if only kube-scheduler can judge the class
    is_stock: bool = False  # kube-scheduler makes and allocates the ResourceClaim
    flaw: str = ""  # it keeps the pod off such nodes, and off no other
    made: Want | None = None  # once its bind has allocated the ResourceClaim
    lends: bool = True  # see `lay_out`

    def served_by(self, classes: Mapping[str, str]) -> tuple[str, ...]:
        """`classes` are those of one node, by the resource that each serves there."""
        return tuple(
            resource
            for resource in self.options
            if resource in classes and (self.is_stock or classes[resource] != UNSEEN)
        )

    def added_to(self, own: DeviceDemand | None, served: Container[str], *, is_seen: bool) -> DeviceDemand:
        """The demand of the pod's own ResourceClaims, and last a want for those limits."""
        options = [option for resource, option in self.options.items() if resource in served]
        if own and not own.wants:  # they cannot be judged
            return own
        own = own or DeviceDemand(is_stock=self.is_stock)
        if not (self.made or (is_seen and all(options))):
            return own
        want = self.made or Want(Spec(tuple((option,) for option in options if option)))
        return replace(own, wants=(*own.wants, want))


def option_for(resource: str, number: int, device_class: str, selectors: tuple[str, ...]) -> Option:
    return Option(request_for(resource), device_class, selectors, number)
