"""An object that cannot be decoded, or a kind that cannot be followed, stops only what needs it."""

import contextlib
import json

import pytest

from app.builders.batch_objects import BUDGET, VOLCANO_GROUP, an_object, in_volcano_group
from app.builders.objects import (
    GPU,
    a_pod,
    aliyun_node,
    aliyun_pod,
    vgpu_node,
    vgpu_pod,
    whole_node,
    whole_pod,
)
from app.lab.dra_objects import RESOURCE_CLAIM, TEMPLATE, a_resource_claim, a_template, dra_pod
from app.lab.errors import ApiError
from app.lab.waiting import wait_until
from app.ledger.blind_spots import NEEDED_BY_EVERY_POD
from app.ledger.kinds import KINDS
from app.model.pod import GATE
from tests.e2e.stage import BY_HAND
from tests.e2e.test_failover import FOLLOWING, give_lease, wait_acting
from tests.lab.volume_objects import a_volume, a_volume_claim, mounting
from tests.local.commands import call_berth
from tests.odd_json import ACCEPTED, DEEP_FIELDS, ODD, create, with_managed_fields, with_parameters

QUICK = pytest.mark.serve("--stale-after=3", "--backoff=1")
OTHER_KINDS = [kind for kind in KINDS if kind.resource not in NEEDED_BY_EVERY_POD]


def other_plurals(cluster):
    """Of the kinds that are served. Berth does not list the rest, so they cannot fail."""

    def is_served(kind):
        with contextlib.suppress(ApiError):
            return cluster.request("GET", kind.path)

    return "|".join(["configmaps", *(kind.plural for kind in filter(is_served, OTHER_KINDS))])


def said_of_objects(findings):
    return sorted(each["message"] for each in findings if each["check"] == "unreadable")


def metric(berth, name, kind):
    lines = berth.send("GET", "/metrics").data.decode().splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith(f'{name}{{kind="{kind}"}}'))


def wait_explained(berth, pod, why):
    wait_until(lambda: why in berth.explain(pod)["summary"], lambda: berth.explain(pod)["summary"])


@pytest.mark.dra
def test_templates_that_cannot_be_decoded_are_named_and_stop_nobody_else(
    stage, cluster, berth, dra, tmp_path
):
    dra.add_node("n")
    for number, odd in enumerate(ACCEPTED.values()):
        create(cluster, with_parameters(a_template(f"odd-{number}")), odd)
    names = [f"ResourceClaimTemplate default/odd-{number}" for number in range(len(ACCEPTED))]

    def are_named(findings):
        return [said.partition(" cannot be read")[0] for said in said_of_objects(findings)] == names

    for source in ("watch", "list"):
        wait_until(lambda: are_named(berth.get("/api/findings")), f"the {source} to bring them")
        assert all(name in berth.log(10_000) for name in names)
        assert metric(berth, "berth_unreadable_objects", "resourceclaimtemplates.resource.k8s.io") == 5
        assert stage.run(dra_pod(f"beside-a-{source}")) == "n"
        if source == "watch":
            berth.start()

    saved = [cluster._send("GET", cluster.path(kind)).data for kind in ("Node", TEMPLATE)]
    (tmp_path / "saved.json").write_text(b"".join(saved).decode(errors="replace"))
    shown = call_berth("nodes", "--snapshot", tmp_path / "saved.json", "--json")
    assert ([node["name"] for node in json.loads(shown.stdout)], names[0] in shown.stderr) == (["n"], True)
    shown = call_berth("nodes", "--kubeconfig", stage.lab.kubeconfig)
    assert all(name in shown.stderr for name in names)

    for number in range(len(names)):
        cluster.delete(TEMPLATE, f"odd-{number}")
    wait_until(lambda: not said_of_objects(berth.get("/api/findings")), "them to be forgotten")


@pytest.mark.dra
def test_a_claim_that_cannot_be_decoded_keeps_its_pod_waiting_until_it_is_replaced(stage, cluster, dra):
    dra.add_node("n")
    create(cluster, with_parameters(a_resource_claim("gpu")), ACCEPTED["half a surrogate pair"])
    cluster.create(dra_pod("p", resource_claims=["gpu"]))
    dra.wait_refused("p", "ResourceClaim default/gpu cannot be read", "opaque.parameters.odd")
    cluster.delete(RESOURCE_CLAIM, "gpu")
    cluster.create(a_resource_claim("gpu"))
    assert dra.wait_devices("p") == ["n/gpu-0"]


def test_managed_fields_and_preserved_fields_spoil_nothing_else(stage, cluster, berth):
    stage.restart()  # or doctor would report a watch that an earlier test has cut
    for obj in (whole_node("n", cards=3), whole_pod("bound", node="n"), whole_pod("waiting")):
        create(cluster, with_managed_fields(obj), DEEP_FIELDS)
    create(cluster, an_object(VOLCANO_GROUP, "g", extra=ODD), DEEP_FIELDS)
    assert cluster.wait_bound("waiting") == "n"
    cluster.create(in_volcano_group(whole_pod("member"), "g"))
    stage.wait_told("member", "PodGroup default/g cannot be read")
    stage.run(whole_pod("plain"))
    assert stage.resource("n", GPU) == (3, 3, 0)
    found = json.loads(call_berth("doctor", "--url", berth.url, "--json").stdout)["findings"]
    assert {" ".join(said.split()[:2]) for said in said_of_objects(found)} >= {"Node n", "PodGroup default/g"}

    cluster.delete("Pod", "bound")
    cluster.patch(VOLCANO_GROUP, "g", {"spec": {"extra": None}})
    assert cluster.wait_bound("member") == "n"
    assert not any(
        "default/g" in said or "/bound" in said for said in said_of_objects(berth.get("/api/findings"))
    )


