"""Berth's time follows the Date of the API server's replies."""

import pytest

from app.service.clock import Clock

TRUE = 1_800_000_000.3  # the time at tick 0


def hear(clock, tick, off=0, delay=0.01):
    """A reply from an API server whose clock is so far off."""
    clock.observe(int(TRUE + tick + off), tick - 0.01, tick + delay)


def error(clock, tick):
    return clock.read(tick) - (TRUE + tick)


@pytest.mark.parametrize("off", [600, -600, 5, -5])
def test_the_first_reply_corrects_a_wrong_machine(off):
    clock = Clock(TRUE + off, 0)
    assert error(clock, 0) == pytest.approx(off)
    hear(clock, 1)
    assert (abs(error(clock, 2)) < 1, clock.lead(2)) == (True, 0)


@pytest.mark.parametrize("delay", [0.01, 20], ids=["quick replies", "replies that are read late"])
def test_a_right_clock_is_left_alone(delay):
    clock = Clock(TRUE, 0)
    for tenth in range(300):
        hear(clock, tenth / 10, delay=delay)
    assert error(clock, 60) == 0


@pytest.mark.parametrize("off", [600, -600])
def test_one_wrong_api_server_among_several_changes_nothing(off):
    clock = Clock(TRUE, 0)
    for tick in range(60):
        hear(clock, tick, off if tick % 3 else 0)
    assert error(clock, 60) == 0


def test_it_follows_an_api_server_that_is_set_forward():
    clock = Clock(TRUE - 600, 0)
    hear(clock, 0, -600)
    for tick in range(1, 8):
        hear(clock, tick)
    assert abs(error(clock, 8)) < 1


def test_it_stands_still_for_an_api_server_that_is_set_back():
    clock, readings = Clock(TRUE + 10, 0), []
    hear(clock, 0, 10)
    for tick in range(1, 20):
        hear(clock, tick)
        readings.append(clock.read(tick))
    assert readings == sorted(readings)
    assert abs(error(clock, 20)) < 1
