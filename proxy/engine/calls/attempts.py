"""Carries out a call's steps, as `next_step` names them, until it must answer, defer or be put aside."""

import asyncio
from collections.abc import Awaitable, Callable

from proxy.decide.classify import classify, lost
from proxy.decide.deadlines import NEVER
from proxy.decide.history import Result
from proxy.decide.lifecycle import LATE_REPLY_SECONDS
from proxy.decide.steps import ANSWER, Next, next_step
from proxy.decide.view import View
from proxy.engine.calls.call import Call
from proxy.engine.calls.status_query import ask
from proxy.engine.records.heartbeat import Heartbeat
from proxy.engine.records.leases import Leases
from proxy.engine.traffic.outgoing import Attempt, HeldBack, Outgoing
from proxy.engine.traffic.psp_client import PspClient
from proxy.model import Outcome, Reply, Source, Verdict

# An attempt gets at least this long before a shutdown cuts it off.
_BEFORE_CLOSING = 1.0


async def run(call: Call, client: PspClient, leases: Leases, heartbeat: Heartbeat) -> Next:
    """The step on which the run ends. In the background, that includes any step that needs a wait."""
    try:
        while True:
            if call.late and call.late.done():
                hear_late_reply(call)
            step = _next(call)
            if step.action in ("answer", "defer") or (step.wait and call.deadlines.background):
                return step
            if step.wait and not await _back_off(call, step):
                continue
            if step.action == "ask":
                await ask(call, step, client, heartbeat)
            elif call.lease and not call.is_leased() and not await leases.renew(call.lease):
                call.history.hold(Verdict(Outcome.INFRASTRUCTURE, "lease_lost"))
            else:
                await send(call, step.start_by, client.exchange)
    except asyncio.CancelledError:
        if not call.runtime.draining:
            raise
        # The drain is over. The call still owes its caller an answer, and the fleet its lease.
        call.history.hold()
        return _next(call)


def _next(call: Call) -> Next:
    runtime, history, deadlines = call.runtime, call.history, call.deadlines
    if call.gone():
        return ANSWER
    if runtime.draining and call.must_yield() and (history.last or deadlines.background):
        history.hold()
    elif runtime.draining:
        left = runtime.closing_at - runtime.now() - _BEFORE_CLOSING
        deadlines = deadlines.starting_nothing_after(call.now() + left)
    return next_step(history, call.plan, deadlines, call.now(), runtime.rng)


async def _back_off(call: Call, step: Next) -> bool:
    """False if something happened meanwhile that may change the step."""
    history, since = call.history, call.now()
    asked_for = max(0.0, history.not_before - since)
    history.waited = step.wait - asked_for
    waited = await call.wait(step.wait, call.late)
    call.note_wait(since, "retry_after" if asked_for else "backoff", step.why)
    return waited and not (call.late and call.late.done())


async def send(call: Call, by: float, exchange: Callable[[Outgoing], Awaitable[Attempt | HeldBack]]) -> None:
    """Send once, and add the result to the call's history."""
    history, keyed_until, written_at = call.history, call.deadlines.deduplicated_until, NEVER
    assert call.request is not None

    def may_send() -> bool:
        nonlocal written_at
        if (now := call.now()) >= by or call.gone() or not call.is_leased():
            return False
        if call.late and call.late.done():
            return False  # The last attempt's reply has come after all, and may forbid this one.
        call.stop_listening()
        written_at = now if written_at == NEVER else written_at  # A copy may have gone first.
        call.written += 1
        return True

    def may_resend() -> bool:
        return call.now() < min(by, keyed_until) and not call.gone() and call.is_leased()

    outgoing = call.outgoing(call.request, by, may_send)
    if (key := call.plan.route.idempotency) and not (key.forgets_after_error or history.key_ended):
        outgoing.may_resend = may_resend
    outgoing.write, outgoing.linger = call.write, LATE_REPLY_SECONDS if call.record else 0.0
    try:
        sent = await exchange(outgoing)
    except BaseException:
        if written_at > NEVER:
            history.sent(Result(lost("shutting_down", write=call.write)), written_at, call.now(), keyed_until)
            history.reply_unread()
        raise
    if isinstance(sent, Attempt):
        now, reply = call.now(), sent.reply.message if sent.reply else None
        call.late, call.replied = sent.late or call.late, sent.reply or call.replied
        result = Result(sent.verdict, Source.PSP, reply) if isinstance(reply, Reply) else Result(sent.verdict)
        history.sent(result, written_at if written_at > NEVER else now - sent.seconds, now, keyed_until)
        history.attempts += sent.copies
    elif sent.verdict:
        # The default budget only spreads retries out, so it is not why the call failed.
        spread_out = sent.verdict.code == "retry_budget" and call.plan.psp.retry_budget.ratio is None
        history.hold(None if spread_out and history.last else sent.verdict)


def hear_late_reply(call: Call) -> None:
    reply = call.late.result() if call.late and not call.late.cancelled() else None
    call.stop_listening()
    if reply is not None:
        view = call.replied = View(reply)
        verdict = classify(call.plan.rules, view, write=call.write, now=call.now())
        call.history.heard_late(Result(verdict, Source.PSP, reply), call.now())
