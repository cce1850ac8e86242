"""Until when a call may start each kind of step."""

from math import inf
from typing import NamedTuple

from proxy.decide import cards
from proxy.decide.identity import Identity
from proxy.decide.routing import ResolvedRoute
from proxy.decide.view import View

NEVER = -inf
# A deferred request is rewritten in the store on every attempt. Payments are a thousandth of this.
LARGEST_DEFERRED = 1024**2


class Deadlines(NamedTuple):
    answer_by: float  # This is infinite for the worker, since no caller waits.
    send_by: float
    ask_by: float = NEVER
    defer_by: float = NEVER
    deduplicated_until: float = NEVER

    @property
    def background(self) -> bool:
        return self.answer_by == inf

    def shifted(self, seconds: float) -> "Deadlines":
        return Deadlines(*(moment + seconds for moment in self))

    def starting_nothing_after(self, moment: float) -> "Deadlines":
        return self._replace(send_by=min(self.send_by, moment), ask_by=min(self.ask_by, moment))

    def without_record(self) -> "Deadlines":
        """Asking and deferring both need the store."""
        return self._replace(ask_by=NEVER, defer_by=NEVER)

    def forwarding(self, deduplicated_until: float) -> "Deadlines":
        """Even the first send must fall within the key's life, since an earlier one may have paid."""
        return self.without_record().under_key(deduplicated_until).starting_nothing_after(deduplicated_until)

    def under_key(self, deduplicated_until: float | None) -> "Deadlines":
        """A deferred call is never sent once the PSP may have forgotten its key."""
        defer_by = min(self.defer_by, deduplicated_until or inf)
        return Deadlines(self.answer_by, self.send_by, self.ask_by, defer_by, deduplicated_until or NEVER)


def for_read(plan: ResolvedRoute, now: float) -> Deadlines:
    """An attempt that starts with no time left could only be lost, so the last tenth is kept clear."""
    retry = plan.retry
    starts_within = retry.deadline - min(retry.attempt_timeout, retry.deadline / 10)
    return Deadlines(now + retry.deadline, now + min(starts_within, retry.start_within or inf))


def for_write(plan: ResolvedRoute, identity: Identity, now: float) -> tuple[Deadlines, str | None]:
    """What this write's route and headers allow, and why it may not be deferred as it asks."""
    answer_by, send_by, *_ = for_read(plan, now)
    wanted = wants_deferring(plan, identity.view)
    why_not = _why_not_deferred(plan, identity.view) if wanted else None
    defer_by = now + plan.defer.window if wanted and not why_not else NEVER
    deadlines = Deadlines(answer_by, send_by, send_by if identity.question else NEVER, defer_by)
    return deadlines.under_key(key_expiry(plan, now)) if identity.psp_key else deadlines, why_not


def key_expiry(plan: ResolvedRoute, first_sent: float) -> float | None:
    """Until when a resend is deduplicated, less the time that it may take to arrive."""
    if (keys := plan.route.idempotency) is None:
        return None
    return first_sent + keys.retention - min(plan.retry.attempt_timeout, keys.retention / 10)


def wants_deferring(plan: ResolvedRoute, request: View) -> bool:
    return plan.defer.always or "respond-async" in request.headers.get("prefer", "").lower()


def _why_not_deferred(plan: ResolvedRoute, request: View) -> str | None:
    if not plan.route.record:
        return "not_recorded"
    if len(request.message.body) > LARGEST_DEFERRED or len(request.inflated() or b"") > LARGEST_DEFERRED:
        return "too_large"
    return "card_security_code" if cards.has_security_code(request) else None
