"""Finds a PSP's rate limit from its 429s.

The pace is the rate at which the PSP accepts requests, plus some headroom. A 429 costs little and a pace that
is too low loses payments, so the headroom starts wide, and narrows only as the limit proves to be steady. If
the PSP accepts less as the pace falls, the rate is not the cause, and the pace is let go.
"""

from collections.abc import Sequence
from math import exp, inf
from typing import NamedTuple

from msgspec import Struct

# Quotas are nearly always per second, so one that has run out is back within this time.
QUOTA_SECONDS = 1.0
# A spell is the least time, and the fewest requests, on which a rate is judged.
_SPELL_SECONDS, _SPELL_SENDS = 0.3, 4
# Refusals are sustained from this many and this share. Stray ones stay below both.
_ENOUGH_REFUSALS, _TOO_MANY = 8, 0.35
# With this many refusals, the first spell is judged in half the time.
_FLOOD = 20
_LONGEST_WATCH = 3.0
# A slower pace would take too long to be proved wrong. The retry budget bounds such light traffic.
SLOWEST = 1.5
# The headroom starts at this many requests a second, and halves in two seconds of refusals.
_WIDEST, _NARROWING = 25.0, 0.35
# It keeps this share of the pace and a little more, so that a raised limit is still noticed.
_LEAST_SHARE, _LEAST = 0.08, 0.5
# Once callers hang up, unused quota loses payments, so the headroom is at least this share.
_HURRIED_SHARE = 0.5
# A spell is clean if under this share of the headroom is refused. Each clean one doubles the headroom.
_CLEAN, _MOST_DOUBLINGS = 0.25, 16
# The accepted rate is averaged over this long, since a PSP may count in whole seconds.
_AVERAGE_SECONDS = 0.6
# A PSP's burst is used up after this long. A fall to this share of the best rate since then shows no quota.
_SETTLED_SECONDS, _FALLEN = 1.2, 0.55
# Each time that a pace does not help, the next is tried later, up to this long.
_LONGEST_PAUSE = 16.0


class News(NamedTuple):
    """How one replica's requests in a lane have fared since its last report."""

    sent: Sequence[float]  # It sent a request at each of these moments, all before `until`.
    refused: Sequence[float]  # These were refused in a way that may be down to load.
    accepted: Sequence[float]  # These did not fail in any way.
    until: float
    fresh: int = 0  # So many were a caller's first attempt.


class Search(Struct, omit_defaults=True):
    spell_at: float  # Requests are counted from this moment.
    sent: int = 0
    refused: int = 0
    accepted: float | None = None  # The PSP accepts this many a second. It is None while there is no pace.
    best: float = 0.0
    headroom: float = 0.0
    doublings: int = 0
    paced_at: float = 0.0
    hung_up_at: float = 0.0  # A caller last left while it waited for its turn then.
    pause: float = 0.0  # It set no pace for this long after the last one failed to help.

    @property
    def pace(self) -> float | None:
        return None if self.accepted is None else self.accepted + self.headroom * 2.0**self.doublings

    def add(self, news: News, lately: float, busy_at: float, now: float) -> None:
        """`lately` is how many requests the PSP accepted in about the last second."""
        self.sent += sum(at >= self.spell_at for at in news.sent)
        self.refused += sum(at >= self.spell_at for at in news.refused)
        seconds = news.until - self.spell_at
        if self.sent < _SPELL_SENDS:
            return
        if self.accepted is None:
            self._watch(news, seconds, lately, now)
        # A PSP that counts in whole seconds accepts all at the start of each, so a part of one misleads.
        elif seconds >= (_SPELL_SECONDS if self.doublings else QUOTA_SECONDS):
            self._adjust(self.accepted, seconds, now, was_busy=busy_at >= self.spell_at)
            self._start_spell(news.until + (self.pause if self.accepted is None else 0.0))

    def _watch(self, news: News, seconds: float, lately: float, now: float) -> None:
        flooded = self.refused >= _FLOOD
        if seconds < max(_SPELL_SECONDS / (2 if flooded else 1), min(self.pause, QUOTA_SECONDS)):
            return
        # What was accepted after the last refusal may show only that a ban has ended, and is no quota.
        accepted, last = self.sent - self.refused, max(news.refused, default=-inf)
        amid = accepted - sum(at > last for at in news.sent)
        measured = accepted / seconds if amid >= max(_SPELL_SENDS, SLOWEST * seconds) else 0.0
        rate = max(measured, lately if flooded else 0.0)
        if news.refused and self.refused >= max(_ENOUGH_REFUSALS, self.sent * _TOO_MANY) and rate >= SLOWEST:
            self.accepted, self.headroom, self.doublings = rate, _WIDEST, 0
            self.paced_at, self.best = now, 0.0
            self._start_spell(now)
        elif seconds >= _LONGEST_WATCH:
            self._start_spell(now)

    def _adjust(self, before: float, seconds: float, now: float, *, was_busy: bool) -> None:
        latest = (self.sent - self.refused) / seconds
        accepted = latest + (before - latest) * exp(-seconds / _AVERAGE_SECONDS)
        if self.refused / seconds <= self.headroom * _CLEAN:
            if was_busy:
                self.accepted = max(accepted, before)
                self.doublings = min(self.doublings + 1, _MOST_DOUBLINGS)
        else:
            self.accepted, self.doublings = accepted, 0
            self.headroom = max(self.headroom * exp(-seconds * _NARROWING), accepted * _LEAST_SHARE + _LEAST)
            if now > self.paced_at + _SETTLED_SECONDS:
                self.best = max(self.best, min(accepted, before))
            if was_busy and accepted < self.best * _FALLEN:
                self.accepted, self.pause = None, min(2 * self.pause or QUOTA_SECONDS, _LONGEST_PAUSE)
        if now < self.hung_up_at + _LONGEST_WATCH:
            self.headroom = max(_WIDEST, accepted * _HURRIED_SHARE)

    def _start_spell(self, at: float) -> None:
        self.spell_at, self.sent, self.refused = at, 0, 0
