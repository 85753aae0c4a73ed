"""`berth queues`: every queue's quota, and the resource that holds it up."""

import json
import re

import pytest

from app.builders.batch_objects import PREEMPTABLE, a_gang, a_job, a_queue
from app.builders.objects import GPU, HAMI_MEMORY, a_pod, hami_node, whole_node
from app.cli.queue_table import print_queues
from app.report.findings import findings
from app.report.queues import queue_reports
from app.report.quotas import with_quota
from tests.local.commands import call_berth
from tests.unit.world import World


def rows(table):
    return [" ".join(re.sub("[█░#.]{10}", "", line).split()) for line in table.splitlines()[1:]]


def job(name, size, *, cards=1, cpu=1, memory="1Gi", build=a_job, **pod):
    limits = {"cpu": cpu, "memory": memory} | ({GPU: cards} if cards else {})
    return build(name, size, a_pod, limits=limits, queue=name, **pod)


@pytest.fixture
def table(capsys):
    def table(*objects):
        scheduler = World(*objects).run().scheduler
        teams = [report for report in queue_reports(scheduler) if report["name"] != "default"]
        print_queues([with_quota(scheduler, report) for report in teams])
        return rows(capsys.readouterr().out)

    return table


def test_the_tree_shows_each_pool_and_who_is_over_or_under(tmp_path):
    objects = [
        whole_node("x", labels={"model": "H100"}),
        whole_node("y", labels={"model": "L4"}),
        a_queue("lab", capability={GPU: 12}),
        *(a_queue(name, parent="lab") for name in "ab"),
        *a_job("a", 1, cards=8, queue="a", node="x"),
        *a_job("small", 1, queue="a", node="y"),
        *a_job("b", 1, cards=4, queue="b", nodeSelector={"model": "H100"}),
    ]
    (tmp_path / "cluster.json").write_text(json.dumps({"kind": "List", "items": objects}))
    shown = call_berth("queues", "--snapshot", tmp_path / "cluster.json", "--pool-label=model").stdout
    assert rows(shown) == [
        f"default Open 1 0 0 0 H100 {GPU} 0/0 4 -",
        f"L4 {GPU} 0/0 4 -",
        f"lab Open 1 2 1 0 H100 {GPU} 8/8 8 short -",
        f"│ L4 {GPU} 1/1 4 under -",
        f"│ (all) {GPU} 9/9 - short 12",
        f"├─ a Open 1 2 0 0 H100 {GPU} 8/4 4 over -",
        f"│ L4 {GPU} 1/1 4 under -",
        f"└─ b Open 1 0 1 0 H100 {GPU} 0/4 4 under -",
        f"L4 {GPU} 0/0 2 -",
        f"(all) {GPU} 0/4 - short -",
    ]


def test_an_overall_deserved_is_the_entitlement_over_all_pools(capsys):
    nodes = (whole_node(name, labels={"model": name}) for name in "xy")
    pods = *a_job("a", 1, cards=8, queue="q", node="x"), *a_job("b", 1, cards=4, queue="q", node="y")
    scheduler = World(*nodes, a_queue("q", deserved={GPU: 10}), *pods, pool_labels=("model",)).scheduler
    print_queues([with_quota(scheduler, each) for each in queue_reports(scheduler) if each["name"] == "q"])
    *table, note = rows(capsys.readouterr().out)
    assert table == [
        f"q Open 1 2 0 0 x {GPU} 8/8 6 over -",
        f"y {GPU} 4/4 2 over -",
        f"(all) {GPU} 12/12 10 over 10",
    ]
    assert note.startswith("DESERVED in (all) counts over all pools.")


def test_an_idle_cluster_shows_what_is_written_and_what_each_queue_would_get(table):
    llm = a_queue("llm", deserved={GPU: 12}, guarantee={GPU: 2}, capability={GPU: 14, "memory": "512Gi"})
    assert table(*map(whole_node, "xy"), llm, a_queue("vision")) == [
        f"llm Open 1 0 0 0 default {GPU} 0/2 12 12 2 14",
        "default memory 0/0 - - - 512Gi",
        f"vision Open 1 0 0 0 default {GPU} 0/0 14 - - -",
    ]