@contextlib.contextmanager
def stale(stage, plurals, fault="fail"):
    def stale_kinds():
        return stage.berth.send("GET", "/readyz").data.decode().splitlines()[1:]

    outage = getattr(stage.proxy, fault)(rf"^(GET|WATCH) .*/({plurals})\?")
    stage.proxy.cut_watches(f"/({plurals})")
    wait_until(lambda: all(any(p in line for line in stale_kinds()) for p in plurals.split("|")), "staleness")
    yield
    outage.lift()
    wait_until(lambda: not stale_kinds(), "them to be fresh again")


@QUICK
@pytest.mark.dra
def test_pods_are_bound_without_the_kinds_that_they_do_not_need(stage, cluster, berth, dra):
    dra.add_node("dra")
    cluster.create_all([an_object(VOLCANO_GROUP, "g"), a_volume("v"), a_volume_claim("data", bound_to="v")])
    stage.add(vgpu_node("vgpu"), aliyun_node("aliyun"))
    needy = {
        "resourceclaims": dra_pod("claiming"),
        "podgroups": in_volcano_group(a_pod("member"), "g"),
        "configmaps": aliyun_pod("sharing"),
    }
    with stale(stage, other_plurals(cluster)):
        gated = in_volcano_group(a_pod("gated", schedulingGates=[{"name": GATE}]), "g")
        cluster.create_all(needy.values())
        stage.add(gated)
        wait_explained(berth, "gated", "the cache of podgroups")
        assert cluster.get("Pod", "gated")["spec"]["schedulingGates"]
        for moment in ("running", "restarted"):
            assert stage.run(vgpu_pod(moment, memory=1_000, volumes=mounting("data"))) == "vgpu"
            for plural, pod in needy.items():
                stage.wait_told(pod["metadata"]["name"], f"the cache of {plural}")
                assert plural in berth.bind(cluster.get("Pod", pod["metadata"]["name"]), "dra")
            assert metric(berth, "berth_cache_stale", "poddisruptionbudgets.policy") == 1
            assert any("nobody is evicted" in each["message"] for each in berth.get("/api/findings"))
            if moment == "running":
                berth.start()
    for pod in (*needy.values(), gated):
        cluster.wait_running(pod["metadata"]["name"])


@QUICK
def test_nobody_is_evicted_under_a_budget_that_berth_could_not_see(stage, cluster, berth, proxy):
    stage.add(whole_node("a", cards=1), whole_node("b", cards=1))
    stage.add(
        whole_pod("web", node="a", labels={"app": "web"}),
        whole_pod("batch", node="b", priorityClassName="low"),
    )
    with stale(stage, "poddisruptionbudgets", "hold"):
        cluster.create(an_object(BUDGET, "web", minAvailable=1, selector={"matchLabels": {"app": "web"}}))
        stage.refuse(whole_pod("urgent", priorityClassName="high"))
        wait_explained(berth, "urgent", "nobody is evicted while the cache of poddisruptionbudgets")
        assert (stage.bound(), proxy.count("/eviction")) == ({"web": 1, "batch": 1}, 0)
    stage.wait_jobs(web=1, urgent=1)


@QUICK
@pytest.mark.parametrize("plural", ["queues", "namespaces"])
def test_no_pod_is_bound_without_its_quota(stage, berth, proxy, plural):
    pod = stage.add(whole_node("n"), whole_pod("p", scheduler=BY_HAND))
    proxy.fail(rf"^(GET|WATCH) .*/{plural}\?", 500)
    proxy.cut_watches(plural)
    wait_until(lambda: berth.status("/readyz") == 503, "Berth not to be ready")
    assert f"the cache of {plural}" in berth.bind(pod, "n")


@pytest.mark.serve(FOLLOWING[0], "--identity=x")
def test_a_failover_does_not_wait_for_a_kind_that_hangs(stage, cluster, berth, proxy):
    give_lease(cluster, "y")
    wait_acting(berth, False)
    plain = stage.add(whole_node("n"), an_object(VOLCANO_GROUP, "g"), whole_pod("plain", scheduler=BY_HAND))
    member = stage.add(in_volcano_group(whole_pod("member", scheduler=BY_HAND), "g"))
    hanging = proxy.hold(r"^(GET|WATCH) .*/podgroups\?")
    give_lease(cluster, "x")
    wait_acting(berth)
    assert (berth.bind(plain, "n"), "podgroups" in berth.bind(member, "n")) == ("", True)
    hanging.lift()
    wait_until(lambda: berth.bind(member, "n") == "", "the member to be bound")
