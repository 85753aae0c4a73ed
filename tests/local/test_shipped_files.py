"""Manifests, dashboards and docs say what the code does."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import typer
import yaml
from fastapi.routing import iter_route_contexts

from app.cli.doctor.scheduler_config import check_scheduler_config
from app.cli.main import cli
from app.devices.registry import Devices
from app.kube.permissions import ACTING, GEOMETRIES, READING, SERVING_LIMITS
from app.kube.scheduler_profile import scheduler_profile
from app.model.decoding import MARK
from app.service.metrics import Metrics
from app.web.application import full_application
from app.web.mutation import Mutation
from tests.lab import reference
from tests.lab.manifests import generated, helm

ROOT = Path(__file__).parents[2]
MANIFESTS = ROOT / "manifests"
REFERENCE = ROOT / "docs" / "reference"
PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md"), *(ROOT / "tests").rglob("*.md")])


def documents(text):
    return list(filter(None, yaml.load_all(text, yaml.CSafeLoader)))


def test_the_plain_manifests_are_what_make_manifests_writes():
    for file, text in generated(MANIFESTS):
        assert documents(file.read_text()) == documents(text), file


@pytest.mark.parametrize(
    ("mode", "needed"),
    [
        ("read-only", READING),
        ("in-default-scheduler", READING + ACTING + SERVING_LIMITS),
        ("second-scheduler", READING + ACTING + SERVING_LIMITS),
    ],
)
def test_the_roles_grant_what_berth_needs_and_no_more(mode, needed):
    roles = [d for d in documents((MANIFESTS / f"{mode}.yaml").read_text()) if d["kind"].endswith("Role")]
    granted = {
        (verb, group, resource, role["metadata"].get("namespace", ""))
        for role in roles
        for rule in role["rules"]
        for verb in rule["verbs"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        if resource != "leases"
    }
    assert granted == {*needed, *GEOMETRIES}


def test_the_chart_follows_its_values_and_ships_no_pod_group_crd():
    settings = "--set=schedulerName=gpu,scheduler.extraNames={volcano}"
    rendered = documents(
        helm("template", "x", MANIFESTS / "chart", "--namespace=y", "--include-crds", settings)
    )
    by_kind = {document["kind"]: document for document in rendered}
    expected = scheduler_profile("http://127.0.0.1:8888", "gpu")
    expected["leaderElection"]["resourceNamespace"] = "y"
    expected["profiles"].append(expected["profiles"][0] | {"schedulerName": "volcano"})
    assert yaml.safe_load(by_kind["ConfigMap"]["data"]["config.yaml"]) == expected
    arguments = by_kind["Deployment"]["spec"]["template"]["spec"]["containers"][0]["args"]
    assert {"--scheduler-name=gpu,volcano", "--follow-lease=y/gpu"} <= set(arguments)
    assert [d["spec"]["names"]["kind"] for d in rendered if d["kind"] == "CustomResourceDefinition"] == [
        "Queue"
    ]
    with pytest.raises(subprocess.CalledProcessError):
        helm("template", "x", MANIFESTS / "chart", "--set=mode=other")


@pytest.mark.parametrize("in_default_scheduler", [False, True])
def test_doctor_accepts_our_scheduler_configuration_and_not_a_harmful_one(in_default_scheduler):
    profile = scheduler_profile("http://127.0.0.1:8888", in_default_scheduler=in_default_scheduler)
    assert check_scheduler_config([profile], Devices()) == []
    profile["extenders"][0] |= {"ignorable": True, "httpTimeout": "1m"}
    assert [found["level"] for found in check_scheduler_config([profile], Devices())] == ["error", "warning"]
    profile["extenders"][0] |= {"ignorable": False, "httpTimeout": "120"}
    assert "no unit after 120" in check_scheduler_config([profile], Devices())[0]["message"]


@pytest.mark.parametrize(
    ("written_for", "run_by", "stock_dra", "levels"),
    [
        (37, 37, False, []),
        (36, 36, False, []),
        (37, 36, False, ["error"]),
        (36, 37, False, ["note"]),
        (36, 37, True, []),
    ],
)
def test_doctor_knows_which_release_a_configuration_suits(written_for, run_by, stock_dra, levels):
    profile = scheduler_profile("http://127.0.0.1:8888", stock_dra=stock_dra, minor=written_for)
    assert [found["level"] for found in check_scheduler_config([profile], Devices(), run_by)] == levels


def test_dashboard_alerts_and_docs_use_the_real_metrics(served):
    exposed = served.send("GET", "/metrics").data.decode()
    real = set(re.findall(r"^# TYPE (berth_\w+)", exposed, re.MULTILINE))
    real = {name for name in real if not name.endswith("_created")}
    panels = json.loads((MANIFESTS / "monitoring" / "dashboard.json").read_text())["panels"]
    (group,) = yaml.safe_load((MANIFESTS / "monitoring" / "alerts.yaml").read_text())["groups"]

    def named(*texts):
        return {name.removesuffix("_bucket") for name in re.findall(r"berth_\w+", " ".join(texts))}

    assert named(*(target["expr"] for panel in panels for target in panel["targets"])) == real
    assert named(*(rule["expr"] for rule in group["rules"])) <= real
    assert named((REFERENCE / "metrics.md").read_text()) == real
    for line in (
        'berth_deficit{resource="nvidia.com/gpu"} 3.0',
        'berth_card_use_ratio{dialect="volcano-vgpu"} 0.75',
        'berth_fragmentation_ratio{dialect="volcano-vgpu"} 1.0',
        'berth_nodes_with_problems{problem="stuck"} 0.0',
        'berth_pending_pods{queue="team"} 2.0',
    ):
        assert line in exposed
    assert "<img" not in exposed


def test_the_generated_reference_is_current():
    for page, text in reference.generated(REFERENCE):
        assert page.read_text() == text, f"{page.name} is out of date: run `make docs`"


def test_every_flag_of_serve_has_its_twin():
    for parameter in typer.main.get_command(cli).commands["serve"].params:
        flag = parameter.opts[0]
        assert parameter.envvar == "BERTH_" + flag[2:].upper().replace("-", "_")


def shipped_text():
    """Of the package and of all manifests."""
    files = [*(ROOT / "app").rglob("*.py"), *MANIFESTS.rglob("*")]
    return "\n".join(file.read_text() for file in files if file.is_file())


def test_the_reference_has_every_key_of_ours_and_no_other():
    def keys(text):  # those of a subdomain, such as the lab's, are not for users
        return set(re.findall(r"(?<![\w.])kube-berth\.io/[a-z0-9-]+", text))

    # The first is an API version, and the second marks objects only in Berth's memory.
    used = keys(shipped_text()) - {"kube-berth.io/v1alpha1", MARK}
    assert keys((REFERENCE / "keys.md").read_text()) == used


def test_the_reference_has_every_route_and_no_other():
    extender = reference.empty_extender()
    application = full_application(extender, Metrics(extender), Mutation(("berth",), Devices()))
    routes = {
        f"{method} {route.path}"
        for route in iter_route_contexts(application.routes)
        if not route.path.startswith(("/api/page/", "/static", "/docs/"))  # the parts of the two pages
        for method in route.methods - {"HEAD"}
    }
    assert set(re.findall(r"`((?:GET|POST) /\S*)`", (REFERENCE / "api.md").read_text())) == routes


def anchors(page):
    """As GitHub makes them from the headings."""
    prose = re.sub(r"(?s)```.*?```", "", page.read_text())
    headings = re.findall(r"(?m)^#+ (.*)", prose)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_messages_and_comments_name_only_pages_that_exist():
    named = set(re.findall(r"docs/[\w/-]+\.md", shipped_text()))
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []


@pytest.mark.parametrize("in_default_scheduler", [False, True])
def test_doctor_only_notes_a_configuration_without_other_vendors(in_default_scheduler):
    profile = scheduler_profile("http://127.0.0.1:8888", in_default_scheduler=in_default_scheduler)
    text = yaml.safe_dump(profile).replace("hygon.com/", "example.com/")
    (found,) = check_scheduler_config([yaml.safe_load(text)], Devices())
    assert (found["level"], "hygon.com/dcucores" in found["message"]) == ("note", True)
