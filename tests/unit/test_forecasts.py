"""When a waiting pod is told that it will start, and when it is told that nobody knows."""

import random

import pytest

from app.builders.batch_objects import a_gang, a_job, a_queue
from app.builders.objects import GPU, a_pod, vgpu_node, vgpu_pod, whole_node, whole_pod
from app.model.maintenance import MAINTENANCE
from app.model.past import PastRun
from app.model.pod import GATE
from app.model.scalars import read_time, write_time
from app.model.time_limit import TIME_LIMIT
from app.planner.forecast import estimate
from app.planner.scheduler import Start, Verdict, finish
from app.report.causes import cause_of
from app.report.jobs import explain_job
from app.report.listings import Scope, gangs, waiting_line
from app.report.node_survey import NodePage
from app.report.window import Window
from tests.unit.jobs_and_services import a_service
from tests.unit.world import START, World

HOUR = 3600
CPU = {"cpu": 40, "memory": "1Gi"}


def job(name, cards=8, hours=0, size=1, build=a_job, notes=None, **pod):
    limit = {TIME_LIMIT: f"{hours}h"} if hours else {}
    asked = pod.pop("limits", {GPU: cards, "cpu": 1, "memory": "1Gi"})
    return build(name, size, a_pod, limits=asked, annotations=limit | (notes or {}), **pod)


def gang(name, size, cards=8, hours=0, **pod):
    return job(name, cards, hours, size, a_gang, **pod)


def share(name, memory, hours=0):
    return a_job(name, 1, vgpu_pod, memory=memory, annotations={TIME_LIMIT: f"{hours}h"} if hours else {})


def on(pool):
    return {"nodeSelector": {"pool": pool}}


def window(start, end):
    node = whole_node("n")
    times = (write_time(START + hours * HOUR) for hours in (start, end))
    node["metadata"]["annotations"][MAINTENANCE] = "/".join(times)
    return node


def played(*stages, **settings):
    """Each stage comes to rest before the next is made."""
    world = World(**settings)
    for objects in stages:
        world.add(*objects).run(1)
    return world


def hours(world, pod="p-0"):
    start = world.explain(pod)["start"]
    return tuple((read_time(start[key]) - world.now) / HOUR for key in ("expected", "latest"))


def remember(world, lengths, limit=0, queue="default"):
    runs = [PastRun(f"old{n}", "default", queue, n, n + length, limit) for n, length in enumerate(lengths)]
    finish(world.scheduler.recall(runs, ()))
    return world


ONE, TWO = [whole_node("n")], [whole_node("n"), whole_node("m")]
POOLS = [whole_node(name, labels={"pool": name}) for name in "ab"]
CAPPED = a_queue("q", capability={GPU: 8})
TEAMS = [a_queue(name, deserved={GPU: 8}) for name in "ab"]

