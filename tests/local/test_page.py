"""The page, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from app.lab.objects import vgpu_node

expect.set_options(timeout=60_000)


@pytest.fixture
def page():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert found, "Chromium is needed; `make test` installs it"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=found).new_page()
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "request",
            lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url),
        )
        yield page
    assert faults == []


def test_it_shows_cards_deficits_reasons_queues_and_gangs(page, served):
    page.goto(served.url)
    expect(page.locator("#problems")).to_contain_text("8 in use, 5 allocatable")
    expect(page.locator("#pending")).to_contain_text("not enough idle volcano.sh/vgpu-memory")
    expect(page.locator("#gangs")).to_contain_text("0 of 2 members fit")
    expect(page.locator("#queues")).to_contain_text("<img src=x")
    assert (page.title(), page.locator("img").count()) == ("Berth", 0)

    page.locator("#map a", has_text="gpu-1").click()
    expect(page.locator("#detail")).to_contain_text("12000 of 16000")
    page.get_by_role("link", name="default/waits").click()
    expect(page.locator("#detail")).to_contain_text("4000 short, held by default/hog")


def test_five_thousand_nodes_are_one_element_each_and_can_be_filtered(page, serve_snapshot):
    page.goto(serve_snapshot([vgpu_node(f"n{number:04}", cards=8) for number in range(5000)]).url)
    expect(page.locator("#map *")).to_have_count(5000)
    page.get_by_label("Filter by name").fill("n123")
    expect(page.locator("#map > a")).to_have_count(10)
