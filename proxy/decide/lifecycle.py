"""A payment's whole life. Every change to a record is made here, by a function that does no I/O.

    on_request     nothing, done, unknown, dead  ->  running     A caller sends a write.
    on_takeover    deferred, unknown, running    ->  running     The worker takes up what is due.
    on_end         running  ->  done, deferred, unknown, dead    A run has no further step.
    on_late_end    any      ->  the ending that a run could not store in time
    on_operator    deferred, unknown, dead  ->  deferred, unknown, done
                   running  ->  unknown                          A person cancels it during a send.

A record is stored as `running`, under a lease, before anything is sent. Whoever finds that lease expired must
assume that the request went out. The engine stores each result against the version that it read.
"""

from dataclasses import replace
from math import ceil, inf
from typing import Literal, NamedTuple
from zlib import crc32

from proxy.decide.backoff import has_attempts_left
from proxy.decide.cards import shows_security_code
from proxy.decide.deadlines import NEVER, Deadlines, key_expiry
from proxy.decide.history import History, Result
from proxy.decide.record import NO_SECRETS, NOT_OPEN, Doubt, Record, Secrets
from proxy.decide.routing import ResolvedRoute
from proxy.decide.steps import Next
from proxy.decide.view import View
from proxy.model import ACCEPTED, FINAL_OUTCOMES, CallState, Outcome, Request, Source, Step, Verdict

DONE, RUNNING, DEFERRED = CallState.DONE, CallState.RUNNING, CallState.DEFERRED
UNKNOWN, DEAD = CallState.UNKNOWN, CallState.DEAD

# A timed-out attempt's reply is listened for this much longer. Card networks give up sooner.
LATE_REPLY_SECONDS = 60.0
# A call of which nothing more can be learned waits only for its SDK's retries, so that all make one event.
_SDK_RETRY_SECONDS = 5.0
# A dead letter keeps its first steps, which say how the trouble began, and its latest.
_FIRST_STEPS, _LAST_STEPS = 20, 40
# The worker waits at least and at most this long to try again when our own gate held it back.
_HELD_BACK = (1.0, 30.0)


class Claim(NamedTuple):
    """A run that wants a record."""

    run: str
    now: float
    lease: float
    steady_since: float  # The store's clock may have stepped at any time before this.


class Start(NamedTuple):
    """Store the record, and then run."""

    record: Record
    deadlines: Deadlines
    history: History


class Forward(NamedTuple):
    """Send it with no lease, for the PSP's own reply. The PSP is the judge of its keys."""

    deadlines: Deadlines
    outcome: Outcome  # The caller is told this unless the PSP gives its word.
    flagged: Record | None = None  # Store this first, since the send may pay.
    kept: Result | None = None  # The record's own reply stands in if the PSP cannot replay it just now.


class Answer(NamedTuple):
    """Send nothing."""

    result: Result
    about: str  # The caller can look this call up.
    wait: bool = False  # Another call is running, so look again while there is time.


class Refusal(NamedTuple):
    why: str


# A caller sends a write.


def on_request(
    stored: Record | None,
    new: Record,
    identical: Record | None,
    plan: ResolvedRoute,
    deadlines: Deadlines,
    claim: Claim,
) -> Start | Forward | Answer:
    """`stored` is the record under its key, and `identical` is the last call with the same request."""
    if stored and not stored.frees_key:
        on_known_key = _on_same_request if _is_same_request(stored, new) else _on_changed_request
        if known := on_known_key(stored, new, plan, deadlines, claim.now):
            return known
    doubt = _doubt_of(stored, claim) if stored else None
    if not doubt and identical and identical.id != new.id and _blocks(identical, plan, claim.now):
        waits = identical.is_leased(claim.now) and identical.listed_as is None
        return Answer(Result.of(Outcome.AMBIGUOUS, "possible_duplicate"), identical.id, waits)

    record = _leased(new, claim, may_send=True)
    if not stored:
        return Start(record, deadlines, History.on(plan))
    return _start_again(stored, doubt, record, plan, deadlines, claim)


