"""Limits, backfill, windows and the two orders: Berth passes, and faults that are put in are caught."""

import pytest

from tests.checker import time_saboteurs as saboteurs
from tests.checker.check import check_seeds, judge
from tests.checker.generator import FIRST_WITH_TIME
from tests.checker.saboteurs import ignoring
from tests.checker.simulation import play
from tests.checker.test_properties import WAIT, event, history, job, node, queue
from tests.checker.time_saboteurs import misreading, taking_limit

WHOLE = {"gpus": 2}
DAY = 86_400


def wait(seconds):
    return {"do": "wait", "seconds": seconds}


def behind(limit, *events, **running):
    """A pod with that limit has the only node."""
    return history(node(), job("old", 1, WHOLE, limit=limit, **running), WAIT, *events)


def beside_a_reservation(**small):
    """One GPU is idle, and the other is taken for ten minutes."""
    tenant, large = job("old", limit="10m"), job("large", 1, WHOLE)
    return history(node(), tenant, WAIT, large, wait(8), job("small", **small))


def before_a_window(starts_in, *events, lasts=DAY):
    return history(node(), event("window", "n", starts_in=starts_in, lasts=lasts), *events)


def rivals(first, second, *queues, apart=2, **running):
    """For the only GPU, which comes free when both have waited."""
    waiting = first, wait(apart), second, wait(2)
    return history(node(gpus=1), *queues, job("old", **running), WAIT, *waiting, event("delete_job", "old"))


SHORTEST = queue("default", shortestFirst=True)
SIBLINGS = queue("p", usageHalfLife="1h"), queue(parent="p"), queue("b", parent="p")
TWO_TEAMS = history(
    node(),
    queue(deserved={"nvidia.com/gpu": 2}),
    job("old", 1, WHOLE, queue="a", limit="3s"),
    WAIT,
    job("new", 1, WHOLE),
)
TWO_LONG_JOBS = behind("3s", job("new", 1, WHOLE, limit="3s"), replaces="when gone")
SLOW_ELSEWHERE = before_a_window(
    200,
    node("m"),
    job("slow", 1, WHOLE | {"host": "m"}, grace=600),
    WAIT,
    job("gang", 2, WHOLE, gang="label", limit="1m", priority=1),
)
SLOW_TO_MOVE = history(
    *map(node, "mn"),
    job("small", 4, movable=True, preemptable=True, grace=600, replaces="when gone"),
    WAIT,
    *(event("succeed", name) for name in ("small-1", "small-3")),
    *(event("window", name, starts_in=200) for name in "mn"),
    job("large", 1, WHOLE, limit="1m"),
)

