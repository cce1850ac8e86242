"""Gets out of a ban, in which a PSP that was sent too much answers every request with a 429.

Retries can keep a ban going, and the backlog can earn the next one. So first attempts go as they would with
no proxy, and retries get a pace of their own: a trickle during the ban, and then a little under the
rate that drew it.
"""

from collections.abc import Sequence
from heapq import merge
from itertools import repeat
from math import exp, exp2

from msgspec import Struct

from proxy.decide.quota import QUOTA_SECONDS, SLOWEST

# It is a ban once this many in a row were refused, and as many would have been accepted at the earlier rate.
_REFUSALS = 10
# First attempts are averaged over this long, since light traffic is uneven.
_FRESH_SECONDS = 2.0
# A ban that did not follow this many times the usual traffic is taken for an outage, unless it comes again.
_SURGE = 2.0
# After it, all requests together keep to this share of the rate that drew it.
_SAFE_SHARE = 0.7
# Retries always get this share of the first attempts' rate, or the backlog would never go.
_LEAST_SHARE = 0.5
# That pace doubles every 15 seconds, and is let go once it is four times as high.
_DOUBLING_SECONDS, _CAREFUL_SECONDS = 15.0, 30.0


class Ban(Struct, omit_defaults=True):
    accepted: float = 0.0  # The PSP was accepting this many a second at `accepted_at`.
    accepted_at: float = 0.0
    peak: float = 0.0  # This is the highest such rate since the last ban.
    fresh: float = 0.0  # There were this many first attempts a second at `fresh_at`.
    fresh_at: float = 0.0
    refusals: int = 0  # So many were refused in a row, from `refused_at`.
    refused_at: float = 0.0
    is_on: bool = False
    ended_at: float = 0.0
    safe_pace: float | None = None

    def pace(self, now: float) -> float | None:
        """How many retries a second may go, or None if a ban has no bearing on that."""
        if self.is_on:
            return SLOWEST
        if self.safe_pace and 0 <= (since := now - self.ended_at) < _CAREFUL_SECONDS:
            return self.safe_pace * exp2(since / _DOUBLING_SECONDS)
        return None

    def add(self, accepted: Sequence[float], refused: Sequence[float], fresh: int, now: float) -> None:
        """Takes the moments at which requests were sent, and how many of them were first attempts."""
        self.fresh = _faded(self.fresh, (now - self.fresh_at) / _FRESH_SECONDS) + fresh / _FRESH_SECONDS
        self.fresh_at = now
        for at, was_refused in merge(zip(accepted, repeat(False)), zip(refused, repeat(True))):
            if was_refused:
                self._note_refused(at)
            else:
                self._note_accepted(at, now)

    def _note_refused(self, at: float) -> None:
        if not self.refusals:
            self.refused_at = at
        self.refusals += 1
        seconds = at - self.refused_at
        self.is_on |= seconds > QUOTA_SECONDS and min(self.refusals, self.accepted * seconds) >= _REFUSALS

    def _note_accepted(self, at: float, now: float) -> None:
        if self.is_on:
            was_our_doing = self.peak > _SURGE * self.fresh or self.ended_at > 0
            room = max(self.peak * _SAFE_SHARE - self.fresh, self.fresh * _LEAST_SHARE, SLOWEST)
            self.safe_pace = room if was_our_doing else None
            self.is_on, self.ended_at, self.peak = False, now, 0.0
        self.accepted = _faded(self.accepted, (at - self.accepted_at) / QUOTA_SECONDS) + 1 / QUOTA_SECONDS
        self.accepted_at, self.peak = max(at, self.accepted_at), max(self.peak, self.accepted)
        self.refusals = 0


def _faded(rate: float, spans: float) -> float:
    return rate * exp(-max(spans, 0.0))
