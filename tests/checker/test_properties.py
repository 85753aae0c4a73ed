"""Each property passes Berth on a small history, and catches a fault that is put in on purpose."""

import pytest

from app.lab.objects import GPU
from tests.checker import saboteurs
from tests.checker.check import judge, replay_unobserved, replay_with_other_hash_seed
from tests.checker.shrink import shrink
from tests.checker.simulation import play

WAIT = {"do": "wait"}


def history(*events, **settings):
    return {"settings": settings, "events": list(events)}


def node(name="n", **fields):
    return {"do": "node", "name": name, **fields}


def queue(name="a", **spec):
    return {"do": "queue", "name": name, **spec}


def job(name, size=1, pod=None, **fields):
    return {"do": "job", "name": name, "pods": [pod or {"gpus": 1}] * size, **fields}


def preemption(**low):
    return history(node(), job("low", 2, **low), WAIT, job("high", priority=1))


def two_groups(*events, **fields):
    return history(node(), *events, *(job(name, gang="volcano", **fields) for name in ("g", "h")))


CAPPED = history(node(), queue(capability={GPU: 1}), job("j", 2, queue="a"))
FOUR_NODES = history(*map(node, "klmn"), job("j", 8))

CASES = [
    ("SeesLargerCards", history(node(cards=2), job("j", 3, {"share": 10_000})), "safety", "overbooked"),
    ("IgnoresLimits", CAPPED, "safety", "capability"),
    ("IgnoresLimits", history(node(), queue(guarantee={GPU: 1}), job("j", 2)), "safety", "guarantees"),
    ("IgnoresLimits", history(node(), queue(), job("j", 2, preemptable=False)), "safety", "share"),
    ("IgnoresLimits", history(node(), queue(closed=True), job("j", queue="a")), "safety", "closed"),
    ("IgnoresLimits", two_groups(queue(podGroupNumber=1), queue="a"), "safety", "podGroupNumber"),
    ("IgnoresLimits", two_groups(min_resources={GPU: 3}), "safety", "minResources"),
    ("IgnoresLimits", preemption(preemptable=False), "safety", "not preemptable"),
    ("IgnoresBudgets", preemption(min_available=2), "safety", "budget"),
    ("IgnoresGangs", history(node(), job("g", 3, gang="label")), "safety", "starts short"),
    ("IgnoresGangs", preemption(gang="label"), "safety", "the rest of its gang"),
    ("WakesNobody", history(*CAPPED["events"], WAIT, queue()), "progress", "waits beside free room"),
    ("TakesEveryVictim", preemption(), "thrift", "could be spared"),
    ("ForgetsThePreemptor", preemption(), "thrift", "in vain"),
    ("EvictsForEver", history(node(), job("j", replaces="at once")), "termination", "do not end"),
    ("RefusesTheFirstBind", history(node(), job("j")), "agreement", "bind refuses"),
    ("ExplainsTheOpposite", history(node(), job("j")), "agreement", "explain refuses"),
    (
        "ExplainsTheOpposite",
        history(node(), job("g", 1, gang="label", minimum=2)),
        "agreement",
        "filter refuses",
    ),
    ("LeaksAHold", preemption(), "liveness", "without a plan"),
    (
        "NeverReserves",
        history(node(gpus=4), job("j", 4), WAIT, job("g", 2, {"gpus": 2}, gang="label"), stream=True),
        "liveness",
        "starves",
    ),
]


@pytest.mark.parametrize(
    ("saboteur", "case", "name", "words"), CASES, ids=[f"{case[0]}-{case[3]}" for case in CASES]
)
def test_a_property_catches_its_fault(saboteur, case, name, words):
    def caught(log):
        return [fault for fault in judge(log) if fault.property == name and words in fault.text]

    assert not caught(play(case))
    assert caught(play(case, driver=getattr(saboteurs, saboteur)))


def test_determinism_catches_a_decision_that_depends_on_who_looked():
    assert not replay_unobserved(FOUR_NODES, play(FOUR_NODES))
    swayed = saboteurs.IsSwayedByLooks
    assert replay_unobserved(FOUR_NODES, play(FOUR_NODES, driver=swayed), swayed)


def test_determinism_catches_a_decision_that_depends_on_the_hash_seed():
    # Eight pods on eight nodes agree by chance less than once in a million runs.
    case, unordered = history(*map(node, "klmnopqr"), job("j", 8)), saboteurs.IteratesOverASet
    assert replay_with_other_hash_seed([case], [play(case)]) == [[]]
    assert replay_with_other_hash_seed([case], [play(case, driver=unordered)], unordered) != [[]]


def test_a_failure_shrinks_to_its_cause():
    def starts_short(case):
        return any("starts short" in f.text for f in judge(play(case, driver=saboteurs.IgnoresGangs)))

    gang = job("g", 4, {"gpus": 2, "cpu": 1}, gang="label", priority=2, queue="a")
    large = history(
        node(gpus=4, zone="y"), queue(weight=2), job("j"), WAIT, gang, {"do": "restart"}, hasty=True
    )
    assert shrink(large, starts_short) == history(
        node(), {"do": "job", "name": "g", "pods": [{}, {}], "gang": "label"}
    )