def _start_again(
    stored: Record,
    doubt: Doubt | None,
    record: Record,
    plan: ResolvedRoute,
    deadlines: Deadlines,
    claim: Claim,
) -> Start | Answer:
    """The new record keeps whatever the PSP may still remember of the calls before it."""
    record = record._replace(
        error_stored_until=stored.error_stored_until,
        was_declined=stored.was_declined or stored.outcome is Outcome.DECLINE,
        steps=stored.steps,
    )
    if record.deduplicated_until and record.secrets.psp_key and claim.now < (stored.error_stored_until or 0):
        record = record._replace(deduplicated_until=stored.error_stored_until)
        deadlines = deadlines.under_key(stored.error_stored_until)
    if doubt or stored.is_final or stored.key_may_have_paid:
        record = record._replace(created=stored.created, key_may_have_paid=stored.key_may_have_paid)
        if doubt or (stored.psp_key and record.psp_key == stored.psp_key):
            # The PSP forgets a key by its first use, and deduplicates only the key that it saw then.
            until = _key_trusted_until(stored, plan) if record.psp_key == stored.psp_key else None
            if not doubt and claim.now >= (until or 0.0):
                return Answer(Result.of(Outcome.AMBIGUOUS, "key_expired"), record.id)
            record = record._replace(psp_key=stored.psp_key, deduplicated_until=until)
    if doubt:
        record = record._replace(
            fingerprint=stored.fingerprint,
            upstream=stored.upstream,
            guarded=stored.fingerprint == record.fingerprint and _guard_holds(stored, plan, claim),
            # This caller may bring fresh credentials, so a resend that was useless is worth another try.
            doubt=doubt._replace(raised=claim.now, resend_useless=False),
            attempts=stored.attempts,
            code=stored.code,
            psp_id=stored.psp_id,
        )
    history = _history_of(stored, record.doubt, plan, guarded=record.guarded)
    if stored.steps or doubt:
        history.steps.append(Step(claim.now, "takeover", why="the caller came back under the same key"))
    return Start(record, deadlines.under_key(record.deduplicated_until), history)


def key_to_send_under(stored: Record, new: Record, now: float) -> str | None:
    """The key of an open call, or the one that replaces a key under which the PSP has stored an error."""
    if stored.may_have_paid or not stored.error_stored_until:
        return stored.secrets.psp_key
    same_keys = (stored.credentials, stored.upstream) == (new.credentials, new.upstream)
    return stored.secrets.psp_key if same_keys and now < stored.error_stored_until else None


def _is_same_body(stored: Record, new: Record) -> bool:
    return stored.fingerprint == new.fingerprint or "" != stored.content == new.content


def _is_same_request(stored: Record, new: Record) -> bool:
    return stored.credentials == new.credentials and _is_same_body(stored, new)


def _on_same_request(
    stored: Record, new: Record, plan: ResolvedRoute, deadlines: Deadlines, now: float
) -> Forward | Answer | None:
    if DEFERRED in (stored.state, stored.listed_as):
        return Answer(Result.of(Outcome.AMBIGUOUS, "deferred"), new.id)
    if stored.is_leased(now):
        return Answer(Result.of(Outcome.AMBIGUOUS, "in_progress"), new.id, wait=True)
    if not stored.is_final or stored.outcome is None:
        return None
    verdict, reply = Verdict(stored.outcome, stored.code, advice=stored.advice), stored.secrets.reply
    kept = Result(verdict, Source.REPLAY, reply) if reply else None
    until = _key_trusted_until(stored, plan) if new.psp_key == stored.psp_key else None
    if until is None or now >= until:
        return Answer(kept or Result.of(stored.outcome, "key_expired" if until else "reply_not_kept"), new.id)
    if kept and new.secrets.psp_key:
        return Answer(kept, new.id)
    if stored.outcome not in ACCEPTED:
        return None  # Some PSPs do not keep a decline under its key, so that send may pay and needs a record.
    if kept and (plan.route.duplicate_window or not _outlives_key(plan)):
        return Answer(kept, new.id)
    return Forward(deadlines.forwarding(until), stored.outcome, kept=kept)


def _outlives_key(plan: ResolvedRoute) -> bool:
    """A retry may come after the PSP has forgotten its key, so the reply is kept for that time."""
    keys = plan.route.idempotency
    return keys is not None and keys.retention < plan.psp.keep


def _on_changed_request(
    stored: Record, new: Record, plan: ResolvedRoute, deadlines: Deadlines, now: float
) -> Forward | Answer:
    """It may be another payment or another account's, so it never gets this record's reply or its place."""
    keys, until = plan.route.idempotency, _key_trusted_until(stored, plan) or NEVER
    same_account = stored.credentials == new.credentials
    same_key = (
        now < until and (stored.psp_key, stored.route) == (new.psp_key, new.route) and not new.secrets.psp_key
    )
    same_payment = _is_same_body(stored, new) or "" != stored.essentials == new.essentials
    # With no record of its own, it could not stop an identical write under a new key.
    windowed = plan.route.duplicate_window and not (stored.is_final and same_account)
    if keys and same_key and (same_payment or keys.refuses_changed_body) and not windowed:
        if stored.is_leased(now):
            return Answer(Result.of(Outcome.AMBIGUOUS, "in_progress"), new.id, wait=True)
        if stored.state is not RUNNING and _was_sent(stored):
            return Forward(deadlines.forwarding(until), Outcome.AMBIGUOUS, _flagged(stored, deadlines))
    # A definite failure would say that no money has moved under this key, or ever will.
    outcome = Outcome.PERMANENT if stored.is_final and not stored.may_have_paid else Outcome.AMBIGUOUS
    return Answer(Result.of(outcome, "key_reused" if same_account else "credentials_changed"), new.id)


