"""What one replica holds for one PSP. It outlives reloads, so the breaker keeps its state."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from math import inf

from proxy.decide.breaker import Health
from proxy.decide.classify import classify, lost, not_sent
from proxy.decide.quota import QUOTA_SECONDS
from proxy.decide.routing import OTHER, Router
from proxy.decide.view import View
from proxy.engine.runtime import Runtime
from proxy.engine.traffic.gate import Gate, Permit
from proxy.engine.traffic.kinds import averaged
from proxy.engine.traffic.outgoing import Attempt, HeldBack, Outgoing
from proxy.engine.traffic.overdue import Overdue
from proxy.engine.traffic.symptoms import Symptoms
from proxy.model import FINAL_OUTCOMES, CallState, Notice, Outcome, PspReport, Verdict
from proxy.settings import Policy, Psp
from proxy.upstream import Answered, Lost, NotSent, Sender

Connect = Callable[[Psp], Sender]
LISTED = (CallState.DEFERRED, CallState.UNKNOWN, CallState.DEAD)
# An outage fails thousands of connections for one reason, which need be logged only now and then.
_NOTICE_SECONDS = 10.0
_RECENT_SECONDS = 60.0
# An attempt that the app's own deadline cut short counts against the PSP only once it has lasted this long,
# and this many times as long as replies are taking. One hasty app must not open the breaker for all.
_FAIR_SECONDS, _FAIR_REPLIES = 3.0, 3
OUR_OWN_DOING = ("pool_full", "withheld")


def health_of(sent: NotSent | Lost | Answered, verdict: Verdict) -> Health:
    if isinstance(sent, NotSent):
        return Health.NO_SIGN if sent.code in OUR_OWN_DOING else Health.UNREACHED
    if verdict.fault:
        return Health.BAD
    silent = isinstance(sent, Lost) or verdict.outcome is Outcome.RATE_LIMITED
    return Health.NO_SIGN if silent else Health.GOOD


@dataclass(slots=True)
class Backlog:
    deferred: int = 0
    unknown: int = 0
    dead: int = 0
    oldest_deferred: float | None = None


@dataclass(slots=True)
class Recent:
    """Running averages over about the last ten attempts."""

    success_rate: float | None = None
    reply_seconds: float | None = None
    at: float = -inf

    def add(self, health: Health, seconds: float, now: float) -> None:
        if now > self.at + _RECENT_SECONDS:
            self.success_rate = self.reply_seconds = None
        self.success_rate, self.at = averaged(self.success_rate, float(health is Health.GOOD)), now
        if health is Health.GOOD:
            self.reply_seconds = averaged(self.reply_seconds, seconds)


class PspClient:
    def __init__(self, router: Router, sender: Sender, runtime: Runtime) -> None:
        self.name, self.router, self.sender = router.name, router, sender
        self.gate = Gate(router.name, router.psp, runtime)
        self.in_flight, self.symptoms = 0, Symptoms(router.name, runtime)
        self._runtime = runtime
        self._backlog, self._recent = Backlog(), Recent()
        self._noticed_at = 0.0

    def configure(self, psp: Psp, policies: Mapping[str, Policy]) -> None:
        self.router = Router(self.name, psp, policies)
        self.gate.configure(psp)

    async def exchange(self, outgoing: Outgoing) -> Attempt | HeldBack:
        """Pass the gate, send once, and classify and count what came back."""
        outgoing.made_at = self._runtime.monotonic()
        permit = await self.gate.enter(outgoing)
        if isinstance(permit, Verdict):
            return HeldBack(permit)
        left = outgoing.end_within - (self._runtime.monotonic() - outgoing.made_at)
        timeout = min(outgoing.plan.retry.attempt_timeout, left)
        sending = self._send(
            outgoing, permit, timeout, lambda: self.gate.still_good(permit) and outgoing.may_send()
        )
        if outgoing.copy or outgoing.background or outgoing.plan.retry.attempts or not outgoing.may_resend():
            return await sending
        return await Overdue(outgoing, permit.kind, self.gate.budget, self._runtime, self.exchange).watch(
            sending
        )

    async def observe(self, outgoing: Outgoing) -> tuple[Attempt | HeldBack, bool]:
        """Send once whatever the gate says, and tell whether it would have let the request through."""
        outgoing.made_at = self._runtime.monotonic()
        permit, passed = await self.gate.observe(outgoing)
        return await self._send(outgoing, permit, outgoing.end_within, outgoing.may_send), passed

    async def _send(
        self, outgoing: Outgoing, permit: Permit, timeout: float, may_send: Callable[[], bool]
    ) -> Attempt | HeldBack:
        runtime, gate, plan = self._runtime, self.gate, outgoing.plan
        self.symptoms.begin(id(outgoing), started := runtime.monotonic())
        gate.begin(outgoing, permit)
        try:
            sent = await self.sender.send(
                plan.upstream,
                outgoing.request,
                timeout,
                may_send,
                outgoing.linger,
                purpose=outgoing,
                route=plan.name,
            )
        except BaseException:
            gate.leave(outgoing, permit, Health.NO_SIGN)
            raise
        finally:
            del self.symptoms.open[id(outgoing)]
        seconds = runtime.monotonic() - started
        if isinstance(sent, Answered):
            # The route's own rules describe the write's replies. A query's reply is any other read's.
            reply, rules = View(sent.reply), (self.router.plan(OTHER) if outgoing.query else plan).rules
            attempt = Attempt(classify(rules, reply, write=outgoing.write, now=runtime.now()), seconds, reply)
        elif isinstance(sent, Lost):
            attempt = Attempt(lost(sent.code, write=outgoing.write), seconds, late=sent.late)
            fair = max(_FAIR_SECONDS, _FAIR_REPLIES * (permit.kind.reply_seconds or 0.0))
            if (
                plan.answer_within
                and sent.code == "timeout"
                and timeout < min(fair, plan.retry.attempt_timeout)
            ):
                attempt.verdict.fault = False
        elif sent.code not in OUR_OWN_DOING:
            attempt = Attempt(not_sent(sent.code, sent.cause), seconds)
            self._note_unreachable(sent)
        else:
            gate.leave(outgoing, permit, Health.NO_SIGN)
            if sent.code == "pool_full":
                return HeldBack(not_sent(sent.code))
            return HeldBack(Verdict(Outcome.PERMANENT, "bad_request") if sent.cause else None)
        verdict = attempt.verdict
        if verdict.pace and plan.retry.attempts and gate.lanes.is_paced(permit.kind.lane):
            # The oldest call goes first, and would spend all its attempts on one exhausted second.
            verdict.retry_after = verdict.retry_after or QUOTA_SECONDS
        self.symptoms.note(verdict, attempt.reply.get("status") if attempt.reply else None, started, seconds)
        health = health_of(sent, verdict)
        if outgoing.copy and health is Health.GOOD and verdict.outcome not in FINAL_OUTCOMES:
            # A quick "still in progress" does not show that payments are quick, or each would draw a copy.
            health = Health.NO_SIGN
        self._recent.add(health, seconds, runtime.monotonic())
        if gate.leave(outgoing, permit, health, too_fast=verdict.pace) and not gate.fleet.is_slow:
            # This caller's next call must already meet the new state. A shutdown must not lose the reply.
            with suppress(asyncio.CancelledError):
                await gate.fleet.catch_up()
        return attempt

    def _note_unreachable(self, failure: NotSent) -> None:
        if (now := self._runtime.now()) >= self._noticed_at + _NOTICE_SECONDS:
            self._noticed_at = now
            details = {"psp": self.name, "code": failure.code, "cause": failure.cause}
            self._runtime.emit(Notice("PspUnreachable", "warning", {**details}))

    async def refresh(self) -> None:
        """Bring what `report` shows up to date."""
        await self.gate.fleet.catch_up()

    async def count_backlog(self) -> None:
        store = self._runtime.store
        deferred, unknown, dead = [await store.count(self.name, state.value) for state in LISTED]
        oldest = await store.scan(self.name, CallState.DEFERRED.value, limit=1) if deferred else []
        self._backlog = Backlog(deferred, unknown, dead, oldest[0][1] if oldest else None)

    def report(self, *, store_up: bool) -> PspReport:
        gate = self.gate
        showing, forced = gate.breaker.showing(), gate.breaker.forced is not None
        recent = self._recent if self._runtime.monotonic() < self._recent.at + _RECENT_SECONDS else Recent()
        paces: dict[str, float] = {}
        for name, lane in gate.fleet.shared.lanes.items():
            if lane.rate is not None and (lane.search or lane.busy_at):
                route = name.partition(" ")[0].partition("/")[0]
                paces[route] = min(lane.rate, paces.get(route, lane.rate))
        return PspReport(
            name=self.name,
            mode=self.router.psp.mode,
            state=showing.state,
            scope=showing.scope,
            cause=showing.cause,
            since=showing.since or None,
            next_probe=showing.next_probe,
            forced=forced,
            forced_until=gate.fleet.order.until if forced else None,
            paces=paces,
            in_flight=self.in_flight,
            store_up=store_up,
            deferred=self._backlog.deferred,
            unknown=self._backlog.unknown,
            dead=self._backlog.dead,
            oldest_deferred=self._backlog.oldest_deferred,
            held=gate.breaker.held(),
            available=gate.is_available,
            success_rate=recent.success_rate,
            reply_seconds=recent.reply_seconds,
        )
