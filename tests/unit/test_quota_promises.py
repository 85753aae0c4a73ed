"""What a queue deserves, it gets and it keeps."""

from pathlib import Path

import pytest
import yaml

from app.builders.batch_objects import (
    PREEMPTABLE,
    VOLCANO_GROUP,
    a_job,
    a_queue,
    an_object,
    in_gang,
    in_volcano_group,
)
from app.builders.objects import GPU, a_pod, a_priority_class, hami_node, hami_pod
from app.model.pod import GATE
from app.report.findings import findings
from app.report.queues import queue_reports
from tests.unit.teams import H100, L4, POOL, budget, gang, job, jobs_of, nodes, service, team
from tests.unit.world import World

TEAMS = team("llm", 48), team("vision", 8), team("speech", 8)
DEDICATED = {"key": "dedicated", "effect": "NoSchedule"}


def test_a_quota_in_gpus_is_reclaimed_whatever_cpu_comes_with_them():
    world = World(*nodes(8), *TEAMS, *job("v", 7, queue="vision"), *job("s", 1, queue="speech")).run()
    assert world.add(*gang("llm", 6, queue="llm")).run().running == {"llm": 6, "v": 1, "s": 1}


def test_a_team_is_counted_in_what_its_department_names():
    queues = team("research", 48), a_queue("llm", parent="research"), team("vision", 16)
    world = World(*nodes(8), *queues, *job("v", 8, queue="vision")).run()
    assert world.add(*gang("llm", 6, queue="llm")).run().running == {"llm": 6, "v": 2}


def test_cpu_limits_a_queue_that_names_it():
    queues = a_queue("llm", deserved={GPU: 48, "cpu": 100}), team("vision", 16)
    world = World(*nodes(8), *queues, *job("v", 8, queue="vision")).run()
    assert world.add(*gang("llm", 6, queue="llm")).run().evicted == []
    assert "would have 576 cpu, and is entitled to 100" in world.explain("llm-0")["noReclaim"]


@pytest.mark.parametrize(("size", "starts"), [(6, True), (7, False)])
def test_pods_that_are_not_preemptable_may_have_the_gpus_that_their_queue_deserves(size, starts):
    world = World(*nodes(8), *TEAMS, *gang("llm", size, queue="llm", annotations={PREEMPTABLE: "false"}))
    assert bool(world.run().bound) == starts


def test_a_drain_costs_no_queue_that_is_within_what_it_deserves():
    world = World(*nodes(8), team("llm", 48), team("vision", 16), *gang("llm", 6, queue="llm")).run()
    world.add(*job("v", 16, gpus=1, queue="vision")).run()
    drained = world.bound["v-0"]
    world.add(world.node_objects[drained] | {"spec": {"unschedulable": True}})
    world.delete(*[name for name, node in world.bound.items() if node == drained])
    world.add(*job("again", 8, gpus=1, queue="vision")).run().run(600)
    assert (world.evicted, world.running) == ([], {"llm": 6, "v": 8})
    assert "queue llm is within its deserved 48" in world.explain("again-0")["noReclaim"]


def test_a_department_within_what_it_deserves_keeps_its_borrowing_team():
    queues = team("research", 16), team("a", 8, parent="research"), team("product", 16)
    world = World(*nodes(3), *queues, *job("a", 2, queue="a"), *job("p", 1, queue="product")).run()
    assert world.add(*job("more", 4, gpus=1, queue="product")).run().evicted == []


def test_children_that_are_promised_more_than_their_parent_are_safe_only_up_to_it():
    queues = (
        team("research", 8),
        team("a", 8, parent="research"),
        team("b", 8, parent="research"),
        team("c", 8),
    )
    world = World(*nodes(2), *queues, *job("a", 8, gpus=1, queue="a"), *job("b", 8, gpus=1, queue="b")).run()
    assert world.add(*job("c", 8, gpus=1, queue="c")).run().running == {"a": 4, "b": 4, "c": 8}


@pytest.mark.parametrize(
    "claim",
    [
        pytest.param({"guarantee": {GPU: 8}}, id="to a guarantee"),
        pytest.param({"pools": {H100: {"deserved": {GPU: 8}}}}, id="to one for that pool"),
    ],
)
def test_an_overall_deserved_yields(claim):
    world = World(*nodes(1), *nodes(1, L4, "l"), team("any", 16), *job("a", 2, queue="any")).run()
    world.add(a_queue("owner", **claim), *job("o", 1, queue="owner", nodeSelector={POOL: H100}))
    assert world.run().bound["o-0"] == "n0"