def _was_sent(stored: Record) -> bool:
    """The PSP can judge only a key that it was sent. Doubt alone may come of a run that sent nothing."""
    sends = (step for step in stored.steps if step.action == "send")
    return stored.is_final or any(it.status or it.outcome is Outcome.AMBIGUOUS for it in sends)


def _flagged(stored: Record, deadlines: Deadlines) -> Record | None:
    """None if the record already says all that a send of the changed request could add."""
    if stored.is_final and stored.may_have_paid:
        return None
    record = stored._replace(key_may_have_paid=True, owner="")
    if not stored.is_final:
        # A person's check at the PSP holds neither across this send nor while it may be under way.
        doubt = _with_unheard_send(stored, deadlines.answer_by)
        record = record._replace(doubt=doubt, attempts=stored.attempts + 1)
    return record._replace(outcome=record.outcome and _allowing_for_key(record, record.outcome))


def after_forwarding(result: Result, forward: Forward) -> Result:
    """Apps rely on the PSP's own error. Where there is none to show, the record's word stands."""
    if result.verdict.outcome in FINAL_OUTCOMES:
        return result
    refused = result.reply and 400 <= result.reply.status < 500 and result.reply.status != 429
    if refused or forward.outcome is Outcome.AMBIGUOUS:
        return result.told_as(forward.outcome)
    return forward.kept or Result.of(forward.outcome, "reply_not_kept")


def _key_trusted_until(stored: Record, plan: ResolvedRoute) -> float | None:
    """The config may have withdrawn its claim, and another host may not know the key."""
    keys = plan.route.idempotency
    if keys is None or not _is_same_upstream(stored, plan):
        return None
    # A run that vanished may have been given the error after which the PSP forgets the key.
    return None if keys.forgets_after_error and stored.may_be_sending else stored.deduplicated_until


def _guard_holds(stored: Record, plan: ResolvedRoute, claim: Claim) -> bool:
    """A window cannot be measured across a step of the clock."""
    measurable = plan.guard == inf or stored.created >= claim.steady_since
    return bool(plan.guard) and measurable and _is_same_upstream(stored, plan)


def _is_same_upstream(stored: Record, plan: ResolvedRoute) -> bool:
    return stored.upstream in ("", upstream_of(plan))  # The first release did not store it.


def upstream_of(plan: ResolvedRoute) -> str:
    return f"{crc32(plan.upstream.encode()):x}"


def _blocks(identical: Record, plan: ResolvedRoute, now: float) -> bool:
    """Whether its caller heard the result cannot be known, so any call that may have paid counts."""
    since = identical.due if identical.state is RUNNING and not identical.listed_as else identical.window_from
    return identical.may_have_paid and now < (since or NEVER) + (plan.route.duplicate_window or 0.0)


def _doubt_left_by_run(stored: Record) -> Doubt | None:
    if not stored.may_be_sending:
        return stored.doubt
    lease_end = stored.due or inf
    doubt = stored.doubt or Doubt(lease_end, lease_end, first_sent=stored.updated)
    return doubt.open_until(lease_end)._replace(
        raised=lease_end,
        resend_useless=False,
        resent=doubt.resent or stored.guarded,
        lost_runs=(*doubt.lost_runs, stored.owner) if doubt.lost_runs or not stored.doubt else (),
    )


def _with_unheard_send(stored: Record, timeout_at: float, linger: float = 0.0) -> Doubt:
    """The record's doubt, allowing for a send whose result it may never be given."""
    doubt = stored.doubt or Doubt(timeout_at, timeout_at, first_sent=stored.updated)
    doubt = doubt._replace(raised=timeout_at, resent=doubt.resent or stored.guarded, lost_runs=())
    return doubt.open_until(timeout_at + linger)


def _doubt_of(stored: Record, claim: Claim) -> Doubt | None:
    """What a run that takes this record over must assume."""
    doubt = _doubt_left_by_run(stored)
    if doubt and stored.created < claim.steady_since:
        # A clock that stepped forward must not pass for time in which the PSP would have listed the payment.
        return doubt.open_until(claim.steady_since + claim.lease)
    return doubt