BY_LIMITS = {
    "it follows the job in its way": (1, [*ONE, *job("r", 8, 1)], job("p")),
    "it takes the first node to come free": (2, [*TWO, *job("r", 8, 5), *job("s", 8, 2)], job("p")),
    "idle cards on two nodes are no whole node": (
        3,
        [*TWO, *job("r", 5, 3), *job("s", 5, 4)],
        job("p", 4),
    ),
    "those ahead run first": (6, [*ONE, *job("r", 8, 1)], [*job("w", 8, 2), *job("x", 8, 3), *job("p")]),
    "a higher priority goes first": (
        1,
        [*ONE, *job("r", 8, 1, priority=9)],
        [*job("w", 8, 2), *job("p", priority=5)],
    ),
    "a higher priority evicts once the rest of the node is free": (
        1,
        [*ONE, *job("r", 4, 1, priority=9), *job("low", 4, 50)],
        job("p", priority=5),
    ),
    "a queue reclaims once it is within what it deserves": (
        1,
        [*TWO, *TEAMS, *job("r", 4, 1, queue="a"), *job("s", 4, 50, size=3, queue="b")],
        job("p", queue="a"),
    ),
    "the queue that has least goes first": (
        1,
        [*TWO, *TEAMS, *job("r", 8, 1, queue="a"), *job("s", 8, 9, queue="b")],
        [*job("w", 8, 5, queue="b"), *job("p", queue="a")],
    ),
    "under shortestFirst a short job passes": (
        1,
        [*ONE, a_queue("default", shortestFirst=True), *job("r", 8, 1)],
        [*job("w", 8, 9), *job("p", 8, 2)],
    ),
    "the pods of two jobs take turns": (
        1,
        [*ONE, *job("r", 8, 1)],
        [*job("w", 1, 9, size=20), *job("p", 1, 9, size=20)],
    ),
    "only its own pool counts": (
        5,
        [*POOLS, *job("r", 8, 1, **on("a")), *job("s", 8, 5, **on("b"))],
        job("p", **on("b")),
    ),
    "a gang waits for all its nodes": (5, [*TWO, *job("r", 8, 1), *job("s", 8, 5)], gang("p", 2)),
    "small jobs do not starve a large one": (
        2,
        [*ONE, *job("r", 4, 1), *job("s", 4, 2)],
        [*job("p"), *job("w", 4, 9, size=4)],
    ),
    "a short job fills the gap before a reservation": (
        1,
        [*ONE, *job("r", 4, 1), *job("s", 4, 5)],
        [*job("w", 8, 9), *job("p", 4, 2)],
    ),
    "a gang that can never start keeps no room": (
        1,
        [*TWO, *a_service("web", 1, whole_pod, cards=8), *job("r", 4, 1), *job("s", 4, 9)],
        [*gang("w", 2), *job("p", 4)],
    ),
    "a pod without devices waits for CPU": (2, [*ONE, *job("r", hours=2, limits=CPU)], job("p", limits=CPU)),
    "the memory of two cards is not pooled": (
        3,
        [vgpu_node("n"), *share("r", 9000, 3), *share("s", 9000, 5), *share("t", 2000, 1)],
        share("p", 10_000),
    ),
    "a capability holds it up beside an idle node": (
        2,
        [*TWO, CAPPED, *job("r", 8, 2, queue="q")],
        job("p", queue="q"),
    ),
    "so it does at the gate": (
        5,
        [*TWO, CAPPED, *job("r", 8, 2, queue="q")],
        [pod for name in "wp" for pod in job(name, 8, 3, queue="q", schedulingGates=[{"name": GATE}])],
    ),
    "a podGroupNumber holds up a gang": (
        2,
        [*TWO, a_queue("q", podGroupNumber=1), *gang("r", 2, 1, 2, queue="q")],
        gang("p", 2, 1, queue="q"),
    ),
    "another queue's guarantee stays idle": (
        4,
        [*TWO, a_queue("g", guarantee={GPU: 8}), *job("r", 4, 4, size=2), *job("c", hours=1, limits=CPU)],
        job("p"),
    ),
    "a job that would reach into a window starts after it": (
        6,
        [window(2, 6), *job("r", 8, 1)],
        job("p", 8, 3),
    ),
    "one that ends in time starts before it": (1, [window(5, 6), *job("r", 8, 1)], job("p", 8, 3)),
    "a notebook gives way at its limit": (
        2,
        [*ONE, *a_service("r", 1, whole_pod, cards=8, annotations={TIME_LIMIT: "2h"})],
        job("p"),
    ),
}


@pytest.mark.parametrize("rule", BY_LIMITS)
def test_with_no_past_the_limits_tell(rule):
    wait, running, waiting = BY_LIMITS[rule]
    world = played(running, waiting)
    assert "p-0" not in world.bound
    expected, latest = hours(world)
    assert expected == pytest.approx(wait, abs=0.02) and wait < latest < 2 * wait


UNKNOWN = {
    "services": ("services or other schedulers' pods", [*ONE, *a_service("web", 8, whole_pod)], job("p")),
    "another scheduler": ("other schedulers' pods", [*ONE, *job("r", node="n", scheduler="other")], job("p")),
    "no limit and no past": ("too few jobs have ended", [*ONE, *job("r")], job("p")),
    "a pod that is too large": ("even if nothing else ran", ONE, job("p", 9)),
    "a gang that is too large": ("even if nothing else ran", ONE, gang("p", 2)),
    "too much for its queue": ("more than its queue may ever have", [*TWO, CAPPED], gang("p", 2, queue="q")),
    "a closed queue": ("closed queue q", [*ONE, a_queue("q", closed=True)], job("p", queue="q")),
    "an incomplete gang": ("too few pods of its gang", ONE, gang("p", 3, 1)[:2]),
    "another's gate": ("another controller's", ONE, job("p", schedulingGates=[{"name": "example.com/x"}])),
}


@pytest.mark.parametrize("cause", UNKNOWN)
def test_where_berth_cannot_know_it_says_why(cause):
    words, running, waiting = UNKNOWN[cause]
    found = played(running, waiting).explain("p-0")
    assert found["start"] is None and words in found["forecast"]
    assert "Berth cannot say when it will start" in found["summary"] and words in found["summary"]


