"""On more than 100 nodes, the real kube-scheduler offers Berth a sample."""

from collections import Counter
from random import Random

import pytest

from app.builders.batch_objects import a_gang, a_job
from app.builders.objects import running_vgpu_pod, scheduling_message, vgpu_node, vgpu_pod, whole_node
from app.lab.programs import minor_version
from app.lab.topology_objects import HOST, preferring, spread
from tests.e2e.nominations import bound_nodes, following, run_backlog
from tests.unit.racks import RACK, noted, running, sized_pod, term

NODES = 300
SOFT = "preferredDuringSchedulingIgnoredDuringExecution"


@pytest.fixture
def history(cluster):
    yield from following(cluster)


def reasons(history, pods):
    versions = (each for pod in pods for each in list(history.versions[pod["metadata"]["name"]]))
    return {c.get("reason") for each in versions for c in each["status"].get("conditions", ())} - {None}


def test_plain_pods_need_no_nomination_and_choosy_ones_get_their_nodes(stage, history):
    stage.cluster.create_all(whole_node(f"node-{n:03}", labels={RACK: f"r{n // 4}"}) for n in range(NODES))
    stage.settle()
    plain = run_backlog(stage, history, a_job("plain", 48, sized_pod), all_nodes=False)
    assert history.nominated() == set()
    assert len(set(plain.values())) <= 24  # the stock scheduler takes 48, and six would do

    unused = [name for n in range(NODES) if (name := f"node-{n:03}") not in plain.values()]
    liked, cached = unused[40], unused[-40]
    stage.add(running("cache", cached, cards=1, labels={"app": "cache"}))
    near_cache = {"podAffinity": {SOFT: [{"weight": 1, "podAffinityTerm": term(HOST, "cache")}]}}
    choosy = [
        *a_job("node", 4, sized_pod, affinity=preferring(HOST, {liked: 1})),
        *a_job("near", 4, sized_pod, affinity=near_cache),
    ]
    nodes = bound_nodes(history, stage.cluster.create_all(choosy))
    assert list(nodes.values()) == [liked] * 4 + [cached] * 4
    assert reasons(history, choosy) == {"SchedulerError"}

    gang = stage.cluster.create_all(noted(a_gang("gang", 4, sized_pod, cards=8)))
    assert len({int(node[-3:]) // 4 for node in bound_nodes(history, gang).values()}) == 1


def test_pods_whose_only_free_card_is_not_sampled_never_look_unschedulable(stage, history):
    """To the scheduler every node has room, since it knows nothing of a card's memory."""
    names = [f"node-{n:03}" for n in range(NODES // 2)]
    stage.cluster.create_all(vgpu_node(name, cards=1) for name in names)
    full = (running_vgpu_pod(f"on-{name}", node=name, card=0, memory=16_000) for name in names[1:])
    stage.cluster.create_all(full)
    stage.settle()
    pods = stage.cluster.create_all(a_job("p", 6, vgpu_pod, memory=2000))
    assert set(bound_nodes(history, pods).values()) == {names[0]}
    assert reasons(history, pods) == {"SchedulerError"}
    assert "not enough idle" in stage.refuse(vgpu_pod("large", memory=8000))


def test_a_pod_that_fits_nowhere_comes_to_rest_although_no_two_samples_are_alike(stage, history):
    taint = [{"key": "other", "effect": "NoSchedule"}]
    tainted = Random(0).sample(range(NODES), NODES // 3)
    stage.cluster.create_all(
        vgpu_node(f"node-{n:03}", cards=1, taints=taint * (n in tainted)) for n in range(NODES)
    )
    stage.settle()
    message = stage.refuse(vgpu_pod("huge", memory=10**6))
    assert f"{NODES - len(tainted)} berth: " in message
    for n in range(5):  # each moves the scheduler's next sample on, and gives it time to try the other again
        bound_nodes(history, [stage.cluster.create(vgpu_pod(f"p-{n}", memory=1000))])
    if minor_version(stage.lab.programs) >= 32:  # earlier ones add their own reasons, but do not try again
        assert {scheduling_message(each) for each in history.versions["huge"][1:]} == {message}
    assert len(history.versions["huge"]) <= 2 + 5


def test_pods_with_a_hard_spread_never_look_unschedulable_while_they_are_nominated_ahead(stage, history):
    stage.cluster.create_all(vgpu_node(f"node-{n:03}", labels={RACK: f"r{n % 3}"}) for n in range(NODES))
    stage.settle()
    web = {"labels": {"app": "web"}, "topologySpreadConstraints": spread(RACK, {"app": "web"})}
    pods = [vgpu_pod(f"web-{n:02}", memory=2000, **web) for n in range(30)]
    nodes = run_backlog(stage, history, pods, all_nodes=True)
    assert Counter(int(node[-3:]) % 3 for node in nodes.values()) == {0: 10, 1: 10, 2: 10}
    assert "Unschedulable" not in reasons(history, pods)
