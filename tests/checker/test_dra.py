"""The properties pass Berth on small histories with DRA, and catch faults that are put in on purpose."""

import pytest

from app.lab.dra_objects import NVIDIA_DEVICES
from tests.checker import dra_saboteurs as saboteurs
from tests.checker.check import check_seeds, judge
from tests.checker.generator import FIRST_WITH_DRA_FIELDS
from tests.checker.saboteurs import ignoring
from tests.checker.simulation import play
from tests.checker.test_properties import WAIT, event, history, job, node, queue


def with_devices(devices, *events, **kind):
    return history(node(gpus=0), event("publish", "n", devices=devices, **kind), *events)


def asking(same_root=False, **request):
    return {"devices": {"requests": [request], "same_root": same_root}}


ONE = asking()
H100 = with_devices([{"model": "h100"}], job("j", 1, asking(model="h100")))
SLOW_TO_FREE = with_devices([{}], job("low", 1, ONE, freed_after=3), WAIT, job("high", 1, ONE, priority=1))
CAPPED = with_devices([{}, {}], queue(capability={NVIDIA_DEVICES: 1}), job("j", 2, ONE, queue="a"))

CASES = [
    (saboteurs.IgnoresTaints, with_devices([{"tainted": True}], job("j", 1, ONE)), "does not meet"),
    (
        saboteurs.SeesOneRoot,
        with_devices([{}, {"root": 1}], job("j", 1, asking(same_root=True, count=2))),
        "does not meet",
    ),
    (
        saboteurs.SeesMoreMemory,
        with_devices([{}], job("j", 2, asking(share=9000)), shared=True),
        "overfilled",
    ),
    (
        saboteurs.SeesOnlyTheFirstOfAList,
        with_devices([{"second_root": 1}, {"root": 1}], job("j", 1, asking(same_root=True, count=2))),
        "free room",
    ),
    (
        saboteurs.IgnoresGroups,
        with_devices([{"groups": ["a"]}, {"groups": ["b"]}], job("j", 2, ONE)),
        "overfilled",
    ),
    (saboteurs.IgnoresNovelFields, with_devices([{"novel": "field"}], job("j", 1, ONE)), "does not meet"),
    (saboteurs.ObeysEveryTaint, with_devices([{"informs": True}], job("j", 1, ONE)), "free room"),
    (saboteurs.SeesWholePools, with_devices([{}], job("j", 1, ONE), incomplete=True), "does not meet"),
    (saboteurs.FreesWithThePod, SLOW_TO_FREE, "given twice"),
    (saboteurs.WritesNothing, H100, "without its devices"),
    (saboteurs.SeesOneModel, H100, "free room"),
    (ignoring("capability"), CAPPED, "capability"),
]


@pytest.mark.parametrize(("saboteur", "case", "words"), CASES, ids=[case[0].__name__ for case in CASES])
def test_a_property_catches_its_fault(saboteur, case, words):
    assert not judge(play(case))
    assert [fault for fault in judge(play(case, driver=saboteur)) if words in fault.text]


def test_every_property_holds_with_newer_fields_and_each_of_those_occurs():
    faults, seen = check_seeds([FIRST_WITH_DRA_FIELDS + n for n in (17, 52, 126, 150)])
    assert not {f"--seed {seed}": found[0].text for seed, found in faults.items()}
    assert seen.keys() >= {
        "DRA: a compatibility group is joined",
        "DRA: a constraint is met by a list",
        "DRA: a refusal for an incomplete pool",
        "DRA: a refusal for an unknown field",
        "DRA: a start beside a device that is beyond Berth",
    }
