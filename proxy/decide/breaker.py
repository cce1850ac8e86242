"""The circuit breaker, as data that any replica can apply its results to.

A failure starts or lengthens a streak on each of its suspects: the whole PSP, its endpoint, its account,
its method, its replica. A success ends the streaks of its own suspects. A long streak opens a circuit, which
holds back what the failures have in common, and lets probes through until one succeeds.
"""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

from proxy.decide.scopes import EVERYTHING, Scope
from proxy.model import BreakerState
from proxy.settings import Breaker

RELEASED = "released"  # The cause of a circuit that an operator held open, and then gave back.
LONGEST_COOLDOWN, _SHORTEST_COOLDOWN = 1.0, 0.015
# A cooldown that is a tenth of the outage so far makes a blip seem only a tenth longer than it was.
_COOLDOWN_SHARE = 0.1
# Replicas look for a due probe about this often, so they may make up for those that fell due meanwhile.
_CATCH_UP = 0.08
# Behind a promising probe, calls go fast enough to clear a backlog between two blips.
_PROMISING_COOLDOWN = 0.004
# The longest cooldown is cut by up to this share, so that probes cannot keep time with a recurring fault.
_JITTER = 0.4
_STREAK = 10
# In a brownout a streak must also be this many times the longest that a success has lately ended. That length
# is capped, so that an outage does not hide the next, and it shrinks with each success.
_TIMES_THE_USUAL, _LONGEST_USUAL, _USUAL_KEPT = 4, 75, 0.9
# These keep the shared row small, however large the fleet.
_MOST_CIRCUITS, _MOST_REPLICAS = 48, 8
_FORGET_AFTER = 300.0


class Health(Enum):
    """What one attempt says about the PSP."""

    GOOD = auto()
    BAD = auto()
    UNREACHED = auto()
    NO_SIGN = auto()


class Result(NamedTuple):
    scope: Scope
    health: Health
    started: float
    first: bool = True  # This is its call's first attempt.
    probe: bool = False
    overtaken: bool = False  # A later request of its kind has succeeded already.


