"""Finds a PSP's rate limit from its 429s.

The pace is the rate at which the PSP accepts requests, plus some headroom. A 429 costs little and a pace that
is too low loses payments, so the headroom starts wide, and narrows only as the limit proves to be steady. If
the PSP accepts less as the pace falls, the rate is not the cause, and the pace is let go.
"""

from collections.abc import Sequence
from math import exp, inf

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

    def add(
        self, sent: Sequence[float], refused: Sequence[float], until: float, busy_at: float, now: float
    ) -> None:
        """Takes the moments of the requests that were sent before `until`, and of those that drew a 429."""
        self.sent += sum(at >= self.spell_at for at in sent)
        self.refused += sum(at >= self.spell_at for at in refused)
        seconds, flooded = until - self.spell_at, self.accepted is None and self.refused >= _FLOOD
        if seconds < _SPELL_SECONDS / (2 if flooded else 1) or self.sent < _SPELL_SENDS:
            return
        accepted = self.sent - self.refused
        if self.accepted is not None:
            # A PSP that counts in whole seconds accepts all at the start of each, and nothing at the end.
            if seconds < QUOTA_SECONDS and not self.doublings:
                return
            self._adjust(self.accepted, seconds, now, was_busy=busy_at >= self.spell_at)
            self._start_spell(until + (self.pause if self.accepted is None else 0.0))
            return
        # What was accepted after the last refusal may show only that a ban has ended, and is no quota.
        last = max(refused, default=-inf)
        amid = accepted - sum(at > last for at in sent)
        sustained = refused and self.refused >= max(_ENOUGH_REFUSALS, self.sent * _TOO_MANY)
        if sustained and amid >= max(_SPELL_SENDS, SLOWEST * seconds) and seconds >= min(self.pause, 1.0):
            self.accepted, self.headroom, self.doublings = accepted / seconds, _WIDEST, 0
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
