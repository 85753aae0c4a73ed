"""kube-scheduler offers only some nodes. Here the sample is a and b, and c is left out."""

import pytest

from app.builders.batch_objects import a_gang, a_queue
from app.builders.objects import whole_node
from app.lab.topology_objects import HOST, preferring, spread
from app.model.strategy import Strategy
from app.planner.scheduler import Outcome, Wake
from tests.unit.racks import RACK, racks, running, sized_pod, term
from tests.unit.world import World

SAMPLE = ["a", "b"]
SOFT = "preferredDuringSchedulingIgnoredDuringExecution"
FULL = [running("on-a", "a"), running("on-b", "b")]


def cluster(*objects, **settings):
    return World(*map(whole_node, "abc"), *objects, **settings)


def offer(world, name="p", nodes=SAMPLE):
    """The nodes that pass, or None for a miss."""
    result = world.scheduler.filter_sample(world.task(name), nodes, world.now)
    world.step()
    return result and result.passed


def nominated(world, name="p"):
    return world.task(name).pod.waiting.nominated


def soft(kind, app="cache"):
    return {kind: {SOFT: [{"weight": 1, "podAffinityTerm": term(HOST, app)}]}}


CACHE = running("cache", "c", cards=1, labels={"app": "cache"})
SOFT_TAINT = [{"key": "spot", "effect": "PreferNoSchedule"}]


@pytest.mark.parametrize(
    ("objects", "spec", "settings"),
    [
        pytest.param(FULL, {}, {}, id="no sampled node has room"),
        pytest.param(FULL, {}, {"nominate": False}, id="the same with --no-nominate"),
        pytest.param([], {"affinity": preferring(HOST, {"c": 1})}, {}, id="it prefers that node"),
        pytest.param([CACHE], {"affinity": soft("podAffinity")}, {}, id="it prefers a pod there"),
        pytest.param([CACHE], {}, {"node_policy": Strategy.BINPACK}, id="binpack means the fullest"),
        pytest.param([whole_node("c", cards=1)], {}, {}, id="the sample has no node of the best make"),
        pytest.param([whole_node(n, taints=SOFT_TAINT) for n in "ab"], {}, {}, id="the others are tainted"),
    ],
)
def test_a_miss_nominates_the_pod_for_its_node(objects, spec, settings):
    world = cluster(*objects, sized_pod("p", **spec), **settings)
    assert offer(world) is None
    assert (nominated(world), world.scheduler.misses) == ("c", 1)
    assert world.scheduler.filter(world.task("p"), ["c"], world.now).passed == ["c"]


@pytest.mark.parametrize(
    ("objects", "spec", "passed"),
    [
        pytest.param([running("on-b", "b", 1), CACHE], {}, ["b"], id="one packs as well"),
        pytest.param([CACHE], {"affinity": soft("podAntiAffinity")}, SAMPLE, id="the scheduler is to score"),
        pytest.param([], {"affinity": preferring(HOST, {"b": 1, "c": 1})}, SAMPLE, id="one is liked as well"),
        pytest.param([*FULL, running("on-c", "c")], {}, [], id="it fits nowhere"),
        pytest.param(FULL, {"nodeSelector": {HOST: "a"}}, [], id="it may not run on the other"),
        pytest.param([a_queue("default", capability={"cpu": 1})], {}, [], id="its queue is full"),
    ],
)
def test_a_sample_that_will_do_costs_no_write(objects, spec, passed):
    world = cluster(*objects, sized_pod("p", **spec))
    assert sorted(offer(world)) == passed
    assert (nominated(world), world.scheduler.misses) == ("", 0)


@pytest.mark.parametrize(("sampled", "misses"), [(3, True), (20, False)])
def test_an_empty_node_is_broken_into_only_if_there_are_plenty(sampled, misses):
    empty = [f"n{at}" for at in range(sampled)]
    world = World(*map(whole_node, [*empty, "c"]), CACHE, sized_pod("whole", 8), sized_pod("p"))
    assert (offer(world, nodes=empty) is None) == misses


def test_a_whole_rack_is_not_broken_into_while_another_has_room():
    world = World(*racks(a=20, b=2), running("first", "b0"), sized_pod("p"), topology_labels=(RACK,))
    assert offer(world, nodes=[f"a{at}" for at in range(20)]) is None
    assert nominated(world) == "b1"


@pytest.mark.parametrize(("objects", "is_ahead"), [(FULL, True), ([], False)], ids=["misses", "hits"])
def test_a_backlog_is_nominated_ahead_only_while_samples_often_miss(objects, is_ahead):
    world = cluster(*objects, whole_node("c", cards=16), *(sized_pod(f"p{at:02}") for at in range(12)))
    for at in range(8):
        offer(world, f"p{at:02}")
    assert bool(nominated(world, "p11")) == is_ahead