class Circuit(Struct, omit_defaults=True):
    suspect: Scope
    touched: float
    usual: float = 0.0  # This is the longest streak that it has lately come through, in attempts.
    failing: Scope | None = None  # The streak's failures have this in common. It is None if there are none.
    since: float = 0.0  # The streak's first failure was sent then.
    began: float = 0.0  # Its first failure was reported then, which names the streak.
    calls: int = 0
    attempts: int = 0
    slowest: float = 0.0  # No failure took longer than this to be reported.
    reached: bool = False  # One of the failures got as far as the PSP.
    in_flight: int = 0
    cause: str | None = None  # This says why it is open, and is None while it is closed.
    opened_at: float = 0.0
    changed_at: float = 0.0
    probed_at: float = 0.0
    unrefuted_since: float | None = None  # A probe went then, and nothing has failed since.
    next_probe: float = 0.0
    probing: bool = False
    permits: int = 0  # So many probes may still go in this round.
    passed: int = 0

    def holds(self, scope: Scope) -> bool:
        return self.cause is not None and self.failing is not None and self.failing.covers(scope)

    def explains(self, other: "Circuit") -> bool:
        """The other's streak lies within this outage, and was not long enough to open it first."""
        within = other.failing is not None and self.holds(other.failing)
        return within and (other.cause is None or other.opened_at > self.opened_at)

    def cooldown(self, settings: Breaker, now: float) -> float:
        if settings.cooldown:
            return settings.cooldown
        if self.is_promising(now):
            return _PROMISING_COOLDOWN
        # The last probe's microseconds are as good as random, and every replica reads the same.
        longest = LONGEST_COOLDOWN * (1 - _JITTER * (self.probed_at * 1000 % 1))
        return min(max((now - self.opened_at) * _COOLDOWN_SHARE, _SHORTEST_COOLDOWN), longest)

    def is_promising(self, now: float) -> bool:
        """A probe has outlasted the failures, so it is probably a payment that is being made."""
        since = self.unrefuted_since
        return bool(self.attempts) and since is not None and now > since + 1.5 * self.slowest + _CATCH_UP

    def may_probe(self, now: float) -> bool:
        return self.permits > 0 or now >= self.next_probe

    def state(self, settings: Breaker, now: float) -> tuple[BreakerState, float]:
        """The state comes with the moment at which it began. A young outage has too many probes to show."""
        fixed = settings.cooldown or self.cause == RELEASED
        young = not fixed and (now - self.opened_at) * _COOLDOWN_SHARE < LONGEST_COOLDOWN
        if self.probing and not young:
            return BreakerState.HALF_OPEN, self.changed_at
        if now >= self.next_probe and not young:
            return BreakerState.HALF_OPEN, self.next_probe
        return BreakerState.OPEN, self.opened_at if young else self.changed_at

    def lengthen(self, result: Result, scope: Scope, now: float) -> None:
        if self.failing is None:
            self.failing, self.since, self.began = scope, result.started, now
        if not self.cause:  # An open circuit keeps its date, or an old success could pass for a probe.
            self.since = min(self.since, result.started)
        # If the store's clock has stepped back, `since` must not lie ahead, and `touched` must show it.
        self.since, self.touched = min(self.since, now), max(self.touched, now)
        self.failing = self.failing.widened_to(scope)
        self.calls, self.attempts = self.calls + (result.first or result.probe), self.attempts + 1
        self.slowest = max(self.slowest, round(now - result.started, 3))
        self.reached |= result.health is Health.BAD
        self.unrefuted_since = None

    def would_open(self, more: int, settings: Breaker, now: float) -> bool:
        """Failures come back faster than payments do, so a streak must outnumber what is still in flight."""
        calls, attempts = self.calls + more, self.attempts + more
        if self.cause or calls < self.in_flight:
            return False
        if settings.consecutive_failures:
            return calls >= settings.consecutive_failures
        # Light traffic has too few calls, so time speaks for them. One bad request opens nothing.
        enough = calls >= _STREAK or (self.calls > 1 and now > self.since + settings.max_wait)
        return enough and attempts >= max(_STREAK, self.usual * _TIMES_THE_USUAL)

    def open(self, cause: str, settings: Breaker, now: float) -> None:
        self.cause, self.opened_at = cause, now
        self.rest(settings, now)
        self.next_probe = now + self.cooldown(settings, now)

    def rest(self, settings: Breaker, now: float) -> None:
        self.probing, self.permits, self.passed, self.changed_at = False, 0, 0, now
        if settings.cooldown:
            self.next_probe = now + settings.cooldown


class Window(Struct, omit_defaults=True):
    """Calls and failures for `failure_ratio`, where that is set."""

    since: float = 0.0
    calls: int = 0
    failures: int = 0