CASES = {
    "a default": (
        ignoring("defaultTimeLimit"),
        history(node(), queue(defaultTimeLimit="1h", maxTimeLimit="2h"), job("j", queue="a")),
        "the wrong limit",
    ),
    "a maximum": (
        ignoring("maxTimeLimit"),
        history(node(), queue(maxTimeLimit="1h"), job("j", queue="a", kueue_limit="3601")),
        "against a queue's maxTimeLimit",
    ),
    "a bad limit": (taking_limit("j", 60), history(node(), job("j", limit="soon")), "limit that is invalid"),
    "ended early": (taking_limit("old", 3), behind("1h", job("new")), "not past its time limit"),
    "never ended": (taking_limit("old", 3600), behind("3s", job("new")), "waits for overdue pods"),
    "never ended for a reservation": (taking_limit("old", 3600), TWO_TEAMS, "waits for overdue pods"),
    "ended with no reservation": (saboteurs.ReservesNothing, TWO_TEAMS, "has no reservation"),
    "ended for a lower priority": (
        misreading("old", spec={"priority": 0}),
        behind("3s", job("new"), priority=1),
        "as overdue, for a lower priority",
    ),
    "ended for its sibling": (
        misreading("j", metadata={"ownerReferences": []}),
        history(node(), job("j", 3, limit="3s")),
        "of its own controller",
    ),
    "ended in turn": (saboteurs.ForgetsWhoWasEnded, TWO_LONG_JOBS, "was ended so itself"),
    "no backfill": (
        taking_limit("small", 3600),
        beside_a_reservation(limit="5m"),
        "kept out of reserved room",
    ),
    "a long backfill": (taking_limit("small", 60), beside_a_reservation(limit="11m"), "could put off"),
    "a backfill that nobody could end": (
        saboteurs.TrustsEveryLimit,
        beside_a_reservation(limit="5m", preemptable=False),
        "could put off",
    ),
    "a limit that reaches into a window": (
        saboteurs.IgnoresWindows,
        before_a_window(600, job("short", limit="9m"), job("long", limit="11m")),
        "runs into a window: long",
    ),
    "no limit before a window": (
        saboteurs.IgnoresWindows,
        before_a_window(DAY - 60, job("j")),
        "runs into a window",
    ),
    "an eviction before a window": (
        saboteurs.IgnoresWindows,
        before_a_window(
            100, job("low", 2, preemptable=True, grace=60), WAIT, job("j", limit="1m", priority=1)
        ),
        "a place that a window closes",
    ),
    "a slow victim on another node": (
        saboteurs.IgnoresWindows,
        SLOW_ELSEWHERE,
        "a place that a window closes",
    ),
    "a move before a window": (saboteurs.IgnoresWindows, SLOW_TO_MOVE, "a place that a window closes"),
    "a reservation before a window": (
        saboteurs.IgnoresWindows,
        before_a_window(DAY + 15, job("old"), WAIT, job("large", 1, WHOLE)),
        "a window has closed",
    ),
    "the end of a window": (
        saboteurs.KeepsWindowsForEver,
        before_a_window(-5, job("j"), lasts=20),
        "beside free room",
    ),
    "a shorter job": (
        ignoring("shortestFirst"),
        rivals(job("long", limit="1h"), job("short", limit="5m"), SHORTEST),
        "that is much shorter",
    ),
    "an older job": (
        taking_limit("later", 60),
        rivals(job("first", limit="5m"), job("later", limit="5m"), SHORTEST),
        "no younger and no larger",
    ),
    "a long job": (
        misreading("long", metadata={"creationTimestamp": "2027-01-22T00:00:00Z"}),
        rivals(job("long"), job("short", limit="5m"), SHORTEST, apart=7 * DAY + 60),
        "a week longer",
    ),
    "a namespace's past": (
        ignoring("usageHalfLife"),
        rivals(job("again"), job("new", namespace="other"), queue("default", usageHalfLife="1h")),
        "whose namespace has used less",
    ),
    "a queue's past": (
        ignoring("usageHalfLife"),
        rivals(job("again", queue="a"), job("new", queue="b", never_preempts=True), *SIBLINGS, queue="a"),
        "whose queue has used less",
    ),
}


@pytest.mark.parametrize(("saboteur", "case", "words"), CASES.values(), ids=CASES)
def test_berth_passes_where_a_fault_is_caught(saboteur, case, words):
    assert not judge(play(case))
    assert [fault.text for fault in judge(play(case, driver=saboteur)) if words in fault.text]


def test_generated_histories():
    seeds = (1002, 1010, 1015, 1018, 1032, 1036, 1064, 1090, 1113, 1118, 10122)
    faults, seen = check_seeds([FIRST_WITH_TIME + n for n in seeds])
    assert not faults
    assert {name.removeprefix("time: ") for name in seen} >= {
        "a start with its queue's limit",
        "a refusal for maxTimeLimit",
        "the kubelet ends a pod",
        "an overdue pod goes for its own queue",
        "an overdue pod goes for a reservation",
        "an overdue gang goes",
        "an overdue service goes",
        "a start of a job that was ended",
        "a backfill by its limit",
        "a start with a limit before a window",
        "an eviction before a window",
        "a start after a window",
        "room goes to a job that is much shorter",
        "room goes to a job that is no younger and no larger",
        "room goes to a job whose namespace has used less",
        "room goes to a job whose queue has used less",
    }
