"""What the table infers from each kind of owner."""

import copy
import json
import random
from collections import Counter
from pathlib import Path

import pytest

from app.lab.operator_objects import a_job_set, a_leader_worker_set, a_role, an_owner, pods_of
from app.model.kin import GANG
from app.model.membership import GROUP_LABEL
from app.model.replica_topology import LWS_SUBGROUP_EXCLUSIVE
from app.workloads.gangs import gang_key, group_of, late_members, needs_owner
from app.workloads.table import JOB, OWNER_KINDS, gang_flaw, read_kin
from tests.unit.owners import (
    GPU_POD,
    KUEUE,
    a_batch_job,
    a_clique,
    a_pod_gang,
    a_ray_cluster,
    a_training_job,
    grove_pods,
    in_kueue_group,
    job_pod,
    made,
    ray_pods,
    training_pod,
)
from tests.unit.racks import RACK, noted, racks, sized_pod
from tests.unit.world import World

RECORDED = Path(__file__).parents[1] / "data" / "operators"
SAYS_SO = {GANG: "true"}


def outline_of(owner):
    return owner and next(kind for kind in OWNER_KINDS if kind.name == owner["kind"]).read(owner)


def kin_of(pod):
    return read_kin(pod["metadata"], pod["spec"])


def gang_of(owner, pod, **how):
    """Its name and its minimum, or None."""
    kin, outline = kin_of(pod), outline_of(owner)
    key = kin and gang_key("default", kin, outline, **how)
    return key and (key.name, group_of(key, kin, outline, **how).min_member)


def late_of(owner, pod, **how):
    return late_members(pod["metadata"]["namespace"], kin_of(pod), outline_of(owner), **how)


def gangs_by_role(job_set, **how):
    """Whether or not a role's pods would be made yet."""
    at_once = copy.deepcopy(job_set)
    at_once["spec"]["startupPolicy"] = {"startupPolicyOrder": "AnyOrder"}
    for role in at_once["spec"]["replicatedJobs"]:
        role.pop("dependsOn", None)
        role["template"]["spec"] |= {"completions": 1, "parallelism": 1, "completionMode": "Indexed"}
    return {
        pod["metadata"]["labels"]["jobset.sigs.k8s.io/replicatedjob-name"]: gang_of(job_set, pod, **how)
        for pod in pods_of(at_once)
    }


def role(name, pods=2, jobs=1, after=None, pod=GPU_POD, **job):
    built = a_role(name, pod, pods=pods, jobs=jobs, after=after)
    built["template"]["spec"] |= job
    return built


def recorded(name):
    owner, *rest = json.loads((RECORDED / f"{name}.json").read_text())["items"]
    return owner, [obj for obj in rest if obj["kind"] == "Pod"]


@pytest.mark.parametrize(
    ("name", "gangs"),
    [
        ("jobset-waiting", {("train", 5)}),
        ("jobset-exclusive-running", {("train", 4)}),
        ("jobset-in-order-running", {("train", 5)}),
        ("lws-waiting", {("llm-0", 2), ("llm-1", 2)}),
        ("lws-exclusive-running", {("llm-0", 2), ("llm-1", 2)}),
        ("lws-leader-ready-running", {("llm-0", 2), ("llm-1", 2)}),
    ],
)
def test_the_gangs_of_the_real_controllers_pods(name, gangs):
    owner, pods = recorded(name)
    assert {gang_of(owner, pod) for pod in pods} == gangs
    assert not late_of(owner, pods[0]) or name.endswith("running")


@pytest.mark.parametrize("name", ["jobset-exclusive", "jobset-in-order", "lws-exclusive", "lws-leader-ready"])
def test_the_late_members_are_those_that_the_real_controllers_then_made(name):
    (owner, first), (_, in_the_end) = recorded(f"{name}-waiting"), recorded(f"{name}-running")
    late = {each.seat: each for pod in first for each in late_of(owner, pod)}
    came = Counter(kin_of(pod).seat for pod in in_the_end) - Counter(kin_of(pod).seat for pod in first)
    assert {seat: each.number for seat, each in late.items()} == came != {}
    real_labels = [pod["metadata"]["labels"].items() for pod in in_the_end]
    for manifest in filter(None, (each.manifest for each in late.values())):
        assert any(manifest["metadata"]["labels"].items() <= labels for labels in real_labels)


