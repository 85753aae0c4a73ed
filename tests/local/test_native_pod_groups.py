"""A real `berth serve` with Kubernetes' own PodGroup, a mock API server, and a script as the scheduler."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from app.builders.objects import whole_node
from app.lab.dra_objects import (
    DEVICE_CLASS,
    RESOURCE_CLAIM,
    SLICE,
    TEMPLATE,
    a_resource_claim,
    a_template,
    driver_classes,
)
from app.lab.waiting import wait_until
from tests.e2e.forked_berth import ForkedBerth
from tests.lab.native_objects import (
    POD_GROUP_1_36,
    POD_GROUP_1_37,
    POD_GROUP_1_37_ALPHA,
    WORKLOAD_1_35,
    a_pod_group,
    a_workload,
)
from tests.local.api_server import ApiServer
from tests.local.commands import call_berth
from tests.unit.dra_world import node
from tests.unit.group_cycle import cycle
from tests.unit.racks import RACK, racks, running
from tests.unit.test_native_groups import ENTRY, VERSIONS, claim_of, members, replica, sharing_pod

NATIVE_KINDS = {WORKLOAD_1_35, *VERSIONS}
STATUS_WRITES = "PATCH .*/podgroups/"
INITIALLY = "PodGroupInitiallyScheduled"


def gang_of_two(kind):
    if kind == WORKLOAD_1_35:
        return [a_workload("train.v2", workers=2), *replica("g", 2)]
    return [a_pod_group("g", 2, kind=kind), *members("g", 2)]


class Cluster:
    def __init__(self, folder):
        self.api = ApiServer()
        self.api.served |= {DEVICE_CLASS, RESOURCE_CLAIM, SLICE, TEMPLATE}
        self.berth = ForkedBerth(self.api.kubeconfig(folder), folder / "berth.log", ["--stale-after=3"])
        self.berth.start()

    def serve(self, *kinds):
        self.api.served = (self.api.served - NATIVE_KINDS) | set(kinds)

    def add(self, *objects):
        self.api.add(*objects)
        for name in (obj["metadata"]["name"] for obj in objects if obj["kind"] == "Pod"):
            wait_until(partial(self._knows, name), f"Berth to see {name}")

    def wait_said(self, pod, words):
        def summary():
            return self.berth.explain(pod)["summary"]

        wait_until(lambda: words in summary(), summary)

    def wait_held(self, group, number):
        def held():
            return {each["name"]: each["held"] for each in self.berth.get("/api/podgroups")}

        wait_until(lambda: held().get(group) == number, held)

    def wait_rounds(self, number):
        """Of discovery, which is all that Berth asks at rest but for its watches."""
        before = self.api.count("GET /apis$")
        wait_until(lambda: self.api.count("GET /apis$") >= before + number, "Berth to ask again")

    def cycle(self, names, *domains):
        """Returns the error of each bind."""
        nodes, conditions = cycle(names, len(names), domains, self._choose)
        for name, message in conditions.items():
            condition = {"type": "PodScheduled", "status": "False", "message": message}
            self.api.patch("pods", name, {"status": {"conditions": [condition], "nominatedNodeName": None}})
        with ThreadPoolExecutor(len(names)) as pool:
            return list(pool.map(self.berth.bind, [self.api.get("pods", n) for n in nodes], nodes.values()))

    def conditions(self, group):
        listed = self.api.get("podgroups", group).get("status", {}).get("conditions", ())
        return {each["type"]: each for each in listed}

    def wait_condition(self, group, kind, status):
        wait_until(lambda: self.conditions(group).get(kind, {}).get("status") == status, f"{kind}={status}")
        return self.conditions(group)[kind]

    def _knows(self, name):
        return self.berth.status(f"/api/explain/default/{name}") == 200

    def _choose(self, name, nodes):
        reply = self.berth.post("/filter?dra=berth", {"Pod": self.api.get("pods", name), "NodeNames": nodes})
        refusals = {
            *(reply.get("FailedNodes") or {}).values(),
            *(reply.get("FailedAndUnresolvableNodes") or {}).values(),
        }
        return next(iter(reply["NodeNames"] or ()), None), "; ".join(sorted(refusals))


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("native"))
    yield cluster
    cluster.berth.kill()
    cluster.api.shutdown()
    assert '"level": "error"' not in cluster.berth.log(1000)


@pytest.fixture
def cluster(started):
    started.api.clear()
    wait_until(lambda: not (started.berth.nodes() or started.berth.get("/api/podgroups")), "an empty cluster")
    return started


def test_kinds_that_are_absent_share_one_request(cluster):
    cluster.serve()
    cluster.api.refused["/workloads"] = 403
    cluster.wait_rounds(2)
    cluster.api.requests.clear()
    cluster.wait_rounds(2)
    asked = {request for request in cluster.api.requests if "watch=true" not in request}
    # DeviceTaintRules come to a version that is served already, so only its own listing can show them.
    assert asked == {"GET /apis", "GET /apis/resource.k8s.io/v1"}
    assert cluster.berth.send("GET", "/readyz").data.split() == [b"ok"]


def test_berth_follows_an_upgrade_from_1_35_to_1_37(cluster):
    cluster.add(whole_node("n"), a_workload("train.v2", workers=2), *replica("r", 2))
    cluster.serve(WORKLOAD_1_35)
    cluster.wait_held("train.v2.workers.r", 2)
    assert cluster.cycle(["r-0", "r-1"], ["n"]) == ["", ""]

    cluster.add(a_pod_group("old", 1), *members("old", 1))
    cluster.wait_said("old-0", "there is no PodGroup default/old")
    cluster.serve(POD_GROUP_1_36)
    cluster.wait_said("old-0", "fits on 1 of 1")
    assert cluster.cycle(["old-0"], ["n"]) == [""]
    cluster.wait_condition("old", "PodGroupScheduled", "True")

    cluster.serve(POD_GROUP_1_37_ALPHA)
    cluster.wait_condition("old", INITIALLY, "True")
    cluster.serve(POD_GROUP_1_37_ALPHA, POD_GROUP_1_37)
    wait_until(lambda: cluster.api.count("/v1beta1/podgroups.*watch"), "a watch of the newer version")


def test_a_gang_waits_evicts_and_starts_in_one_rack_and_its_condition_follows(cluster):
    cluster.serve(POD_GROUP_1_37)
    names, domains = ["g-0", "g-1"], (["a0"], ["b0", "b1"])
    target = {"type": "DisruptionTarget", "status": "False"}
    group = a_pod_group("g", 2, within=RACK, priority=100) | {"status": {"conditions": [target]}}
    cluster.add(*racks(a=1, b=2), running("low", "b0"), group, *members("g", 2, cards=8))
    assert "rack" in cluster.wait_condition("g", INITIALLY, "False")["message"]

    assert cluster.cycle(names, *domains) == []
    wait_until(lambda: ("pods", "low") not in cluster.api.objects, "the eviction")
    wait_until(
        lambda: cluster.berth.get("/api/podgroups")[0]["message"] == "its members are being bound", "room"
    )
    assert cluster.cycle(names, *domains) == ["", ""]
    assert {cluster.api.get("pods", name)["spec"]["nodeName"] for name in names} == {"b0", "b1"}
    cluster.wait_condition("g", INITIALLY, "True")
    assert cluster.conditions("g")["DisruptionTarget"] == target


def test_berth_leaves_the_schedulers_condition_and_any_true_alone(cluster):
    cluster.serve(POD_GROUP_1_37)
    for name, status in (("refused", "False"), ("started", "True")):
        condition = {"type": INITIALLY, "status": status, "message": "pod group is unschedulable"}
        cluster.add(a_pod_group(name, 2) | {"status": {"conditions": [condition]}}, *members(name, 1))
    cluster.add(a_pod_group("podless", 2), a_pod_group("theirs", 2), *members("theirs", 1, scheduler="other"))
    cluster.add(a_pod_group("ours", 2), *members("ours", 1))
    assert "1 of 2 members exist" in cluster.wait_condition("ours", INITIALLY, "False")["message"]
    cluster.wait_rounds(2)
    assert cluster.api.count(STATUS_WRITES) == 1


def test_a_gang_starts_without_the_right_to_write_its_condition(cluster):
    cluster.serve(POD_GROUP_1_37)
    cluster.api.refused[STATUS_WRITES] = 403
    cluster.add(whole_node("n"), a_pod_group("g", 2), *members("g", 2))
    cluster.wait_held("g", 2)
    assert cluster.cycle(["g-0", "g-1"], ["n"]) == ["", ""]
    wait_until(lambda: cluster.api.count(STATUS_WRITES), "Berth to try")


def test_a_role_that_is_missing_or_taken_away_is_named(cluster):
    cluster.serve()
    cluster.wait_rounds(2)
    cluster.add(whole_node("n"), a_pod_group("g", 1), *members("g", 1))
    cluster.wait_said("g-0", "there is no PodGroup")
    cluster.api.refused["scheduling.k8s.io/.*/podgroups"] = 403
    cluster.serve(POD_GROUP_1_36)
    cluster.wait_said("g-0", "the role to list podgroups.scheduling.k8s.io is missing")
    assert any("spec.schedulingGroup wait" in each["message"] for each in cluster.berth.get("/api/findings"))
    cluster.api.refused = {}
    cluster.wait_said("g-0", "fits on 1 of 1")
    cluster.api.refused["scheduling.k8s.io/.*/podgroups"] = 403
    cluster.wait_said("g-0", "is stale, since the role to list them is missing")
    cluster.api.refused = {}
    cluster.wait_said("g-0", "fits on 1 of 1")


@pytest.mark.parametrize("source", ["a template", "its name"])
def test_a_shared_claim_is_reserved_once_for_the_group_and_freed_only_if_no_bind_lands(cluster, source):
    def status():
        return cluster.api.get("resourceclaims", "g-gpus").get("status", {})

    cluster.serve(POD_GROUP_1_37)
    entry, claim, pods = ENTRY, claim_of("g"), members("g", 3, sharing_pod)
    if source == "its name":
        entry, claim = {"name": "gpus", "resourceClaimName": "g-gpus"}, a_resource_claim("g-gpus")
    for pod in pods:
        pod["spec"]["resourceClaims"] = [entry]
    cluster.add(*driver_classes(), *node("n"), claim, a_pod_group("g", 2, resourceClaims=[entry]), *pods)
    cluster.wait_held("g", 2)
    cluster.api.refused["/binding"] = 400
    assert all(cluster.cycle(["g-0", "g-1"], ["n"]))
    wait_until(lambda: cluster.api.count("resourceclaims/g-gpus/status") > 1 and not status(), status)

    cluster.api.refused = {}
    for name in ("g-0", "g-1", "g-2"):
        cluster.api.delete("pods", name)
    cluster.api.delete("podgroups", "g")
    wait_until(lambda: not cluster.berth.get("/api/podgroups"), "the group to go")
    cluster.add(a_pod_group("g", 2, resourceClaims=[entry]), *pods)
    cluster.wait_held("g", 2)
    assert cluster.cycle(["g-0", "g-1"], ["n"]) == ["", ""]
    uid = cluster.api.get("podgroups", "g")["metadata"]["uid"]
    consumer = {"apiGroup": "scheduling.k8s.io", "resource": "podgroups", "name": "g", "uid": uid}
    cluster.wait_condition("g", INITIALLY, "True")
    for name in ("g-0", "g-1"):
        cluster.api.delete("pods", name)
    cluster.wait_rounds(2)
    assert (status()["reservedFor"], len(status()["allocation"]["devices"]["results"])) == ([consumer], 1)


@pytest.mark.parametrize("kind", sorted(NATIVE_KINDS))
def test_a_posted_group_is_read_in_every_version(cluster, kind):
    cluster.add(whole_node("n", cards=1))
    wait_until(cluster.berth.nodes, "the node")
    assert "1 of 2 members fit" in str(cluster.berth.explain({"kind": "List", "items": gang_of_two(kind)}))


def test_posted_members_share_the_claim_that_their_group_would_get(cluster):
    def answer(**spec):
        items = [a_template("of-the-group"), a_pod_group("g", 2, **spec), *pods]
        return cluster.berth.explain({"kind": "List", "items": items})["schedulable"]

    pods = [pod | {"status": {}} for pod in members("g", 2, sharing_pod)]
    cluster.add(*driver_classes(), *node("n", cards=1))
    wait_until(lambda: answer(resourceClaims=[ENTRY]), "one card to do for both")
    assert not answer()


@pytest.mark.parametrize("kind", sorted(NATIVE_KINDS))
@pytest.mark.parametrize("source", ["--snapshot", "--kubeconfig"])
def test_the_command_line_reads_every_version(tmp_path, kind, source):
    objects = [whole_node("n", cards=1), *gang_of_two(kind)]
    (tmp_path / "saved.json").write_text(json.dumps(objects))
    with ApiServer() as api:
        api.served.add(kind)
        api.add(*objects)
        path = tmp_path / "saved.json" if source == "--snapshot" else api.kubeconfig(tmp_path)
        shown = call_berth("explain", "default/g-0", source, path, "--json")
        api.shutdown()
    assert "1 of 2 members fit" in json.loads(shown.stdout)["summary"]
