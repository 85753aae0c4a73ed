"""The fuzzer's objects are worth something only if a cluster can really hold them."""

import pytest

from tests.fuzz.kinds import GENERATORS, odd_object
from tests.fuzz.play import play
from tests.fuzz.server import real_server
from tests.fuzz.values import Dice

_OF_EACH_KIND = 12


@pytest.mark.dra
def test_the_api_server_accepts_most_odd_objects_of_every_kind(tmp_path):
    with real_server(tmp_path) as server:
        dice = Dice(0)
        for kind in [*GENERATORS] * _OF_EACH_KIND:
            server.admit(odd_object(dice, kind))
        assert play(0, server.admit).starts
    seldom = {
        kind: why for kind, why in server.refusals.items() if server.accepted[kind] < server.asked[kind] * 0.6
    }
    assert (seldom, set(server.accepted)) == ({}, set(GENERATORS))
