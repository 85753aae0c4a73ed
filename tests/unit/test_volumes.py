"""Where a pod's volumes let it run, and where pods may be evicted for it if Berth cannot tell."""

from itertools import permutations

import pytest

from app.builders.batch_objects import a_gang, a_queue
from app.builders.objects import whole_node
from app.lab.topology_objects import ZONE
from app.ledger.kinds import STORES
from app.model.volumes import NO_PROVISIONER, SELECTED_NODE
from app.placement.refusal import Reason
from app.planner.scheduler import finish
from tests.lab.volume_objects import (
    VOLUME,
    a_csi_driver,
    a_storage_class,
    a_volume,
    a_volume_claim,
    mounting,
)
from tests.unit.racks import HOST, sized_pod
from tests.unit.world import World

BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
NODES = ["a0", "a1", "b0", "b1"]
IN_B = ["b0", "b1"]
FULL = "4 Insufficient nvidia.com/gpu."
EPHEMERAL = [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": {}}}}]


def zones():
    return [whole_node(name, cards=1, labels={ZONE: name[0]}) for name in NODES]


def full_zones():
    """The pods in zone a are the cheaper victims."""
    tenants = (sized_pod(f"low-{name}", node=name, priority=int(name in IN_B)) for name in NODES)
    return [*zones(), *tenants]


def bound(claim="data", modes=("ReadWriteOnce",), **volume):
    return [a_volume(f"disk-{claim}", **volume), a_volume_claim(claim, bound_to=f"disk-{claim}", modes=modes)]


def unbound(on="", **claim):
    return a_volume_claim("data", storageClassName="fast", annotations={SELECTED_NODE: on}, **claim)


def fast(**fields):
    return a_storage_class("fast", **fields)


def user(name="p", claims=("data",), **spec):
    return sized_pod(name, volumes=mounting(*claims), **spec)


def with_metadata(obj, **fields):
    return obj | {"metadata": obj["metadata"] | fields}


def allowed(world, pod="p"):
    return [node for node in NODES if world.reason(pod, node) is not Reason.VOLUME]


def doubt(world, pod="p"):
    task = world.task(pod)
    doubts = world.ledger.volumes.doubts(task)
    assert bool(doubts) == bool(task.shape.unjudged)
    return "; ".join(doubts)


def refuse(world, message=FULL):
    """kube-scheduler's own checks refuse every waiting pod, so none reaches filter."""
    for name in list(world.ledger.pending):
        world._to_try.pop(name, None)
        condition = {"type": "PodScheduled", "status": "False", "message": message}
        world.pods[name]["status"] = {"conditions": [condition]}
        world.changed(name)
    return world


def propose(world, nodes):
    """It asks about each waiting pod, and Berth vetoes, since it evicts for a gang by itself."""
    victims = {node: [f"low-{node}"] for node in nodes}
    for task in list(world.ledger.pending.values()):
        assert finish(world.scheduler.preempt(task, victims, world.now, dry_run=False)) == {}
    return world


def victims(world):
    return sorted(victim.task.node for order in world.orders() for victim in order.victims)


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        pytest.param(bound(), NODES, id="a volume that every node reaches"),
        pytest.param(bound(within={ZONE: "b"}), IN_B, id="node affinity"),
        pytest.param(bound(labels={ZONE: "b"}), IN_B, id="a zone label"),
        pytest.param(bound(labels={BETA_ZONE: "b__c"}), IN_B, id="the beta label, with two zones"),
        pytest.param(bound(labels={ZONE: "b__"}), NODES, id="a label that the scheduler cannot parse"),
        pytest.param(bound(labels={ZONE: "b"}, within={HOST: "b1"}), ["b1"], id="both hold"),
        pytest.param(bound(within={BETA_ZONE: "b"}), [], id="affinity is taken as written"),
        pytest.param(bound(within={BETA_ZONE: "b"}, gcePersistentDisk={}), IN_B, id="unless it is migrated"),
        pytest.param([fast(), unbound()], NODES, id="a volume that can be made anywhere"),
        pytest.param([fast(within={ZONE: "b"}), unbound()], IN_B, id="allowedTopologies"),
        pytest.param([fast(), unbound(on="a1")], ["a1"], id="a volume that is being made"),
        pytest.param([fast(), unbound(), a_csi_driver()], NODES, id="a driver that reports no capacity"),
        pytest.param(bound(modes=["ReadWriteOncePod"]), NODES, id="ReadWriteOncePod, for this pod alone"),
    ],
)
def test_what_berth_judges(objects, expected):
    for order in permutations([*objects, user()]):
        world = World(*zones(), *order)
        assert (allowed(world), doubt(world)) == (expected, "")


