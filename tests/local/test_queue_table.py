"""`berth queues`, for this server's answer and for an older one's."""

import json
import re

from app.cli.queue_table import print_queues
from app.lab.batch_objects import a_job, a_queue
from app.lab.objects import GPU, whole_node
from tests.e2e.programs import run_berth

NEWER = {"parent", "pools", "deserved", "reclaimAnyPriority", "minRuntime", "yieldAfter", "movable"}


def rows(table):
    return [" ".join(re.sub("[█░#.]{10}", "", line).split()) for line in table.splitlines()[1:]]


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
    shown = run_berth("queues", "--snapshot", tmp_path / "cluster.json", "--pool-label=model").stdout
    assert rows(shown) == [
        "default Open 1 0 0 0",
        f"lab Open 1 2 1 0 H100 {GPU} 8/8 8 -",
        f"│ L4 {GPU} 1/1 4 under -",
        f"│ (all) {GPU} 9/9 - 12",
        f"├─ a Open 1 2 0 0 H100 {GPU} 8/4 4 over -",
        f"│ L4 {GPU} 1/1 4 under -",
        f"└─ b Open 1 0 1 0 H100 {GPU} 0/4 4 under -",
    ]


def test_an_older_servers_answer_is_a_flat_list(served, capsys):
    (team,) = (queue for queue in served.get("/api/queues") if queue["name"] == "team")
    older = {key: value for key, value in team.items() if key not in NEWER}
    print_queues([older | {"allocated": {GPU: 1}, "share": {GPU: 2}}])
    assert rows(capsys.readouterr().out) == [f"team Open 2 0 2 0 (all) {GPU} 1/2 - -"]


def test_cpu_and_memory_are_spelled_as_people_do(served, capsys):
    (team,) = (queue for queue in served.get("/api/queues") if queue["name"] == "team")
    amounts = {
        "allocated": {"cpu": 2000, "memory": 8 * 2**30},
        "share": {"cpu": 21333.333, "memory": 2**38 / 3},
        "capability": {"cpu": 500, "memory": 10**9},
    }
    print_queues([team | amounts | {"pools": [], "waiting": {}}])
    assert rows(capsys.readouterr().out) == [
        "team Open 2 0 2 0 (all) cpu 2/21.33 - 500m",
        "(all) memory 8Gi/85.33Gi - 953.67Mi",
    ]
