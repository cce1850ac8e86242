"""Tells errors that load causes from errors that strike at random, and finds the load that a PSP takes.

Slowing down cures the first kind and only loses payments in the second, and a 503 does not say which it is.
So the fleet keeps odds on a list of explanations, such as "it takes 20 requests a second" and "four in ten
fail whatever the load". Each request favours the explanations that foresaw its fate at the load that it met.
"""

from collections.abc import Sequence
from math import exp, exp2, inf, log

from msgspec import Struct

# An explanation is a capacity, and the share of requests that succeed within it. Capacities run from under
# one request a second to over ten thousand, a quarter apart, each with a PSP that is otherwise well or not.
_STEP = 1.25
_CAPACITIES = [0.6 * _STEP**level for level in range(45)]
_WITHIN_CAPACITY = {0.97: 0.8, 0.6: 0.2}
_BY_CHANCE = (0.97, 0.8, 0.6, 0.4, 0.25, 0.12, 0.04)
_EXPLANATIONS = [(capacity, share) for capacity in _CAPACITIES for share in _WITHIN_CAPACITY]
_EXPLANATIONS += [(inf, share) for share in _BY_CHANCE]
# The last explanation is that the PSP is down in spells, so a request mostly fares as the one before it did.
_SPELL_SECONDS, _MOSTLY = 3.0, 0.9
# Before any evidence, these are the odds on load and on spells, and a capacity is this near to the load.
_ON_LOAD, _ON_SPELLS, _NEAR = 0.45, 0.35, 7.0
# Past its capacity a PSP loses the excess and some of the rest, which a power over 1 describes.
_STEEPNESS = 1.7
# Requests that go out together share their fate, so a second's worth counts as no more than this many.
_WITNESSES = 30.0
# The PSP may change with any request and in any second, so old evidence gives way.
_CHANGE_A_REQUEST, _CHANGE_A_SECOND = 0.005, 0.01
# Evenly spaced requests each meet a little less load than their rate.
_SPACING = 0.3
# A pace rises to at most twice the load and a little more, so that a long queue cannot go out as a flood.
_GROWTH, _LEAST_GROWTH = 2.0, 15.0
# Requests within a pace cannot show that it is too low, so it doubles after this many seconds with no error,
# and at least this many requests.
_DOUBLING_SECONDS, _DOUBLING_REQUESTS, _MOST_DOUBLINGS = 4.0, 12, 16.0


def _first_guess(load: float) -> list[float]:
    near = [load / _NEAR <= capacity <= max(load, 1.0) * _NEAR for capacity in _CAPACITIES]
    each = _ON_LOAD / max(sum(near), 1)
    by_load = [each * is_near * often for is_near in near for often in _WITHIN_CAPACITY.values()]
    return [*by_load, *[(1 - _ON_LOAD - _ON_SPELLS) / len(_BY_CHANCE)] * len(_BY_CHANCE), _ON_SPELLS]


class Evidence(Struct, omit_defaults=True):
    load: float = 0.0  # This counts the requests of about the last second.
    at: float = 0.0
    last_share: float = 1.0  # This share of the latest requests was accepted.
    odds: tuple[float, ...] = ()  # Each explanation has one, from the first error on.
    doublings: float = 0.0

    def add(self, sent: Sequence[float], accepted: int, failed: int) -> None:
        """`sent` has the moment of each request, in order. Some of them may have said nothing either way."""
        last_at, met = self.at or sent[0], 0.0
        for at in sent:
            self.load *= exp(min(self.at - at, 0.0))
            met += self.load
            self.load, self.at = self.load + exp(min(at - self.at, 0.0)), max(self.at, at)
        if failed or self.odds:
            earned = accepted / max(self.load * _DOUBLING_SECONDS, _DOUBLING_REQUESTS)
            self.doublings = 0.0 if failed else min(self.doublings + earned, _MOST_DOUBLINGS)
            weight = min(1.0, _WITNESSES / self.load)
            self._weigh(max(met / len(sent), 0.1), accepted * weight, failed * weight, self.at - last_at)
            self.last_share = accepted / (accepted + failed) if accepted + failed else self.last_share

    def _weigh(self, load: float, accepted: float, failed: float, seconds: float) -> None:
        kept = exp(-(accepted + failed) * _CHANGE_A_REQUEST - seconds * _CHANGE_A_SECOND)
        in_spells = 0.5 + (self.last_share - 0.5) * _MOSTLY * exp(-seconds / _SPELL_SECONDS)
        explanations, guess, logs = [*_EXPLANATIONS, (inf, in_spells)], _first_guess(load), []
        for (capacity, share), before, afresh in zip(explanations, self.odds or guess, guess, strict=True):
            if odds := before * kept + afresh * (1 - kept):
                succeeds = share * min(1.0, capacity / load) ** _STEEPNESS
                logs.append(log(odds) + accepted * log(succeeds) + failed * log(1 - succeeds))
            else:
                logs.append(-inf)
        best = max(logs)
        after = [exp(it - best) for it in logs]
        total = sum(after)
        self.odds = tuple(round(it / total, 5) for it in after)

    def pace(self, *, has_queue: bool) -> float | None:
        """None if load is not to blame, or is far from the capacity."""
        pace = (self._capacity() + _SPACING) * exp2(self.doublings)
        reach = self.load * _GROWTH + _LEAST_GROWTH
        return min(pace, reach) if pace < reach or has_queue else None

    def _capacity(self) -> float:
        """The one that is as likely to be too high as too low."""
        missing, shares = 0.5, len(_WITHIN_CAPACITY)
        for level, capacity in enumerate(_CAPACITIES):
            if (odds := sum(self.odds[level * shares : (level + 1) * shares])) >= missing:
                return capacity * exp(log(_STEP) * (missing / odds - 0.5))
            missing -= odds
        return inf
