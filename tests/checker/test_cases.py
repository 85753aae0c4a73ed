"""Histories that once failed, shrunk. `make explore ARGS="--file FILE"` prints the trace of one."""

import json
from pathlib import Path

import pytest

from tests.checker.check import judge
from tests.checker.simulation import play

CASES = sorted((Path(__file__).parent / "cases").glob("*.json"))


@pytest.mark.parametrize("path", CASES, ids=[path.stem for path in CASES])
def test_a_history_is_clean(path):
    assert not judge(play(json.loads(path.read_text())))
