"""A server evaluates selectors beside its other work, and explain takes no unknown verdict for a no."""

import asyncio
import json
import time

import pytest

from app.builders.batch_objects import a_job, in_gang
from app.cli.in_process import InProcess
from app.dra.sandbox import Sandbox
from app.lab.dra_objects import a_request, a_template, dra_pod
from app.report.explain import explain
from app.service import selectors
from app.service.selectors import SelectorRunner, ServingExtender
from tests.unit.dra_world import H100, DraWorld, asking, node

UNKNOWN = "Its device selectors are still being evaluated, so Berth cannot say yet whether it can start."
PATHS = pytest.mark.parametrize("path", ["/api/explain/default/j-0", "/api/explain/default/job/j"])
NOVELTIES = pytest.mark.parametrize("is_new", ["selector", "node"])


def a_world(is_new):
    """Only the node `wanted` has what the job asks for, and the selector has yet to be evaluated there."""
    world = DraWorld(*node("other"), a_template("h100", a_request("gpu", H100))).serving()
    world.add(*a_job("j", 2, dra_pod, template="h100"))
    if is_new == "node":
        world.evaluate()
    return world.add(*node("wanted", model="H100")).run()


@pytest.fixture
def ask(monkeypatch):
    """Asks the routes of a server, whose runner of selectors may be stuck."""

    async def asked(world, path, is_stuck=False, posted=None):
        runner = SelectorRunner(world.ledger)
        extender = ServingExtender(world.scheduler, world.reader, None, runner)
        monkeypatch.setattr("app.cli.in_process.Extender", lambda *_, **__: extender)
        routes = InProcess(world.scheduler, world.reader)
        running = asyncio.create_task(runner.run(lambda: "stuck" if is_stuck else ""))
        _, body = await routes.send("POST" if posted else "GET", path, json.dumps(posted).encode())
        running.cancel()
        return json.loads(body)

    return lambda *given, **more: asyncio.run(asked(*given, **more))


@PATHS
@NOVELTIES
def test_explain_waits_longer_than_a_verb(ask, monkeypatch, path, is_new):
    world, real = a_world(is_new), Sandbox.ask
    monkeypatch.setattr(Sandbox, "ask", lambda *given: time.sleep(0.1) or real(*given))
    answer = ask(world, path)
    assert answer["schedulable"], answer["summary"]
    assert {each["name"]: each["fits"] for each in answer["nodes"]} == {"wanted": True, "other": False}
    assert "wanted" in answer["summary"]


@NOVELTIES
def test_so_does_a_dry_run_of_filter(ask, monkeypatch, is_new):
    world, real = a_world(is_new), Sandbox.ask
    monkeypatch.setattr(Sandbox, "ask", lambda *given: time.sleep(0.1) or real(*given))
    answer = ask(world, "/filter?dryRun=true", posted={"Pod": world.pods["j-0"]})
    assert answer["NodeNames"] == ["wanted"]


@PATHS
@NOVELTIES
def test_explain_gives_no_verdict_when_it_has_waited_in_vain(ask, monkeypatch, path, is_new):
    monkeypatch.setattr(selectors, "_PATIENCE_OF_A_QUESTION", 0.01)
    answer = ask(a_world(is_new), path, is_stuck=True)
    assert (answer["summary"], answer["nodes"]) == (f"{UNKNOWN} Ask again in a moment.", [])
    assert not answer["schedulable"]


def test_devices_that_change_during_an_explanation_are_not_said_to_mismatch():
    world = DraWorld(*node("a"), *node("b")).serving().add(*asking("p", a_request("gpu", H100)))
    world.evaluate()
    assert "0 of 4 match" in world.explain("p")["summary"]
    search = explain(world.scheduler, world.task("p"))
    next(search)
    world.add(*node("b", model="H100"))
    with pytest.raises(StopIteration) as end:
        while True:
            next(search)
            world.evaluate()
    assert end.value.value["verdict"] == [UNKNOWN]
    assert world.explain("p")["schedulable"]


def test_a_gangs_member_has_no_verdict_while_a_fellow_has_none():
    claim, choosy = asking("choosy", a_request("gpu", H100))
    world = DraWorld(*node("n", model="H100")).serving()
    world.add(claim, in_gang(choosy, "g", 2), in_gang(dra_pod("plain"), "g", 2))
    assert world.explain("plain")["verdict"] == [UNKNOWN]
    world.evaluate()
    assert world.explain("plain")["schedulable"]
