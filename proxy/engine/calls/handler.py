"""A call from end to end: begin it, run it, store how it ended, and report it."""

from math import inf

from proxy.decide import cards, deadlines, lifecycle
from proxy.decide.deadlines import NEVER
from proxy.decide.history import History, Result
from proxy.decide.identity import Identity, identify, read_name
from proxy.decide.lifecycle import Forward, Start
from proxy.decide.recovered import recovered_by
from proxy.decide.routing import ResolvedRoute
from proxy.decide.scopes import scope_of
from proxy.decide.steps import next_step
from proxy.decide.view import View
from proxy.engine.calls import attempts
from proxy.engine.calls.call import Call, Caller
from proxy.engine.calls.endings import Ending, Endings, conclude, stands_unconfirmed
from proxy.engine.calls.idempotency import ID_SIZE, Idempotency
from proxy.engine.records.heartbeat import Heartbeat
from proxy.engine.records.leases import Lease, Leases
from proxy.engine.records.repository import Repository, Stored
from proxy.engine.runtime import Runtime
from proxy.engine.traffic.outgoing import Attempt, HeldBack, Outgoing
from proxy.engine.traffic.psp_client import PspClient
from proxy.model import Answer, CallEnded, CallState, Outcome, Request, Source
from proxy.syntax.expression import as_text


class Handler:
    def __init__(
        self, runtime: Runtime, repository: Repository, leases: Leases, heartbeat: Heartbeat
    ) -> None:
        self._runtime, self._repository = runtime, repository
        self._leases, self._heartbeat = leases, heartbeat
        self._idempotency = Idempotency(runtime, repository, leases, heartbeat)
        self._endings = Endings(leases, heartbeat)

    async def serve(self, client: PspClient, call: Call, identity: Identity | None, view: View) -> Answer:
        plan = call.plan
        about = would = None
        if plan.psp.mode == "observe":
            would = await self._observe(client, call)
            ending = Ending(conclude(call))
        elif client.in_flight > plan.psp.max_calls:
            # Its key is not looked up, so it cannot be told that no money moved.
            named = identity and (identity.key or plan.route.duplicate_window)
            ending = Ending(Result.of(Outcome.AMBIGUOUS if named else Outcome.INFRASTRUCTURE, "overloaded"))
        elif not (identity and plan.route.record):
            ending = await self._run(client, call)
        elif isinstance(begun := await self._idempotency.begin(call, identity), Start):
            call.record, call.deadlines, call.history = begun
            call.not_deferred = call.not_deferred if call.deadlines.defer_by == NEVER else None
            ending = await self._run(client, call)
        elif isinstance(begun, Forward):
            call.deadlines = begun.deadlines
            ending = Ending(lifecycle.after_forwarding((await self._run(client, call)).result, begun))
        else:
            queued = begun.result.verdict.code == "deferred" and deadlines.wants_deferring(plan, view)
            about = begun.about
            ending = Ending(begun.result, CallState.DEFERRED if queued else CallState.DONE)
        _report(call, ending, would, view.headers.get("traceparent"))
        result, sends = ending.result, call.history.attempts
        if ending.state is CallState.DEFERRED:
            return Answer(about or call.id, None, result.verdict.code, Source.PROXY, sends)
        return _answer(call, result, sends, about)

    def cut_off(self, call: Call) -> Answer:
        """The app's deadline has come before the store's reply. The call ends as if its caller had left."""
        call.gone = lambda: True
        result = conclude(call)
        if not (call.history.is_final and stands_unconfirmed(call, result.verdict.outcome)):
            result = Result.of(Outcome.AMBIGUOUS if call.write else Outcome.INFRASTRUCTURE, "deadline_passed")
        return _answer(call, result, max(call.history.attempts, call.written))

    def receive(
        self, plan: ResolvedRoute, request: Request, view: View, gone: Caller
    ) -> tuple[Call, Identity | None]:
        runtime = self._runtime
        now, call_id = runtime.now(), f"{plan.psp_name}-{runtime.entropy(ID_SIZE).hex()}"
        account, identity, why_not = read_name(plan.psp.account, view), None, None
        if write := plan.is_write(request.method):
            identity = identify(plan, view, request, account, call_id)
            request = identity.request if plan.psp.mode == "enforce" else request
            allowed, why_not = deadlines.for_write(plan, identity, now)
        else:
            allowed = deadlines.for_read(plan, now)
        scope = scope_of(plan, view, self._repository.keyring.account_hash(account))
        call = Call(runtime, call_id, plan, request.method, scope, write, request, now, allowed, gone=gone)
        if identity:
            call.history, call.not_deferred = History.on(plan), why_not
            self._idempotency.name(call, identity)
            call.describe(view)
        return call, identity

    async def _observe(self, client: PspClient, call: Call) -> str:
        """One attempt with the request as it came. Returns what enforcing would have done next."""
        passed = True

        async def exchange(outgoing: Outgoing) -> Attempt | HeldBack:
            nonlocal passed
            sent, passed = await client.observe(outgoing)
            return sent

        await attempts.send(call, inf, exchange)
        if not passed:
            return "defer" if call.deadlines.defer_by > NEVER else "reject"
        return next_step(call.history, call.plan, call.deadlines, call.now(), self._runtime.rng).action

    async def take_over(self, client: PspClient, stored: Stored) -> Call | None:
        """Lease a stored call for the worker. None if another replica got there first."""
        runtime, earlier = self._runtime, self._repository.unseal(stored.record)
        await runtime.set_clock()  # The record's times may be from after a step of the store's clock.
        now, request = runtime.now(), earlier.secrets.request
        plan = client.router.stored_plan(earlier.route, earlier.policy, request)
        record, allowed, history = lifecycle.on_takeover(
            earlier, plan, runtime.claim(runtime.token(), now), client.gate.closed_since()
        )
        call = Call(runtime, record.id, plan, record.method, record.lane, True, request, now, allowed)
        lease = await self._leases.take(record, stored, durable=record.may_be_sending)
        if not isinstance(lease, Lease):
            return None
        call.record, call.history, call.lease, call.reference = record, history, lease, record.reference
        call.amount, call.currency, call.psp_id = record.amount, record.currency, record.psp_id
        return call

    async def resume(self, client: PspClient, call: Call) -> None:
        _report(call, await self._run(client, call))

    async def _run(self, client: PspClient, call: Call) -> Ending:
        try:
            step = await attempts.run(call, client, self._leases, self._heartbeat)
            if call.record is None:
                return Ending(conclude(call))
            ending = await self._endings.store(call, call.record, step)
        finally:
            if call.lease:
                self._leases.drop(call.lease)
        if call.late:
            call.request = None
            call.late.add_done_callback(lambda _: self._hear_late(call))
        return ending

    def _hear_late(self, call: Call) -> None:
        reported = len(call.history.steps)
        attempts.hear_late_reply(call)
        if call.record and (call.history.is_final or call.history.key_ended):
            self._endings.store_late_reply(call, call.record)
        if call.record and call.history.is_final:
            del call.history.steps[:reported]
            _report(call, Ending(conclude(call)), late=True)


