"""The properties pass Berth with HAMi's other vendors, and catch faults that are put in on purpose."""

import json
from collections import Counter

import pytest

from tests.checker.check import judge
from tests.checker.coverage import features
from tests.checker.history_generator import HistoryGenerator
from tests.checker.saboteurs import Misreads, ignoring
from tests.checker.simulation import play
from tests.checker.test_properties import history, job, node, queue
from tests.checker.vendor_generator import VendorGenerator
from tests.checker.vendors import UNSERVED, VENDORS


def reading(old, new):
    class Mistakes(Misreads):
        def distort(self, obj):
            obj |= json.loads(json.dumps(obj).replace(old, new))

    return Mistakes


def on(kind, cards, *events):
    return history(node(vendor={"kind": kind, "cards": cards}), *events)


def asking(name, pods, kind, size, **more):
    return job(name, pods, {"vendor": {"kind": kind, "size": size, **more}})


CAPPED = on("amd", 1, queue(capability={VENDORS["amd"].cores: 25}), asking("j", 2, "amd", 1) | {"queue": "a"})

CASES = {
    "cores": (
        reading('gpucores": "75"', 'gpucores": "50"'),
        on("amd", 2, asking("j", 3, "amd", 3)),
        "overbooked",
    ),
    "memory": (reading(",16000,", ",24000,"), on("hygon", 2, asking("j", 3, "hygon", 3)), "overbooked"),
    "templates": (reading('"49152"', '"32768"'), on("ascend", 1, asking("j", 2, "ascend", 3)), "overbooked"),
    "soft mode": (
        reading('core": "false"', 'core": "true"'),
        on("ascend", 1, asking("j", 1, "ascend", 1, soft=True)),
        "overbooked",
    ),
    "pairs": (
        reading('\\"index\\": 1', '\\"index\\": 5'),
        on("pairs", 2, asking("j", 1, "pairs", 2)),
        "free room",
    ),
    "unserved": (
        reading(UNSERVED, "example.com/card"),
        on("amd", 1, asking("j", 1, "amd", 1, unserved=True)),
        "overbooked",
    ),
    "capability": (ignoring("capability"), CAPPED, "capability"),
}


@pytest.mark.parametrize(("saboteur", "case", "words"), CASES.values(), ids=CASES)
def test_a_property_catches_its_fault(saboteur, case, words):
    assert not judge(play(case))
    assert [fault for fault in judge(play(case, driver=saboteur)) if words in fault.text]


def test_every_property_holds_and_every_vendor_s_cards_are_given_and_taken():
    seen = Counter()
    for seed in (4, 12, 16, 21, 31, 33, 35, 40, 50):
        log = play(VendorGenerator(seed).convert(HistoryGenerator(seed).history()))
        assert not judge(log), seed
        seen.update(features(log))
    assert {f"{kind}: {what}" for kind in VENDORS for what in ("a start", "an eviction")} <= seen.keys()