def test_a_gang_reclaims_in_each_pool_what_it_deserves_there():
    quota, rest = ({pool: {"deserved": {GPU: gpus}} for pool in (H100, L4)} for gpus in (8, 72))
    world = World(
        *nodes(10), *nodes(10, L4, "l"), a_queue("owner", pools=quota), a_queue("other", pools=rest)
    )
    world.add(*job("b", 20, queue="other")).run().add(*gang("g", 2, queue="owner")).run()
    assert sorted(world.bound[pod][0] for pod in ("g-0", "g-1")) == ["l", "n"]


@pytest.mark.parametrize(("cpu", "loses"), [(28, False), (100, True)])
def test_a_pod_that_strands_its_node_borrows_it(cpu, loses):
    world = World(*nodes(2), team("hog", 4), team("llm", 12))
    world.add(*(job(f"h{n}", 1, gpus=1, cpu=cpu, queue="hog", node=f"n{n}")[0] for n in range(2)))
    assert len(world.add(*job("llm", 1, queue="llm")).run().evicted) == loses


def test_thirds_of_a_card_add_up_to_whole_ones():
    world = World(hami_node("n", cards=4, card_memory=24_000), a_queue("a", capability={GPU: 2}))
    world.add(*a_job("p", 7, hami_pod, memory=8_000, queue="a")).run()
    assert (
        world.running,
        world.scheduler.ask.use("a").claimed[GPU] / world.scheduler.ask.capacity()[GPU],
    ) == ({"p": 6}, 0.5)


def test_a_group_has_its_priority_against_min_resources_though_its_pods_have_none():
    def group(name, size, priority_class, **spec):
        pods = [in_volcano_group(pod, name) for pod in job(name, size, gpus=1)]
        return an_object(
            VOLCANO_GROUP, name, minMember=size, queue="q", priorityClassName=priority_class, **spec
        ), *pods

    classes = a_priority_class("high", 100), a_priority_class("mid", 50)
    world = World(*nodes(2), a_queue("q", capability={GPU: 8}), *classes, *group("first", 6, "high")).run()
    assert world.add(*group("second", 1, "mid", minResources={GPU: 8})).run().running == {"first": 6}


@pytest.mark.parametrize(
    ("queue", "pod", "others", "named"),
    [
        (
            {},
            {"labels": {"app": "web"}},
            [budget("web", 0)],
            "default/b-0 of queue other is under the PodDisruptionBudget web",
        ),
        ({}, {"labels": {"app": "web"}}, [budget("web", 1)], "PodDisruptionBudget web, which allows 1"),
        (
            {},
            {"annotations": {PREEMPTABLE: "false"}},
            [],
            "default/b-0 of queue other has the annotation volcano.sh/preemptable",
        ),
        ({}, {"priority": 5}, [], "has a higher priority, and reclaimAnyPriority is off"),
        ({"minRuntime": "1h"}, {}, [], "minRuntime"),
        ({"reclaimable": False}, {}, [], "queue other is not reclaimable"),
    ],
)
def test_explain_and_doctor_name_what_protects_the_borrower(queue, pod, others, named):
    world = World(*nodes(1), team("owner", 8), team("other", 0, **queue), *others)
    world.add(*job("b", 2, gpus=4, queue="other", node="n0", **pod), *job("o", 1, queue="owner")).run()
    assert named in world.explain("o-0")["summary"]
    assert any(named in found["message"] for found in filter(None, findings(world.scheduler)))


def test_an_owner_is_not_kept_from_free_room_for_a_borrower_that_it_would_evict():
    world = World(*nodes(2), team("owner", 12), team("other", 4), *job("o", 1, gpus=4, queue="owner")).run()
    world.add(*gang("big", 2, queue="other")).run().run(61)
    assert [str(plan.phase) for plan in world.scheduler.plans()] == ["reserved"]
    assert world.add(*job("more", 1, queue="owner")).run().running == {"o": 1, "more": 1}