@pytest.mark.parametrize(
    ("objects", "expected", "why"),
    [
        ([], NODES, "Berth sees no PersistentVolumeClaim default/data"),
        (bound()[1:], NODES, "Berth sees no PersistentVolume disk-data"),
        ([unbound()], NODES, "Berth sees no StorageClass fast"),
        ([a_volume_claim("data")], NODES, "is not bound yet"),
        ([fast(volumeBindingMode="Immediate"), unbound()], NODES, "is not bound yet"),
        ([fast(), unbound(volumeName="mine")], NODES, "is not bound yet"),
        (
            [fast(), with_metadata(unbound(), deletionTimestamp="2027-01-01T00:00:00Z")],
            NODES,
            "being deleted",
        ),
        ([fast(provisioner=NO_PROVISIONER), unbound()], NODES, "may get an existing volume"),
        ([fast(within={ZONE: "b"}), unbound(), a_volume("v", storageClassName="fast")], NODES, "an existing"),
        ([fast(within={ZONE: "b"}), unbound(), a_csi_driver(storageCapacity=True)], IN_B, "storage capacity"),
        ([*bound(modes=["ReadWriteOncePod"], within={ZONE: "b"}), user("q", node="b0")], IN_B, "another pod"),
        ([fast(), unbound(), user("q")], NODES, "may be made for another pod's node"),
        ([fast(), unbound(on="a1", modes=["ReadWriteMany"])], NODES, "is being made"),
        (bound(nodeAffinity={"required": 7}), NODES, "PersistentVolume disk-data cannot be read"),
    ],
)
def test_what_it_leaves_to_the_scheduler(objects, expected, why):
    for order in permutations([*objects, user()]):
        world = World(*zones(), *order)
        assert allowed(world) == expected
        assert why in doubt(world)


def test_every_volume_of_a_pod_counts():
    volumes = [*bound("x", within={ZONE: "b"}), *bound("y", within={HOST: "b0"})]
    assert allowed(World(*zones(), *volumes, user(claims="xy"))) == ["b0"]


@pytest.mark.parametrize(("owner", "expected"), [("p", IN_B), ("another", NODES)])
def test_an_ephemeral_volume_counts_if_it_was_made_for_the_pod(owner, expected):
    claim = with_metadata(unbound(), name="p-scratch", ownerReferences=[{"uid": owner, "controller": True}])
    world = World(*zones(), fast(within={ZONE: "b"}), sized_pod("p", volumes=EPHEMERAL), claim)
    assert (allowed(world), bool(doubt(world))) == (expected, owner != "p")


def test_a_verdict_ends_with_what_it_rested_on():
    world = World(*zones(), *bound(modes=["ReadWriteOncePod"], within={ZONE: "b"}), user(), user("q"))
    assert doubt(world)
    assert doubt(world.delete("q")) == ""
    STORES[tuple(VOLUME.split("/"))](world.ledger, "", "disk-data", None)
    assert (allowed(world), doubt(world)) == (NODES, "Berth sees no PersistentVolume disk-data")


def test_pods_whose_volumes_are_in_one_zone_share_their_verdicts():
    volumes = [each for claim in "xy" for each in bound(claim, within={ZONE: "b"})]
    world = World(*volumes, user("p", "x"), user("q", "y"))
    assert world.task("p").shape is world.task("q").shape


def test_a_gang_takes_its_victims_in_the_zone_of_its_volume():
    gang = a_gang("g", 2, user, priority=9)
    assert victims(refuse(World(*full_zones(), *bound(within={ZONE: "b"}), *gang))) == IN_B


def test_an_owner_reclaims_in_the_zone_of_its_volume():
    queues = [a_queue("default"), a_queue("owner", weight=100)]
    borrowers = [sized_pod(f"low-{name}", node=name) for name in reversed(NODES)]  # a's are the youngest
    world = World(*queues, *zones(), *borrowers, *bound(within={ZONE: "b"}))
    assert victims(refuse(world.add(*a_gang("g", 2, user, queue="owner")))) == IN_B


