"""How long to wait before trying again."""

import re
from datetime import UTC
from email.utils import parsedate_to_datetime
from random import Random

from proxy.settings import Backoff

# Far past any deadline, yet safe to add to a timestamp and to print.
LONGEST_RETRY_AFTER = 365 * 86400.0
_BEFORE_DEFERRING = 5
_SECONDS = re.compile(r"[0-9]+(\.[0-9]*)?|\.[0-9]+")


def has_attempts_left(backoff: Backoff, sends: int) -> bool:
    return backoff.attempts is None or sends < backoff.attempts


def before_deferring(backoff: Backoff) -> Backoff:
    """A caller that will take a 202 is not kept waiting to its deadline first."""
    return backoff if backoff.attempts else backoff.model_copy(update={"attempts": _BEFORE_DEFERRING})


def plan_retry(
    backoff: Backoff, sends: int, previous: float, floor: float, room: float, rng: Random
) -> float | None:
    """The wait before the retry that follows `sends` sends, or None if none fits within `room` seconds."""
    if not has_attempts_left(backoff, sends):
        return None
    wait = draw_wait(backoff, max(0, sends - 1), previous, floor, rng)
    if wait < room:
        return wait
    # The PSP's `Retry-After` is never cut short, but our own backoff is, for one more try.
    return rng.uniform((floor + room) / 2, room) if floor + backoff.base < room else None


def draw_wait(backoff: Backoff, retry: int, previous: float, floor: float | None, rng: Random) -> float:
    """The wait before retry number `retry`, from 0. Jitter goes on top of a `Retry-After` floor."""
    ceiling: float = min(backoff.longest, backoff.base * 2 ** min(retry, 64))
    if backoff.jitter == "full":
        wait = rng.uniform(0, ceiling)
    elif backoff.jitter == "additive":
        wait = ceiling + rng.uniform(0, backoff.jitter_range)
    else:
        # The range is capped, not the draw, so that waits at the cap are still spread.
        low = min(backoff.base, backoff.longest / 3)
        wait = rng.uniform(low, min(backoff.longest, 3 * max(previous, backoff.base)))
    return wait + (floor or 0.0)


def parse_retry_after(value: str, now: float) -> float | None:
    """Seconds, a fraction or an HTTP date. Anything else is None."""
    value = value.strip()
    if _SECONDS.fullmatch(value):
        return min(float(value), LONGEST_RETRY_AFTER)
    moment = parse_http_date(value)
    return None if moment is None else min(max(0.0, moment - now), LONGEST_RETRY_AFTER)


def parse_http_date(value: str) -> float | None:
    try:
        moment = parsedate_to_datetime(value)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError, IndexError):
        return None