def _history_of(stored: Record, doubt: Doubt | None, plan: ResolvedRoute, *, guarded: bool) -> History:
    cause = Result.of(Outcome.AMBIGUOUS, "lease_lost" if stored.may_be_sending else stored.code)
    return replace(History.on(plan, guarded=guarded), doubt=doubt, cause=cause if doubt else None)


def _leased(record: Record, claim: Claim, *, may_send: bool) -> Record:
    sender = claim.run if may_send else record.sender
    return record._replace(
        state=RUNNING, owner=claim.run, sender=sender, updated=claim.now, due=claim.now + claim.lease
    )


def renewed(record: Record, until: float) -> Record:
    return record._replace(due=until)


def never_sent(record: Record) -> Record:
    """The store did not confirm this new record, and may hold it all the same. This frees its key."""
    ended = _finished(record, Outcome.AMBIGUOUS, "store_unavailable", record.updated)
    return ended._replace(owner=record.owner)


# The worker takes up what is due.


def on_takeover(stored: Record, plan: ResolvedRoute, claim: Claim, psp_up_since: float) -> Start:
    """Its caller has gone, so it is sent only if it was deferred."""
    doubt = _doubt_of(stored, claim)
    may_send = bool(stored.secrets.request) and claim.now < (stored.deferred_until or NEVER)
    if doubt and stored.can_ask and plan.query:
        # The time for asking starts again after an outage, in which nothing could be asked.
        doubt = doubt._replace(raised=max(doubt.raised, min(psp_up_since, stored.created + plan.psp.keep)))
    record = _leased(stored, claim, may_send=may_send)._replace(doubt=doubt, listed_as=stored.state)
    if stored.state is RUNNING:
        takeover = Step(claim.now, "takeover", why="its replica stopped renewing the lease")
        record = record._replace(
            listed_as=stored.listed_as or UNKNOWN,
            window_from=stored.window_from if stored.listed_as else stored.due,
            steps=_with_steps(stored, [takeover]),
        )
    send_by, ask_by = (stored.deferred_until or NEVER) if may_send else NEVER, NEVER
    if stored.can_ask and plan.query:
        ask_by = _give_up_at(record, doubt, plan) if doubt and claim.now >= send_by else inf
    if doubt or stored.key_may_have_paid:
        record = record._replace(deduplicated_until=_key_trusted_until(stored, plan))
    else:
        until = stored.deduplicated_until if plan.route.idempotency else None
        record = record._replace(deduplicated_until=until, upstream=upstream_of(plan))
    if record.key_may_have_paid and record.psp_key:
        send_by = min(send_by, record.deduplicated_until or NEVER)
    history = _history_of(stored, doubt, plan, guarded=stored.guarded and _guard_holds(record, plan, claim))
    history.sends, history.lost, history.asks = stored.sends, stored.sends, stored.asks
    return Start(record, Deadlines(inf, send_by, ask_by).under_key(record.deduplicated_until), history)


def abandoned(stored: Record, now: float) -> Record | None:
    """Its service is gone, so it is listed as a takeover would list it. None if that is no change."""
    unlisted = stored.state is RUNNING and not stored.listed_as and not stored.is_leased(now)
    return stored._replace(listed_as=UNKNOWN, window_from=stored.due) if unlisted else None


def _give_up_at(record: Record, doubt: Doubt, plan: ResolvedRoute) -> float:
    """When an unknown call becomes a dead letter. With no query, only its caller or a late reply can help."""
    if record.can_ask and plan.query:
        return doubt.raised + (plan.query.absent_after or 0.0) + plan.psp.ask_for
    reply_may_come = doubt.last_attempt_ended > doubt.raised or doubt.lost_runs
    may_learn = reply_may_come or record.deduplicated_until or record.guarded
    return doubt.raised + min(plan.psp.ask_for, LATE_REPLY_SECONDS if may_learn else _SDK_RETRY_SECONDS)


# A run has no further step.


class Run(NamedTuple):
    """A run as it ends."""

    plan: ResolvedRoute
    deadlines: Deadlines
    history: History
    result: Result
    step: Next
    request: Request | None
    caller_left: bool
    psp_id: str | None = None


