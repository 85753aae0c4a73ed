"""Device taints, shared counters and consumable capacity, with their gates on."""

import pytest

from app.lab.amounts import quantity
from app.lab.dra_objects import (
    HAMI,
    MIG,
    NVIDIA,
    NVIDIA_DEVICES,
    SLICE,
    a_request,
    a_slice,
    a_template,
    attribute,
    dra_pod,
    first_available,
    hami_slice,
    mig_slice,
    nvidia_gpu,
    nvidia_slice,
    results_of,
)
from tests.e2e.programs import kubectl
from tests.e2e.stage import MANIFEST

pytestmark = pytest.mark.dra


@pytest.fixture
def shared_stage(gated_stage):
    return gated_stage


def instance(profile):
    return a_request("gpu", f"{attribute('profile')} == '{profile}'", of=MIG)


def share(**capacity):
    return a_request(of=HAMI, capacity={"requests": capacity})


def consumed_by(dra, pod):
    (result,) = results_of(dra.resource_claim_of(pod))
    return {name: quantity(text) for name, text in result["consumedCapacity"].items()}


def test_a_tainted_device_is_only_for_those_that_tolerate_it(cluster, dra):
    faulty = [
        nvidia_gpu("n", at, taints=[{"key": "xid", "value": "79", "effect": "NoSchedule"}]) for at in (0, 1)
    ]
    published = a_slice("n", faulty)
    dra.add_node("n", published)
    dra.ask("plain")
    dra.wait_refused("plain", "too few devices")
    (taken,) = dra.run("tolerant", a_request(tolerations=[{"key": "xid", "operator": "Exists"}]))

    mended = [nvidia_gpu("n", at) for at in (0, 1)]
    cluster.patch(SLICE, published["metadata"]["name"], {"spec": {"devices": mended}})
    assert {taken, *dra.wait_devices("plain")} == {"n/gpu-0", "n/gpu-1"}


def test_mig_instances_that_overlap_exclude_each_other_and_the_whole_card(stage, cluster, dra):
    dra.add_node("n", mig_slice("n"))
    halves = dra.run("left", instance("3g.20gb")) + dra.run("right", instance("3g.20gb"))
    assert sorted(halves) == ["n/gpu-0-mig-3g-20gb-0", "n/gpu-0-mig-3g-20gb-4"]
    stage.restart()
    dra.ask("small", instance("1g.5gb"))
    dra.ask("whole")
    stage.wait_jobs(left=1, right=1)

    cluster.delete("Pod", "left")
    stage.wait_jobs(right=1, small=1)
    cluster.delete("Pod", "right")
    cluster.delete("Pod", "small")
    assert dra.wait_devices("whole") == ["n/gpu-0"]


def test_preemption_frees_the_counters_that_another_device_needs(stage, dra):
    dra.add_node("n", mig_slice("n"))
    for name in ("x", "y"):
        dra.run(name, instance("1g.5gb"), pod={"priorityClassName": "low"})
    assert dra.run("urgent", pod={"priorityClassName": "high"}) == ["n/gpu-0"]
    assert stage.bound() == {"urgent": 1}


def test_a_burst_fills_shared_cards_and_no_more(stage, cluster, dra):
    dra.add_node("n", hami_slice("n", cards=2))
    cluster.create(a_template("share", share(memory="5Gi", cores="10")))
    cluster.create_all(dra_pod(f"pod-{at}", template="share") for at in range(8))
    running = stage.wait_placed(running=6, refused=2)
    for pod in running:
        assert consumed_by(dra, pod["metadata"]["name"]) == {"memory": quantity("5Gi"), "cores": 10}
    stage.restart()
    cluster.delete("Pod", running[0]["metadata"]["name"])
    stage.wait_placed(running=6, refused=1)


def test_a_capacity_is_rounded_up_and_one_not_asked_for_costs_its_default(dra):
    dra.add_node("n", hami_slice("n"))
    dra.run("first", share(memory="1G"))
    assert consumed_by(dra, "first") == {"memory": quantity("954Mi"), "cores": 100}
    dra.ask("second", share(memory="1G", cores="1"))
    dra.wait_refused("second", "the devices that would do are taken")


def test_distinct_attribute_needs_devices_that_differ(dra):
    dra.add_node("n", a_slice("n", [nvidia_gpu("n", at, root=at // 3) for at in range(4)]))
    apart = [{"distinctAttribute": "resource.kubernetes.io/pcieRoot"}]
    assert "n/gpu-3" in dra.run("pair", a_request(count=2), constraints=apart)
    dra.ask("another", a_request("a"), a_request("b"), constraints=apart)
    dra.wait_refused("another", "the devices that would do are taken")


def test_a_constraint_keeps_instances_on_one_card(dra):
    dra.add_node("n", mig_slice("n", cards=2))
    (first,) = dra.run("first", instance("3g.20gb"))
    halves = [instance("3g.20gb") | {"name": name} for name in ("left", "right")]
    devices = dra.run("pair", *halves, constraints=[{"matchAttribute": f"{NVIDIA}/parentUUID"}])
    (card,) = {device.partition("-mig")[0] for device in devices}
    assert not first.startswith(card)


def test_all_in_a_later_subrequest_cannot_take_instances_that_overlap(dra):
    dra.add_node("n", mig_slice("n"))
    every = a_request("every", of=MIG, allocationMode="All")
    dra.ask("all", first_available("gpu", a_request("shared", of=HAMI), every))
    dra.wait_refused("all", "too few devices")
    halves = a_request("halves", f"{attribute('profile')} == '3g.20gb'", of=MIG, allocationMode="All")
    assert len(dra.run("halves", first_available("gpu", a_request("shared", of=HAMI), halves))) == 2


def test_the_examples_run_on_the_devices_that_they_describe(stage, controllers, dra):
    controllers("job")
    dra.add_node("large", nvidia_slice("large", 1, memory="80Gi"))
    dra.add_node("small", nvidia_slice("small", 4, memory="16Gi"))
    dra.add_node("shared", hami_slice("shared"))
    kubectl(stage.lab, "apply", "--warnings-as-errors", "-f", MANIFEST.parent / "examples" / "dra")
    stage.wait_jobs(train=1, workers=2, notebook=1)
    assert dra.wait_devices("train") == ["large/gpu-0"]
    assert stage.resource("small", NVIDIA_DEVICES) == (4, 4, 0)
    assert consumed_by(dra, "notebook") == {"memory": quantity("4Gi"), "cores": 25}
