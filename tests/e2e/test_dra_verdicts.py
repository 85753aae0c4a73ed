"""Berth's allocator and the real kube-scheduler's agree on every node, for random devices and requests.

For other clusters: BERTH_VERDICT_SEEDS=100:300 pytest tests/e2e/test_dra_verdicts.py -s --timeout=0
"""

import itertools
import json
import os
from collections import Counter

import pytest

from app.builders.objects import a_node, key_of, scheduling_message, uid_of
from app.lab.dra_cluster import clear_dra
from app.lab.dra_objects import (
    RESOURCE_CLAIM,
    a_device,
    a_device_class,
    a_request,
    a_resource_claim,
    a_slice,
    dra_pod,
)
from app.lab.waiting import wait_until
from tests.e2e.random_devices import ADMINS, RandomDevices
from tests.e2e.recorder import RECORDED, Recorder

pytestmark = pytest.mark.dra

SEEDS = range(*map(int, os.environ.get("BERTH_VERDICT_SEEDS", "4").split(":")))
PROBES = 30


@pytest.fixture
def shared_stage(gated_stage):
    return gated_stage


@pytest.fixture
def recorder(stage, consumable):
    stage.ensure_namespace(ADMINS, labels={"resource.kubernetes.io/admin-access": "true"})
    recorder = Recorder()
    scheduler = stage.lab.start_scheduler(recorder.configuration())
    if not consumable:
        scheduler.command.remove("--feature-gates=DRAConsumableCapacity=true")
        scheduler.start()
    yield recorder
    scheduler.kill()
    recorder.close()
    clear(stage.cluster)


def build(stage, recorder, devices, probes):
    """Returns the nodes' names, once both programs know the whole cluster."""
    cluster = stage.cluster
    cluster.create_all([*devices.nodes, *devices.classes, *devices.slices, *devices.tenants])
    for tenant in devices.tenants:
        cluster.patch(RESOURCE_CLAIM, key_of(tenant), {"status": tenant["status"]}, "status")
    cluster.create_all(itertools.chain.from_iterable(probes))

    # Events come in order, and a scout fits only for whoever knows the last object of each kind.
    last = f"{devices.nodes[0]['metadata']['name']}-last"
    cluster.create(a_node(last))
    cluster.create(a_slice(last, [a_device("mark")], driver="last.example.com"))
    cluster.create(a_device_class(last, "device.driver == 'last.example.com'"))
    cluster.create(a_resource_claim(last, a_request(of=last)))
    serials = itertools.count()

    def both_have_caught_up():
        scout = cluster.create(dra_pod(f"scout-{next(serials)}", resource_claims=[last], scheduler=RECORDED))
        cluster.wait_refused(key_of(scout))
        return recorder.offers.get(uid_of(scout)) == {last} and stage.passing(scout) == [last]

    wait_until(both_have_caught_up, "kube-scheduler and Berth to know the cluster")
    return {node["metadata"]["name"] for node in devices.nodes} | {last}


def clear(cluster):
    for namespace in ("default", ADMINS):
        cluster.delete_all("Pod", namespace)
    clear_dra(cluster)
    cluster.delete_all("Node")


def pod_for(resource_claims):
    first = resource_claims[0]["metadata"]
    names = [each["metadata"]["name"] for each in resource_claims]
    return dra_pod(first["name"], namespace=first["namespace"], resource_claims=names, scheduler=RECORDED)


def is_verdict(pod):
    """Rather than an error, which ends the scheduler's look at all nodes."""
    return any(condition.get("reason") == "Unschedulable" for condition in pod["status"]["conditions"]) and (
        "timed out" not in scheduling_message(pod)
    )


@pytest.mark.parametrize("consumable", [False, True], ids=["whole devices", "consumable capacity"])
def test_berth_and_kube_scheduler_agree_on_every_node(stage, cluster, berth, recorder, consumable):
    seen, disagreements = Counter(), []
    for seed in SEEDS:
        devices = RandomDevices(seed, consumable)
        probes = [devices.probe(number) for number in range(PROBES)]
        names = build(stage, recorder, devices, probes)
        for probe, pod in zip(probes, cluster.create_all(map(pod_for, probes)), strict=True):
            said = cluster.wait_refused(key_of(pod))
            if not is_verdict(cluster.get("Pod", key_of(pod))):
                print(f"No verdict on {key_of(pod)}: {said}")
                seen.update(unjudged=1)
                continue
            stage.wait_known(pod)
            offered = recorder.offers.get(uid_of(pod), set())
            seen.update(pods=1, fit=len(offered), unfit=len(names - offered))
            nodes = berth.explain(key_of(pod))["nodes"]
            assert {node["name"] for node in nodes} == names
            wrong = {n["name"]: n["message"] for n in nodes if n["fits"] != (n["name"] in offered)}
            if wrong or set(stage.passing(pod)) != offered:
                asked = json.dumps([each["spec"]["devices"] for each in probe])
                disagreements.append(f"{key_of(pod)}: {wrong or 'filter alone differs'}\n  {said}\n  {asked}")
        clear(cluster)
    print(f"{len(SEEDS)} clusters: {dict(seen)}, {len(disagreements)} disagreements")
    assert not disagreements, "\n".join(disagreements[:20])
    assert min(seen["fit"], seen["unfit"]) > seen["pods"] / 2
    assert seen["unjudged"] < seen["pods"] / 10
