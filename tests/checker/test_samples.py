"""The stand-in scheduler offers samples of the nodes."""

from tests.checker.check import check_seeds, judge, play
from tests.checker.driver import Driver
from tests.checker.generator import FIRST_WITH_SAMPLES

FULL_CARDS = {
    "settings": {"sample": 2},
    "events": [
        *({"do": "node", "name": name, "cards": 1} for name in ("n0", "n1", "n2")),
        *({"do": "job", "name": name, "pods": [{"share": 16_000}]} for name in ("a", "b")),
        {"do": "job", "name": "moves-the-sample-on", "pods": [{"gpus": 0, "cpu": 1}] * 2},
        {"do": "job", "name": "c", "pods": [{"share": 16_000}]},
    ],
}


class TakesASampleForAll(Driver):
    filter_sample = Driver.filter


def test_a_pod_that_is_refused_for_want_of_a_sampled_node_is_a_fault():
    assert not judge(play(FULL_CARDS))
    faults = judge(play(FULL_CARDS, driver=TakesASampleForAll))
    assert [fault for fault in faults if "filter refuses what explain passed" in fault.text]


class AnswersForTheSampleAlone(Driver):
    def filter_sample(self, pod, nodes, now):
        if (answer := super().filter_sample(pod, nodes, now)) is None:
            return None
        passed, *refused = answer
        return passed, *({node: why for node, why in each.items() if node in nodes} for each in refused)


def test_a_message_that_changes_with_each_sample_is_a_fault():
    nodes = [{"do": "node", "name": f"n{at}", "cards": 1, "tainted": at == 1} for at in range(5)]
    huge = {"do": "job", "name": "huge", "pods": [{"share": 10**6}]}
    history = {"settings": {"sample": 2}, "events": [*nodes, huge]}
    assert not judge(play(history))
    assert "termination" in {each.property for each in judge(play(history, driver=AnswersForTheSampleAlone))}


def test_generated_histories():
    seeds = (0, 6, 11, 12, 14)
    faults, seen = check_seeds([FIRST_WITH_SAMPLES + n for n in seeds])
    assert not faults
    assert seen["a sample lacks the pod's node"]