class Circuits:
    """One PSP's circuits. A suspect that is healthy has none."""

    def __init__(self, circuits: list[Circuit], window: Window, closed_at: float) -> None:
        self.by_suspect = {circuit.suspect: circuit for circuit in circuits}
        self.window, self.closed_at = window, closed_at

    def opened(self) -> Iterator[Circuit]:
        return (circuit for circuit in self.by_suspect.values() if circuit.cause)

    def suspected(self, scope: Scope) -> list[Circuit]:
        found = map(self.by_suspect.get, scope.suspects()) if self.by_suspect else ()
        return [circuit for circuit in found if circuit]

    def holding(self, scope: Scope) -> list[Circuit]:
        return [circuit for circuit in self.suspected(scope) if circuit.holds(scope)]

    def count(self, result: Result, settings: Breaker, now: float) -> None:
        if result.health is Health.GOOD:
            for circuit in self.suspected(result.scope):
                if self.by_suspect.get(circuit.suspect) is circuit:
                    self._pass(circuit, result, settings, now)
        elif not result.overtaken:
            self._fail(result, settings, now)
        if settings.failure_ratio and result.first and not result.probe:
            self._count_in_window(result, settings, now)

    def _pass(self, circuit: Circuit, result: Result, settings: Breaker, now: float) -> None:
        if circuit.failing and result.started < circuit.since:
            return  # A request that was sent before the trouble began says nothing about it.
        if circuit.cause and circuit.passed + 1 < settings.probes:
            circuit.passed += 1
            return
        if circuit.cause and circuit.suspect == EVERYTHING:
            self.closed_at, self.window = now, Window(now)
        usual = max(circuit.usual * _USUAL_KEPT, min(circuit.attempts, _LONGEST_USUAL))
        ended = [circuit]
        if circuit.holds(result.scope):
            ended += [other for other in self.by_suspect.values() if circuit.explains(other)]
        for suspect in (it.suspect for it in ended):
            if usual * _TIMES_THE_USUAL <= _STREAK or settings.consecutive_failures:
                del self.by_suspect[suspect]
            else:
                self.by_suspect[suspect] = Circuit(suspect, now, round(usual, 2))

    def _fail(self, result: Result, settings: Breaker, now: float) -> None:
        holding = self.holding(result.scope)
        # A replica that cannot connect, or that is held back by itself, may be sick. It needs a witness.
        sick = result.health is Health.UNREACHED or any(circuit.suspect.replica for circuit in holding)
        usual = whole.usual if (whole := self.by_suspect.get(EVERYTHING)) else 0.0
        for suspect in result.scope.suspects():
            circuit = self.by_suspect.setdefault(suspect, Circuit(suspect, now, usual))
            circuit.lengthen(
                result, result.scope if sick or suspect.replica else result.scope.anywhere(), now
            )
        for circuit in holding:
            if result.probe and result.started >= circuit.probed_at:
                circuit.rest(settings, now)

    def _count_in_window(self, result: Result, settings: Breaker, now: float) -> None:
        if now >= self.window.since + settings.window:
            self.window = Window(now)
        self.window.calls += result.health is not Health.UNREACHED
        self.window.failures += result.health is Health.BAD

    def judge(self, settings: Breaker, now: float) -> None:
        """Open what has failed for long enough, and forget what is stale or dated in the future."""
        for circuit in list(self.by_suspect.values()):
            stepped_back = circuit.touched > now + LONGEST_COOLDOWN
            if stepped_back or now > max(circuit.touched, circuit.next_probe) + _FORGET_AFTER:
                del self.by_suspect[circuit.suspect]
            elif circuit.failing and circuit.would_open(0, settings, now):
                circuit.open("consecutive_failures" if circuit.reached else "unreachable", settings, now)
            elif circuit.is_promising(now):
                circuit.next_probe = min(circuit.next_probe, now + circuit.cooldown(settings, now))
        self.closed_at = min(self.closed_at, now + LONGEST_COOLDOWN)
        window, whole = self.window, self.by_suspect.get(EVERYTHING, Circuit(EVERYTHING, now))
        if (
            settings.failure_ratio
            and not whole.cause
            and window.calls >= settings.min_calls
            and window.failures >= (window.calls + whole.in_flight) * settings.failure_ratio
        ):
            self.open_all("failure_ratio", settings, now)
        self._keep(_MOST_REPLICAS, [it for it in self.by_suspect.values() if it.suspect.replica])
        self._keep(_MOST_CIRCUITS, list(self.by_suspect.values()))

    def _keep(self, most: int, circuits: list[Circuit]) -> None:
        for circuit in sorted(circuits, key=_worth_keeping)[:-most]:
            del self.by_suspect[circuit.suspect]

    def open_all(self, cause: str, settings: Breaker, now: float) -> Circuit:
        whole = Circuit(EVERYTHING, now, failing=EVERYTHING, since=now, began=now)
        whole.open(cause, settings, now)
        self.by_suspect, self.window = {EVERYTHING: whole}, Window(now)
        return whole

    def may_probe(self, scope: Scope, now: float) -> bool:
        return all(circuit.may_probe(now) for circuit in self.holding(scope))

    def start_probe(self, scope: Scope, settings: Breaker, now: float) -> None:
        """The next round is due a cooldown after this one starts, so a probe that hangs blocks nothing."""
        for circuit in self.holding(scope):
            if now >= circuit.next_probe:
                if not circuit.probing:
                    circuit.probing, circuit.changed_at = True, circuit.next_probe
                circuit.permits = max(settings.probes - circuit.passed, 1)
                circuit.next_probe = max(circuit.next_probe, now - _CATCH_UP) + circuit.cooldown(
                    settings, now
                )
                circuit.probed_at, circuit.unrefuted_since = now, circuit.unrefuted_since or now
            circuit.permits -= 1
            circuit.touched = max(circuit.touched, now)


def _worth_keeping(circuit: Circuit) -> tuple[bool, bool, int, float]:
    """However many accounts are down, there must be room to see that the whole PSP is."""
    return circuit.suspect == EVERYTHING, circuit.cause is not None, circuit.attempts, circuit.touched
