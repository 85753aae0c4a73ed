"""Selectors that the API server accepts, and that would stop a server which ran them itself."""

import pytest

from app.lab.dra_objects import a_request, attribute, bad_selectors

pytestmark = pytest.mark.dra


def test_a_selector_that_crashes_or_costs_too_much_refuses_only_its_pod(stage, berth, dra):
    dra.add_node("n")
    bad = bad_selectors()
    dra.ask("crashes", a_request("gpu", bad["crashes"]))
    dra.ask("slow", a_request("gpu", bad["is slow"]))
    dra.wait_refused("crashes", "a selector of ResourceClaim default/crashes", "crashes the CEL library")
    dra.wait_refused("slow", "a selector of ResourceClaim default/slow", "costs too much")
    assert dra.run("before", a_request("gpu", f"{attribute('type')} == 'gpu'"))
    berth.start()
    assert dra.run("after", a_request("gpu", f"{attribute('type')} != 'mig'"))
    assert "crashes the CEL library" in berth.explain("crashes")["summary"]


def test_a_pod_with_very_many_selectors_starts_among_many_devices(stage, berth, dra):
    def requests(name):
        texts = [f"{attribute('uuid')} != '{name}-{at}'" for at in range(49)]
        return a_request("one", *texts[:25]), a_request("other", *texts[25:])

    for name in "abc":
        dra.add_node(name, cards=100)
    assert len(dra.run("before", *requests("before"))) == 2
    berth.kill()
    dra.ask("during", *requests("during"))
    berth.start()
    assert len(dra.wait_devices("during")) == 2