def _answer(call: Call, result: Result, sends: int, about: str | None = None) -> Answer:
    verdict, source, reply = result
    return Answer(
        about or call.id,
        verdict.outcome,
        verdict.code,
        source,
        sends,
        reply,
        verdict.retry_after,
        call.not_deferred if verdict.retry or verdict.outcome is Outcome.AMBIGUOUS else None,
        call.plan.name,
        verdict.advice,
    )


def _report(
    call: Call,
    ending: Ending,
    would: str | None = None,
    traceparent: str | None = None,
    *,
    late: bool = False,
) -> None:
    plan, history, record, (verdict, source, reply) = call.plan, call.history, call.record, ending.result
    request_id = call.replied and plan.psp.request_id and plan.psp.request_id({"reply": call.replied})
    deferred, background = ending.state is CallState.DEFERRED, late or call.deadlines.background
    event = CallEnded(
        call=call.id,
        psp=plan.psp_name,
        route=plan.name,
        method=call.method,
        write=call.write and plan.route.record,
        outcome=None if deferred else verdict.outcome,
        own_outcome=None if deferred else ending.own_outcome or verdict.outcome,
        code=verdict.code,
        source=source,
        attempts=history.attempts + (record.attempts if record else 0),
        started=call.started,
        seconds=call.now() - call.started,
        steps=list(history.steps) if call.late else history.steps,
        state=ending.state,
        status=reply.status if reply else None,
        background=background,
        caller_left=call.gone(),
        policy=plan.policy,
        reference=call.reference,
        advice=verdict.advice,
        amount=call.amount,
        currency=call.currency,
        psp_id=call.psp_id,
        recovered=recovered_by(record, history, background=background) if record else None,
        request_id=cards.label(as_text(request_id)),
        would=would,
        traceparent=traceparent,
    )
    call.runtime.emit(event)