@pytest.mark.parametrize(
    ("job", "minimum", "runs_whole"),
    [
        pytest.param(a_batch_job(4, 4), 4, True, id="all its pods"),
        pytest.param(a_batch_job(8, 4), 4, True, id="no more than its completions"),
        pytest.param(a_batch_job(4, 100), 4, False, id="the first wave of a sweep"),
        pytest.param(a_batch_job(4, mode="NonIndexed"), 4, False, id="a work queue"),
        pytest.param(a_batch_job(4, 4, status={"succeeded": 3}), 1, True, id="its last pod"),
        pytest.param(a_batch_job(4, 100, status={"succeeded": 50}), 4, False, id="a later wave"),
        pytest.param(a_batch_job(6, 6, status={"failedIndexes": "0,2-4"}), 2, True, id="indexes given up"),
    ],
)
def test_a_job_is_a_gang_only_if_it_says_so(job, minimum, runs_whole):
    assert kin_of(job_pod(job, 0)) is None
    assert gang_of(job, job_pod(job, 0, **SAYS_SO)) == ("j", minimum)
    assert (JOB.read(job).at_once, JOB.read(job).runs_whole) == (minimum, runs_whole)


def test_a_job_under_a_gang_label_is_known_but_no_gang_of_its_own():
    pod = made(job := a_batch_job(4, 4), "p", {GROUP_LABEL: "g"})
    assert (kin_of(pod).run, gang_of(job, pod), needs_owner(kin_of(pod))) == ("uid-j", None, False)


def test_an_owner_that_only_has_the_same_name_is_not_the_pods():
    pod, later = job_pod(a_batch_job(4, 4), 0, **SAYS_SO), a_batch_job(2, 2)
    later["metadata"]["uid"] = "another"
    assert gang_of(later, pod) is None


@pytest.mark.parametrize(
    ("value", "owner", "cause"),
    [
        ("yes", a_batch_job(2, 2), 'must be "true" or "false"'),
        ("True", a_batch_job(2, 2), 'must be "true" or "false"'),
        ("true", an_owner("apps/v1/ReplicaSet", "rs"), "needs an owner that says how many"),
        ("true", an_owner("batch.volcano.sh/v1alpha1/Job", "j"), "needs an owner that says how many"),
    ],
)
def test_a_wish_for_a_gang_that_cannot_be_met_is_a_flaw(value, owner, cause):
    pod = made(owner, "p", {}, {GANG: value})
    assert cause in gang_flaw(pod["metadata"], kin_of(pod), is_declared=False)
    world = World(*racks(a=1), pod).run(60)
    assert (world.bound, cause in world.explain("p")["summary"]) == ({}, True)


OPTED_OUT, SAYING_SO = (noted([sized_pod("any")], GANG, value)[0] for value in ("false", "true"))
ELSEWHERE = sized_pod("any", scheduler="other")


@pytest.mark.parametrize(
    ("roles", "gangs"),
    [
        pytest.param([role("a"), role("b", 3, 2)], {"a": ("s", 8), "b": ("s", 8)}, id="all roles"),
        pytest.param([role("a", 1)], {"a": None}, id="one pod is no gang"),
        pytest.param([role("a", completions=9), role("b")], {"a": None, "b": ("s", 2)}, id="a sweep"),
        pytest.param([role("a", completions=9, pod=SAYING_SO)], {"a": ("s", 2)}, id="a sweep that says so"),
        pytest.param(
            [role("a", 1, pod=SAYING_SO), role("b", after={"a": "Complete"})],
            {"a": ("s-a", 1), "b": ("s-b", 2)},
            id="a first step that says so",
        ),
        pytest.param([role("a", completionMode="NonIndexed")], {"a": ("s", 2)}, id="not indexed"),
        pytest.param(
            [role("a", completionMode="NonIndexed", completions=None)], {"a": None}, id="a work queue"
        ),
        pytest.param(
            [role("a", pod=OPTED_OUT), role("b")], {"a": None, "b": ("s", 2)}, id="one role opts out"
        ),
        pytest.param(
            [role("a"), role("b", pod=ELSEWHERE)], {"a": ("s", 2), "b": ("s-b", 2)}, id="two schedulers"
        ),
        pytest.param(
            [role("a"), role("b", after={"a": "Ready"})], {"a": ("s", 4), "b": ("s", 4)}, id="once ready"
        ),
        pytest.param(
            [role("a"), role("b", 3, after={"a": "Complete"}), role("c", 1, after={"b": "Ready"})],
            {"a": ("s", 2), "b": ("s-b", 4), "c": ("s-b", 4)},
            id="once complete",
        ),
        pytest.param(
            [
                role("data", 1),
                role("model", 1),
                role("node", after={"data": "Complete", "model": "Complete"}),
            ],
            {"data": None, "model": None, "node": ("s-node", 2)},
            id="a TrainJob with initializers",
        ),
        pytest.param(
            [role("a"), role("b", completions=9), role("c", after={"b": "Ready"})],
            {"a": ("s", 2), "b": None, "c": ("s-c", 2)},
            id="behind a role that is outside the gang",
        ),
    ],
)
def test_which_roles_of_a_job_set_start_together(roles, gangs):
    assert gangs_by_role(a_job_set("s", *roles)) == gangs


