"""The page's pods and gangs. tests/e2e/test_page_evictions.py has those that were evicted."""
# The page writes en dashes.
# ruff: noqa: RUF001

import pytest
from playwright.sync_api import expect

from app.builders.batch_objects import a_gang, a_job, a_queue
from app.builders.objects import whole_node, whole_pod
from app.lab.operator_objects import a_leader_worker_set, pods_of
from app.model.scalars import write_time
from app.report.window import Window
from app.service.eviction_log import Eviction
from tests.local.browser import says

MADE = 1_700_000_000


def in_phases(pods, *phases, later=()):
    """The pods at the places in `later` were made an hour after the others."""
    for at, (pod, phase) in enumerate(zip(pods, phases, strict=True)):
        pod["metadata"]["creationTimestamp"] = write_time(MADE + 3600 * (at in later))
        pod["spec"]["nodeName"], pod["status"] = "n", {"phase": phase}
    return pods


@pytest.fixture(scope="module")
def running(serve_snapshot):
    return serve_snapshot(
        [
            whole_node("n", cards=32),
            a_queue("research"),
            a_queue("llm", parent="research"),
            *in_phases(a_job("train", 11, queue="llm", priority=50), *["Running"] * 11),
            *in_phases(a_gang("broken", 3), "Running", "Running", "Failed"),
            *in_phases(a_gang("elastic", 3, minimum=2), "Running", "Running", "Failed"),
            *in_phases(a_gang("dead", 2), "Failed", "Failed"),
            *in_phases(a_gang("short", 2, minimum=3), "Running", "Running"),
            *in_phases(a_gang("retried", 3, minimum=2), "Running", "Failed", "Running", later=[2]),
        ]
    )


def test_a_running_pod_links_to_its_node_its_queue_and_its_priority(page, running):
    panel = page.locator("#detail")
    for fact, title, text in (
        ("Node", "n", "default/train-3"),
        ("Queue", "llm", "11 running"),
        ("Priority", "50", "1–10 of 11"),
    ):
        page.goto(f"{running.url}/#pod/default/train-3")
        says(page, "#detail dl", "Running", "Job/train", "1 nvidia.com/gpu")
        panel.locator(f"[data-key={fact}]").get_by_role("link", name=title).click()
        expect(panel.locator("h2")).to_have_text(title)
        says(page, "#detail", text)
    expect(panel.get_by_role("link", name="train")).to_have_text([f"default/train-{n}" for n in range(10)])
    page.goto(f"{running.url}/#queue/research")
    says(page, "#detail", "research / llm", "1–10 of 11")


def test_a_gang_that_has_lost_a_member_is_not_green_until_that_is_replaced(page, running):
    page.goto(running.url)
    for name, phase, tone, text in (
        ("broken", "Failed", "bad", "1 member failed: default/broken-2. Gang default/broken is 1 short"),
        ("elastic", "Failed", "bad", "1 member failed: default/elastic-2."),
        ("dead", "Failed", "bad", "has ended: it failed"),
        ("short", "Pending", "warn", "is 1 short of its minimum of 3."),
        ("retried", "Running", "good", "All 2 pods are bound"),
    ):
        row = page.locator(f"#gangs [data-key='default/{name}']")
        expect(row.locator(".badge")).to_have_text(phase)
        row.get_by_role("link").click()
        says(page, f"#detail .verdict.{tone}", text)
        expect(page.locator("#detail .verdict.good")).to_have_count(int(tone == "good"))


def test_explain_leads_with_the_failed_member_too(running):
    shown = (
        running.send("GET", "/api/explain/default/podgroup/elastic?format=text").data.decode().splitlines()
    )
    assert shown[1] == "1 member failed: default/elastic-2."
    assert shown[2].startswith("What to do: See why with `berth explain default/elastic-2`.")


def test_a_gang_is_explained_as_a_whole(page, realistic):
    page.goto(realistic.url)
    page.locator("#gangs").get_by_role("link", name="llm/mixtral-finetune").click()
    expect(page.locator("#detail .verdict.warn")).to_be_visible()
    says(page, "#detail .verdict + .fix", "What to do: ")
    says(page, "#detail", "llm/mixtral-finetune-1")
    expect(page.locator("#detail [data-key=verdicts] li")).to_have_count(8)
    page.locator("#detail").get_by_role("button", name="Show all 173 nodes").click()
    says(page, "#detail", "1–10 of 173")
    page.locator("#detail").get_by_role("button", name="Next").click()
    says(page, "#detail", "11–20 of 173")


def test_an_eviction_says_who_went_for_whom(page, served):
    """A snapshot evicts nobody, so the reply is supplied."""
    eviction = Eviction(
        100, "default/low", "gpu-1", "team", "reclaim", "team is over its share", "default/waits"
    )
    reply = Window((), 0, 6).listing(1, 1, [eviction._asdict()]) | {"forgotten": 3, "now": 400}
    page.route("**/api/page/evictions?*", lambda route: route.fulfill(json=reply))
    page.goto(served.url)
    says(page, "#evictions", "default/low", "5 min ago", "from gpu-1 for default/waits", "3 older ones")


def test_an_inferred_gang_names_its_owner_and_a_hold_links_to_no_pod_that_is_not_there(page, serve_snapshot):
    owner = a_leader_worker_set("serve", whole_pod("any", cards=8), size=2, leader_ready=True)
    berth = serve_snapshot([whole_node("n"), owner, *pods_of(owner)])
    expected = {"gang": "default/serve-0", "until": "2027-01-15T08:15:00Z"}
    node = berth.node("n") | {
        "holds": [{"pod": "", "kind": "reservation", "cards": [], "expected": expected}]
    }
    page.route("**/api/nodes/n*", lambda route: route.fulfill(json=node))
    page.goto(berth.url)
    says(page, "#gangs", "inferred from LeaderWorkerSet serve", "1 pending", "1 yet to be made")
    page.goto(f"{berth.url}/#node/n")
    says(page, "#detail", "a member of default/serve-0 that is yet to be made", "until 2027-01-15 08:15 UTC")
