"""A replica acts only while its scheduler holds the Lease. Here the tests move it; the soak has elections."""

import time

import pytest

from app.builders.objects import vgpu_node, vgpu_pod
from app.lab.waiting import wait_until
from app.model.scalars import write_time
from tests.e2e.forked_berth import ForkedBerth
from tests.e2e.stage import BY_HAND
from tests.lab.proxy import POD_LISTS, POD_WATCHES

LEASE = "berth-system/berth"
FOLLOWING = (f"--follow-lease={LEASE}", f"--scheduler-name={BY_HAND}")
pytestmark = pytest.mark.serve(FOLLOWING[0], "--identity=x")


def give_lease(cluster, identity, seconds=600):
    spec = {
        "holderIdentity": f"{identity}_1234",
        "leaseDurationSeconds": seconds,
        "renewTime": write_time(time.time()).replace("Z", ".000000Z"),
    }
    if cluster.find("Lease", LEASE):
        cluster.patch("Lease", LEASE, {"spec": spec})
    else:
        metadata = {"name": "berth", "namespace": "berth-system"}
        cluster.create(
            {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec}
        )


def wait_acting(berth, acting=True):
    wait_until(lambda: berth.get("/api/status")["acting"] is acting, f"acting to be {acting}")


def test_a_standby_is_ready_and_explains_but_does_not_act(stage, cluster, berth, proxy):
    give_lease(cluster, "x-2")
    pod = stage.add(vgpu_node("gpu-1"), vgpu_pod("a", scheduler=BY_HAND))
    wait_acting(berth, False)
    assert (berth.status("/readyz"), stage.passing(pod)) == (200, ["gpu-1"])
    assert "stands by" in berth.filter(pod, ["gpu-1"])["Error"]
    assert "stands by" in berth.bind(pod, "gpu-1")
    assert proxy.count("^(POST|PATCH)") == 0

    give_lease(cluster, "x")
    wait_acting(berth)
    assert berth.bind(pod, "gpu-1") == ""


def test_a_lease_that_is_not_renewed_ends_the_term(cluster, berth):
    give_lease(cluster, "x")
    wait_acting(berth)
    give_lease(cluster, "x", seconds=2)
    wait_acting(berth, False)


@pytest.mark.parametrize("stalled", ["pods", "pods|leases"])
def test_a_view_from_an_earlier_term_is_not_acted_on(stage, cluster, berth, proxy, stalled):
    give_lease(cluster, "x")
    a, b = (
        stage.add(*nodes, vgpu_pod(name, scheduler=BY_HAND))
        for name, nodes in (("a", [vgpu_node("gpu-1", cards=1)]), ("b", []))
    )
    wait_acting(berth)
    other = stage.lab.add_berth(*FOLLOWING, "--identity=y", kind=ForkedBerth)
    other.start()
    try:
        silence = [proxy.hold(pattern) for pattern in (POD_LISTS, POD_WATCHES)]
        proxy.freeze_watches(stalled)
        give_lease(cluster, "y")
        wait_acting(other)
        assert other.bind(a, "gpu-1") == ""
        give_lease(cluster, "x")
    finally:
        other.kill()

    wait_until(lambda: "catching up" in berth.bind(b, "gpu-1"), "the bind to be refused until then")
    assert stage.node_of("b") is None
    for fault in silence:
        fault.lift()
    wait_acting(berth)
    assert "not enough" in berth.bind(b, "gpu-1")