def test_ordered_roles_are_stages_or_else_gangs_apart():
    job_set = a_job_set("s", role("a"), role("none", jobs=0), role("b"), role("c", 3), in_order=True)
    first = pods_of(job_set)[0]
    b, c = late_of(job_set, first)
    assert (b.seat.role, b.number, c.seat.role, c.number, 0 < b.stage < c.stage) == ("b", 2, "c", 3, True)
    assert gangs_by_role(job_set, apart=True) == {"a": ("s-a", 2), "b": ("s-b", 2), "c": ("s-c", 3)}
    assert not late_of(job_set, first, apart=True)


def test_a_late_role_under_exclusive_topology_has_leaders_and_then_followers():
    job_set = a_job_set("s", role("a", 1), role("b", 3), in_order=True, exclusive=RACK)
    leader, followers = late_of(job_set, pods_of(job_set)[0])
    assert (leader.number, followers.number, leader.stage < followers.stage) == (1, 2, True)
    assert ["affinity" in each.manifest["spec"] for each in (leader, followers)] == [True, False]


def test_jobs_that_have_succeeded_are_not_waited_for():
    job_set = a_job_set("s", role("a", jobs=3), role("b"))
    job_set["status"]["replicatedJobsStatus"] = [{"name": "a", "succeeded": 2}]
    assert gangs_by_role(job_set)["b"] == ("s", 4)


def test_during_a_rolling_update_each_group_has_the_size_on_its_pods():
    old, new = (a_leader_worker_set("l", GPU_POD, size=size, leader_ready=True) for size in (2, 4))
    (before,), (after,) = pods_of(old), pods_of(new)
    assert (gang_of(new, before), gang_of(new, after)) == (("l-0", 2), ("l-0", 4))
    assert [each.number for each in late_of(new, before)] == [1]


def test_kueues_group_on_a_leader_does_not_hide_that_its_workers_are_late():
    owner = a_leader_worker_set("l", GPU_POD, size=3, leader_ready=True)
    leader = in_kueue_group(pods_of(owner)[0], 3, as_label=False)
    assert (gang_of(owner, leader), [each.number for each in late_of(owner, leader)]) == (("l-0", 3), [2])
    assert [(each.number, each.manifest) for each in late_of(None, leader)] == [(2, None)]


@pytest.mark.parametrize(("size", "sizes"), [(4, {"0": 1, "1": 2}), (5, {"0": 2, "1": 2})])
def test_late_workers_are_seated_by_subgroup(size, sizes):
    owner = a_leader_worker_set("l", GPU_POD, size=size, leader_ready=True)
    leader = pods_of(owner)[0]
    owner["spec"]["leaderWorkerTemplate"]["subGroupPolicy"] = {"subGroupSize": 2}
    owner["metadata"]["annotations"][LWS_SUBGROUP_EXCLUSIVE] = RACK
    assert {each.seat.part: each.number for each in late_of(owner, leader)} == sizes