def test_a_nomination_that_the_scheduler_clears_with_the_error_is_made_again():
    world = cluster(*FULL, sized_pod("p"))
    offer(world)
    error = {"type": "PodScheduled", "status": "False", "reason": "SchedulerError"}
    world.pods["p"]["status"] = {"conditions": [error]}
    world.changed("p")
    world.step()
    assert nominated(world) == "c"


def test_the_room_is_kept_while_the_pod_waits_behind_a_backlog():
    world = cluster(*FULL, sized_pod("p"))
    offer(world)
    world.now += 20
    world.step()
    assert nominated(world) == "c"


@pytest.mark.parametrize(("objects", "last"), [(FULL, []), ([], SAMPLE)], ids=["refused", "it settles"])
def test_a_pod_is_not_sent_back_for_ever_for_a_node_that_the_scheduler_refuses(objects, last):
    world = cluster(*objects, sized_pod("p", affinity=preferring(HOST, {"c": 1})))
    assert [offer(world), offer(world), sorted(offer(world))] == [None, None, last]
    assert nominated(world) == ""


def test_one_miss_nominates_a_whole_gang():
    world = cluster(*FULL, *a_gang("g", 3, sized_pod), nominate=False)
    assert offer(world, "g-0") is None
    assert {nominated(world, f"g-{at}") for at in range(3)} == {"c"}


def test_without_the_right_to_nominate_a_pod_takes_the_best_of_the_sample():
    world = cluster(sized_pod("p", affinity=preferring(HOST, {"c": 1})))
    assert world.scheduler.filter_sample(world.task("p"), SAMPLE, world.now) is None
    (wake,) = [effect for effect in world.scheduler.step(world.now) if isinstance(effect, Wake)]
    world.scheduler.done(wake, Outcome("forbidden", denied=True), world.now)
    assert sorted(offer(world)) == SAMPLE


def test_a_pod_with_a_rule_that_berth_cannot_judge_is_asked_about_until_a_sample_has_its_victim():
    high = [running(f"on-{node}", node, priority=100) for node in "ab"]
    world = cluster(*high, running("low", "c"), sized_pod("p", priority=9, fromTheFuture=True))
    world.refuse("p", "berth: no room")

    def is_woken_after(nodes):
        world.scheduler.filter_sample(world.task("p"), nodes, world.now)
        return any(isinstance(effect, Wake) for effect in world.scheduler.step(world.now))

    assert is_woken_after(SAMPLE)
    assert world.orders() == []
    world.scheduler.filter_sample(world.task("p"), ["b", "c"], world.now)
    world.scheduler.filter_sample(world.task("p"), SAMPLE, world.now)
    world.now += 3
    assert [victim.task.uid for order in world.orders() for victim in order.victims] == ["low"]


@pytest.mark.parametrize(
    ("objects", "cause"),
    [
        ([*FULL, running("on-c", "c")], "not enough idle"),
        ([a_queue("default", capability={"cpu": 1})], "over"),
    ],
    ids=["no room", "no quota"],
)
def test_a_refusal_is_the_same_for_every_sample(objects, cause):
    """Each other message would make the scheduler try the pod again."""
    world = cluster(*objects, whole_node("d", taints=[{"key": "t", "effect": "NoSchedule"}]), sized_pod("p"))
    first, second = (
        world.scheduler.filter_sample(world.task("p"), s, world.now) for s in (SAMPLE, ["b", "c"])
    )
    messages = first.failed | first.hopeless
    assert first == second and sorted(messages) == ["a", "b", "c", "d"]
    assert cause in messages["c"]


def test_a_node_that_the_scheduler_keeps_refusing_is_said_to_be_so():
    world = cluster(*FULL, sized_pod("p"))
    assert [offer(world), offer(world)] == [None, None]
    result = world.scheduler.filter_sample(world.task("p"), SAMPLE, world.now)
    assert result.hopeless == {"c": "berth: kube-scheduler does not offer the node"}


def test_a_pod_in_hand_is_not_refused_for_a_spread_that_only_holds_would_skew():
    web = {"labels": {"app": "web"}, "topologySpreadConstraints": spread(RACK, {"app": "web"})}
    world = World(*racks(a=2, b=1), running("full", "a0"), running("on-b", "b0", 1, labels={"app": "web"}))
    world.add(*(sized_pod(name, **web) for name in "pqr"))
    assert [offer(world, name, ["a0"]) for name in "pq"] == [None, None]
    assert {hold.task.node for hold in world.ledger.holds.values()} == {"a1"}
    # The scheduler sees a pod in rack b and none in a, so it offers only a.
    assert world.scheduler.filter(world.task("r"), ["a0", "a1"], world.now).passed == ["a1"]
    assert list(world.ledger.holds) == ["r"]