def on_end(record: Record, run: Run, now: float) -> Record:
    history, verdict = run.history, run.result.verdict
    # What only a status query could show, the PSP would not replay.
    found = history.is_final and run.result.source is Source.STATUS_QUERY
    # An attempt that is still open may yet get the error after which the PSP forgets the key.
    may_end_key = history.forgets_key and history.doubt and history.doubt.last_attempt_ended > now
    stores_error = history.key_ended and not history.forgets_key
    record = record._replace(
        attempts=record.attempts + history.attempts,
        error_stored_until=record.error_stored_until or (record.deduplicated_until if stores_error else None),
        deduplicated_until=None if history.key_ended or found or may_end_key else record.deduplicated_until,
        # The PSP says that another request has used this key, or has done what this one asked.
        key_may_have_paid=record.key_may_have_paid
        or (verdict.outcome is Outcome.AMBIGUOUS and not history.doubt),
        window_from=record.window_from if run.deadlines.background else now,
        psp_id=run.psp_id or record.psp_id,
        advice=verdict.advice,
        steps=() if _went_plainly(record, history) else _with_steps(record, history.steps),
    )
    state, due = (_worker_leaves if run.deadlines.background else _caller_leaves)(record, run, now)
    if state is DONE:
        ended = _finished(record, verdict.outcome, verdict.code, now, _reply_to_keep(record, run))
        windowed = run.plan.route.duplicate_window and not verdict.ends_duplicate_window
        return ended if windowed else ended._replace(window_from=None)
    ended = record._replace(
        state=state,
        listed_as=None,
        due=due,
        updated=now,
        outcome=_allowing_for_key(record, verdict.outcome),
        code=verdict.code,
        doubt=history.doubt,
        sends=history.sends,
        asks=history.asks if run.deadlines.background else 0,
        reason=_why_dead(record, run) if state is DEAD else None,
    )
    if state is DEFERRED and not run.deadlines.background:
        secrets = Secrets(run.request, record.secrets.question, record.secrets.psp_key)
        return ended._replace(deferred_until=run.deadlines.defer_by, sends=0, secrets=secrets)
    return ended


def _went_plainly(record: Record, history: History) -> bool:
    """One send got the PSP's word, so its steps would say nothing that the record does not."""
    return history.is_final and not record.steps and sum(it.action != "wait" for it in history.steps) == 1


def _caller_leaves(record: Record, run: Run, now: float) -> tuple[CallState, float | None]:
    if run.step.action == "defer":
        return DEFERRED, now + run.step.wait
    if (doubt := run.history.doubt) is None:
        return DONE, None
    give_up = _give_up_at(record, doubt, run.plan)
    return UNKNOWN, min(give_up, max(now, run.history.not_before)) if record.can_ask else give_up


def _worker_leaves(record: Record, run: Run, now: float) -> tuple[CallState, float | None]:
    history, step, verdict = run.history, run.step, run.result.verdict
    # Being held back, as by a shutdown, must not requeue a call on which the PSP has had its last word.
    last_word = not history.doubt and run.result.source is not Source.PROXY and not verdict.retry
    goes_on = step.action != "answer" or (history.held and not last_word)
    if goes_on and now < run.deadlines.send_by and has_attempts_left(run.plan.defer, history.sends):
        return DEFERRED, now + (step.wait or _HELD_BACK[0])
    if history.doubt and now < (give_up := _give_up_at(record, history.doubt, run.plan)):
        pause = step.wait or min(max((now - record.created) / 10, _HELD_BACK[0]), _HELD_BACK[1])
        return UNKNOWN, min(now + pause, give_up) if goes_on else give_up
    needs_a_person = history.doubt or (record.deferred_until and verdict.outcome not in FINAL_OUTCOMES)
    return DEAD if needs_a_person else DONE, None


def _why_dead(record: Record, run: Run) -> str:
    if run.history.doubt:
        return "status_query_inconclusive" if record.can_ask else "no_way_to_ask"
    if run.history.last and not run.result.verdict.retry:
        return "not_retryable"
    return "window_ended" if has_attempts_left(run.plan.defer, run.history.sends) else "attempts_spent"


def _reply_to_keep(record: Record, run: Run) -> Secrets:
    """A reply is stored only if someone may come back for it and the PSP would not replay it."""
    reply, source = run.result.reply, run.result.source
    psp_replays = record.deduplicated_until and not (
        record.secrets.psp_key or run.plan.route.duplicate_window or _outlives_key(run.plan)
    )
    unheard = run.caller_left or run.deadlines.background or source is Source.STATUS_QUERY
    wanted = run.result.verdict.outcome in FINAL_OUTCOMES and (
        unheard or (record.fingerprint and not psp_replays)
    )
    return Secrets(reply=reply) if wanted and reply and not shows_security_code(View(reply)) else NO_SECRETS