def test_a_job_does_not_take_back_what_it_was_evicted_for_until_quotas_change():
    world = World(*nodes(2), team("a", 8), team("b", 8), *job("a", 2, queue="a")).run()
    (victim,) = world.add(*job("b", 1, queue="b")).run().evicted
    world.add(*job("a", 3, queue="a")[2:]).delete("a-0" if victim == "a-1" else "a-1")
    world.add(*job("b2", 1, queue="b", node=next(iter({"n0", "n1"} - {world.bound["b-0"]})), priority=9))
    assert world.run().evicted == [victim]
    assert "is what this job was evicted for" in world.explain("a-2")["noReclaim"]
    assert jobs_of(world.add(team("a", 9)).run().evicted) == ["a", "b"]


def test_the_worked_table_of_the_manual_is_what_its_example_comes_to():
    root = Path(__file__).parents[2]
    objects = list(yaml.safe_load_all((root / "manifests/examples/batch/organisation.yaml").read_text()))
    world = World(*nodes(2), *nodes(1, L4, "l"), *(obj for obj in objects if obj["kind"] == "Queue"))
    world.add(*job("vision", 20, gpus=1, queue="vision")).run()
    for name, size in (("llm", 6), ("serving", 3)):
        world.add(*job(name, size, gpus=1, queue=name, nodeSelector={POOL: H100})).run()
    found = {}
    for queue in queue_reports(world.scheduler):
        for pool in (pool for pool in queue["pools"] if pool["name"] == H100):
            written = [pool[key].get(GPU, "") for key in ("deserved", "guarantee", "capability")]
            wants = pool["allocated"][GPU] + pool["waiting"].get(GPU, 0)
            cells = (pool["weight"], *written, wants, pool["entitlement"][GPU], pool["share"][GPU])
            found[queue["name"]] = list(map(str, cells))
    page = (root / "docs/concepts/queues.md").read_text()
    table = page.partition("| Entitlement | Share |")[2].partition("\n\n")[0]
    rows = [[cell.strip(" └") for cell in row.strip("|").split("|")] for row in table.splitlines()[2:]]
    assert {name: cells for name, *cells in rows} == found

    before = world.running
    world.add(*job("more", 2, gpus=1, queue="llm", nodeSelector={POOL: H100})).run()
    assert world.running == {**before, "more": 2, "vision": before["vision"] - 2}  # as the page goes on


