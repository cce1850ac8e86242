"""Every change to a record, from tables."""

from math import inf

import pytest

from proxy.decide import lifecycle
from proxy.decide.deadlines import NEVER, Deadlines
from proxy.decide.history import History, Result
from proxy.decide.lifecycle import (
    DEAD,
    DEFERRED,
    DONE,
    RUNNING,
    UNKNOWN,
    Answer,
    Claim,
    Forward,
    Order,
    Refusal,
    Run,
)
from proxy.decide.record import Doubt, Record, Secrets
from proxy.decide.routing import Router
from proxy.decide.steps import ANSWER, Next
from proxy.loader import load_mapping
from proxy.model import Outcome, Reply, Request, Source, Step, Verdict
from proxy.sandbox import acme_config

NOW, LEASE = 1000.0, 10.0
CLAIM = Claim("run", NOW, LEASE, steady_since=0.0)
LIVE = Deadlines(NOW + 60, NOW + 54, NOW + 54, NOW + 3600, NOW + 500)
DOUBT = Doubt(900.0, 900.0, first_sent=890.0)
LOST = (Step(890.0, "send", outcome=Outcome.AMBIGUOUS),)
REQUEST, REPLY = Request("POST", "/payments", [], b"{}"), Reply(200, [], b"{}")
NEW = Record(
    "acme-1", RUNNING, "payment", "POST", NOW, NOW, "bytes", psp_key="k", deduplicated_until=NOW + 500
)


def plan(name="payment", **changes):
    acme = acme_config("http://127.0.0.1:9")
    acme["routes"][name] |= changes
    settings = load_mapping({"psps": {"acme": acme}})
    return Router("acme", settings.psps["acme"], settings.policies).plan(name)


PLAN = plan()


def stored(state, outcome=None, **fields):
    earlier = NEW._replace(created=890.0, updated=890.0, deduplicated_until=NOW + 100, owner="earlier")
    return earlier._replace(state=state, outcome=outcome, **fields)


def queued(state=DEFERRED, **fields):
    return stored(state, **{"deferred_until": NOW + 50, "secrets": Secrets(REQUEST)} | fields)


def in_words(decision):
    if isinstance(decision, Answer):
        verdict = decision.result.verdict
        return f"{'wait' if decision.wait else verdict.outcome} {verdict.code or decision.result.source}"
    if isinstance(decision, Forward):
        return f"forward{', flagged' if decision.flagged else ''}"
    key = {NOW + 500: "a new key", NOW + 100: "the first key", None: "no key"}[
        decision.record.deduplicated_until
    ]
    return f"start{' in doubt' if decision.history.doubt else ''} under {key}"


@pytest.mark.parametrize(
    ("earlier", "expected"),
    [
        (None, "start under a new key"),
        (stored(DONE, Outcome.INFRASTRUCTURE), "start under a new key"),
        (stored(DONE, Outcome.PERMANENT, fingerprint="other"), "start under a new key"),
        (stored(DEAD, Outcome.RATE_LIMITED), "start under a new key"),
        (stored(DONE, Outcome.AMBIGUOUS, key_may_have_paid=True), "start under the first key"),
        (
            stored(DONE, Outcome.AMBIGUOUS, key_may_have_paid=True, deduplicated_until=NOW),
            "AmbiguousTimeout key_expired",
        ),
        (stored(DONE, Outcome.SUCCESS), "forward"),
        (stored(DONE, Outcome.SUCCESS, secrets=Secrets(reply=REPLY)), "Success replay"),
        (stored(DONE, Outcome.SUCCESS, deduplicated_until=NOW), "Success key_expired"),
        (stored(DONE, Outcome.SUCCESS, deduplicated_until=None), "Success reply_not_kept"),
        (stored(DONE, Outcome.SUCCESS, psp_key="other"), "Success reply_not_kept"),
        (stored(DONE, Outcome.SUCCESS, upstream="another host"), "Success reply_not_kept"),
        (stored(DONE, Outcome.DECLINE), "start under the first key"),
        (stored(RUNNING, due=NOW + 1), "wait in_progress"),
        (stored(RUNNING, due=NOW - 1, sender="earlier"), "start in doubt under the first key"),
        (stored(UNKNOWN, doubt=DOUBT), "start in doubt under the first key"),
        (stored(DEAD, doubt=DOUBT, psp_key="other"), "start in doubt under no key"),
        (stored(UNKNOWN, doubt=DOUBT, upstream="another host"), "start in doubt under no key"),
        (queued(), "AmbiguousTimeout deferred"),
        (queued(RUNNING, listed_as=DEFERRED, due=NOW + 1), "AmbiguousTimeout deferred"),
        (stored(DONE, Outcome.SUCCESS, fingerprint="other"), "AmbiguousTimeout key_reused"),
        (stored(DONE, Outcome.DECLINE, fingerprint="other"), "PermanentError key_reused"),
        (stored(DONE, Outcome.SUCCESS, credentials="other"), "forward"),
        (stored(UNKNOWN, doubt=DOUBT, credentials="other", steps=LOST), "forward, flagged"),
        (stored(UNKNOWN, doubt=DOUBT, credentials="other"), "AmbiguousTimeout credentials_changed"),
        (
            stored(UNKNOWN, doubt=DOUBT, credentials="other", route="refund", steps=LOST),
            "AmbiguousTimeout credentials_changed",
        ),
        (
            stored(DONE, Outcome.SUCCESS, credentials="other", deduplicated_until=NOW),
            "AmbiguousTimeout credentials_changed",
        ),
    ],
)
def test_a_request_under_a_key(earlier, expected):
    assert in_words(lifecycle.on_request(earlier, NEW, None, PLAN, LIVE, CLAIM)) == expected