def _finished(
    record: Record, outcome: Outcome, code: str | None, now: float, secrets: Secrets = NO_SECRETS
) -> Record:
    if record.error_stored_until and record.deduplicated_until and outcome not in FINAL_OUTCOMES:
        # The next call needs the key that replaced its caller's.
        secrets = Secrets(psp_key=record.secrets.psp_key)
    outcome = _allowing_for_key(record, outcome)
    return record._replace(
        state=DONE, updated=now, outcome=outcome, code=code, secrets=secrets, sealed=b"", **NOT_OPEN
    )


def _allowing_for_key(record: Record, outcome: Outcome) -> Outcome:
    return Outcome.AMBIGUOUS if record.key_may_have_paid and outcome not in FINAL_OUTCOMES else outcome


def _with_steps(record: Record, later: list[Step]) -> tuple[Step, ...]:
    steps = (*record.steps, *later)
    return steps[:_FIRST_STEPS] + steps[_FIRST_STEPS:][-_LAST_STEPS:]


def unvouched(ended: Record) -> Record:
    """A call under its key may be missing from the store, so money may have moved despite its failure."""
    return ended._replace(outcome=Outcome.AMBIGUOUS)


def on_late_end(stored: Record | None, ended: Record, run: str) -> Record | None:
    """What to store of an ending that the store did not confirm in time, or of a late reply."""
    if stored is None:
        # Doubt that came only from the stored record ended with it, since an open record never expires.
        return None if ended.doubt and ended.doubt.lost_runs else ended
    if stored.owner == run:
        if (stored.state, stored.updated, stored.code) == (ended.state, ended.updated, ended.code):
            return None
        if stored.state is DEFERRED and not ended.is_final:
            # Some caller may have had a 202 for it. With its window closed, it becomes a dead letter.
            until, now = ended.deduplicated_until, ended.updated
            return stored._replace(due=now, deferred_until=now, deduplicated_until=until)
        return ended
    if acts := [step for step in stored.steps if step.action == "operator" and step not in ended.steps]:
        ended = ended._replace(steps=tuple(sorted(_with_steps(ended, acts), key=lambda step: step.at)))
    cancelled = ended.deferred_until and not stored.deferred_until and stored.state is not DONE
    if cancelled and stored.sender == run and not stored.key_may_have_paid:
        return _withdrawn(ended, ended.updated)._replace(owner="")
    same_request = (stored.fingerprint, stored.credentials) == (ended.fingerprint, ended.credentials)
    paid = ended.outcome in ACCEPTED and (same_request or stored.frees_key)
    # A decline or a failure answers only for this run, so no later run may have been allowed to send.
    knows_all = (
        stored.sender == run and ended.state in (DONE, DEAD) and not (ended.doubt or stored.key_may_have_paid)
    )
    # Some caller may have had a 202 for the stored call, and is owed a result or a dead letter.
    drops_deferral = stored.deferred_until and not (ended.deferred_until or ended.is_final)
    if stored.is_final or drops_deferral or not (paid or knows_all):
        return _without_run(stored, run, ended) if clears_its_share(stored, ended, run) else None
    until = min(stored.deduplicated_until or 0, ended.deduplicated_until or 0) or None
    return ended if stored.frees_key else ended._replace(deduplicated_until=until)


def clears_its_share(stored: Record, ended: Record, run: str) -> bool:
    """The record is in doubt because this run lost its lease, and the run knows that it moved no money."""
    moved_none = not ended.is_final and (ended.doubt is None or bool(ended.doubt.lost_runs))
    return moved_none and stored.doubt is not None and run in stored.doubt.lost_runs


def _without_run(stored: Record, run: str, ended: Record) -> Record | None:
    """A running record is its holder's to write, so this has to wait until it is not."""
    if stored.doubt is None or stored.state is RUNNING:
        return None
    record = stored._replace(key_may_have_paid=stored.key_may_have_paid or ended.key_may_have_paid)
    if others := tuple(it for it in stored.doubt.lost_runs if it != run):
        return record._replace(doubt=stored.doubt._replace(lost_runs=others))
    if not stored.deferred_until:
        return _finished(record, Outcome.INFRASTRUCTURE, "lease_lost", max(stored.updated, ended.updated))
    record = record._replace(doubt=None, outcome=_allowing_for_key(record, Outcome.INFRASTRUCTURE))
    if stored.state is DEFERRED:
        return record
    return record._replace(state=DEAD, due=None, reason="window_ended")


# A person acts.

