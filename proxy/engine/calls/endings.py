"""Stores how a run ended, and says what may be told of it."""

from typing import NamedTuple

from proxy.decide import lifecycle
from proxy.decide.history import Result
from proxy.decide.record import Record
from proxy.decide.steps import ANSWER, Next
from proxy.engine.calls.call import Call
from proxy.engine.calls.idempotency import STORE_UNAVAILABLE
from proxy.engine.records.heartbeat import Heartbeat
from proxy.engine.records.leases import Leases
from proxy.model import ACCEPTED, CallState, Outcome, Step
from proxy.store.interface import StoreDown


class Ending(NamedTuple):
    result: Result
    state: CallState = CallState.DONE
    own_outcome: Outcome | None = None  # The call alone ended so, though its key may have paid.


def conclude(call: Call) -> Result:
    if call.record and call.deadlines.background:
        untried = Result.of(call.record.outcome or Outcome.INFRASTRUCTURE, call.record.code)
    else:
        untried = Result.of(Outcome.INFRASTRUCTURE, "caller_left" if call.gone() else "shutting_down")
    result = call.history.conclusion(untried)
    call.note_psp_id(result.reply)
    return result


def stands_unconfirmed(call: Call, outcome: Outcome) -> bool:
    """Another run may have taken the record over and paid. It cannot undo a decline within our lease."""
    leased = call.lease is not None and call.is_leased()
    return outcome in ACCEPTED or (outcome is Outcome.DECLINE and leased and not call.plan.guard)


class Endings:
    def __init__(self, leases: Leases, heartbeat: Heartbeat) -> None:
        self._leases, self._heartbeat = leases, heartbeat

    async def store(self, call: Call, record: Record, step: Next) -> Ending:
        history, lease, background = call.history, call.lease, call.deadlines.background
        if lease and step.action == "defer":
            await self._leases.finish_renewing(lease)  # Its caller could leave during that wait.
        if step.action == "defer" and not (await _has_room(call) and not call.gone()):
            step = ANSWER
        if step.action != "answer" and call.plan.query and call.plan.query.absent_after:
            call.stop_listening()  # Absence cannot be proven while the attempt is open.
        # The record's times are the store's, whose clock may have stepped forward during this run.
        if call.late or call.runtime.offset > call.offset:
            linger = lifecycle.LATE_REPLY_SECONDS if call.late else 0.0
            history.attempt_open_until(max(call.now(), call.runtime.now()) + linger)
        result = conclude(call)
        if step.action == "defer":
            history.steps.append(Step(call.now(), "defer", step.wait, code=result.verdict.code, why=step.why))

        left = call.gone()
        ended = await self._heartbeat.vouched(_ended(call, record, result, step, left=left), call.plan)
        finished = ended.state in (CallState.DONE, CallState.DEAD)
        announce = finished and (background or (left and history.attempts > 0))
        told = result.told_as(ended.outcome or result.verdict.outcome)
        if lease and await self._leases.end(lease, ended, announce=announce):
            return Ending(told, ended.state, result.verdict.outcome)
        if step.action == "defer":
            # It may be in the queue all the same. Its caller gets no 202, so it is taken out again.
            call.not_deferred, told = STORE_UNAVAILABLE, Result.of(Outcome.AMBIGUOUS, STORE_UNAVAILABLE)
            ended = _ended(call, record, result, ANSWER, left=True)
            announce = ended.state is CallState.DONE
        elif lease and record.fingerprint and not stands_unconfirmed(call, told.verdict.outcome):
            declined = told.verdict.outcome is Outcome.DECLINE
            told = Result.of(Outcome.AMBIGUOUS, "lease_lost") if declined else told.told_as(Outcome.AMBIGUOUS)
        self._leases.store_later(record.owner, ended, announce=announce)
        await self._leases.store_ending(record.owner)
        return Ending(told, CallState.RUNNING if background else ended.state, result.verdict.outcome)

    def store_late_reply(self, call: Call, record: Record) -> None:
        ended = _ended(call, record, conclude(call), ANSWER, left=True)
        self._leases.store_later(record.owner, ended, announce=ended.state is not CallState.UNKNOWN)


def _ended(call: Call, record: Record, result: Result, step: Next, *, left: bool) -> Record:
    run = lifecycle.Run(
        call.plan, call.deadlines, call.history, result, step, call.request, left, call.psp_id
    )
    return lifecycle.on_end(record, run, call.now())


async def _has_room(call: Call) -> bool:
    try:
        queued = await call.runtime.store.count(call.plan.psp_name, CallState.DEFERRED.value)
        call.not_deferred = "queue_full" if queued >= call.plan.psp.queue.limit else None
    except StoreDown:
        call.not_deferred = STORE_UNAVAILABLE
    return call.not_deferred is None
