"""The yardstick measures what it says it does."""

from dataclasses import replace
from math import inf

import pytest

from tests.yardstick.direct import as_the_ideal, with_plain_retries
from tests.yardstick.incidents import Fault, RateQuota, Symptom
from tests.yardstick.judge import run, score
from tests.yardstick.proxied import Fleet
from tests.yardstick.psp import Psp
from tests.yardstick.story import Call, Story, tell
from tests.yardstick.vendors import ADYEN, PAYPAL, STRIPE


def story_of(*incidents, payments=1000, rate=50, vendor=STRIPE):
    calls = [Call(number, number / rate, 0, patience=30) for number in range(payments)]
    return Story(1, vendor, 1, 0.2, "", calls, list(incidents))


def fault(symptom=Symptom.UNAVAILABLE, end=inf, depth=1.0):
    return Fault(kind="brownout", start=0, end=end, symptom=symptom, depth=depth, delay=0.03)


def share_paid(side):
    calls = side.psp.story.calls
    return sum(map(side.paid, calls)) / len(calls)


def test_the_stories_cover_every_kind_of_trouble():
    stories = [tell(seed) for seed in range(200)]
    incidents = [incident for story in stories for incident in story.incidents]
    assert len({incident.kind for incident in incidents}) == 15
    assert {incident.symptom for incident in incidents if isinstance(incident, Fault)} == set(Symptom) - {
        Symptom.UNMAPPED
    }
    assert {story.vendor for story in stories} == {STRIPE, ADYEN, PAYPAL}


def test_a_seed_always_gives_the_same_score():
    assert run(7) == run(7)


@pytest.mark.parametrize("vendor", [STRIPE, ADYEN, PAYPAL], ids=lambda vendor: vendor.profile)
def test_a_healthy_psp_gets_one_request_for_each_call(vendor):
    story = story_of(payments=9, vendor=vendor)
    calls = [replace(call, endpoint=("pay", "refund", "read")[call.number % 3]) for call in story.calls]
    side = Fleet(replace(story, calls=calls)).side
    assert (len(side.completed), len(side.psp.requests), side.psp.charges.total()) == (9, 9, 6)


def test_plain_retries_lose_the_cube_of_a_brownouts_depth():
    assert share_paid(with_plain_retries(story_of(fault(depth=0.7)))) == pytest.approx(1 - 0.7**3, abs=0.04)


def test_the_ideal_client_waits_ten_seconds_for_an_outage_to_end():
    assert share_paid(as_the_ideal(story_of(fault(end=15), payments=200, rate=10))) == pytest.approx(
        0.73, abs=0.02
    )


def test_the_ideal_client_fills_a_quota():
    quota = RateQuota(kind="rate quota", start=0, end=inf, rate=5, retry_after=False)
    assert share_paid(as_the_ideal(story_of(quota, payments=200, rate=20))) == pytest.approx(0.51, abs=0.02)


def test_the_sparing_ideal_completes_half_as_many_again_as_plain_retries_in_a_deep_brownout():
    side = as_the_ideal(story_of(fault(depth=0.9)), sparing=True)
    assert share_paid(side) == pytest.approx(1.5 * (1 - 0.9**3), abs=0.04)


def test_a_psp_that_ignores_keys_is_caught_charging_twice(monkeypatch):
    receive = Psp.receive
    monkeypatch.setattr(Psp, "receive", lambda psp, call, key, now: receive(psp, call, None, now))
    story = story_of(fault(Symptom.RESET_AFTER_CHARGE, end=0.01), payments=1)
    result = score(story, Fleet(story))
    assert (result.lost.proxy, result.lost.plain) == (1, 1)
    assert result.breaches == ["call 0 was charged 2 times"]
