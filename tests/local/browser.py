"""Headless Chromium for the page's tests. A script error, or a request to anywhere else, fails the test."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

PHONE = {"width": 390, "height": 800}

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    """Each test takes a tab in one window, since a window of its own costs three times as much."""
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert found, "Chromium is needed; `make test` installs it"
    with sync_playwright() as playwright:
        window = playwright.chromium.launch(executable_path=found).new_context()
        window.new_page()  # keeps the window open between tests
        yield window


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
    yield page
    page.close()
    assert faults == []


def tile(page, name):
    return page.locator("a.node", has_text=name)


def says(page, where, *texts):
    for text in texts:
        expect(page.locator(where)).to_contain_text(text)
