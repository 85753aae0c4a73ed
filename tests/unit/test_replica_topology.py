"""A domain for each Job, slice, subgroup or clique, by the annotations and fields of other projects."""

import json

import pytest

from app.lab.operator_objects import a_job_set, a_leader_worker_set, a_role, made_for, pods_of
from app.model.kin import GANG
from app.model.replica_topology import (
    KUEUE_WORKLOAD,
    LWS_SUBGROUP,
    LWS_SUBGROUP_EXCLUSIVE,
    SLICE_LAYERS,
    SLICE_LEVEL,
    SLICE_SIZE,
)
from tests.unit.operators import NODE, apply, held, operate
from tests.unit.owners import a_batch_job, a_clique, a_pod_gang, grove_pods, job_pod, packed
from tests.unit.racks import BLOCK, HOST, RACK, marked, racks, racks_of, running, sized_pod
from tests.unit.world import World


def with_notes(notes, cards=8):
    pod = sized_pod("any", cards)
    pod["metadata"]["annotations"] |= notes
    return pod


def slices(size, level=RACK):
    return {SLICE_LEVEL: level, SLICE_SIZE: str(size)}


def runs_in_one_rack(world, size):
    in_order = [node[0] for _, node in sorted(world.bound.items())]
    return all(len(set(in_order[at : at + size])) == 1 for at in range(0, len(in_order), size))


@pytest.mark.parametrize(
    ("pods", "jobs"), [(2, 2), (4, 1), (1, 4)], ids=["each Job", "parts of a Job", "several Jobs"]
)
def test_each_slice_of_a_job_set_has_one_rack(pods, jobs):
    job_set = a_job_set("s", a_role("w", with_notes(slices(2)), pods=pods, jobs=jobs))
    assert apply(World(*racks(a=3, b=1, c=1)), job_set).bound == {}
    world = apply(World(*racks(a=1, b=3, c=2)), job_set)
    assert (racks_of(world, "s"), runs_in_one_rack(world, 2)) == (list("bbcc"), True)


def test_the_slices_of_late_members_are_held():
    roles = a_role("head", sized_pod("any", 0)), a_role("w", with_notes(slices(2)), pods=4)
    world = apply(World(*racks(a=1, b=3, c=2)), job_set := a_job_set("s", *roles, in_order=True))
    assert [node[0] for node in held(world)] == list("bbcc")
    assert racks_of(operate(world, job_set), "s-w") == list("bbcc")


def test_the_followers_of_an_exclusive_leader_are_sliced_too():
    role = a_role("w", with_notes(slices(2)), pods=4)
    world = apply(World(*racks(a=3, b=1, c=2, d=2)), job_set := a_job_set("s", role, exclusive=BLOCK))
    assert (racks_of(operate(world, job_set), "s"), runs_in_one_rack(world, 2)) == (list("ccdd"), True)


def test_layers_of_slices_nest():
    layers = json.dumps([{"topology": BLOCK, "size": 4}, {"topology": RACK, "size": 2}])
    job_set = a_job_set("s", a_role("w", with_notes({SLICE_LAYERS: layers}), pods=4))
    assert racks_of(apply(World(*racks(a=3, b=1, c=2, d=2)), job_set), "s") == list("ccdd")


def test_a_job_that_is_no_gang_has_its_slices_too():
    job = a_batch_job(4, 4)
    world = World(*racks(a=1, b=3, c=2), job, *(job_pod(job, at, **slices(2)) for at in range(4))).run()
    assert (racks_of(world, "j"), runs_in_one_rack(world, 2)) == (list("bbcc"), True)


