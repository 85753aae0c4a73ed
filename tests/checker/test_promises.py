"""Each promise passes Berth on a small history, and catches a fault that is put in on purpose."""

import pytest

from tests.checker import promise_saboteurs as saboteurs
from tests.checker.check import judge
from tests.checker.log import Note
from tests.checker.promise_saboteurs import sparing
from tests.checker.saboteurs import assuming, ignoring
from tests.checker.simulation import play
from tests.checker.test_properties import WAIT, event, history, job, node, preemption, queue
from tests.checker.test_queues import ONE, TWO, reclaim

WHOLE = {"gpus": 2}
TOO_LARGE = history(node(), job("j", 1, {"gpus": 3}))


def two_borrowers(first, second):
    """Queue a has both nodes, and then b wants one GPU."""
    return history(node("m"), node(), queue(), queue("b"), first, WAIT, second, WAIT, job("k", queue="b"))


def protected(**fields):
    """The borrower may have the whole node, even with pods that are not preemptable, until b comes."""
    tenant = job("j", 2, queue="a", **fields)
    return history(node(), queue(deserved=TWO), tenant, WAIT, queue(), queue("b"), job("k", queue="b"))


def beside_a_service(*others):
    service = job("web", pod={"gpus": 1, "host": "n"}, service="ReplicaSet")
    return history(node(), service, WAIT, *others, job("large", 1, WHOLE))


SMALL_OR_LARGE = two_borrowers(job("large", 1, WHOLE, queue="a"), job("small", 2, queue="a"))
QUICK_OR_SLOW = two_borrowers(job("slow", 2, queue="a", grace=600), job("quick", 2, queue="a", grace=1))
LOW_OR_MIDDLE = history(
    node(gpus=4),
    job("low", 2),
    job("middle", 2, priority=1),
    WAIT,
    job("high", 2, gang="label", priority=2),
)
DEPARTMENT_AT_ITS_QUOTA = history(
    node(),
    queue("p", deserved=TWO),
    queue(parent="p"),
    queue("b"),
    job("j", 2, queue="a"),
    WAIT,
    job("k", queue="b"),
)
VOLUME_IN_Y = history(
    node("m", zone="x"),
    node(zone="y"),
    job("low", 2, {"gpus": 1, "zone": "x"}),
    job("middle", 2, {"gpus": 1, "zone": "y"}, priority=1),
    WAIT,
    job("high", 2, gang="label", priority=2, volume_in="y"),
)
FILLED = history(node(), event("filler", "f", node="n", gpus=2), job("j"))

CASES = [
    (assuming(reclaimable=False), reclaim(), "waits beside borrowed room"),
    (saboteurs.RespectsFillers, FILLED, "waits beside fillers"),
    (saboteurs.ExplainsVaguely, reclaim(queue(reclaimable=False)), "but for reclaimable"),
    (saboteurs.ExplainsVaguely, reclaim(priority=1), "but for priority"),
    (saboteurs.ExplainsVaguely, reclaim(queue(minRuntime="1h")), "but for minRuntime"),
    (saboteurs.ExplainsVaguely, reclaim(min_available=2), "but for PodDisruptionBudget"),
    (saboteurs.ExplainsVaguely, protected(preemptable=False), "but for preemptable"),
    (saboteurs.ExplainsVaguely, reclaim(queue(deserved=TWO), queue("b", deserved=TWO)), "but for deserved"),
    (saboteurs.ExplainsVaguely, reclaim(queue(guarantee=ONE), gang="label"), "but for guarantee"),
    (ignoring("deserved"), reclaim(queue(deserved=TWO)), "loses what it deserves: a"),
    (ignoring("deserved"), DEPARTMENT_AT_ITS_QUOTA, "loses what it deserves: p"),
    (sparing("small"), SMALL_OR_LARGE, "less harm would do: small"),
    (sparing("quick"), QUICK_OR_SLOW, "less harm would do: quick"),
    (sparing("low"), LOW_OR_MIDDLE, "a lower priority of the queue would do"),
    (saboteurs.IgnoresVolumes, VOLUME_IN_Y, "in vain"),
    (ignoring("maxGracePeriod"), reclaim(queue(maxGracePeriod="10s"), grace=60), "wrong grace period"),
    (saboteurs.TakesServicesForJobs, beside_a_service(), "waits for a service"),
    (
        saboteurs.TakesServicesForJobs,
        beside_a_service(node("m"), job("j", 2, {"gpus": 1, "host": "m"}), WAIT),
        "lies on a service",
    ),
    (saboteurs.HoldsForEver, preemption(), "never bound"),
    (saboteurs.WakesForEver, TOO_LARGE, "woken or nominated without end"),
    (saboteurs.PlansForEver, TOO_LARGE, "made and ended without end"),
    (saboteurs.NeverIdles, TOO_LARGE, "spins"),
]


@pytest.mark.parametrize(("saboteur", "case", "words"), CASES, ids=[case[2] for case in CASES])
def test_a_broken_promise_is_caught(saboteur, case, words):
    assert [fault for fault in judge(play(case, driver=saboteur)) if words in fault.text]


@pytest.mark.parametrize("case", [case[1] for case in CASES], ids=[case[2] for case in CASES])
def test_berth_keeps_the_promise(case):
    assert not judge(play(case))


def test_an_event_comes_in_the_middle_of_a_step():
    interrupted = {"do": "wait", "then": event("succeed", "j-0"), "at_pause": 2}
    log = play(history(*reclaim()["events"], interrupted))
    assert Note("in a pause", "an event") in [note for _, note in log.of(Note)]
    assert not judge(log)