@pytest.mark.parametrize(
    ("identical", "expected"),
    [
        (stored(DONE, Outcome.SUCCESS, window_from=NOW - 59), "AmbiguousTimeout possible_duplicate"),
        (stored(UNKNOWN, doubt=DOUBT, window_from=NOW - 59), "AmbiguousTimeout possible_duplicate"),
        (queued(window_from=NOW - 59), "AmbiguousTimeout possible_duplicate"),
        (stored(RUNNING, due=NOW - 1), "AmbiguousTimeout possible_duplicate"),
        (stored(RUNNING, due=NOW + 1), "wait possible_duplicate"),
        (stored(DONE, Outcome.SUCCESS, window_from=NOW - 61), "start under a new key"),
        (stored(DONE, Outcome.PENDING), "start under a new key"),
        (stored(DONE, Outcome.DECLINE, window_from=NOW), "start under a new key"),
    ],
)
def test_a_request_that_is_identical_to_another(identical, expected):
    windowed = plan(duplicate_window="1m")
    assert (
        in_words(lifecycle.on_request(None, NEW, identical._replace(id="acme-2"), windowed, LIVE, CLAIM))
        == expected
    )


@pytest.mark.parametrize(
    ("earlier", "steady_since", "attempt_ended", "send_by"),
    [
        (queued(), 0, None, NOW + 50),
        (stored(UNKNOWN, doubt=DOUBT), 0, 900, NEVER),
        (stored(RUNNING, due=950.0, sender="earlier"), 0, 950, NEVER),
        (stored(RUNNING, due=950.0, sender="caller", doubt=DOUBT), 0, 900, NEVER),  # That run could only ask.
        (queued(RUNNING, due=950.0, sender="earlier"), 0, 950, NOW + 50),
        (stored(UNKNOWN, doubt=DOUBT), 995, 995 + LEASE, NEVER),  # The clock has stepped since.
    ],
)
def test_a_takeover(earlier, steady_since, attempt_ended, send_by):
    record, deadlines, history = lifecycle.on_takeover(
        earlier, PLAN, CLAIM._replace(steady_since=steady_since), 0
    )
    assert (history.doubt and history.doubt.last_attempt_ended, deadlines.send_by) == (attempt_ended, send_by)
    assert (record.state, record.due, record.may_be_sending) == (RUNNING, NOW + LEASE, send_by > NEVER)


WORKER = Deadlines(inf, NOW + 50, inf)
RETRY = Next("send", 5.0)


@pytest.mark.parametrize(
    ("record", "deadlines", "outcome", "doubt", "step", "expected"),
    [
        (NEW, LIVE, Outcome.SUCCESS, None, ANSWER, (DONE, Outcome.SUCCESS, None)),
        (NEW, LIVE, Outcome.RATE_LIMITED, None, ANSWER, (DONE, Outcome.RATE_LIMITED, None)),
        (
            NEW._replace(key_may_have_paid=True),
            LIVE,
            Outcome.RATE_LIMITED,
            None,
            ANSWER,
            (DONE, Outcome.AMBIGUOUS, None),
        ),
        (NEW, LIVE, Outcome.AMBIGUOUS, DOUBT, ANSWER, (UNKNOWN, Outcome.AMBIGUOUS, None)),
        (NEW, LIVE, Outcome.RATE_LIMITED, None, Next("defer", 5.0), (DEFERRED, Outcome.RATE_LIMITED, None)),
        (queued(RUNNING), WORKER, Outcome.DECLINE, None, ANSWER, (DONE, Outcome.DECLINE, None)),
        (queued(RUNNING), WORKER, Outcome.RATE_LIMITED, None, RETRY, (DEFERRED, Outcome.RATE_LIMITED, None)),
        (
            queued(RUNNING),
            WORKER,
            Outcome.PERMANENT,
            None,
            ANSWER,
            (DEAD, Outcome.PERMANENT, "not_retryable"),
        ),
        (
            queued(RUNNING),
            WORKER._replace(send_by=NOW),
            Outcome.RATE_LIMITED,
            None,
            ANSWER,
            (DEAD, Outcome.RATE_LIMITED, "window_ended"),
        ),
        (
            stored(RUNNING),
            WORKER._replace(send_by=NEVER),
            Outcome.AMBIGUOUS,
            DOUBT,
            ANSWER,
            (DEAD, Outcome.AMBIGUOUS, "no_way_to_ask"),
        ),
        (
            stored(RUNNING),
            WORKER._replace(send_by=NEVER),
            Outcome.INFRASTRUCTURE,
            None,
            ANSWER,
            (DONE, Outcome.INFRASTRUCTURE, None),
        ),
    ],
)
def test_the_end_of_a_run(record, deadlines, outcome, doubt, step, expected):
    result = Result(Verdict(outcome, retry=outcome is Outcome.RATE_LIMITED), Source.PSP, REPLY)
    run = Run(
        PLAN, deadlines, History(doubt, last=result, attempts=1), result, step, REQUEST, caller_left=False
    )
    ended = lifecycle.on_end(record, run, NOW)
    assert (ended.state, ended.outcome, ended.reason) == expected
    assert (ended.attempts, ended.secrets.request is not None) == (1, bool(ended.deferred_until))