@pytest.mark.parametrize(
    ("mode", "notes", "cause"),
    [
        ("Indexed", {SLICE_LEVEL: RACK}, f"needs {SLICE_SIZE}"),
        ("Indexed", slices(0), "a whole number above 0"),
        ("Indexed", {SLICE_SIZE: "2"}, f"needs the annotation {SLICE_LEVEL}"),
        ("Indexed", {SLICE_LAYERS: "[{"}, "cannot be read"),
        ("Indexed", {SLICE_LAYERS: json.dumps([{"topology": RACK, "size": n} for n in (3, 2)])}, "divides"),
        ("Indexed", {SLICE_LAYERS: "[]", **slices(2)}, "rules out"),
        ("Indexed", slices(2, "example.com/rakc"), "example.com/rakc"),
        ("NonIndexed", slices(2), "needs numbered pods"),
    ],
)
def test_slices_that_cannot_be_honoured_are_refused(mode, notes, cause):
    job = a_batch_job(2, 2, mode)
    world = World(*racks(a=2), job, *(job_pod(job, at, **notes) for at in range(2))).run()
    assert (world.bound, cause in world.explain("j-0")["summary"]) == ({}, True), world.explain("j-0")[
        "summary"
    ]


@pytest.mark.parametrize(
    ("notes", "cause"), [({}, "cannot cut the Jobs of w"), ({GANG: "false"}, "may span")]
)
def test_slices_that_cut_across_jobs_are_refused(notes, cause):
    job_set = a_job_set("s", a_role("w", with_notes(slices(2) | notes), pods=3, jobs=2))
    world = apply(World(*racks(a=6)), job_set)
    assert (world.bound, cause in world.explain("s-w-0-0")["summary"]) == ({}, True)


def test_pods_that_kueue_has_pinned_are_left_to_it():
    job, nodes = a_batch_job(2, 2), racks(a=1, b=1)
    pods = [job_pod(job, at, **slices(2), **{KUEUE_WORKLOAD: "w"}) for at in range(2)]
    for pod, node in zip(pods, nodes, strict=True):
        marked([pod], nodeSelector={HOST: node["metadata"]["name"]})
    assert World(*nodes, job, *pods).run().bound == {"j-0": "a0", "j-1": "b0"}


def test_an_exclusive_leader_that_is_in_no_gang_still_leaves_room_for_its_job():
    job_set = a_job_set("s", a_role("w", with_notes({GANG: "false"}, 4), pods=4), exclusive=RACK)
    world = World(
        *racks(a=2, b=2),
        running("small", "a0", 2),
        *(each for each in made_for(job_set) if each["kind"] == "Job"),
    )
    assert racks_of(operate(apply(world, job_set), job_set), "s") == list("bbbb")


def test_each_late_subgroup_of_a_leader_worker_set_has_its_own_rack():
    owner = a_leader_worker_set("l", NODE, size=4, leader_ready=True)
    (leader,) = pods_of(owner)
    owner["spec"]["leaderWorkerTemplate"]["subGroupPolicy"] = {"subGroupSize": 2}
    for obj in (owner, leader):
        obj["metadata"]["annotations"][LWS_SUBGROUP_EXCLUSIVE] = RACK
    marked([leader], {LWS_SUBGROUP: "0"})
    world = World(*racks(a=1, b=3, c=2), owner, leader).run()
    assert sorted(node[0] for node in (*held(world), *world.bound.values())) == list("bbcc")


def test_a_pod_gangs_levels_hold_for_its_groups_and_the_cliques_within_them():
    config = {"name": "pair", "podGroupNames": ["p", "d"], **packed(BLOCK)}
    cliques = [a_clique(name, 2, 2, **packed(RACK)) for name in "pd"]
    gang = a_pod_gang(*cliques, topologyConstraintGroupConfigs=[config])
    assert World(*racks(a=3, b=1, c=2), gang, *grove_pods(gang)).run().bound == {}
    world = World(*racks(a=3, b=1, c=2, d=2), gang, *grove_pods(gang)).run()
    assert sorted([racks_of(world, "p"), racks_of(world, "d")]) == [list("cc"), list("dd")]


def test_a_pod_gangs_own_level_holds():
    gang = a_pod_gang(a_clique("p", 2, 2), **packed(RACK))
    assert World(*racks(a=1, b=1), gang, *grove_pods(gang)).run().bound == {}
    assert racks_of(World(*racks(a=1, b=2), gang, *grove_pods(gang)).run(), "p") == list("bb")
