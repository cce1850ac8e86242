"""The words that every layer shares: messages, outcomes, answers and events."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple


class Outcome(StrEnum):
    SUCCESS = "Success"
    PENDING = "Pending"
    DECLINE = "BusinessDecline"
    PERMANENT = "PermanentError"
    RATE_LIMITED = "RateLimited"
    INFRASTRUCTURE = "InfrastructureError"
    AMBIGUOUS = "AmbiguousTimeout"


# The PSP's word on the payment itself. Only these clear doubt, and only these are replayed.
FINAL_OUTCOMES = frozenset({Outcome.SUCCESS, Outcome.PENDING, Outcome.DECLINE})
ACCEPTED = frozenset({Outcome.SUCCESS, Outcome.PENDING})
DEFERRED = "Deferred"
Recovery = Literal["retry", "lost_reply", "breaker_wait", "deferred"]


class Source(StrEnum):
    PSP = "psp"
    STATUS_QUERY = "status-query"
    REPLAY = "replay"
    PROXY = "proxy"


class NextAction(StrEnum):
    """What a decline says to do, strictest first."""

    DO_NOT_RETRY = "do_not_retry"
    STOP_RECURRING = "stop_recurring"
    UPDATE_DETAILS = "update_details"
    AUTHENTICATE = "authenticate"
    RETRY_LATER = "retry_later"


class Advice(NamedTuple):
    action: NextAction
    after: int | None = None  # The PSP asks for this many seconds between the decline and a retry.


def advice_fields(advice: Advice | None, after_name: str) -> dict[str, str | int | None]:
    return {"advice": advice.action, after_name: advice.after} if advice else {}


class CallState(StrEnum):
    RUNNING = "running"
    DEFERRED = "deferred"
    UNKNOWN = "unknown"
    DONE = "done"
    DEAD = "dead"


class BreakerState(StrEnum):
    CLOSED = "closed"
    OPEN = "open"
    HALF_OPEN = "half_open"


# Headers stay bytes, in their order and spelling, because signatures may cover them.
Headers = Sequence[tuple[bytes, bytes]]

# These describe one connection, not the message, so they never cross the proxy (RFC 9110, 7.6.1).
HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection "
    b"te trailer transfer-encoding upgrade".split()
)


def end_to_end(headers: Headers, drop: frozenset[bytes] = HOP_BY_HOP) -> list[tuple[bytes, bytes]]:
    """Leave out the headers in `drop`, and those that `Connection` names."""
    kept = []
    named: set[bytes] = set()
    for header in headers:
        name = header[0].lower()
        if name not in drop:
            kept.append(header)
        elif name == b"connection" and (value := header[1].lower()) not in (b"keep-alive", b"close"):
            named.update(token.strip() for token in value.split(b","))
    return [header for header in kept if header[0].lower() not in named] if named else kept


@dataclass(slots=True, repr=False)
class Request:
    """End-to-end headers only: the sender adds `Host` and `Content-Length`."""

    method: str
    target: str  # This is the path and query as the app wrote them, less the `/<psp>` prefix.
    headers: Headers
    body: bytes


@dataclass(slots=True, weakref_slot=True, repr=False)
class Reply:
    """End-to-end headers only. The body is unchunked, and still compressed if it came so."""

    status: int
    headers: Headers
    body: bytes
    reason: bytes = b""


@dataclass(slots=True)
class Verdict:
    """What one reply, or the lack of one, means."""

    outcome: Outcome
    code: str | None = None
    doubt: bool = False  # The PSP may have acted on the request.
    retry: bool = False  # Sending it again could end differently.
    pace: bool = False  # It says that we send too fast.
    fault: bool = False  # The breaker counts it against the PSP.
    retry_after: float | None = None
    ends_duplicate_window: bool = False
    why: str = ""  # This tells a person what stopped the connection, or which codes no rule knew.
    advice: Advice | None = None


@dataclass(slots=True)
class Step:
    """One line of a call's history. Of the PSP's own text it holds only unmapped codes."""

    at: float
    action: Literal["send", "ask", "wait", "late_reply", "defer", "takeover", "operator"]
    seconds: float = 0.0
    outcome: Outcome | None = None
    code: str | None = None  # A wait gives its cause here, such as backoff or breaker.
    status: int | None = None
    why: str = ""
    in_doubt: bool = False  # The PSP may have acted on this send, whatever `outcome` its reply has.


@dataclass(slots=True)
class Answer:
    """What the caller is told. With no `reply`, the gateway words the proxy's own."""

    call: str
    outcome: Outcome | None  # A deferred call has none.
    code: str | None
    source: Source
    attempts: int = 0
    reply: Reply | None = None
    retry_after: float | None = None
    not_deferred: str | None = None  # This says why a call that could have been deferred was not.
    route: str | None = None
    advice: Advice | None = None


