"""`/docs`, in headless Chromium."""

import shutil

from playwright.sync_api import expect, sync_playwright


def test_the_routes_are_listed_and_can_be_tried_with_nothing_from_elsewhere(served):
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert found, "Chromium is needed; `make test` installs it"
    routes, faults = served.get("/openapi.json")["paths"], []

    def only_berth(route):
        if route.request.url.startswith(served.url + "/"):
            route.continue_()
        else:
            faults.append(route.request.url)
            route.abort()

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=found).new_page()
        page.set_default_timeout(60_000)
        page.route("**/*", only_berth)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("response", lambda reply: reply.ok or faults.append(reply.url))
        page.goto(served.url + "/docs")
        listed = page.locator(".opblock-summary-path")
        expect(listed).to_have_count(sum(map(len, routes.values())), timeout=60_000)
        paths = {each.get_attribute("data-path") for each in listed.all()}
        assert paths == set(routes) >= {"/filter", "/bind", "/api/nodes"}

        page.locator('[data-path="/api/nodes"]').click()
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text("gpu-1", timeout=60_000)
        page.get_by_role("button", name="Cancel").click()

        bind = page.locator(".opblock", has=page.locator('[data-path="/bind"]'))
        bind.locator(".opblock-summary-path").click()
        bind.get_by_role("button", name="Try it out").click()
        with page.expect_request("**/bind*") as sent:
            bind.get_by_role("button", name="Execute").click()
        assert sent.value.url == f"{served.url}/bind?dryRun=true"
    assert faults == []
    for verb in ("/filter", "/prioritize", "/preempt"):
        assert routes[verb]["post"]["parameters"] == routes["/bind"]["post"]["parameters"]