Action = Literal["retry", "force", "charged", "not_charged", "cancel"]
_VERBS = {"force": "retry", "charged": "resolve", "not_charged": "resolve"}
_FINDINGS = {"force": ", forced", "charged": ", as charged", "not_charged": ", as not charged"}
# These free the payment to be made again, on a person's word that it has not been.
_VOUCHES_UNPAID = ("force", "not_charged")


class NewKey(NamedTuple):
    """A key that the PSP has never seen, with the stored request and its status query under that key."""

    secrets: Secrets
    hashed: str


class Order(NamedTuple):
    action: Action
    actor: str
    note: str = ""
    has_rival: bool = False  # Another call for the same reference, or under the same key, may have paid.
    new_key: NewKey | None = None


def on_operator(stored: Record, order: Order, plan: ResolvedRoute, now: float) -> Record | Refusal:
    action, record = order.action, at_rest(stored, now)
    if action in _VOUCHES_UNPAID and record.doubt:
        record = record._replace(was_declined=True)  # What the person found unpaid may have been declined.
    changed: Record | Refusal
    if record.state is DONE:
        changed = Refusal("it has already ended")
    elif record.state is RUNNING:
        stoppable = action == "cancel" and can_cancel(record)
        changed = _stopped(record, plan, now) if stoppable else Refusal("it is being sent at this moment")
    elif action in _VOUCHES_UNPAID and (until := attempt_open_until(record, plan, now)):
        changed = Refusal(
            f"an attempt could still be charged; check at the PSP again in {ceil(until - now)}s"
        )
    elif action in ("retry", "force"):
        changed = _retried(record, order, plan, now)
    elif action == "cancel":
        changed = _cancelled(record, now)
    else:
        changed = _resolved(record, order, now)
    if isinstance(changed, Refusal):
        return changed
    why = f"by {order.actor}{_FINDINGS.get(action, '')}{order.note and f': {order.note}'}"
    step = Step(now, "operator", code=_VERBS.get(action, action), why=why)
    return changed._replace(updated=now, owner="", listed_as=None, steps=_with_steps(stored, [step]))


def at_rest(record: Record, now: float) -> Record:
    """The record as a person may take it from a run that can only ask the PSP, or whose lease has ended.

    The functions below expect this form, in which only a call that may be sending is still running.
    """
    if not (state := record.listed_as) or (record.may_be_sending and record.is_leased(now)):
        return record
    if record.may_be_sending:
        record = record._replace(doubt=_doubt_left_by_run(record), code="lease_lost")
    return record._replace(state=state)


def attempt_open_until(record: Record, plan: ResolvedRoute, now: float) -> float | None:
    """Until then, a payment that the PSP does not show may yet appear."""
    if (doubt := record.doubt) is None:
        return None
    ended = doubt.last_attempt_ended
    if ended == inf:
        ended = doubt.raised + LATE_REPLY_SECONDS
    until = ended + ((plan.query and plan.query.absent_after) or 0.0)
    if record.code == "lease_lost":
        # Its replica may have lost only the store, and still be waiting for the reply.
        until = max(until, ended + plan.retry.attempt_timeout)
    return until if now < until else None


def is_rival(other: Record, record: Record) -> bool:
    """Whether a call with the same reference may be the same payment, and not an earlier stage of it."""
    earlier_stage = other.psp == record.psp and other.route != record.route and other.updated < record.created
    return other.id != record.id and other.may_have_paid and not earlier_stage


def can_retry(record: Record) -> bool:
    return record.state not in (DONE, RUNNING) and bool(record.deferred_until or record.can_ask)


def can_resend(record: Record) -> bool:
    """Its request is stored, and only a person can have it sent again."""
    return record.state in (UNKNOWN, DEAD) and bool(record.deferred_until)


def can_cancel(record: Record) -> bool:
    if record.state is DEAD:
        return record.doubt is None
    return bool(record.deferred_until)


def can_resolve(record: Record) -> bool:
    return record.state in (UNKNOWN, DEAD) or (record.state is DEFERRED and record.doubt is not None)


def resend_needs_force(record: Record, now: float, *, has_rival: bool) -> bool:
    return can_resend(record) and (has_rival or _is_unprotected(record, now))


def retry_needs_force(record: Record, now: float, *, has_rival: bool) -> bool:
    """A retry can neither send it safely nor ask about it."""
    return resend_needs_force(record, now, has_rival=has_rival) and not (record.doubt and record.can_ask)


def _is_unprotected(record: Record, now: float) -> bool:
    may_have_paid = record.doubt is not None or record.key_may_have_paid
    return may_have_paid and now >= (record.deduplicated_until or 0.0)


