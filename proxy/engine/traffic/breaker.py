"""This replica's side of the breaker: the results that it has to report, and the state that it shows."""

from collections import Counter, deque
from collections.abc import Callable
from typing import Literal, NamedTuple

from proxy.decide.breaker import RELEASED, Circuit, Circuits, Health, Result
from proxy.decide.scopes import EVERYTHING, Scope
from proxy.engine.runtime import Runtime
from proxy.engine.traffic.fleet_row import Shared
from proxy.engine.traffic.fleet_sync import FleetSync
from proxy.model import BreakerChanged, BreakerState, HeldScope
from proxy.settings import Breaker

_MOST_RESULTS = 2048


class Showing(NamedTuple):
    """The one state that the PSP has, as this replica sees it."""

    state: BreakerState
    scope: Literal["fleet", "replica"]
    cause: str | None
    since: float
    changed_at: float
    next_probe: float | None = None


class SharedBreaker:
    def __init__(self, psp: str, settings: Breaker, runtime: Runtime, fleet: FleetSync) -> None:
        self.settings = settings
        self._psp, self._runtime, self._fleet = psp, runtime, fleet
        self.in_flight: Counter[Scope] = Counter()
        self._results: deque[Result] = deque(maxlen=_MOST_RESULTS)
        self._failures_in_a_row = 0
        # Each streak has been told of this many of our requests in flight.
        self._told: dict[tuple[Scope, float], int] = {}
        self._announced = Showing(BreakerState.CLOSED, "fleet", None, 0.0, 0.0)

    @property
    def circuits(self) -> Circuits:
        return self._fleet.shared.circuits

    @property
    def forced(self) -> BreakerState | None:
        order = self._fleet.order
        return order.binds(self._runtime.now()) if order.forced else None

    def holds(self, scope: Scope) -> bool:
        if forced := self.forced:
            return forced is BreakerState.OPEN
        return bool(self.circuits.by_suspect and self.circuits.holding(scope))

    def held_since(self, scope: Scope) -> float:
        opened = (circuit.opened_at for circuit in self.circuits.holding(scope))
        return self._fleet.order.since if self.forced else min(opened)

    def next_chance(self, scope: Scope) -> float:
        """When a request of this kind may next be let through, if that is known."""
        probes = (circuit.next_probe for circuit in self.circuits.holding(scope))
        return (self._fleet.order.until or 0.0) if self.forced else max(probes)

    def count(self, result: Result) -> bool:
        """Whether a circuit may open or close on this result.

        Only that is worth hurrying. If failures were always reported first, a large fleet would see them
        bunched together ahead of the successes.
        """
        self._results.append(result)
        if result.health is Health.GOOD:
            self._failures_in_a_row = 0
            return result.probe
        self._failures_in_a_row += result.first
        now = self._runtime.now()
        suspected = self.circuits.suspected(result.scope) or [Circuit(EVERYTHING, now)]
        return result.probe or any(
            it.would_open(self._failures_in_a_row, self.settings, now) for it in suspected
        )

    @property
    def is_active(self) -> bool:
        return bool(self.in_flight or self._results or any(self._told.values()))

    def apply(self, shared: Shared, now: float) -> Callable[[], None]:
        circuits, results, failures = shared.circuits, list(self._results), self._failures_in_a_row
        told: dict[tuple[Scope, float], int] = {}
        if forced := self.forced:
            self._obey(circuits, forced, now)
        else:
            for result in results:
                circuits.count(result, self.settings, now)
            told = self._tell_in_flight(circuits)
            circuits.judge(self.settings, now)

        def confirm() -> None:
            for result in results:
                if self._results and self._results[0] is result:
                    self._results.popleft()
            self._told, self._failures_in_a_row = told, max(0, self._failures_in_a_row - failures)
            self._announce()

        return confirm

    def _obey(self, circuits: Circuits, forced: BreakerState, now: float) -> None:
        """Once it is given back, a breaker that was held closed starts afresh, and an open one probes."""
        whole = circuits.by_suspect.get(EVERYTHING)
        if forced is BreakerState.CLOSED:
            circuits.by_suspect.clear()
        elif not (whole and whole.cause == RELEASED and not whole.probed_at):
            whole = circuits.open_all(RELEASED, self.settings, self._fleet.order.since)
            whole.next_probe, whole.touched = whole.opened_at, now

    def _tell_in_flight(self, circuits: Circuits) -> dict[tuple[Scope, float], int]:
        told = {}
        for circuit in circuits.by_suspect.values():
            if circuit.failing and not circuit.cause:
                streak = circuit.suspect, circuit.began
                told[streak] = sum(n for scope, n in self.in_flight.items() if circuit.suspect.covers(scope))
                circuit.in_flight += told[streak] - self._told.get(streak, 0)
        return told

    def showing(self) -> Showing:
        """It is open when nothing that this replica sends succeeds, which any probe can disprove."""
        order, now = self._fleet.order, self._runtime.now()
        if forced := self.forced:
            return Showing(forced, "fleet", "forced", order.since, order.since)
        released_at = order.released_at
        for suspect in (EVERYTHING, Scope(replica=self._runtime.replica)):
            circuit = self.circuits.by_suspect.get(suspect)
            if circuit and circuit.cause and (where := self._where(circuit)):
                state, changed_at = circuit.state(self.settings, now)
                next_probe = circuit.next_probe if state is BreakerState.OPEN else None
                return Showing(
                    state, where, circuit.cause, circuit.opened_at, max(changed_at, released_at), next_probe
                )
        since = max(self.circuits.closed_at, released_at)
        cause = None if not since else RELEASED if since == released_at else "probes_passed"
        return Showing(BreakerState.CLOSED, "fleet", cause, since, since)

    def _where(self, circuit: Circuit) -> Literal["fleet", "replica"] | None:
        """The result is None if the circuit holds back only another replica."""
        replica = circuit.failing and circuit.failing.replica
        return "fleet" if not replica else "replica" if replica == self._runtime.replica else None

    def held(self) -> list[HeldScope]:
        """The widest scopes that are held back here."""
        widest: dict[Scope, HeldScope] = {}
        opened = [] if self.forced else self.circuits.opened()
        for circuit in sorted(opened, key=lambda it: -(it.failing or ()).count(None)):
            failing, where = circuit.failing or EVERYTHING, self._where(circuit)
            if where and not any(wider.covers(failing) for wider in widest):
                widest[failing] = HeldScope(*failing[:3], where, circuit.opened_at, circuit.cause or "")
        return list(widest.values())

    def _announce(self) -> None:
        before, after = self._announced, self.showing()
        self._announced = after
        if after.state is before.state:
            return
        scope, cause, at = after.scope, after.cause, after.changed_at
        if after.state is BreakerState.CLOSED and before.scope == "replica" and not self.forced:
            scope, cause, at = "replica", "probes_passed", self._runtime.now()
        elif after.state is BreakerState.OPEN and before.since == after.since:
            cause = "probe_failed"
        self._runtime.emit(BreakerChanged(self._psp, before.state, after.state, scope, cause, at))
