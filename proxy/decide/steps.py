"""From a call's history to its next step. Live calls, deferred ones, recovery and `explain` all ask here."""

from math import inf
from random import Random
from typing import Literal, NamedTuple

from proxy.decide.backoff import before_deferring, draw_wait, has_attempts_left, plan_retry
from proxy.decide.classify import UNMAPPED
from proxy.decide.deadlines import NEVER, Deadlines
from proxy.decide.history import History
from proxy.decide.record import Doubt
from proxy.decide.routing import ResolvedRoute
from proxy.settings import Backoff

# With no caller waiting, this asks soon enough for a short index lag, and once a minute in a long outage.
BACKGROUND_ASKS = Backoff.model_validate({"base": "1s", "cap": "1m"})
# Where no resend can follow, queries start for this long, which covers the usual lag of a PSP's index.
_ASK_SECONDS, _LAST_QUERY_SECONDS = 5.0, 4.5
# A key that the PSP may forget is trusted for as many lost sends as an SDK would make, as far apart.
_TRUSTED_SENDS, _SPACING = 3, 0.5
# The status query before such a resend starts and ends within these, so that it delays no payment.
_GLANCE_STARTS, _GLANCE_ENDS = 0.3, 1.5
# An unmapped reply is most often the PSP's own last word, so it gets one query of at most this long.
_UNMAPPED_SECONDS = 1.8
# A backoff that would pass the time for asking is cut to leave this much of it.
_LAST_CHANCE = 0.25
# Timers may fire a millisecond early, and a query that starts too soon is wasted.
_TIMER_SLACK = 0.005


class Next(NamedTuple):
    action: Literal["send", "ask", "defer", "answer"]
    wait: float = 0.0
    why: str = ""
    start_by: float = NEVER
    end_by: float = inf
    optional: bool = False  # The call goes on if this status query is held back.


ANSWER = Next("answer")


def next_step(history: History, plan: ResolvedRoute, deadlines: Deadlines, now: float, rng: Random) -> Next:
    if history.is_final:
        return ANSWER
    last, doubt = history.last, history.doubt
    safe_until, why = _safe_to_send(history, plan, deadlines, now)
    floor = max(0.0, history.not_before - now)
    if _may_have_forgotten(history):
        floor = max(floor, history.last_sent + _SPACING * min(history.lost, _TRUSTED_SENDS) - now)

    backoff: Backoff = plan.defer if deadlines.background else plan.retry
    if last and not deadlines.background and deadlines.defer_by > now:
        backoff = before_deferring(backoff)
    send_by = min(deadlines.send_by, safe_until)
    if not history.held and now + floor < send_by and has_attempts_left(backoff, history.sends):
        wait: float | None = floor
        # A resend follows its status query at once, while the answer is fresh.
        if last and not (doubt and history.looked):
            wait = plan_retry(backoff, history.sends, history.waited, floor, send_by - now, rng)
        if wait is not None:
            return _glance(history, deadlines, now, wait) or Next("send", wait, why, send_by)

    if doubt and not history.held and (step := _ask(history, doubt, plan, deadlines, now, floor, rng)):
        return step

    # A status query may yet prove absence, which makes a later send safe.
    room = min(deadlines.defer_by, inf if doubt and deadlines.ask_by > NEVER else safe_until) - now
    if floor < room:
        wait = floor if history.held else draw_wait(plan.defer, 0, 0.0, floor, rng)
        return Next("defer", wait if wait < room else rng.uniform(floor, room), "it cannot finish now")
    return ANSWER


def _glance(history: History, deadlines: Deadlines, now: float, wait: float) -> Next | None:
    """The reply that was lost may have been an error, after which this PSP would run a resend afresh."""
    start = now + wait
    if not _may_have_forgotten(history) or history.looked or start >= deadlines.ask_by:
        return None
    why, end_by = "a lost reply may have ended the key", min(start + _GLANCE_ENDS, deadlines.answer_by)
    return Next("ask", wait, why, start + _GLANCE_STARTS, end_by, optional=True)


def _may_have_forgotten(history: History) -> bool:
    return history.doubt is not None and history.forgets_key and history.guard != inf


def _safe_to_send(
    history: History, plan: ResolvedRoute, deadlines: Deadlines, now: float
) -> tuple[float, str]:
    """Until when another send could help and could not charge twice, and why."""
    last, doubt = history.last, history.doubt
    if doubt is None:
        return (
            inf if last is None or last.verdict.retry else NEVER,
            "the last attempt changed nothing" if last else "",
        )
    keyed = NEVER if doubt.resend_useless or history.key_ended else deadlines.deduplicated_until
    if _may_have_forgotten(history) and history.lost >= _TRUSTED_SENDS:
        unlisted = history.none_found and now >= doubt.first_sent + _ASK_SECONDS
        keyed = keyed if unlisted else NEVER
    guarded = _guard_ends(history, doubt, plan) if history.guard == inf or history.none_found else NEVER
    because = "deduplicates the resend" if keyed > NEVER else "would refuse a second effect"
    return max(keyed, guarded), f"the outcome is unknown, and the PSP {because}"


def _guard_ends(history: History, doubt: Doubt, plan: ResolvedRoute) -> float:
    """A resend must have the time to arrive while the PSP still remembers the first send."""
    if not history.guard or doubt.resend_useless:
        return NEVER
    return doubt.first_sent + history.guard - plan.retry.attempt_timeout


def _ask(
    history: History,
    doubt: Doubt,
    plan: ResolvedRoute,
    deadlines: Deadlines,
    now: float,
    floor: float,
    rng: Random,
) -> Next | None:
    why = "the outcome is unknown, and a resend is not safe or cannot help"
    since = max(doubt.raised, history.last_sent)
    absent_after = plan.query.absent_after if plan.query else None
    ripe_at = doubt.last_attempt_ended + absent_after if absent_after else inf
    ask_by, end_by = deadlines.ask_by, deadlines.answer_by
    if not deadlines.background and history.last and history.last.verdict.code == UNMAPPED:
        once = not history.asks and now + floor < (ask_by := min(ask_by, since + _UNMAPPED_SECONDS / 2))
        return Next("ask", floor, why, ask_by, since + _UNMAPPED_SECONDS) if once else None
    if not deadlines.background and ripe_at >= deadlines.send_by and _guard_ends(history, doubt, plan) <= now:
        # No resend can follow, so the worker can do the rest without holding the caller.
        ask_by, end_by = min(ask_by, since + _ASK_SECONDS), since + _ASK_SECONDS + _LAST_QUERY_SECONDS

    backoff = BACKGROUND_ASKS if deadlines.background else plan.retry
    wait = draw_wait(backoff, history.asks, history.waited, floor, rng) if history.last else 0.0
    if floor < ripe_at - now < wait:
        # The first moment at which absence counts is the best one to ask.
        wait = ripe_at - now + _TIMER_SLACK
    elif not deadlines.background and floor + _LAST_CHANCE < ask_by - now - _LAST_CHANCE < wait:
        wait = ask_by - now - _LAST_CHANCE
    return Next("ask", wait, why, ask_by, end_by) if now + wait < ask_by else None
