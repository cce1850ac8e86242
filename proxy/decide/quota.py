"""Finds a PSP's rate limit from its 429s.

The pace falls to the rate at which the PSP accepts requests, and climbs while none is refused. If slowing
down does not stop the 429s, the rate is not their cause, and the pace is let go.
"""

from collections.abc import Sequence
from math import inf

from msgspec import Struct

# Quotas are nearly always per second, so one that has run out is back within this time.
QUOTA_SECONDS = 1.0
# A spell is the least time, and the fewest requests, on which a rate is judged.
_SPELL_SECONDS, _SPELL_SENDS = 0.3, 4
# Refusals are sustained from this many and this share. Stray ones stay below both.
_ENOUGH_REFUSALS, _TOO_MANY = 8, 0.35
# A spell is clean with this share refused, and is judged in half the time once this many have been.
_CLEAN, _FLOOD = 0.1, 20
_LONGEST_WATCH = 3.0
# A slower pace would take too long to be proved wrong. The retry budget bounds such light traffic.
_SLOWEST = 1.5
# Each clean spell in a row climbs faster, so that a lifted limit is found within a second or two.
_CLIMBS = (1.05, 1.1, 1.15, 1.25, 1.5, 1.5, 2.0)
# One cut keeps this share of the pace, and a pace under this share of the first one is not helping.
_CUT, _DEEPEST_CUT = 0.75, 0.7
# A pace gets this long to help. Each time that it does not, the next is tried later.
_TRIAL_SECONDS, _LONGEST_PAUSE = 1.7, 16.0
# Slots are booked about this far ahead, and those at the old pace say nothing about the new.
_BOOKED_SECONDS = 0.1


class Search(Struct, omit_defaults=True):
    spell_at: float  # Requests are counted from this moment.
    sent: int = 0
    refused: int = 0
    pace: float | None = None
    paced_at: float = 0.0
    first_pace: float = 0.0
    safe_pace: float | None = None  # The first clean spell since the last cut had this pace.
    climb: int = 0
    hung_up_at: float = 0.0  # A caller last left while it waited for its turn then.
    pause: float = 0.0  # It set no pace for this long after the last one failed to help.

    def add(
        self, sent: Sequence[float], refused: Sequence[float], until: float, busy_at: float, now: float
    ) -> None:
        """Takes the moments of the requests that were sent before `until`, and of those that drew a 429."""
        self.sent += sum(at >= self.spell_at for at in sent)
        self.refused += sum(at >= self.spell_at for at in refused)
        seconds, flooded = until - self.spell_at, self.pace is None and self.refused >= _FLOOD
        if seconds < _SPELL_SECONDS / (2 if flooded else 1) or self.sent < _SPELL_SENDS:
            return
        accepted = self.sent - self.refused
        if self.pace is not None:
            self._adjust(self.pace, accepted / seconds, now, was_busy=busy_at >= self.spell_at)
            return
        # What was accepted after the last refusal may show only that a ban has ended, and is no quota.
        last = max(refused, default=-inf)
        amid = accepted - sum(at > last for at in sent)
        sustained = refused and self.refused >= max(_ENOUGH_REFUSALS, self.sent * _TOO_MANY)
        if sustained and amid >= max(_SPELL_SENDS, _SLOWEST * seconds) and seconds >= min(self.pause, 1.0):
            self.pace, self.climb, self.paced_at = accepted / seconds, len(_CLIMBS) // 2, now
            self.first_pace = self.pace
            self._start_spell(now)
        elif seconds >= _LONGEST_WATCH:
            self._start_spell(now)

    def _adjust(self, pace: float, accepted: float, now: float, *, was_busy: bool) -> None:
        # Once callers hang up, waiting loses payments. A pace must then help at once, and may draw more 429s.
        hurried = now < self.hung_up_at + _LONGEST_WATCH
        is_low = pace <= max(self.first_pace * (1 if hurried else _DEEPEST_CUT), _SLOWEST)
        if self.refused <= self.sent * (_TOO_MANY if hurried and not is_low else _CLEAN):
            self.safe_pace = self.safe_pace or pace
            if was_busy:
                self.pace = max(pace, accepted) * _CLIMBS[self.climb]
                self.climb = min(self.climb + 1, len(_CLIMBS) - 1)
        elif self.safe_pace and pace > self.safe_pace and not (hurried and is_low):
            # A PSP may allow a burst, which hides for a while that a climb has gone too far.
            self.pace, self.climb = max(min(accepted, pace * _CUT), self.safe_pace), 0
        elif is_low and now > self.paced_at + _TRIAL_SECONDS:
            self.pace = self.safe_pace = None
            self.pause = min(2 * self.pause or QUOTA_SECONDS, _LONGEST_PAUSE)
        else:
            self.pace = max(min(accepted, pace), pace * _CUT, _SLOWEST)
            self.safe_pace, self.climb = None, 0
        self._start_spell(now + (self.pause if self.pace is None else _BOOKED_SECONDS * was_busy))

    def _start_spell(self, at: float) -> None:
        self.spell_at, self.sent, self.refused = at, 0, 0
