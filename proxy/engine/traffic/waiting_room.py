"""The calls that the breaker holds back: how long each waits, which is the next probe, and their release."""

import asyncio
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from math import floor, inf

from proxy.decide.breaker import LONGEST_COOLDOWN, Circuit, Circuits
from proxy.decide.patience import Patience
from proxy.decide.routing import ResolvedRoute
from proxy.decide.scopes import Scope
from proxy.engine.runtime import Runtime
from proxy.engine.traffic.breaker import SharedBreaker
from proxy.engine.traffic.fleet_row import Shared
from proxy.engine.traffic.fleet_sync import FleetSync
from proxy.engine.traffic.kinds import Kind
from proxy.engine.traffic.outgoing import Outgoing

# In an outage that is older than `max_wait`, a new call waits this long, which is enough for two probes.
_SHORT_WAIT = 2.5
# A kind of request that has failed leaves a due probe this long, for an untried kind in another replica.
_HEAD_START = 0.2
# Calls that waited go out oldest first, this many times as fast as they came. With the new calls, that is no
# more than plain retries would send, and none waits longer than the oldest has.
_CATCHING_UP = 1.5
# After a short hold they go faster, by this many seconds over its length, to get in before the next blip.
_BLIP_SECONDS = 5.0
# A replica lets at least this many go in a second, and so sends a few calls with no delay to speak of.
_SLOWEST_RELEASE = 3.0
# Calls that came together, or one alone, are this far apart.
_NO_GAP = 0.001
# Probes are picked at each trade with the store, and may make up for about that long.
_TRADE_SECONDS = 0.1

# A hesitation says how long a call leaves a due probe to other calls.
Hesitation = Callable[[Circuit], float]


@dataclass(slots=True, eq=False)
class _Waiter:
    call: Outgoing
    kind: Kind
    hesitation: Hesitation
    since: float
    let_through: asyncio.Future[bool]  # The result is True if the call goes as a probe.

    def let_go(self, *, as_probe: bool = False) -> None:
        if not self.let_through.done():
            self.let_through.set_result(as_probe)


