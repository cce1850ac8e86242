"""The retry budget: what an SDK would send by itself, and a third more where it is needed."""

from dataclasses import dataclass
from math import exp

from proxy.settings import RetryBudget

# An SDK with two retries makes three attempts. Each of those is free, and earns this much of a further one.
_FREE_ATTEMPTS, _EARNED = 3, 0.33
# Successes in a row show that the trouble is over, so each lets up to this many of those who wait go.
_RELEASED = 2
# Savings past these few fade, so that a long healthy spell does not pay for a flood.
_KEPT, _FADING_SECONDS = 5.0, 2.0
# The floor saves up for this long, and waits for a lull of this share of its interval.
_FLOOR_SECONDS, _LULL = 10.0, 0.25


def is_free(settings: RetryBudget, earlier_attempts: int) -> bool:
    return earlier_attempts < (_FREE_ATTEMPTS if settings.ratio is None else 1)


@dataclass(slots=True)
class Savings:
    """The retries that one kind of request has earned."""

    retries: float = 0.0
    at: float = 0.0
    successes_in_a_row: int = 0

    def note_free_attempt(self, settings: RetryBudget, now: float) -> None:
        self._add(_EARNED if settings.ratio is None else settings.ratio, now)

    def note_success(self, settings: RetryBudget, now: float, *, of_copy: bool) -> None:
        """A copy that succeeds is refunded, since requests that hang earn nothing for the next one."""
        if settings.ratio is None:
            self._add(min(self.successes_in_a_row + of_copy, _RELEASED), now)
        self.successes_in_a_row += 1

    def note_failure(self) -> None:
        self.successes_in_a_row = 0

    def spend(self, now: float, *, surplus_only: bool = False) -> bool:
        self._add(0.0, now)
        if enough := self.retries >= (_KEPT if surplus_only else 1):
            self.retries -= 1
        return enough

    def _add(self, retries: float, now: float) -> None:
        if self.retries > _KEPT:
            self.retries = _KEPT + (self.retries - _KEPT) * exp((self.at - now) / _FADING_SECONDS)
        self.retries, self.at = self.retries + retries, now


class Floor:
    """Retries that time earns, for all kinds of request together."""

    def __init__(self) -> None:
        self._spent_until = 0.0

    def spend(self, settings: RetryBudget, last_sent: float, now: float) -> bool:
        """By default it is for lulls, since a kind of request that is being sent earns its own retries."""
        if settings.ratio is None and now < last_sent + _LULL / settings.floor:
            return False
        saved_since = now - max(_FLOOR_SECONDS, _KEPT / settings.floor)
        spent_until = max(self._spent_until or saved_since, saved_since) + 1 / settings.floor
        if spent_until <= now + 1e-6:
            self._spent_until = spent_until
        return spent_until <= now + 1e-6
