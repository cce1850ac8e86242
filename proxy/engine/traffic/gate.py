"""Everything that a request must pass before it reaches the PSP: the breaker, the retry budget and pace."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf

from proxy.decide import pacing
from proxy.decide.breaker import Health, Result
from proxy.decide.pacing import OVERLOAD_LANE, OVERLOAD_MEMORY, Priority
from proxy.decide.routing import ResolvedRoute
from proxy.decide.scopes import BY_CREDENTIALS, EVERYTHING
from proxy.engine.runtime import Runtime
from proxy.engine.traffic.breaker import SharedBreaker
from proxy.engine.traffic.fleet_sync import FleetSync
from proxy.engine.traffic.kinds import Kind, Kinds
from proxy.engine.traffic.outgoing import Outgoing
from proxy.engine.traffic.rate_limiter import RateLimiter
from proxy.engine.traffic.retry_budget import Budget
from proxy.engine.traffic.send_log import Sent
from proxy.engine.traffic.waiting_room import WaitingRoom, reluctance
from proxy.model import BreakerState, Outcome, Verdict
from proxy.settings import Psp

_DRAIN_LANE, _QUERY_LANE, _ASKING_LANE = "* drain", "* queries", "* worker queries"
# A run with no caller gives its place back rather than wait longer than this for its turn.
_BACKGROUND_PATIENCE = 5.0
# A retry looks this often whether the budget has room.
_LOOK_AGAIN = (0.1, 0.3)
# The worker asks about each call at least this often, so by then each has had its chance to probe.
_UNPROBED_SECONDS = 60.0


@dataclass(slots=True)
class Permit:
    kind: Kind
    probe: bool = False
    started: float = 0.0
    sent: Sent = field(init=False)


class Gate:
    def __init__(self, name: str, psp: Psp, runtime: Runtime) -> None:
        self._psp, self._runtime = psp, runtime
        self.fleet = FleetSync(name, runtime)
        self.breaker = SharedBreaker(name, psp.breaker, runtime, self.fleet)
        self.lanes = RateLimiter(runtime, self.fleet)
        self._waiting_room = WaitingRoom(runtime, self.fleet, self.breaker)
        self.fleet.traders += [self.breaker, self._waiting_room, self.lanes]
        self._kinds = Kinds(runtime.replica)
        self.budget = Budget(psp.retry_budget, self._kinds)

    def configure(self, psp: Psp) -> None:
        self._psp, self.breaker.settings, self.budget.settings = psp, psp.breaker, psp.retry_budget

    @property
    def is_closed(self) -> bool:
        return self.breaker.showing().state is BreakerState.CLOSED

    @property
    def is_available(self) -> bool:
        """Whether the payment that this replica makes most often would be tried now."""
        scope = self._kinds.usual_payment()
        if scope is None and not self.is_closed:
            whole = self.breaker.circuits.by_suspect.get(EVERYTHING)
            return not self.breaker.forced and (whole is None or whole.may_probe(self._runtime.now()))
        return scope is None or not self.breaker.holds(scope) or self._waiting_room.may_probe(scope)

    def closed_since(self) -> float:
        """This is now while the breaker is not closed. An outage whose probe nobody takes ends in time."""
        showing, now = self.breaker.showing(), self._runtime.now()
        if showing.state is BreakerState.HALF_OPEN:
            return min(now, showing.changed_at + _UNPROBED_SECONDS)
        return now if showing.state is BreakerState.OPEN else showing.changed_at

    def still_good(self, permit: Permit) -> bool:
        return permit.probe or not self.breaker.holds(permit.kind.scope)

    async def enter(self, call: Outgoing) -> Permit | Verdict:
        """A permit, or why there is none."""
        by = call.made_at + min(call.start_within, _BACKGROUND_PATIENCE if call.background else inf)
        permit = await self._fresh_permit(call)
        kind, on_budget = permit.kind, not (call.copy or self.budget.is_free(call))
        while True:
            if self.breaker.holds(kind.scope):
                permit.probe = await self._waiting_room.wait(call, kind, self._closing(by))
                if not self.still_good(permit):
                    return self._refusal(kind)
            elif on_budget and (refusal := await self._wait_for_budget(call, kind, by)):
                return refusal
            on_budget = False
            for lane, limit in self._lanes_of(call, permit):
                if not self.still_good(permit):
                    break
                if refusal := await self._wait_for_turn(call, permit, by, lane, limit):
                    return refusal
            if self.still_good(permit):
                return permit

    async def observe(self, call: Outgoing) -> tuple[Permit, bool]:
        """A permit whatever the breaker says, and whether it would have let the request through."""
        permit = await self._fresh_permit(call)
        if self.breaker.holds(permit.kind.scope):
            permit.probe = await self._waiting_room.probe_now(call, permit.kind)
        return permit, self.still_good(permit)

    async def _fresh_permit(self, call: Outgoing) -> Permit:
        self.fleet.wake()
        if self.fleet.is_stale:
            await self.fleet.catch_up()
        return Permit(self._kinds.get(call.scope, call.plan.name, query=call.query))

    def begin(self, call: Outgoing, permit: Permit) -> None:
        kind = permit.kind
        permit.started = kind.last_start = self._runtime.monotonic()
        permit.sent = self.lanes.log.add(kind.lane, self._runtime.now(), fresh=_is_fresh(call))
        self.breaker.in_flight[kind.scope] += 1
        self.budget.note_sent(call, kind, permit.started, as_probe=permit.probe)

    def leave(self, call: Outgoing, permit: Permit, health: Health, *, too_fast: bool = False) -> bool:
        """Whether a circuit may open or close on this result."""
        kind, now, in_flight = permit.kind, self._runtime.monotonic(), self.breaker.in_flight
        in_flight[kind.scope] -= 1
        if not in_flight[kind.scope]:
            del in_flight[kind.scope]
        self.fleet.wake()
        if call.gone():
            self._waiting_room.patience.note_hang_up(now - call.began, now)
            for lane in (kind.lane, OVERLOAD_LANE):
                self.lanes.note_caller_left(lane, now - call.began)
        if too_fast or health in (Health.BAD, Health.UNREACHED):
            blamed = kind.lane if too_fast else OVERLOAD_LANE if health is Health.BAD else None
            self.lanes.log.note_failed(permit.sent, blamed, self._runtime.now())
            kind.savings.note_failure()
        elif health is Health.GOOD:
            self.budget.note_success(call, kind, now)
        if health is Health.NO_SIGN:
            return False
        first, overtaken = call.query or not call.attempts, permit.started < kind.last_good_start
        kind.note(call, health, permit.started, now)
        return self.breaker.count(Result(kind.scope, health, permit.sent.at, first, permit.probe, overtaken))

    def _refusal(self, kind: Kind) -> Verdict:
        seconds = max(self.breaker.next_chance(kind.scope) - self._runtime.now(), 1.0)
        return Verdict(Outcome.INFRASTRUCTURE, "breaker_open", retry=True, retry_after=seconds)

    async def _wait_for_budget(self, call: Outgoing, kind: Kind, by: float) -> Verdict | None:
        runtime, waited = self._runtime, False
        since = runtime.monotonic()
        # The breaker and a rate limit each bound the load by themselves.
        while not (self.breaker.holds(kind.scope) or self.lanes.is_paced(kind.lane)):
            if self.budget.affords(call, kind, runtime.monotonic()):
                break
            # A long wait looks less often, so that a crowd of them costs little.
            pause = runtime.rng.uniform(*_LOOK_AGAIN) + min((runtime.monotonic() - since) / 10, 1.0)
            if pause >= self._closing(by) - runtime.monotonic() or not await call.wait(pause, None):
                return Verdict(Outcome.INFRASTRUCTURE, "retry_budget", retry=True)
            waited = True
        if waited:
            call.note_wait(runtime, since, "budget")
        return None

    def _closing(self, by: float) -> float:
        """The earlier of this moment and the end of a shutdown."""
        return min(by, self._runtime.monotonic() + self._runtime.closing_at - self._runtime.now())

    def _lanes_of(self, call: Outgoing, permit: Permit) -> Iterator[tuple[str, float | None]]:
        """A known quota comes last, so that no later wait can bunch its requests together."""
        plan, kind = call.plan, permit.kind
        if self.fleet.shared.lanes and not permit.probe:
            for lane in filter(self.lanes.is_paced, (kind.lane, OVERLOAD_LANE)):
                if lane == OVERLOAD_LANE and _skips_overload_line(call, kind, self._runtime.monotonic()):
                    self.lanes.take(lane)
                elif not (self.fleet.shared.lanes[lane].for_retries and _is_fresh(call)):
                    yield lane, None
        if call.query and call.background and not permit.probe:
            yield _ASKING_LANE, pacing.asking_rate(self._runtime.now() - self.closed_since())
        if call.query:
            yield _QUERY_LANE, plan.psp.status_query_rate
        if limit := plan.route.rate_limit or plan.psp.rate_limit:
            account = kind.scope.account or ""
            owner = plan.name if plan.route.rate_limit else "*"
            yield f"{owner} quota {'' if account.startswith(BY_CREDENTIALS) else account}", limit

    async def _wait_for_turn(
        self, call: Outgoing, permit: Permit, by: float, lane: str, limit: float | None
    ) -> Verdict | None:
        runtime, priority = self._runtime, _priority(call, permit)
        since, began, waiting = runtime.monotonic(), call.began, call.plan.waiting
        if not (call.write or call.query or waiting.when_open == "wait") and self.lanes.is_banned(lane):
            # Reads that outwaited a quota of a minute would take the next minute's from payments.
            by = min(by, since + waiting.max_wait)
        # A known limit will not rise, so a call that is too far back can be told at once.
        queue_time = self.lanes.ahead_of(lane, priority) / limit if limit else 0.0
        if since + queue_time < by or call.attempts:
            turn = self.lanes.enqueue(lane, limit, priority, began, permit.kind.reply_seconds or 0.0)
            try:
                await call.wait(self._closing(by) - since, turn)
            finally:
                turn.cancel()
            call.note_wait(runtime, since, "pace")
            if not turn.cancelled():
                return None
            if not call.background:
                self.lanes.note_caller_left(lane, runtime.monotonic() - began)
        return Verdict(Outcome.RATE_LIMITED, "paced", retry=True, retry_after=queue_time)

    def would_let_through(self, stored_scope: str, plan: ResolvedRoute, *, could_strand: bool) -> bool:
        """Whether a deferred call is worth taking up now."""
        scope = self._kinds.get(stored_scope, plan.name, query=False).scope
        hesitation = reluctance(plan, could_strand=could_strand)
        return not self.breaker.holds(scope) or self._waiting_room.may_probe(scope, hesitation)

    def turns_for_backlog(self, most: int) -> list[asyncio.Future[None]]:
        """It books about half a second's worth, so that the rate is read afresh as it rises."""
        rate = pacing.recovery_rate(self._psp.queue.drain_rate, self._runtime.now() - self.closed_since())
        now, count = self._runtime.monotonic(), min(most, int(rate / 2) + 1)
        return [self.lanes.enqueue(_DRAIN_LANE, rate, Priority.DEFERRED, now) for _ in range(count)]


def _is_fresh(call: Outgoing) -> bool:
    return not (call.attempts or call.query or call.background)


def _skips_overload_line(call: Outgoing, kind: Kind, now: float) -> bool:
    """A caller's first attempt does, unless it has low priority and its own kind has failed lately."""
    gives_way = call.plan.low_priority and now < kind.failed_at + OVERLOAD_MEMORY
    return _is_fresh(call) and not gives_way


def _priority(call: Outgoing, permit: Permit) -> Priority:
    if permit.probe:
        return Priority.PROBE
    if call.background:
        return Priority.WORKER_QUERY if call.query else Priority.DEFERRED
    return Priority.LOW if call.plan.low_priority else Priority.LIVE
