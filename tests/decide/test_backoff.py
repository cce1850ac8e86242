from email.utils import formatdate
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proxy.decide.backoff import LONGEST_RETRY_AFTER, draw_wait, parse_retry_after
from proxy.settings import Backoff

NOW = 1_800_000_000.0


def draws(jitter, retry, previous=0.0, floor=None):
    rng, backoff = Random(1), Backoff(base="1s", cap="10s", jitter=jitter, jitter_range="2s")
    return [draw_wait(backoff, retry, previous, floor, rng) for _ in range(1000)]


@pytest.mark.parametrize(
    ("jitter", "retry", "previous", "floor", "low", "high"),
    [
        ("full", 0, 0, None, 0, 1),
        ("full", 3, 0, None, 0, 8),
        ("full", 5000, 0, None, 0, 10),
        ("full", 1, 0, 60, 60, 62),
        ("additive", 2, 0, None, 4, 6),
        ("additive", 9, 0, None, 10, 12),
        ("decorrelated", 0, 0, None, 1, 3),
        ("decorrelated", 1, 2, None, 1, 6),
        ("decorrelated", 9, 10, None, 1, 10),
    ],
)
def test_waits_fill_their_range(jitter, retry, previous, floor, low, high):
    waits, slack = draws(jitter, retry, previous, floor), (high - low) / 50
    assert low <= min(waits) < low + slack
    assert high - slack < max(waits) <= high
    assert len(set(waits)) == len(waits)  # Not bunched at the cap.


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("2", 2),
        (" 0.503 ", 0.503),
        ("9" * 5000, LONGEST_RETRY_AFTER),
        (formatdate(NOW + 30, usegmt=True), 30),
        (formatdate(NOW - 30, usegmt=True), 0),
        ("Friday, 15-Jan-27 08:00:10 GMT", 10),
        ("Fri Jan 15 08:00:10 2027", 10),
        *((junk, None) for junk in ("", "1m0s", "nan", "inf", "-1", "1e3", "1_0", "٣", "1, 2")),
    ],
    ids=lambda value: str(value)[:30],
)
def test_retry_after(value, seconds):
    assert parse_retry_after(value, NOW) == seconds


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.text()
    | st.from_regex(r"\w{3}, \d{1,30} Jan \d{1,30} \d{1,30}:\d+:\d+ (GMT|[+-]\d{1,30})", fullmatch=True)
)
def test_no_retry_after_is_an_error(value):
    seconds = parse_retry_after(value, NOW)
    assert seconds is None or 0 <= seconds <= LONGEST_RETRY_AFTER