@dataclass(slots=True)
class CallReport:
    """A stored call as the app and the operator see it."""

    id: str
    psp: str
    route: str
    state: CallState
    outcome: Outcome | None
    code: str | None
    attempts: int
    created: float
    updated: float
    in_doubt: bool
    reference: str | None
    amount: str | None
    currency: str | None
    psp_id: str | None
    reason: str | None  # This says why it became a dead letter.
    next_at: float | None
    can_retry: bool
    retry_needs_force: bool
    can_force: bool  # It is sent again only on a person's word that it has not been paid.
    can_resolve: bool
    can_cancel: bool
    sending: bool  # A request may be on its way, so nothing is known of the money.
    open_until: float | None  # Until then, an attempt could still be charged.
    steps: Sequence[Step]
    service: str | None
    advice: Advice | None
    version: str  # An action that names another is refused.
    app_is_told: bool | None = None  # A webhook will carry the result of this open call.
    rivals: Sequence[str] = ()  # These calls for its reference may have paid. Only a resend needs them.
    response: Reply | None = None  # A late result's reply goes to the app, and never to a page.


@dataclass(frozen=True, slots=True)
class HeldScope:
    """Requests that the breaker holds back. None stands for any, and no label holds a secret."""

    endpoint: str | None  # This names a route. A catch-all adds its path, and a status query adds "?".
    account: str | None  # This hashes the account, or the credentials.
    method: str | None  # The `scope` expression gives this, which is usually the payment method.
    scope: Literal["fleet", "replica"]
    since: float
    cause: str

    @property
    def route(self) -> str | None:
        """The only part that is bounded by the config, and so fit for a metric's label."""
        return self.endpoint and self.endpoint.partition("/")[0].removesuffix("?")


@dataclass(frozen=True, slots=True)
class StoreGap:
    """Payments may be missing from the store, so keyed calls get no definite failure."""

    id: str
    cause: Literal["replica_vanished", "store_lost_data"]
    where: str  # This is the replica's host name, or the PSP whose data was lost.
    since: float
    until: float


@dataclass(frozen=True, slots=True)
class LeftBehind:
    """No replica of this service is running, so nothing finishes its calls or delivers its events."""

    service: str
    psp: str
    calls: int
    events: int


@dataclass(slots=True)
class PspReport:
    """One PSP's live state. Everything but `in_flight` and a `replica` scope is the fleet's."""

    name: str
    mode: str
    state: BreakerState
    scope: Literal["fleet", "replica"]
    cause: str | None
    since: float | None
    next_probe: float | None
    forced: bool
    forced_until: float | None
    paces: dict[str, float]  # Each route, or "*", has the lowest rate a second that an account is held to.
    in_flight: int
    store_up: bool
    deferred: int
    unknown: int
    dead: int
    oldest_deferred: float | None  # The oldest deferred call was created then.
    held: Sequence[HeldScope] = ()
    available: bool = True  # A payment that arrived now would be tried.
    success_rate: float | None = None  # This covers this replica's recent attempts. A decline is a success.
    reply_seconds: float | None = None  # The attempts that succeeded took this long.


@dataclass(slots=True)
class CallEnded:
    """One run of a call is over: the caller's own, or a later one in the background."""

    call: str
    psp: str
    route: str
    method: str
    write: bool  # It is a recorded write, and so a payment event.
    outcome: Outcome | None  # A deferred call has none.
    code: str | None
    source: Source
    attempts: int  # This counts all runs so far.
    started: float
    seconds: float
    steps: Sequence[Step]  # These are this run's alone.
    state: CallState = CallState.DONE
    status: int | None = None
    background: bool = False
    caller_left: bool = False
    policy: str | None = None
    reference: str | None = None
    advice: Advice | None = None
    amount: str | None = None
    currency: str | None = None
    psp_id: str | None = None
    recovered: Recovery | None = None
    request_id: str | None = None
    would: str | None = None  # In observe mode, this is send, ask, defer, reject or answer.
    traceparent: str | None = None
    own_outcome: Outcome | None = None  # The call itself ended so, where `outcome` allows for its key's past.

    @property
    def name(self) -> str:
        return payment_event(self.outcome) if self.write else "CallFinished"


def payment_event(outcome: Outcome | None) -> str:
    if outcome is None:
        return "PaymentDeferred"
    if outcome is Outcome.SUCCESS:
        return "PaymentSucceeded"
    if outcome is Outcome.AMBIGUOUS:
        return "PaymentOutcomeUnknown"
    return "PaymentPending" if outcome is Outcome.PENDING else "PaymentFailed"


def failure_reason(outcome: Outcome | None) -> Outcome | None:
    return None if outcome in ACCEPTED else outcome


@dataclass(slots=True)
class BreakerChanged:
    """Each replica reports each change that it sees; `at` is the same in all of them."""

    psp: str
    before: BreakerState
    after: BreakerState
    scope: Literal["fleet", "replica"]
    cause: str | None
    at: float


@dataclass(slots=True)
class Notice:
    """Anything else worth a log line: an audit, a store outage, a reload."""

    name: str
    level: Literal["info", "warning", "error"] = "info"
    details: dict[str, str | int | float | bool | None] = field(default_factory=dict)


Event = CallEnded | BreakerChanged | Notice
Emit = Callable[[Event], None]


class SetupError(Exception):
    """The proxy cannot start as configured. The message names the cause and the fix, and holds no secret."""