def test_a_limit_on_cpu_is_short_also_for_the_queues_below_it(table):
    queues = a_queue("dept", capability={"cpu": "2500m"}), a_queue("team", parent="dept")
    assert table(whole_node("x"), *queues, *job("team", 4)) == [
        f"dept Open 1 2 2 0 default {GPU} 2/4 8 under -",
        "│ default cpu 2/2.5 2.5 under, short 2.5",
        f"└─ team Open 1 2 2 0 default {GPU} 2/4 8 under -",
        "default cpu 2/2.5 2.5 under, short -",
    ]


def test_memory_gets_a_row_when_the_entitlement_to_it_holds_the_queue_up(table):
    node = whole_node("x")
    node["status"]["allocatable"]["memory"] = "64Gi"
    work = *job("a", 3, memory="16Gi"), *job("b", 2, memory="16Gi")
    assert table(node, a_queue("a"), a_queue("b"), *work) == [
        f"a Open 1 2 1 0 default {GPU} 2/3 4 under",
        "default memory 32Gi/32Gi 32Gi short",
        f"b Open 1 2 0 0 default {GPU} 2/2 4 under",
    ]


def test_cpu_gets_a_row_when_pods_that_are_not_preemptable_may_have_no_more(table):
    work = job("a", 2, cpu=5, build=a_gang, annotations={PREEMPTABLE: "false"})
    assert table(whole_node("x", cpu=16), a_queue("a"), *work)[1:] == ["default cpu 0/10 16 under, short"]


def test_the_cpu_of_a_queue_that_deserves_devices_is_no_borrowing(table):
    queues = a_queue("a", deserved={GPU: 4}), a_queue("b", deserved={GPU: 4})
    work = *job("a", 4, cpu=3, node="x"), *job("b", 5)
    assert table(whole_node("x", cpu=16), *queues, *work) == [
        f"a Open 1 4 0 0 default {GPU} 4/4 4 4",
        f"b Open 1 4 1 0 default {GPU} 4/4 4 short 4",
    ]


def test_a_queue_without_devices_shows_cpu_and_memory_as_people_spell_them(table):
    work = job("a", 2, cards=0, cpu="250m", memory="1500Mi")
    node = whole_node("x", cpu=16)
    node["status"]["allocatable"]["memory"] = "64Gi"
    assert table(node, a_queue("a", capability={"memory": 10**10}), *work) == [
        "a Open 1 2 0 0 default cpu 500m/500m 16 under -",
        "default memory 2.93Gi/2.93Gi 9.31Gi under 9.31Gi",
    ]


@pytest.mark.parametrize(("card", "piece"), [(24_000, 8_000), (16_000, 5_333)], ids=["exact", "a hair less"])
def test_six_thirds_of_a_card_are_two(table, card, piece):
    pods = a_job("a", 6, a_pod, limits={GPU: 1, HAMI_MEMORY: piece, "cpu": 1, "memory": "1Gi"}, queue="a")
    shown = table(hami_node("x", cards=2, card_memory=card), a_queue("a", deserved={GPU: 2}), *pods)
    assert shown == [f"a Open 1 6 0 0 default {GPU} 2/2 2 2"]


@pytest.mark.parametrize(
    ("deserved", "cordoned", "others", "message", "fix"),
    [
        (8, True, 0, f"16 {GPU}, and only 8 of the cluster's 16 can be shared: y is cordoned", "Uncordon"),
        (9, True, 0, f"18 {GPU}, and the cluster has 16", "Lower"),
        (8, False, 1, f"16 {GPU}, and only 15 of the cluster's 16 can be shared: other schedulers'", "Hand"),
    ],
    ids=["a cordon", "too much is promised", "another scheduler's pod"],
)
def test_quotas_beyond_the_cluster_are_one_finding_with_its_cause(deserved, cordoned, others, message, fix):
    x, y = map(whole_node, "xy")
    y["spec"] = {"unschedulable": cordoned}
    queues = [a_queue(name, deserved={GPU: deserved}) for name in "ab"]
    world = World(x, y, *queues, *job("other", others, node="x", scheduler="default-scheduler"))
    (found,) = filter(None, findings(world.scheduler))
    assert found["message"].startswith(f"the queues deserve {message}")
    assert found["fix"].startswith(fix)