def test_a_reservation_collects_in_the_zone_of_its_volume():
    world = World(*full_zones(), *bound(within={ZONE: "b"}), *a_gang("g", 2, user)).run().run(3600)
    assert sorted(hold.task.node for hold in world.ledger.holds.values()) == IN_B


def test_a_gang_keeps_its_room_while_its_volumes_are_made():
    gang = a_gang("g", 2, sized_pod)
    gang[0]["spec"]["volumes"] = mounting("data")
    world = World(*zones(), fast(), unbound(), *gang)
    (node,) = world.passing("g-0")
    (plan,) = world.scheduler.plans()
    for news in (unbound(on=node), *reversed(bound(within={HOST: node}))):
        world.now += 100
        world.add(news).step()
        assert (world.scheduler.plans(), world.ledger.holds["g-0"].task.node) == ([plan], node)
    assert world.run().bound["g-0"] == node


def test_a_plan_moves_if_its_volume_turns_out_to_be_elsewhere():
    world = World(*zones(), fast(), unbound(), user())
    assert world.scheduler.filter(world.task("p"), ["a0"], world.now).passed == ["a0"]
    assert world.add(*bound(within={HOST: "b1"})).run().bound == {"p": "b1"}


def test_nobody_is_evicted_on_a_node_that_the_scheduler_has_not_vouched_for():
    world = refuse(World(*full_zones(), *a_gang("g", 2, user, priority=9)))
    assert victims(world) == []
    assert (
        "Berth sees no PersistentVolumeClaim default/data. Berth evicts for it only on nodes that"
        in world.explain("g-0")["summary"]
    )
    world.now += 1
    assert victims(propose(world, IN_B)) == IN_B


@pytest.mark.parametrize("pause", range(40))
def test_a_refusal_that_comes_during_the_search_vouches_for_no_node(pause):
    world = World(*full_zones(), *a_gang("g", 2, user, priority=9))
    world.refuse("g-0", FULL)
    world.scheduler.filter(world.task("g-0"), IN_B, world.now)
    world.interrupted(pause, lambda: world.refuse("g-1", FULL))
    assert world.evicted == []


def test_a_proposal_vouches_for_nothing_if_its_victim_may_be_what_frees_the_volume():
    gang = a_gang("g", 2, sized_pod, priority=9)
    gang[0]["spec"]["volumes"] = mounting("data")
    world = World(*full_zones(), *gang)
    world.add(user("low-b0", node="b0"))
    assert victims(propose(refuse(world), ["b0"])) == []


def test_what_the_scheduler_vouched_for_is_forgotten_when_the_volumes_change():
    world = propose(refuse(World(*full_zones(), *a_gang("g", 2, user, priority=9))), IN_B)
    assert (
        victims(
            world.add(
                fast(within={ZONE: "b"}), a_csi_driver(storageCapacity=True), unbound(modes=["ReadWriteMany"])
            )
        )
        == []
    )


def test_a_limit_on_attached_volumes_is_not_judged():
    world = World(*full_zones(), *bound(), user(priority=9))
    assert victims(refuse(world, "1 node(s) exceed max volume count, 3 Insufficient nvidia.com/gpu.")) == []


def test_that_limit_is_heard_of_and_remembered_although_berth_answers_a_sample_for_all_nodes():
    world = World(*full_zones(), *bound(), pod := user(priority=9))
    name, sample = pod["metadata"]["name"], ["a1"]

    def refused():
        _, failed, hopeless = world.scheduler.filter_sample(world.task(name), sample, world.now)
        return sorted(failed | hopeless)

    assert refused() == sample
    refuse(world, "1 node(s) exceed max volume count, 1 berth: not enough idle nvidia.com/gpu.")
    assert refused() == sorted(world.nodes)
    assert victims(refuse(world, "4 berth: not enough idle nvidia.com/gpu.")) == sample  # no other is sure


@pytest.mark.parametrize(
    ("also", "holds"),
    [("no new claims to deallocate", 2), ("1 node(s) had volume node affinity conflict", 0)],
)
def test_a_reservation_may_guess_unless_the_scheduler_has_found_a_conflict(also, holds):
    world = refuse(World(*full_zones(), *a_gang("g", 2, user)), f"{FULL} {also}").run().run(3600)
    assert [hold.kind for hold in world.ledger.holds.values()] == ["reservation"] * holds