PAID, DECLINED, FAILED = (
    stored(DONE, it, owner="") for it in (Outcome.SUCCESS, Outcome.DECLINE, Outcome.RATE_LIMITED)
)


@pytest.mark.parametrize(
    ("found", "ended", "is_stored"),
    [
        (None, PAID, True),
        (None, stored(UNKNOWN, doubt=DOUBT._replace(lost_runs=("earlier",))), False),
        (stored(RUNNING, owner="run"), FAILED, True),
        (stored(UNKNOWN, doubt=DOUBT, sender="run"), FAILED, True),
        (stored(UNKNOWN, doubt=DOUBT, sender="run"), DECLINED, True),
        (stored(UNKNOWN, doubt=DOUBT, sender="later"), DECLINED, False),
        (stored(UNKNOWN, doubt=DOUBT, sender="later"), PAID, True),
        (stored(UNKNOWN, doubt=DOUBT, fingerprint="other"), PAID, False),
        (FAILED, PAID, True),
        (FAILED, stored(UNKNOWN, doubt=DOUBT), False),
        (DECLINED, PAID, False),
    ],
)
def test_an_ending_that_comes_late(found, ended, is_stored):
    assert lifecycle.on_late_end(found, ended, "run") == (ended if is_stored else None)


@pytest.mark.parametrize(
    ("record", "action", "expected"),
    [
        (queued(), "retry", (DEFERRED, None)),
        (queued(), "cancel", (DONE, Outcome.INFRASTRUCTURE)),
        (queued(), "charged", Refusal),
        (queued(doubt=DOUBT), "cancel", (UNKNOWN, None)),
        (queued(DEAD, doubt=DOUBT), "retry", (DEFERRED, None)),
        (queued(DEAD, doubt=DOUBT, deduplicated_until=None), "retry", Refusal),
        (queued(DEAD, doubt=DOUBT, deduplicated_until=None), "force", (DEFERRED, None)),
        (stored(DEAD, doubt=DOUBT, can_ask=True), "retry", (UNKNOWN, None)),
        (stored(DEAD, doubt=DOUBT), "retry", Refusal),
        (stored(DEAD, doubt=DOUBT), "cancel", Refusal),
        (stored(DEAD, doubt=DOUBT), "charged", (DONE, Outcome.SUCCESS)),
        (stored(DEAD, doubt=DOUBT), "not_charged", (DONE, Outcome.INFRASTRUCTURE)),
        (stored(RUNNING, due=NOW + 1), "not_charged", Refusal),
        (PAID, "cancel", Refusal),
        (queued(doubt=DOUBT), "charged", (DONE, Outcome.SUCCESS)),
        (queued(DEAD, doubt=DOUBT, deduplicated_until=None, can_ask=True), "retry", (UNKNOWN, None)),
        (queued(DEAD, doubt=Doubt(NOW, NOW + 1), deduplicated_until=None), "force", Refusal),
        (stored(DEAD, doubt=Doubt(NOW, NOW + 1)), "not_charged", Refusal),
        (stored(DEAD, doubt=Doubt(NOW, NOW + 1)), "charged", (DONE, Outcome.SUCCESS)),
        (stored(DEAD, doubt=Doubt(NOW - 1, inf)), "not_charged", Refusal),
        (stored(DEAD, doubt=Doubt(NOW - 61, inf)), "not_charged", (DONE, Outcome.INFRASTRUCTURE)),
        (stored(DEAD, doubt=Doubt(NOW - 5, NOW - 5), code="lease_lost"), "not_charged", Refusal),
        (stored(RUNNING, doubt=DOUBT, listed_as=UNKNOWN), "charged", (DONE, Outcome.SUCCESS)),
        (queued(RUNNING, listed_as=DEFERRED, sender="earlier", due=NOW + 1), "retry", Refusal),
        (
            queued(RUNNING, listed_as=DEFERRED, sender="earlier", due=NOW + 1),
            "cancel",
            (UNKNOWN, Outcome.AMBIGUOUS),
        ),
    ],
)
def test_an_operators_action(record, action, expected):
    changed = lifecycle.on_operator(record, Order(action, "someone"), PLAN, NOW)
    assert (Refusal if isinstance(changed, Refusal) else (changed.state, changed.outcome)) == expected
