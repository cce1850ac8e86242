"""One replica with a queue, ten reports a second, against PSPs of each kind."""

from random import Random

import pytest

from proxy.decide import pacing
from proxy.decide.pacing import Demand, Lane, Priority
from proxy.decide.quota import News, Search
from proxy.sandbox import FixedWindow, TokenBucket


def run(admits, most=400, seconds=30, name="pay"):
    """What was sent and what was refused in each second, when `most` a second are wanted."""
    lanes, booked, sent, refused = {name: Lane()}, [], [0] * seconds, [0] * seconds
    for tick in range(10, seconds * 10):
        booked += pacing.serve(lanes[name], Demand(wanted=[Priority.LIVE] * (most // 10)), tick / 10)
        slots = [slot for slot in booked if slot < tick / 10 + 0.001]
        del booked[: len(slots)]
        accepted, turned_away = [], []
        for slot in slots:
            (accepted if admits(slot) else turned_away).append(slot)
        if slots and (turned_away or lanes[name].refused_at):
            news = News(slots, turned_away, accepted, tick / 10, fresh=len(slots))
            pacing.learn(lanes, name, news, tick / 10 + 0.1)
        sent[tick // 10] += len(slots)
        refused[tick // 10] += len(turned_away)
    return sent, refused


@pytest.mark.parametrize(("rate", "most"), [(20, 60), (50, 100), (50, 400), (300, 600)])
@pytest.mark.parametrize(
    "quota", [lambda rate: TokenBucket(rate, burst=10 + rate / 10), TokenBucket, FixedWindow]
)
def test_it_settles_near_the_quota(quota, rate, most):
    sent, refused = run(quota(rate).admits, most)
    assert sum(sent[10:]) - sum(refused[10:]) >= 0.8 * rate * 20
    assert sum(refused[10:]) <= 0.25 * sum(sent[10:])


def test_it_speeds_up_when_the_limit_lifts():
    quota = TokenBucket(20)
    sent, _ = run(lambda now: now > 10 or quota.admits(now), 100)
    assert sent[9] < 40
    assert sent[14] == 100


@pytest.mark.parametrize("most", [20, 100])
@pytest.mark.parametrize("share", [0.1, 0.25, 0.5, 0.8, 1])
def test_429s_that_ignore_the_rate_do_not_choke_it(share, most):
    for rng in map(Random, range(3)):
        sent, _ = run(lambda _, rng=rng: rng.random() > share, most)
        assert sum(sent[10:]) > 0.45 * most * 20


def test_a_higher_priority_finds_room_in_a_lane_that_a_lower_one_has_filled():
    lane = Lane()
    for lower in (Priority.WORKER_QUERY, Priority.DEFERRED, Priority.LOW, Priority.LIVE):
        assert pacing.serve(lane, Demand(100, [lower] * 100), 1)
        assert not pacing.serve(lane, Demand(100, [lower]), 1)


def test_a_lane_that_holds_nobody_back_is_let_go():
    lane = Lane(rate=50, refused_at=90, busy_at=100, search=Search(90))
    assert [lane.is_idle(now) for now in (101, 104)] == [False, True]