@pytest.mark.parametrize(
    ("cluster", "gang"),
    [
        pytest.param(a_ray_cluster(replicas=3, minReplicas=1), ("r", 4), id="all of a fixed cluster"),
        pytest.param(a_ray_cluster(replicas=2, numOfHosts=4), ("r", 9), id="every host"),
        pytest.param(a_ray_cluster(replicas=9, maxReplicas=2), ("r", 3), id="at most the maximum"),
        pytest.param(a_ray_cluster(minReplicas=2), ("r", 3), id="at least the minimum"),
        pytest.param(a_ray_cluster(True, replicas=9, minReplicas=2), ("r", 3), id="autoscaled"),
        pytest.param(a_ray_cluster(True, replicas=9), ("r", 1), id="autoscaled from nothing"),
        pytest.param(a_ray_cluster(replicas=3, suspend=True), None, id="a suspended group"),
    ],
)
def test_a_ray_clusters_minimum(cluster, gang):
    assert gang_of(cluster, ray_pods(cluster, 0)[0]) == gang


@pytest.mark.parametrize(("hosts", "started"), [(1, 5), (2, 4)])
def test_autoscaled_workers_start_as_far_as_they_fit_but_a_replicas_hosts_together(hosts, started):
    cluster = a_ray_cluster(True, replicas=6, minReplicas=1, numOfHosts=hosts)
    world = World(*racks(a=5), cluster, *ray_pods(cluster, 6, hosts)).run()
    assert world.running == {"head": 1, "worker": started}


MPI = {"kind": "MPIJob", "key": "mpi", "roles": {"Launcher": 1, "Worker": 3}}


@pytest.mark.parametrize(
    ("job", "minimum"),
    [
        pytest.param(a_training_job(), 4, id="PyTorchJob"),
        pytest.param(a_training_job("TFJob", "tf", roles={"PS": 2, "Chief": 1, "Worker": 3}), 6, id="TFJob"),
        pytest.param(a_training_job("XGBoostJob", "xgb"), 4, id="XGBoostJob"),
        pytest.param(a_training_job("PaddleJob", "paddle"), 4, id="PaddleJob"),
        pytest.param(a_training_job("JAXJob", "jax", roles={"Worker": 3}), 3, id="JAXJob"),
        pytest.param(a_training_job(**MPI), 4, id="MPIJob v1"),
        pytest.param(a_training_job(**MPI, version="v2beta1"), 4, id="MPIJob v2beta1"),
        pytest.param(a_training_job(elasticPolicy={"minReplicas": 2, "maxReplicas": 9}), 2, id="elastic"),
        pytest.param(a_training_job(elasticPolicy={"rdzvBackend": "c10d"}), 4, id="elastic with no bounds"),
        pytest.param(
            a_training_job(runPolicy={"schedulingPolicy": {"minAvailable": 3}}), 3, id="minAvailable"
        ),
        pytest.param(a_training_job(runPolicy={"schedulingPolicy": {"minAvailable": 9}}), 4, id="above all"),
        pytest.param(a_training_job("TFJob", "tf", enableDynamicWorker=True), 2, id="dynamic workers"),
        pytest.param(
            a_training_job() | {"status": {"replicaStatuses": {"Worker": {"succeeded": 2}}}}, 2, id="ending"
        ),
    ],
)
def test_a_kubeflow_jobs_minimum(job, minimum):
    worker = training_pod(job, "worker")
    assert (gang_of(job, worker), late_of(job, worker)) == (("t", minimum), [])


def test_an_elastic_job_does_not_start_without_its_master():
    job = a_training_job(elasticPolicy={"minReplicas": 2})
    world = World(*racks(a=2), job, *(training_pod(job, "worker", at) for at in range(3))).run()
    assert world.bound == {}
    assert world.add(training_pod(job, "master")).run().running == {"master": 1, "worker": 1}


@pytest.mark.parametrize(("nodes", "running"), [(4, {"worker": 3, "launcher": 1}), (3, {"worker": 3})])
def test_workers_do_not_wait_for_a_launcher_that_waits_for_them(nodes, running):
    job = a_training_job(**MPI, version="v2beta1", launcherCreationPolicy="WaitForWorkersReady")
    world = World(*racks(a=nodes), job, *(training_pod(job, "worker", at) for at in range(3))).run()
    assert (world.running, len(world.ledger.holds)) == ({"worker": 3}, nodes - 3)
    assert world.add(training_pod(job, "launcher")).run().running == running


