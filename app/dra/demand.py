"""What a pod wants through its ResourceClaims. Pods whose specs are equal have equal demands."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from app.dra.choice import Choice
from app.dra.lineup import Names, names_read
from app.dra.resource_claims import Given
from app.dra.specs import Option, Spec, resource_of

BEING_EVALUATED = "its selectors are being evaluated"  # the flaw of a demand with one that is new


class Want(NamedTuple):
    """Of one ResourceClaim."""

    spec: Spec  # with each class's selectors before the request's own
    shared_as: str = ""  # its key, if other pods use it too
    given: Given | None = None  # if it is allocated already
    pays: bool = True  # the oldest bound user does; until there is one, whichever is placed first


@dataclass(frozen=True)
class DeviceDemand:
    wants: tuple[Want, ...] = ()  # in the order of the pod's ResourceClaims
    flaw: str = ""  # why it cannot be judged or met
    is_early: bool = False  # the flaw is only that something has yet to be made, or to be evaluated
    is_stock: bool = False  # kube-scheduler's own allocator has the last word
    expected: tuple[Want, ...] = ()  # while it cannot be judged: by its specs, for limits to count
    selectors: tuple[str, ...] = ()  # those whose verdicts it rests on, or waits for
    drops_choice: bool = False  # the pod chooses cards, and only kube-scheduler can tell which it would get

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.wants, self.flaw, self.is_stock, self.expected, self.selectors))

    def options(self) -> Iterator[Option]:
        """Those that have yet to be met."""
        return (option for want in self.wants if not want.given for option in want.spec.options())

    @cached_property
    def only_option(self) -> Option | None:
        """If all that it wants is some number of devices of one kind, as most pods do."""
        match self.wants:
            case [Want(Spec([[option]], ()), "", None)] if option.number and not option.is_admin:
                return option
        return None

    def with_choice(self, choice: Choice, *, has_other_cards: bool) -> "DeviceDemand":
        """For a pod whose annotations choose its cards. It may have others, from a device plugin."""
        asked = Counter[str]()
        for request in (request for want in self.wants for request in want.spec.requests):
            asked.update({option.device_class: option.number or 2 for option in request})

        def chosen(option: Option) -> Option:
            one_numa = choice.one_numa and asked[option.device_class] > 1
            return option._replace(choice=choice._replace(one_numa=one_numa))

        def chosen_in(spec: Spec) -> Spec:
            return spec._replace(requests=tuple(tuple(map(chosen, request)) for request in spec.requests))

        wants = tuple(want._replace(spec=chosen_in(want.spec)) for want in self.wants)
        is_unjudged = self.is_stock and not wants
        return replace(self, wants=wants, drops_choice=is_unjudged and not has_other_cards)

    @cached_property
    def choosy_options(self) -> tuple[Option, ...]:
        return tuple(option for want in self.wants for option in want.spec.options() if option.choice)

    @cached_property
    def readings(self) -> dict[Names, list[str]]:
        """Its selectors, by the attributes that they read."""
        found: dict[Names, list[str]] = {}
        for text in dict.fromkeys(text for option in self.options() for text in option.selectors):
            found.setdefault(names_read(text), []).append(text)
        return found

    @cached_property
    def constrained(self) -> tuple[str, ...]:
        """The attributes that its constraints compare."""
        return tuple({each.attribute: None for want in self.wants for each in want.spec.constraints})

    @cached_property
    def charge_varies(self) -> bool:
        """From node to node."""
        return any(option.number is None or "/" in option.name for option in self.options())

    @cached_property
    def shared_keys(self) -> tuple[str, ...]:
        return tuple(want.shared_as for want in self.wants if want.shared_as)

    def least_by_class(self) -> Counter[str]:
        """How many devices it needs at least, by the names that Queues use for classes."""
        amounts = Counter[str]()
        for want in (want for want in self.wants or self.expected if want.pays):
            if want.given:
                amounts.update(resource_of(result.device_class) for result in want.given.used)
                continue
            for request in want.spec.requests:
                if len({option.device_class for option in request}) == 1 and not request[0].is_admin:
                    amounts[resource_of(request[0].device_class)] += min(o.number or 1 for o in request)
        return amounts
