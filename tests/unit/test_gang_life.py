from app.lab.batch_objects import VOLCANO_GROUP, a_gang, a_job, a_queue, an_object, in_volcano_group
from app.lab.objects import whole_node, whole_pod
from tests.unit.racks import racks
from tests.unit.world import World


def end(world, name, phase):
    world.pods[name]["status"]["phase"] = phase
    world.changed(name)
    return world


def test_a_gang_that_lost_a_member_gets_the_room_back_before_other_queues():
    *gang, replacement = a_gang("g", 5, minimum=4, cards=8, queue="a")
    world = World(*racks(a=4), a_queue("a"), a_queue("b", reclaimable=False), *gang, evictions=False).run()
    node = world.bound["g-3"]
    world.add(whole_node(node, unschedulable=True)).delete("g-3")
    world.add(*a_job("small", 8, queue="b"), replacement).run()
    assert world.add(whole_node(node)).run().running == {"g": 4}


def test_a_gang_that_lost_a_member_collects_room_at_once():
    *gang, replacement = a_gang("g", 3, minimum=2, cards=8)
    world = World(*racks(a=2), *gang).run().delete("g-1").add(*a_job("small", 10, cards=4)).run()
    world.add(replacement).run().delete("small-0").run().delete("small-1").run()
    assert world.running == {"g": 2}


def test_a_member_that_succeeded_counts_after_it_is_deleted():
    *gang, retry = a_gang("g", 4, minimum=3)
    world = World(whole_node("n"), *gang).run()
    end(world, "g-0", "Succeeded").delete("g-0")
    assert "g-3" in end(world, "g-1", "Failed").add(retry).run().bound


def test_a_member_that_was_told_to_end_does_not():
    *gang, retry = a_gang("g", 4, minimum=3)
    world = World(whole_node("n"), *gang).run().terminate("g-0")
    end(world, "g-0", "Succeeded").delete("g-0", "g-1")
    assert "g-3" not in world.add(retry).run().bound


def test_a_new_run_of_a_group_is_a_whole_gang_again():
    def run(name):
        return [in_volcano_group(pod, "g") for pod in a_job(name, 2)]

    for second in ("first", "second"):
        world = World(whole_node("n"), an_object(VOLCANO_GROUP, "g", minMember=2), *run("first")).run()
        for name in ("first-0", "first-1"):
            end(world, name, "Succeeded").delete(name)
        assert world.add(run(second)[0]).run().bound == {}
        assert world.add(run(second)[1]).run().running == {second: 2}


def test_a_pod_waits_a_while_for_volcanos_controller():
    world = World(whole_node("n", cards=2), own_podless_groups=True)
    world.ledger.catalog.has_volcano_groups = True
    world.add(whole_pod("plain"), *a_job("d", 3)).run(1)
    assert (world.bound, "Volcano's controller" in world.explain("plain")["summary"]) == ({}, True)
    world.add(an_object(VOLCANO_GROUP, "g", minMember=3), *(in_volcano_group(p, "g") for p in a_job("d", 3)))
    assert world.run(10).running == {"plain": 1}


def test_room_is_kept_until_the_replacement_exists():
    *gang, rep = a_gang("g", 5, minimum=4, cards=8, queue="a")
    world = World(*racks(a=4), a_queue("a"), a_queue("b", reclaimable=False), *gang).run()
    world.add(*a_job("small", 8, queue="b", priority=-1)).run().delete("g-3").run(1).add(rep).run().run(100)
    assert world.running == {"g": 4}, world.evicted


def test_room_is_not_kept_for_long():
    world = World(
        *racks(a=2), a_queue("a"), a_queue("b"), *a_gang("g", 2, cards=8, queue="a"), evictions=False
    ).run()
    assert world.add(*a_job("small", 8, queue="b")).run().delete("g-1").run(1).running == {"g": 1}
    assert world.run(15).running == {"g": 1, "small": 8}


def test_the_next_wave_of_a_job_is_a_whole_gang():
    pods = [in_volcano_group(p, "g") for p in a_job("j", 4)]
    world = World(whole_node("n", cards=2), an_object(VOLCANO_GROUP, "g", minMember=2), *pods[:2]).run()
    for n in ("j-0", "j-1"):
        end(world, n, "Succeeded").delete(n)
    assert world.add(pods[2]).run().bound == {}


def test_a_run_goes_on_although_it_has_no_pod_for_a_moment():
    *gang, retry = a_gang("g", 3, minimum=2)
    world = end(World(whole_node("n"), *gang).run(), "g-0", "Succeeded").delete("g-0", "g-1")
    assert world.run().add(retry).run().bound == {"g-2": "n"}


def test_an_elastic_member_starts_after_the_others_have_succeeded_and_gone():
    world = World(whole_node("n", cards=2), *a_gang("g", 3, minimum=2)).run()
    for name in ("g-0", "g-1"):
        end(world, name, "Succeeded").delete(name).changed("g-2")
    assert world.run().bound == {"g-2": "n"}
