"""Asks the PSP once whether a write in doubt happened, and weighs the answer."""

from typing import Literal

from proxy.decide import query as queries
from proxy.decide.classify import classify
from proxy.decide.deadlines import NEVER
from proxy.decide.history import Result
from proxy.decide.steps import Next
from proxy.decide.view import View
from proxy.engine.calls.call import Call
from proxy.engine.records import duplicates
from proxy.engine.records.heartbeat import Heartbeat
from proxy.engine.records.keyring import Unreadable
from proxy.engine.traffic.outgoing import HeldBack
from proxy.engine.traffic.psp_client import PspClient
from proxy.model import ACCEPTED, Outcome, Reply, Source, Step, Verdict
from proxy.store.interface import StoreDown
from proxy.syntax.template import UnusableValue

Finding = Literal["found", "absent", "inconclusive"]


async def ask(call: Call, step: Next, client: PspClient, heartbeat: Heartbeat) -> None:
    plan, history = call.plan, call.history
    assert plan.query and call.record and call.record.secrets.question
    request = call.record.secrets.question.request
    try:
        if plan.query.auth:
            request = queries.sign(request, plan.psp.auth[plan.query.auth], call.runtime.token(), call.now())
    except UnusableValue:
        call.deadlines = call.deadlines._replace(ask_by=NEVER)
        return
    asked_at = call.now()

    def may_send() -> bool:
        nonlocal asked_at
        asked_at = call.now()
        return True

    outgoing = call.outgoing(request, step.start_by, may_send)
    outgoing.query, outgoing.end_within = True, min(outgoing.end_within, step.end_by - call.now())
    sent = await client.exchange(outgoing)
    history.looked = True
    if isinstance(sent, HeldBack):
        if sent.verdict and not step.optional:
            history.hold(sent.verdict)
        return
    history.asked(sent.verdict, call.now())
    finding, why = "inconclusive", "the query failed"
    if sent.reply and sent.verdict.outcome not in (Outcome.INFRASTRUCTURE, Outcome.RATE_LIMITED):
        finding, why = await _weigh(call, sent.reply, asked_at, heartbeat)
    outcome = history.last.verdict.outcome if finding == "found" and history.last else None
    status = sent.reply.get("status") if sent.reply else None
    history.steps.append(Step(asked_at, "ask", sent.seconds, outcome, finding, status, why))


async def _weigh(call: Call, reply: View, asked_at: float, heartbeat: Heartbeat) -> tuple[Finding, str]:
    plan, record = call.plan, call.record
    assert plan.query and record and record.secrets.question

    def verdict_on(payment: Reply) -> Verdict:
        return classify(plan.rules, View(payment), write=True, now=asked_at)

    def went_through(payment: Reply) -> bool:
        """A guarded resend or an earlier call may have left a decline beside the one that went through."""
        return (record.guarded or record.was_declined) and verdict_on(payment).outcome in ACCEPTED

    question = record.secrets.question
    finding = queries.read(plan.query, question, reply, record.created, call.now(), asked_at, went_through)
    if isinstance(finding, queries.Unproven):
        return "inconclusive", finding.why
    if finding == "absent":
        if call.late and plan.query.absent_after and not call.late.done():
            call.stop_listening()
        if call.history.found_absent(asked_at, None if call.late else plan.query.absent_after):
            return "absent", "the PSP has no such payment"
        return "inconclusive", "not found, but too soon to be sure"
    if not call.history.clears_doubt((verdict := verdict_on(finding.reply)).outcome):
        return "inconclusive", "found, in a state that is not a result"
    if record.was_declined and verdict.outcome not in ACCEPTED:
        return "inconclusive", "found, but it could be the decline of an earlier send under this key"
    try:
        if not plan.psp.unique_references and await heartbeat.may_be_missing(plan, record.created):
            return "inconclusive", "found, but the store may lack another call that could have made it"
        if await duplicates.has_rival(call.runtime, record, plan.psp.keep, verdict.outcome, finding.created):
            return "inconclusive", "found, but it could be another call's payment"
    except (StoreDown, Unreadable):
        return "inconclusive", "found, but the store cannot rule out another call"
    call.stop_listening()
    call.history.learned(Result(verdict, Source.STATUS_QUERY, finding.reply))
    return "found", "the PSP has this payment"
