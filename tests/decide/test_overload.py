"""Callers who retry within the pace, against a PSP that is overloaded or fails for another cause."""

from math import exp, inf
from random import Random

import pytest

from proxy.decide.overload import Evidence


def paces(succeeds, calls, seed, seconds=40):
    """The pace after each request, while failed calls are retried for up to three times as many requests."""
    rng, evidence, found = Random(seed), Evidence(), []
    now = load = pace = failed = 0.0
    while now < seconds:
        rate = max(calls, min(calls / max(1 - failed, 0.33), pace or inf))
        now += (gap := rng.uniform(0.5, 1.5) / rate)
        load *= exp(-gap)
        accepted = rng.random() < succeeds(now, load)
        load, failed = load + 1, failed + ((not accepted) - failed) * min(gap, 0.2)
        evidence.add([now], accepted, not accepted)
        found.append((now, pace := evidence.pace(has_queue=False), rate))
    return [(pace or inf, rate) for at, pace, rate in found if at > seconds / 2]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("capacity", [3, 30])
def test_an_overload_holds_the_requests_near_those_that_cannot_be_held(capacity, seed):
    found = paces(lambda _, load: (capacity / max(load, capacity)) ** 1.5, capacity * 1.4, seed)
    assert sum(rate for _, rate in found) / len(found) < capacity * 1.4 * 1.35


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("calls", [3, 30])
@pytest.mark.parametrize(
    "succeeds", [lambda *_: 0.6, lambda *_: 0.25, lambda now, _: now % 4 > 1.5], ids=["60%", "25%", "blips"]
)
def test_failures_that_ignore_the_load_leave_room_for_retries(succeeds, calls, seed):
    found = paces(succeeds, calls, seed)
    assert sum(pace > calls * 1.3 for pace, _ in found) > 0.7 * len(found)


def test_successes_alone_set_no_pace():
    assert {pace for pace, _ in paces(lambda *_: 1, 20, 0)} == {inf}


def test_a_pace_that_draws_no_errors_is_soon_let_go():
    evidence = Evidence()
    evidence.add([now := 1.0], 0, 1)
    evidence.odds = (1.0, *[0.0] * (len(evidence.odds) - 1))  # It is sure of the lowest capacity.
    while (pace := evidence.pace(has_queue=True)) < 10:
        evidence.add([now := now + 1 / pace], 1, 0)
    assert now < 30
