"""How long a PSP's callers wait, learned from those that hang up."""

from math import exp, inf

from proxy.decide.pacing import time_to_spare

# Each hang-up earns this many last chances, so a few stray ones cannot undo the breaker.
_CHANCES = 3.0
# Unused chances fade over this long, and a hang-up is forgotten once three such spans have passed.
_FADING_SECONDS = 5.0


class Patience:
    def __init__(self) -> None:
        self._seconds = inf
        self._chances, self._hung_up_at = 0.0, -inf

    def note_hang_up(self, after: float, now: float) -> None:
        self.note_waiting(0.0, now)
        self._chances = self._chances * exp((self._hung_up_at - now) / _FADING_SECONDS) + _CHANCES
        self._seconds, self._hung_up_at = min(self._seconds, after), now

    def note_waiting(self, longest: float, now: float) -> None:
        """A caller that is still there after `longest` seconds may disprove what was learned."""
        if longest > self._seconds or now > self._hung_up_at + 3 * _FADING_SECONDS:
            self._seconds, self._chances = inf, 0.0

    def spare(self, waited: float, reply_seconds: float) -> float:
        return time_to_spare(waited, reply_seconds, self._seconds)

    def take_last_chance(self, waited: float, reply_seconds: float) -> bool:
        """A call gets none once its reply would come after its caller has left."""
        if taken := self._chances >= 1 and waited + reply_seconds < self._seconds:
            self._chances -= 1
        return taken