def test_a_rule_between_pods_gives_no_time_where_room_is_not_the_trouble():
    term = {"labelSelector": {"matchLabels": {"a": "b"}}, "topologyKey": "pool"}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    running = [POOLS[0], *job("r", 1, 9, labels={"a": "b"}), *job("s", 1, 1)]
    assert "rules between pods" in played(running, job("p", 1, affinity=apart)).explain("p-0")["forecast"]


def test_an_overdue_job_of_another_queue_promises_nothing():
    world = played([whole_node("n", cards=1), a_queue("a", reclaimable=False), *job("r", 1, 1, queue="a")])
    world.add(*job("p", 1)).run(HOUR / 2)
    assert hours(world)[0] == pytest.approx(0.5, abs=0.02)
    assert world.run(HOUR).explain("p-0")["start"] is None


def test_a_pod_whose_victims_are_leaving_starts_when_they_have_gone():
    world = played([*ONE, *job("r", terminationGracePeriodSeconds=300)])
    world.linger = True
    posted = world.explain(job("p", priority=5)[0])
    assert read_time(posted["start"]["expected"]) == pytest.approx(world.now + 300, abs=1)
    world.add(*job("p", priority=5)).run()
    start = finish(world.scheduler.ask.forecasts.of(world.task("p-0")))
    assert (
        world.evicted == ["r-0"]
        and world.now <= start.expected <= world.now + 300
        and start.latest > world.now
    )


def test_a_posted_pod_goes_to_the_back_of_the_line_and_changes_no_forecast():
    world = played([*ONE, *job("r", 8, 1)], job("w", 8, 2))
    assert hours(world, job("p")[0])[0] == pytest.approx(3, abs=0.02)
    assert hours(world, "w-0")[0] == pytest.approx(1, abs=0.02)


def test_a_posted_pod_with_the_gate_is_not_held_up_by_that():
    (gated,) = job("p", schedulingGates=[{"name": GATE}])
    assert hours(played(ONE), gated)[0] == pytest.approx(0, abs=0.01)


def test_a_denied_binding_is_not_blamed_on_services():
    world = played(ONE)
    world.denied.add("p")
    assert "backing off" in world.add(*job("p")).run().explain("p-0")["forecast"]


def test_a_pod_that_fits_starts_now_and_one_that_runs_has_no_forecast():
    world = played([*TWO, *job("r")])
    assert (
        hours(world, job("p")[0])[0] == pytest.approx(0, abs=0.01) and world.explain("r-0")["start"] is None
    )


def test_a_forecast_follows_the_cluster_at_once():
    world = played([*ONE, *job("r", 8, 1)], [*job("w", 8, 2), *job("p")])
    assert "expected to start in about 3 hours, at 2027-01-15T11:00:0" in world.explain("p-0")["summary"]
    assert "in about 60 minutes" in world.delete("w-0").run().explain("p-0")["summary"]


def test_a_job_and_the_lists_have_the_forecast():
    world = played([*TWO, *job("r", 8, 1, size=2)], gang("p", 2))
    scheduler, every = world.scheduler, Window((), 0, 10)
    answer, one = finish(
        explain_job(scheduler, "job", "default/p", [*map(world.task, ("p-0", "p-1"))], NodePage())
    )
    (row,) = finish(waiting_line(scheduler, every, Scope(), search=False))["items"]
    (group,) = finish(gangs(scheduler, every, world.now, search=False))["items"]
    assert answer["start"] == one["start"] == row["start"] == group["start"] == world.explain("p-1")["start"]
    assert "in about 60 minutes" in row["forecast"] and answer["summary"].count(row["forecast"]) == 1


def test_a_moving_forecast_is_no_new_cause_for_an_event():
    world = played([*ONE, *job("r", 1, 1, size=8)], [*job("w", 8, 2), *job("p", 1)])
    before = cause_of(world.scheduler, world.task("p-0")), world.explain("p-0")["start"]
    world.delete("w-0").run()
    assert cause_of(world.scheduler, world.task("p-0")) == before[0]
    assert world.explain("p-0")["start"] != before[1]


@pytest.mark.parametrize(
    ("limit", "lengths", "queue", "wait"),
    [
        pytest.param(0, [HOUR] * 30, "default", 1, id="as long as the queue's past jobs"),
        pytest.param(0, [HOUR] * 30, "other", 1, id="or else other queues'"),
        pytest.param(8, [2 * HOUR] * 30, "default", 2, id="as long as those with the same limit"),
        pytest.param(4, [2 * HOUR] * 30, "default", 1, id="or else the same part of its limit"),
        pytest.param(8, [60] * 5, "default", 8, id="a few short runs do not outweigh a limit"),
    ],
)
def test_the_past_tells_how_long_a_job_runs(limit, lengths, queue, wait):
    world = played([*ONE, a_queue("other"), *job("r", 8, limit)], job("p"))
    expected, latest = hours(remember(world, lengths, 8 * HOUR if limit else 0, queue))
    assert expected == pytest.approx(wait, rel=0.05) and latest > wait


