"""Every case of device-vectors.json, which records what the upstream plugins read and write."""

import json
from pathlib import Path

import pytest

from app.devices import device_list
from app.devices.cards import Ask, Card, Grant, Inventory, Need, Use
from app.devices.dialect import Handover
from app.devices.volcano_gpu import decode_indices
from app.lab.objects import a_pod
from app.lab.plugins import VgpuPlugin
from app.ledger.reader import Reader
from app.policy.cards import obstacle

VECTORS = json.loads(Path(__file__).with_name("device-vectors.json").read_text())
DIALECTS = ("whole", "volcano-gpu", "volcano-vgpu")


def cases(kind, op=None):
    chosen = [
        v for v in VECTORS if v["dialect"] in DIALECTS and (v["kind"], v["input"].get("op")) == (kind, op)
    ]
    params = [pytest.param(v["dialect"], v["input"], v["expected"], id=v["id"]) for v in chosen]
    return pytest.mark.parametrize(("dialect", "given", "expected"), params)


def as_in_vectors(card):
    return {
        "uuid": card.id,
        "index": int(card.id) if card.id.isdecimal() else card.driver_index,
        "slots": card.slots,
        "memory": card.memory,
        "cores": card.cores,
        "type": card.model,
        "healthy": card.healthy,
        "mode": card.mode,
    }


@cases("node")
def test_nodes(dialect, given, expected):
    status = {key: given.get(key) for key in ("capacity", "allocatable")}
    offer = Reader().offer(
        {"metadata": {"name": "n1", "annotations": given.get("annotations")}, "status": status}
    )
    inventory = offer.inventory

    assert inventory.dialect == expected.get("dialect", dialect)
    assert inventory.mode == expected.get("mode", inventory.mode)
    if "devices" in expected:
        assert offer.node.allocatable[inventory.resource] == expected["devices"]
        return
    for card, wanted in zip(inventory.cards, expected["cards"], strict=True):
        assert wanted.items() <= as_in_vectors(card).items()


@cases("pod-request")
def test_requests(dialect, given, expected):
    spec = {
        kind: [
            {**container, "resources": {"limits": container["limits"]}} for container in given.get(kind, ())
        ]
        for kind in ("initContainers", "containers")
    }
    ask = Reader().strict_task({"spec": spec}).shape.wish.ask_in(dialect)

    assert bool(ask.flaw) == ("reject" in expected)
    if "amount" in expected:
        (need,) = ask.needs
        assert (need.memory or need.cards, ask.mode) == (expected["amount"], expected.get("mode", ""))
    if "requests" in expected:
        asked = {
            need.container: {"cards": need.cards, "memory": need.memory or None, "percent": need.percent}
            | {"cores": need.cores}
            for need in ask.needs
        }
        assert [asked.get(at) for at in range(ask.containers)] == expected["requests"]


@cases("allocation", "encode")
def test_writing_allocations(dialect, given, expected):
    segments = given.get("containers", [[[str(index), 0, 0] for index in given.get("indices", ())]])
    grants = tuple(Grant(*entry, container=at) for at, segment in enumerate(segments) for entry in segment)
    now_ns = int(given.get("nowNanoseconds", given.get("nowSeconds", 0) * 10**9))
    reader = Reader()
    pod = reader.task(a_pod("train")).pod
    handover = Handover(
        pod, "n1", Inventory(dialect, ""), Ask(dialect, (), containers=len(segments)), grants, now_ns
    )
    assert reader.devices.annotations(handover) == expected["podAnnotations"]


@cases("allocation", "decode")
def test_reading_allocations(dialect, given, expected):
    if "indices" in expected:
        assert decode_indices(given["value"]) == expected["indices"]
    else:
        segments = device_list.decode(given["value"]).segments
        assert [[list(entry) for entry in segment] for segment in segments] == expected["segments"]


@cases("allocation", "fit")
def test_fit(dialect, given, expected):
    need, ask = Need(**given["request"]), Ask(dialect, ())

    def fits(card):
        use = Use(card["usedMemory"], card.get("usedCores", 0), card.get("usedSlots", 1))
        return obstacle(Card("", card["memory"], 100, card.get("slots", 99)), use, need, ask) is None

    assert [card.get("uuid") for card in given["cards"] if fits(card)] == expected["fits"]


@cases("allocation", "plugin-pick")
def test_the_stand_in_plugin_guesses_as_the_real_one(dialect, given, expected):
    plugin = VgpuPlugin(given["pluginVersion"].replace("current", "1.12.0"))
    picked = plugin.pick(given["node"], given["idsInCall"], [{"metadata": pod} for pod in given["pods"]])
    assert (picked and picked["metadata"]["name"]) == expected["pod"]