@pytest.mark.parametrize(("scale", "gpus"), [(1, 1), (3, 8)], ids=["small pods", "large cluster"])
def test_a_gang_reclaims_from_a_sibling_and_from_another_department(scale, gpus):
    research = team("research", 48 * scale), team("llm", 32 * scale, parent="research")
    others = team("vision", 16 * scale, parent="research"), team("product", 16 * scale)
    world = World(*nodes(8 * scale), *research, *others)
    world.add(*job("p", 24 * scale // gpus, gpus=gpus, queue="product")).run()
    world.add(*job("v", 40 * scale // gpus, gpus=gpus, queue="vision")).run()
    left = 16 * scale // gpus
    assert world.add(*gang("llm", 4 * scale, queue="llm")).run().running == {
        "llm": 4 * scale,
        "p": left,
        "v": left,
    }


def test_a_gang_takes_its_own_lower_priority_and_what_another_queue_has_borrowed():
    world = World(*nodes(8), team("a", 32), team("b", 32), *job("b", 6, queue="b")).run()
    world.add(*job("low", 2, queue="a")).run()
    assert world.add(*gang("high", 4, queue="a", priority=10)).run().running == {"high": 4, "b": 4}


def test_one_dead_gpu_does_not_void_the_quota_of_a_gang_that_fills_it():
    cluster = nodes(8)
    cluster[7]["status"]["allocatable"][GPU] = "7"
    world = World(*cluster, team("llm", 32), team("vision", 16), team("speech", 16))
    world.add(*job("s", 1, gpus=1, queue="speech")).run().add(*job("v", 62, gpus=1, queue="vision")).run()
    assert world.add(*gang("llm", 4, queue="llm")).run().running == {"llm": 4, "s": 1, "v": 30}


def test_a_cordon_does_not_keep_a_protected_gang_from_what_its_queue_deserves():
    cluster = nodes(8)
    cluster[7]["spec"]["unschedulable"] = True
    world = World(*cluster, *TEAMS, *gang("llm", 6, queue="llm", annotations={PREEMPTABLE: "false"}))
    assert world.run().running == {"llm": 6}


def test_a_protected_launcher_is_counted_with_its_gang():
    protected = {"queue": "llm", "annotations": {PREEMPTABLE: "false"}}
    (launcher,) = a_job("launcher", 1, a_pod, limits={"cpu": 4}, **protected)
    members = *gang("llm", 2, minimum=3, **protected), in_gang(launcher, "llm", 3)
    world = World(*nodes(4), team("llm", 16), team("vision", 16), *members)
    assert world.run().running == {"llm": 2, "launcher": 1}


@pytest.mark.parametrize(("size", "passes"), [(8, True), (4, False)], ids=["oversize", "within its quota"])
def test_only_a_gang_that_is_larger_than_its_quota_lets_its_queues_other_work_pass(size, passes):
    protected = {"annotations": {PREEMPTABLE: "false"}}
    world = World(*nodes(8), team("a", 32), team("b", 40), *gang("b", 5, queue="b", **protected)).run()
    world.add(*gang("large", size, queue="a")).run().run(100)
    assert ("small" in world.add(*job("small", 1, queue="a")).run().running) == passes


@pytest.mark.parametrize(
    ("taints", "deserved", "was_waiting", "passes"),
    [
        pytest.param([DEDICATED], 16, False, False, id="a newcomer that is kept off some nodes waits"),
        pytest.param([], 16, False, True, id="one that can use the whole pool passes"),
        pytest.param([DEDICATED], 8, False, True, id="a reservation beyond its entitlement is passed"),
        pytest.param([DEDICATED], 16, True, True, id="a pod that waited before it was made passes"),
    ],
)
def test_a_queue_that_cannot_reach_its_share_starves_no_reservation(taints, deserved, was_waiting, passes):
    theirs = job("c", 3, queue="c", tolerations=[{"operator": "Exists"}])
    world = World(*nodes(3, prefix="c", taints=taints), team("c", 16, reclaimable=False), *theirs).run()
    world.add(*nodes(2), team("a", deserved), team("b", 8), *service(job("a", 1, queue="a"))).run()
    world.add(*job("b", 8, gpus=1, queue="b")).run()
    small = job("small", 1, gpus=1, queue="b")
    world.add(*job("large", 1, queue="a"), *small * was_waiting).run().run(100)
    assert [plan.phase for plan in world.scheduler.plans()] == ["reserved"]
    world.delete(*(f"b-{n}" for n in range(7))).add(*small * (not was_waiting)).run(1)
    assert ("small" in world.running) == passes


@pytest.mark.parametrize("gates", [[], [{"name": GATE}]], ids=["no gate", "gate"])
def test_a_gang_that_is_larger_than_its_quota_does_not_keep_a_sibling_from_its_own(gates):
    queues = team("r", 32, capability={GPU: 32}), team("a", 16, parent="r"), team("b", 16, parent="r")
    world = World(*nodes(8), *queues, team("p", 32), *job("x", 1, queue="b", schedulingGates=gates)).run()
    world.add(*gang("huge", 4, queue="a", schedulingGates=gates)).run().run(100)
    small = job("small", 1, gpus=1, queue="b", schedulingGates=gates)
    assert world.add(*small).run().running == {"x": 1, "small": 1}


def test_a_gang_that_is_deleted_and_submitted_again_starts_afresh():
    world = World(*nodes(4), team("a", 16), team("b", 16), *job("b", 4, queue="b")).run()
    world.linger = True
    world.add(*gang("g", 2, queue="a")).run().delete("g-0", "g-1").run(10)
    world.delete(*world.evicted).add(*job("again", 2, queue="b")).run().run(60)
    world.linger, members = False, gang("g", 2, queue="a")
    for pod in members:
        pod["metadata"]["name"] += "x"
    assert world.add(*members).run().running["g"] == 2


def test_an_owner_is_told_when_the_cpu_that_it_lacks_is_not_borrowed():
    etl = a_job("etl", 28, a_pod, limits={"cpu": 16})
    world = World(*nodes(4), team("llm", 32), *etl).run().add(*job("llm", 4, queue="llm")).run()
    assert world.explain("llm-3")["noReclaim"] == "no other queue is above its entitlement"


def test_a_victim_is_told_when_its_queue_borrows_by_stranding():
    world = World(*nodes(2), team("a", 8), team("b", 8), *job("b", 2, gpus=1, cpu=100, queue="b")).run()
    (victim,) = world.add(*job("a", 1, queue="a")).explain("a-0")["evicts"]
    assert "counting the devices that its pods' CPU or memory leave unusable" in str(victim)
