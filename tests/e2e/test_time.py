"""Time limits and maintenance windows, behind the real scheduler."""

import time

from app.lab.objects import whole_node
from app.lab.waiting import wait_until
from app.model.maintenance import MAINTENANCE
from app.model.scalars import write_time
from tests.e2e.manual import Page
from tests.unit.racks import sized_pod


def test_the_page_on_maintenance(stage, cluster, berth, controllers):
    controllers("job")
    page = Page("maintenance.md", stage, berth)
    stage.add(whole_node("gpu-1"))
    page.run_next()
    window = wait_until(lambda: berth.node("gpu-1").get("maintenance"), "the window")
    page.run_next()
    wait_until(lambda: len(cluster.items("Pod")) == 2, "both pods")
    stage.wait_jobs(short=1)
    assert f"from {window['start']} to {window['end']}" in page.run_next()
    page.run_next()
    page.run_next()
    wait_until(lambda: any(name.startswith("long") for name in stage.bound()), "the long job's start")
    assert not page.blocks


def test_a_pod_starts_by_itself_when_the_window_has_ended(stage, cluster):
    node, end = whole_node("n"), int(time.time()) + 4
    node["metadata"]["annotations"] = {MAINTENANCE: f"{write_time(end - 60)}/{write_time(end)}"}
    stage.add(node, sized_pod("waits", 8))
    conditions = cluster.wait_running("waits")["status"]["conditions"]
    (scheduled,) = (each for each in conditions if each["type"] == "PodScheduled")
    assert scheduled["lastTransitionTime"] >= write_time(end - 1)  # Berth knows the time to a second
