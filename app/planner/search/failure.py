"""Why a search did not make a workload whole."""

from typing import NamedTuple

from app.ledger.records import Task
from app.model.topology import Level
from app.placement.refusal import Refusal


class NearMiss(NamedTuple):
    domain: str
    room: int  # for so many of the set's pods
    is_shared: bool = False  # other members of its gang have taken some of the room
    would_strand: bool = False  # its Job may not begin there


class Shortage(NamedTuple):
    """No domain of a required level had room for a set of pods."""

    subgroup: str  # empty for the whole gang
    levels: tuple[Level, ...]
    wanted: int
    nearest: tuple[NearMiss, ...]  # the best domains
    is_anchored: bool  # its other pods leave it no other domain


class Failure(NamedTuple):
    placed: int  # how many of its pods had a place
    task: Task | None  # the first that had none
    refusal: Refusal | None = None  # a limit of its queue; None if room was lacking
    rule: Refusal | None = None  # the rule between pods that kept it out of room that is free
    shortages: tuple[Shortage, ...] = ()  # the widest set's first