def test_a_job_that_has_outlasted_all_others_is_expected_to_go_on():
    world = remember(played([*ONE, *job("r")], job("p")), [60] * 30).run(10 * HOUR)
    assert 1 < hours(world)[0] < 20


@pytest.mark.parametrize("limit", [0, 1], ids=["without a limit", "with one"])
def test_many_jobs_that_have_far_outlasted_all_others_promise_no_sooner_start_than_one(limit):
    def wait(*running):
        world = played([*TWO, *running], job("p", 1))
        return hours(remember(world, [10] * 10, limit * HOUR).run(600))[0]

    alone = wait(*gang("r", 2, hours=limit))
    assert alone > 3 / 60
    assert wait(*job("r", 1, limit, size=16)) == pytest.approx(alone, rel=0.01)


def test_the_first_forecast_is_judged_at_the_start():
    world = played([*ONE, *job("r", 8, 1)], [*job("p", 8, 10), *job("q", 8, 1), *job("s"), *job("gone")])
    hours(world)
    for ended, after in (("gone-0", 0), ("r-0", 1), ("p-0", 1), ("q-0", 30)):
        world.now += after * HOUR
        world.delete(ended).run()
        finish(world.scheduler.ask.look())
    counts = world.scheduler.ask.forecasts.outcomes.counts
    assert counts == {Verdict.CLOSE: 1, Verdict.EARLY: 1, Verdict.PAST_LATEST: 1}


def test_with_nothing_waiting_nothing_is_forecast():
    forecasts = played([*ONE, *job("r")]).run(HOUR).scheduler.ask.forecasts
    assert not forecasts.is_due and not list(forecasts.look())


def test_a_burst_is_forecast_unasked_only_once_a_pod_of_it_has_been_refused():
    world = played([*ONE, *job("r", 8, 1)]).add(*job("w", 8, 1, size=3))
    forecasts = world.scheduler.ask.forecasts
    assert not forecasts.is_due
    assert hours(world, "w-0")[0] == pytest.approx(1, abs=0.1)
    world.run(60)
    assert forecasts.is_due


def test_a_pod_that_joins_a_long_row_needs_no_new_forecast():
    world = played([*ONE, *job("r", 8, 1)], job("w", 8, 1, size=40))
    forecasts, last = world.scheduler.ask.forecasts, hours(world, "w-39")[0]
    world.add(*job("p", 8, 1), *job("other", 4)).run()
    assert (forecasts.at_hand(world.task("p-0")).expected - world.now) / HOUR == pytest.approx(
        last + 1, abs=0.1
    )
    assert forecasts.at_hand(world.task("other-0")) is None


def test_a_line_that_is_too_long_to_play_gets_no_time_at_its_end(monkeypatch):
    monkeypatch.setattr(estimate, "_MOST_STEPS", 30)
    world = played([*ONE, *job("r", 8, 1)], [*job("w", 8, 1, size=30), *job("p", priority=-1)])
    assert world.explain("w-0")["start"] and "too many jobs" in world.explain("p-0")["forecast"]


@pytest.mark.parametrize("seed", range(3))
def test_the_cluster_may_change_at_any_pause_and_forecasts_decide_nothing(seed):
    def history(looks):
        rng, world = random.Random(seed), played([*POOLS, *TEAMS, window(3, 5)])
        remember(world, [rng.uniform(60, HOUR) for _ in range(20)])
        forecasts, making = world.scheduler.ask.forecasts, iter(())
        for number in range(25):
            pod = {"cards": rng.choice((1, 4, 8)), "hours": rng.randrange(3), "queue": rng.choice("ab")}
            world.add(*(gang(f"j{number}", 2, **pod) if rng.random() < 0.3 else job(f"j{number}", **pod)))
            world.delete(*rng.sample(sorted(world.pods), min(rng.randrange(2), len(world.pods)))).run(600)
            for _ in range(rng.randrange(12) * looks):
                if next(making, True):
                    making = forecasts.renew()
        return world, [finish(forecasts.of(task)) for task in list(world.ledger.pending.values())]

    (watched, starts), (alone, same) = history(True), history(False)
    assert (watched.starts, watched.evicted) == (alone.starts, alone.evicted) and starts == same
    assert all(alone.now <= each.expected < each.latest for each in starts if isinstance(each, Start))