def _retried(stored: Record, order: Order, plan: ResolvedRoute, now: float) -> Record | Refusal:
    """A deferred call is sent again if that is safe or forced. Of any other, the PSP is asked again."""
    if not can_retry(stored):
        return Refusal("neither its request nor a status query is stored; check at the PSP, then resolve it")
    if stored.state is DEFERRED:
        return stored._replace(due=now)
    held_back = order.action != "force" and resend_needs_force(stored, now, has_rival=order.has_rival)
    if held_back and retry_needs_force(stored, now, has_rival=order.has_rival):
        risk = (
            "another call for its reference may have been charged"
            if order.has_rival
            else "it may have been charged, and is not deduplicated"
        )
        return Refusal(f"{risk}; check at the PSP, then force it")
    record = stored._replace(due=now, asks=0, reason=None)
    if stored.deferred_until and not held_back:
        return _requeued(record, order.new_key, plan, now)
    doubt = stored.doubt and stored.doubt._replace(raised=now)
    # The worker sends a call in doubt only once the PSP has shown that it has no such payment.
    proof = None if order.has_rival or not plan.query else plan.query.absent_after
    sends_until = now + proof + plan.psp.ask_for if proof else now
    return record._replace(
        state=UNKNOWN, doubt=doubt, sends=0, deferred_until=stored.deferred_until and sends_until
    )


def _requeued(record: Record, new_key: NewKey | None, plan: ResolvedRoute, now: float) -> Record:
    doubt, until = None if _is_unprotected(record, now) else record.doubt, record.deduplicated_until
    if new_key and new_key.secrets.request and needs_new_key(record, now):
        until = record.error_stored_until
        record = record._replace(secrets=new_key.secrets, sealed=b"", psp_key=new_key.hashed)
    elif until and until < now:
        until = key_expiry(plan, now)
    return record._replace(
        state=DEFERRED,
        sends=0,
        doubt=doubt and doubt._replace(resend_useless=False),
        deduplicated_until=until,
        deferred_until=min(now + plan.defer.window, until or inf),
    )


def needs_new_key(record: Record, now: float) -> bool:
    """The PSP would answer a resend with the error that it has stored under the key.

    That error also makes a new key safe: a replica that cannot reach the store sends the caller's own key,
    and gets the error. So a new key is used only for as long as the PSP is sure to keep the old one.
    """
    return record.deduplicated_until is None and now < (record.error_stored_until or 0.0)


def _resolved(stored: Record, order: Order, now: float) -> Record | Refusal:
    if not can_resolve(stored):
        return Refusal("it is still queued; cancel it instead")
    record = stored._replace(key_may_have_paid=False, deduplicated_until=None)
    if order.action == "charged":
        # It may have been paid some other way, so a retry is answered from the record and not by the PSP.
        return _finished(record, Outcome.SUCCESS, "resolved", now)
    if order.has_rival:
        # The person has checked one account, and the key may have paid in another.
        return _finished(stored, Outcome.INFRASTRUCTURE, "resolved", now)
    secrets = order.new_key.secrets if order.new_key and needs_new_key(stored, now) else stored.secrets
    kept = Secrets(psp_key=secrets.psp_key) if stored.error_stored_until else NO_SECRETS
    return _finished(record, Outcome.INFRASTRUCTURE, "resolved", now, kept)


def _cancelled(stored: Record, now: float) -> Record | Refusal:
    """Cancelling undoes nothing at the PSP, so a call in doubt stays unknown."""
    if not can_cancel(stored):
        return Refusal("it may have been charged; check at the PSP, then resolve it")
    if stored.doubt:
        return _withdrawn(stored, now)
    return _finished(stored, Outcome.INFRASTRUCTURE, "cancelled", now)


def _stopped(stored: Record, plan: ResolvedRoute, now: float) -> Record:
    """The send under way cannot be called back, but it is the last. Its run will say how it ended."""
    lease_end = max(stored.due or now, now)
    doubt = _with_unheard_send(stored, lease_end + plan.retry.attempt_timeout, LATE_REPLY_SECONDS)
    return _withdrawn(stored._replace(doubt=doubt, outcome=Outcome.AMBIGUOUS, code="cancelled"), lease_end)


def _withdrawn(record: Record, due: float) -> Record:
    """Nothing can send it any more. The worker settles what doubt there is, and ends it."""
    secrets = Secrets(question=record.secrets.question, psp_key=record.secrets.psp_key)
    record = record._replace(state=UNKNOWN, due=due, deferred_until=None, reason=None, secrets=secrets)
    return record if record.doubt else record._replace(outcome=Outcome.INFRASTRUCTURE, code="cancelled")