class WaitingRoom:
    def __init__(self, runtime: Runtime, fleet: FleetSync, breaker: SharedBreaker) -> None:
        self._runtime, self._fleet, self._breaker = runtime, fleet, breaker
        self._waiters: dict[_Waiter, None] = {}
        self._next_turn = -inf
        self.patience = Patience()

    def may_probe(self, scope: Scope, hesitation: Hesitation = lambda _: 0.0) -> bool:
        circuits, now = self._fleet.shared.circuits, self._runtime.now()
        return not self._breaker.forced and _may_probe(circuits, scope, hesitation, now)

    async def wait(self, call: Outgoing, kind: Kind, by: float) -> bool:
        """Wait until the call may go, or has waited long enough. The result is True if it goes as a probe."""
        since, breaker = self._runtime.monotonic(), self._breaker
        seconds = min(by - since, self._longest_wait(call, kind))
        if seconds <= 0 or len(self._waiters) >= breaker.settings.max_waiters:
            return await self.probe_now(call, kind)
        hesitation = self._hesitation(call, kind)
        if self.may_probe(kind.scope, hesitation):
            self._fleet.hurry()
        probe = await self._stay(call, kind, hesitation, seconds, None)
        call.note_wait(self._runtime, since, "breaker")
        return probe

    async def probe_now(self, call: Outgoing, kind: Kind) -> bool:
        """A call that will not wait goes only if a probe is due."""
        deferrable = call.background or call.deferrable
        hesitation = reluctance(call.plan, could_strand=deferrable and call.is_risky_probe)
        if not self.may_probe(kind.scope, hesitation):
            return False
        return await self._stay(call, kind, hesitation, call.start_within, self._fleet.next_trade())

    async def _stay(
        self,
        call: Outgoing,
        kind: Kind,
        hesitation: Hesitation,
        seconds: float,
        until: asyncio.Future[None] | None,
    ) -> bool:
        let_through = asyncio.get_running_loop().create_future()
        waiter = _Waiter(call, kind, hesitation, self._runtime.monotonic(), let_through)
        self._waiters[waiter] = None
        try:
            await call.wait(seconds, until or waiter.let_through)
        finally:
            self._waiters.pop(waiter, None)
        if call.gone():
            self.patience.note_hang_up((now := self._runtime.monotonic()) - call.began, now)
        return waiter.let_through.done() and waiter.let_through.result()

    def _longest_wait(self, call: Outgoing, kind: Kind) -> float:
        waiting, runtime = call.plan.waiting, self._runtime
        if call.background or call.deferrable:
            return 0.0
        if call.in_doubt or waiting.when_open == "wait":
            return inf
        if waiting.when_open == "reject":
            return 0.0
        waited, open_for = (
            runtime.monotonic() - call.began,
            runtime.now() - self._breaker.held_since(kind.scope),
        )
        seconds = (
            waiting.max_wait if open_for - waited <= waiting.max_wait else min(_SHORT_WAIT, waiting.max_wait)
        )
        if not call.attempts:
            seconds = min(seconds, (call.age + call.end_within) / 2)
        return seconds - min(waited, open_for)

    def _hesitation(self, call: Outgoing, kind: Kind) -> Hesitation:
        settings = self._breaker.settings

        def hesitation(circuit: Circuit) -> float:
            now = self._runtime.now()
            cooldown = min(circuit.cooldown(settings, now), LONGEST_COOLDOWN)
            has_failed = self._runtime.monotonic() - kind.failed_at <= now - circuit.since
            head_start = _HEAD_START * cooldown if has_failed else 0.0
            # A failed probe could leave this payment to a person, so it takes no part in the quick ones.
            strands = call.is_risky_probe and circuit.reached and not settings.cooldown
            unhurried = max(circuit.probed_at, circuit.opened_at) + LONGEST_COOLDOWN - circuit.next_probe
            return max(head_start, unhurried if strands else 0.0)

        return hesitation

    @property
    def is_active(self) -> bool:
        return bool(self._waiters)

    def apply(self, shared: Shared, now: float) -> Callable[[], None]:
        if not self._waiters:
            return lambda: None
        moment = self._runtime.monotonic()
        oldest = min((it.call.began for it in self._waiters if not it.call.gone()), default=moment)
        self.patience.note_waiting(moment - oldest, moment)
        gap, turn = _gap(self._waiters, moment), max(self._next_turn, moment - _TRADE_SECONDS)
        most = 0 if self._breaker.forced or turn > moment else floor((moment - turn) / gap) + 1
        probes = list(islice(self._pick_probes(shared.circuits, now), most))

        def confirm() -> None:
            for waiter in probes:
                waiter.kind.failed_at, self._next_turn = self._runtime.monotonic(), turn + gap * len(probes)
                self._waiters.pop(waiter, None)
                waiter.let_go(as_probe=True)
            self._release()
            self._give_last_chances()

        return confirm

    def _give_last_chances(self) -> None:
        """In a young outage, a call whose caller is about to hang up goes as a further probe."""
        now, breaker = self._runtime.monotonic(), self._breaker
        if breaker.forced or breaker.settings.cooldown:
            return
        for waiter in [it for it in self._waiters if self._spare(it, now) < 0 <= self._spare(it, it.since)]:
            call, kind = waiter.call, waiter.kind
            if (
                self._runtime.now() < breaker.held_since(kind.scope) + call.plan.waiting.max_wait
                and not call.is_risky_probe
                and self.patience.take_last_chance(now - call.began, kind.reply_seconds or 0.0)
            ):
                del self._waiters[waiter]
                waiter.let_go(as_probe=True)

    def _pick_probes(self, circuits: Circuits, now: float) -> Iterator[_Waiter]:
        """The kind that failed longest ago goes first, and within a kind, the call that has tried least."""

        def due_kinds() -> set[Kind]:
            return {it for it in kinds if circuits.holding(it.scope) and circuits.may_probe(it.scope, now)}

        kinds = {waiter.kind for waiter in self._waiters}
        due, moment = due_kinds(), self._runtime.monotonic()
        candidates = (waiter for waiter in self._waiters if waiter.kind in due and not waiter.call.gone())
        for waiter in sorted(
            candidates, key=lambda it: (it.kind.failed_at, self._spare(it, moment) < 0, it.call.attempts)
        ):
            if waiter.kind in due and _may_probe(circuits, waiter.kind.scope, waiter.hesitation, now):
                circuits.start_probe(waiter.kind.scope, self._breaker.settings, now)
                yield waiter
                due = due_kinds()

    def _spare(self, waiter: _Waiter, at: float) -> float:
        return self.patience.spare(at - waiter.call.began, waiter.kind.reply_seconds or 0.0)

    def _release(self) -> None:
        """The oldest go first, but those that are too late go last, and none is made late by its turn."""
        free = {kind for kind in {it.kind for it in self._waiters} if not self._breaker.holds(kind.scope)}
        now = self._runtime.monotonic()
        spare = {it: self._spare(it, now) for it in self._waiters if it.kind in free}
        waiters = sorted(spare, key=lambda it: (spare[it] < 0, abs(spare[it]), it.call.began))
        gap = _gap(waiters, now)
        for place, waiter in enumerate(waiters):
            del self._waiters[waiter]
            delay = gap * place if spare[waiter] < 0 else min(gap * place, spare[waiter])
            asyncio.get_running_loop().call_later(delay, waiter.let_go)


def _gap(waiters: Collection[_Waiter], now: float) -> float:
    """The seconds between two calls that are let go, so that a backlog cannot overwhelm the PSP."""
    began = [it.call.began for it in waiters] or [now]
    held_for = now - min((it.since for it in waiters), default=now)
    came_every = (max(began) - min(began)) / len(began)
    return min(came_every * min(1 / _CATCHING_UP, held_for / _BLIP_SECONDS), 1 / _SLOWEST_RELEASE) or _NO_GAP


def reluctance(plan: ResolvedRoute, *, could_strand: bool) -> Hesitation:
    """A payment that can be deferred, and that a failed probe would leave to a person, is the last resort.

    It probes only once nothing else has for as long as the outage had lasted, so a long one costs few.
    """
    return lambda circuit: (
        min(circuit.next_probe - circuit.opened_at, plan.defer.cap) if could_strand else 0.0
    )


def _may_probe(circuits: Circuits, scope: Scope, hesitation: Hesitation, now: float) -> bool:
    return all(circuit.may_probe(now - hesitation(circuit)) for circuit in circuits.holding(scope))