@pytest.mark.parametrize(
    ("pod", "gang"),
    [
        pytest.param(in_kueue_group(sized_pod("p"), 3), ("g", 3), id="by label"),
        pytest.param(in_kueue_group(sized_pod("p"), 3, as_label=False), ("g", 3), id="by annotation"),
        pytest.param(in_kueue_group(sized_pod("p"), "many"), None, id="no count"),
        pytest.param(in_kueue_group(sized_pod("p"), 3, **{GANG: "false"}), None, id="opted out"),
        pytest.param(
            in_kueue_group(sized_pod("p"), 3, **{f"{KUEUE}/pod-group-fast-admission": "true"}),
            None,
            id="pods that are made in turn",
        ),
    ],
)
def test_kueues_pod_groups_need_no_owner(pod, gang):
    assert gang_of(None, pod) == gang


def test_a_pod_gang_needs_the_minimum_of_each_clique_and_not_its_scaled_out_gangs():
    base = a_pod_gang(a_clique("prefill", 3, 1), a_clique("decode", 2, 2))
    scaled = a_pod_gang(a_clique("more", 2, 2), name="pg-0")
    world = World(*racks(a=3), base, scaled, *grove_pods(base), *grove_pods(scaled)).run()
    assert world.running == {"prefill": 1, "decode": 2}


@pytest.mark.parametrize(
    ("owner", "labels"),
    [
        (an_owner("apps/v1/ReplicaSet", "o"), {"pod-template-hash": "x"}),
        (an_owner("apps/v1/StatefulSet", "o"), {"apps.kubernetes.io/pod-index": "0"}),
        (an_owner("v1/Pod", "driver"), {"spark-app-selector": "x", "spark-role": "executor"}),
        (a_batch_job(1, name="submitter"), {"ray.io/originated-from-crd": "RayJob"}),
        (a_batch_job(1, name="cleanup"), {"ray.io/cluster": "r", "ray.io/node-type": "redis-cleanup"}),
    ],
)
def test_other_pods_have_no_kin(owner, labels):
    assert kin_of(made(owner, "p", labels)) is None


def test_a_huge_number_in_an_owner_costs_nothing():
    small = a_job_set("s", role("a", 1), role("b"), in_order=True, exclusive=RACK)
    huge = a_job_set("s", role("a", 1), role("b", 2**31, 2**31), in_order=True, exclusive=RACK)
    assert (gang_of(huge, pods_of(small)[0]), late_of(huge, pods_of(small)[0])) == (("s", 2**62 + 1), ())


def test_a_long_template_is_not_copied_for_thousands_of_jobs():
    long = noted([sized_pod("any")], "note", "x" * 100_000)[0]
    few, many = (
        a_job_set("s", role("a", 1), role("b", 1, jobs, pod=long), in_order=True) for jobs in (9, 5000)
    )
    assert [len(late_of(owner, pods_of(few)[0])) for owner in (few, many)] == [9, 0]


def _places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from _places(inner)


def _owners_with_a_pod():
    job_set = a_job_set("s", role("a"), role("b", after={"a": "Ready"}), exclusive=RACK)
    serving = a_leader_worker_set("l", GPU_POD, exclusive=RACK)
    job, ray, gang = (
        a_batch_job(2, 2),
        a_ray_cluster(replicas=2, numOfHosts=2),
        a_pod_gang(a_clique("c", 2, 2)),
    )
    mpi = a_training_job(**MPI, version="v2beta1", launcherCreationPolicy="WaitForWorkersReady")
    return [
        (job_set, pods_of(job_set)[0]),
        (serving, pods_of(serving)[0]),
        (job, job_pod(job, 0, **SAYS_SO)),
        (ray, ray_pods(ray, 0)[0]),
        (gang, grove_pods(gang)[0]),
        (mpi, training_pod(mpi, "worker")),
    ]


@pytest.mark.parametrize(("owner", "pod"), _owners_with_a_pod(), ids=lambda each: each["kind"])
def test_a_malformed_owner_gives_a_sound_gang_or_none(owner, pod):
    chance, kind = random.Random(0), {"kind": owner["kind"]}
    for _ in range(300):
        broken = copy.deepcopy(owner)
        parent, key = chance.choice(list(_places(broken)))
        parent[key] = chance.choice(
            [None, -1, 0, 10**30, 9_999_999_999, 1.5, "", "x", True, [], [1], {}, {"a": []}]
        )
        gang, late = gang_of(broken | kind, pod), late_of(broken | kind, pod)
        assert gang is None or gang[1] >= 1
        assert all(each.number > 0 and each.stage > 0 for each in late)
