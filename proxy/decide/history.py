"""What one run of a call has learned so far. Within a run, only this raises and clears doubt."""

from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from proxy.decide.record import Doubt
from proxy.decide.routing import ResolvedRoute
from proxy.model import ACCEPTED, FINAL_OUTCOMES, Outcome, Reply, Source, Step, Verdict


class Result(NamedTuple):
    verdict: Verdict
    source: Source = Source.PROXY
    reply: Reply | None = None

    @classmethod
    def of(cls, outcome: Outcome, code: str | None) -> "Result":
        return cls(Verdict(outcome, code))

    def told_as(self, outcome: Outcome) -> "Result":
        """The same reply and code, under the outcome that is true of the whole payment."""
        if outcome is self.verdict.outcome:
            return self
        return self._replace(verdict=Verdict(outcome, self.verdict.code))


@dataclass(slots=True)
class History:
    doubt: Doubt | None = None
    cause: Result | None = None  # This raised the doubt.
    sends: int = 0  # These count against the present allowance: the caller's, or the deferred one.
    asks: int = 0  # These are the status queries since the last send.
    attempts: int = 0  # These are this run's own sends.
    last: Result | None = None
    not_before: float = 0.0  # `Retry-After` asked for no request before this.
    waited: float = 0.0  # Decorrelated jitter grows from the last backoff.
    held: bool = False  # Our own breaker, rate limit or shutdown lets nothing more through in time.
    key_ended: bool = False  # The PSP is no longer known to deduplicate a resend.
    steps: list[Step] = field(default_factory=list)
    guard: float = 0.0  # For so long, the PSP refuses a second effect of this request.
    lost: int = 0  # So many of its sends may have been acted on.
    looked: bool = False  # A status query has been tried since the last send.
    none_found: bool = False  # A status query has listed no such payment since the last send.
    last_sent: float = -inf
    forgets_key: bool = False  # The PSP may forget a key after an error.

    @classmethod
    def on(cls, plan: ResolvedRoute, *, guarded: bool = True) -> "History":
        keys = plan.route.idempotency
        return cls(guard=plan.guard if guarded else 0.0, forgets_key=bool(keys and keys.forgets_after_error))

    @property
    def is_final(self) -> bool:
        return self.doubt is None and self.last is not None and self.last.verdict.outcome in FINAL_OUTCOMES

    def sent(self, result: Result, began: float, now: float, deduplicated_until: float) -> None:
        verdict, doubt = result.verdict, self.doubt
        guarded = doubt is not None and (self.key_ended or began >= deduplicated_until)
        self.sends, self.attempts, self.asks = self.sends + 1, self.attempts + 1, 0
        self.last_sent, self.looked, self.none_found = now, False, False
        status = result.reply.status if result.reply else None
        facts = verdict.outcome, verdict.code, status, verdict.why, verdict.doubt
        self.steps.append(Step(began, "send", now - began, *facts))
        self._heed(verdict, now)
        if doubt and guarded and (verdict.doubt or verdict.outcome is Outcome.DECLINE):
            doubt = doubt._replace(resent=True)
        if verdict.doubt:
            self.lost += 1
            doubt = doubt._replace(raised=now).open_until(now) if doubt else Doubt(now, now, first_sent=began)
            self.cause = self.cause if self.cause and self.cause.reply and not result.reply else result
        if doubt and (verdict.doubt or verdict.outcome is Outcome.AMBIGUOUS):
            doubt = doubt._replace(lost_runs=())
        self.doubt = doubt
        self.learned(result)
        # Where an error has only ended the key, a guard may still allow a resend.
        if self.doubt and (not self._ends_key(result) or guarded) and not verdict.retry:
            self.doubt = self.doubt._replace(resend_useless=True)

    def clears_doubt(self, outcome: Outcome) -> bool:
        """A guarded resend may be declined because the first send took the funds or the token."""
        return outcome in ACCEPTED or (outcome is Outcome.DECLINE and not (self.doubt and self.doubt.resent))

    def learned(self, result: Result) -> None:
        """Only the PSP's word on the payment clears doubt. A later error says nothing of an earlier send."""
        self.last = result
        if self.clears_doubt(result.verdict.outcome):
            self.doubt = self.cause = None

    def heard_late(self, result: Result, now: float) -> None:
        """The last attempt's reply came after its timeout."""
        if self.clears_doubt((verdict := result.verdict).outcome) and result.reply:
            self.learned(result)
            step = Step(now, "late_reply", 0.0, verdict.outcome, verdict.code, result.reply.status)
            self.steps.append(step)
        else:
            self._ends_key(result)

    def _ends_key(self, result: Result) -> bool:
        """Only the PSP's own error ends trust in a key. A reply that is lost or garbled does not."""
        status, for_good = result.reply.status if result.reply else 0, not result.verdict.retry
        ends = (status >= 500 and (for_good or self.forgets_key)) or (
            status >= 400 and for_good and self.forgets_key and result.verdict.doubt
        )
        self.key_ended |= ends
        return ends

    def reply_unread(self) -> None:
        """We stopped listening, so the error after which the PSP forgets the key may have been sent."""
        self.key_ended |= self.forgets_key

    def attempt_open_until(self, moment: float) -> None:
        """The request could still arrive while its connection was open."""
        self.doubt = self.doubt and self.doubt.open_until(moment)

    def asked(self, verdict: Verdict, now: float) -> None:
        self.asks += 1
        self._heed(verdict, now)
        self.last = self.last or self.cause

    def found_absent(self, asked_at: float, absent_after: float | None) -> bool:
        """A query has listed no such payment. Returns whether it started late enough to be proof."""
        self.none_found = True
        if not self.doubt or absent_after is None or asked_at < self.doubt.last_attempt_ended + absent_after:
            return False
        self.doubt = self.cause = None
        self.last = Result(Verdict(Outcome.INFRASTRUCTURE, "not_processed", retry=True), Source.STATUS_QUERY)
        return True

    def hold(self, verdict: Verdict | None = None) -> None:
        self.held = True
        self.last = Result(verdict) if verdict else self.last

    def _heed(self, verdict: Verdict, now: float) -> None:
        if verdict.retry_after:
            self.not_before = now + verdict.retry_after

    def conclusion(self, otherwise: Result) -> Result:
        """The truth if the call ends now. `otherwise` is for a run that tried nothing."""
        if self.doubt:
            return (self.cause or otherwise).told_as(Outcome.AMBIGUOUS)
        return self.last or otherwise
