"""What the store holds about a write. These values are frozen, and only `lifecycle` makes changed ones."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple
from zlib import crc32

from msgspec import Struct
from pydantic import ConfigDict

from proxy.decide.query import StatusRequest
from proxy.model import ACCEPTED, FINAL_OUTCOMES, Advice, CallState, Outcome, Reply, Request, Step

if TYPE_CHECKING:
    # mypy checks the arguments of `_replace` on a named tuple alone.
    from typing import NamedTuple as _Frozen
else:

    class _Frozen(Struct, frozen=True):
        """A named tuple as wide as a record takes twenty times as long to copy."""

        _replace = Struct.__replace__


class Doubt(NamedTuple):
    """An attempt's outcome is unknown, so money may have moved."""

    raised: float
    last_attempt_ended: float  # This is infinite where it cannot be known.
    resend_useless: bool = False
    first_sent: float = 0.0  # A timed guard runs from here.
    resent: bool = False  # After a guarded resend, a decline says nothing of the first send.
    lost_runs: tuple[str, ...] = ()  # If any, it rests only on these runs, which lost their leases.

    def open_until(self, moment: float) -> "Doubt":
        """A request could reach the PSP as late as this."""
        return self._replace(last_attempt_ended=max(moment, self.last_attempt_ended))


@dataclass(frozen=True, slots=True, repr=False)
class Secrets:
    """What the app or the PSP wrote. It is stored encrypted, and only while a feature needs it."""

    __pydantic_config__ = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    request: Request | None = None  # A deferred call sends this later.
    question: StatusRequest | None = None
    psp_key: str | None = None  # A caller that retries under a new key is sent under this one.
    reply: Reply | None = None  # A retry gets this where the PSP would not replay it.


NO_SECRETS = Secrets()
PSP_KEY_HASH_SIZE = 6


class Record(_Frozen):
    id: str
    state: CallState
    route: str
    method: str
    created: float
    updated: float
    fingerprint: str = ""  # This hashes the method, target and body. A call with no name needs none.
    content: str = ""  # This hashes them by value, so that the order of fields does not count.
    essentials: str = ""  # This hashes the path, amount, currency and reference.
    upstream: str = ""  # This hashes the host to which it went.
    credentials: str = ""  # This hash is empty where an `account` scopes the key.
    psp_key: str = ""  # This hashes the idempotency key that the PSP saw.
    deduplicated_until: float | None = None
    key_may_have_paid: bool = False  # A request that this record does not describe used its key.
    was_declined: bool = False  # The PSP may still list the decline of an earlier send under its key.
    error_stored_until: float | None = None  # The PSP replays an error for the caller's key until then.
    attempts: int = 0
    outcome: Outcome | None = None
    code: str | None = None
    window_from: float | None = None  # The route's `duplicate_window` runs from here.
    secrets: Secrets = NO_SECRETS
    sealed: bytes = b""  # The secrets stay encrypted here until something needs them.
    reference: str | None = None
    reference_hash: str = ""  # This finds the call where `reference` had to be masked or cut short.
    key_hash: str = ""  # This finds the call by its caller's key.
    service: str = ""  # Only this app's replicas run the call. Any may run one that has none.
    advice: Advice | None = None
    amount: str | None = None
    currency: str | None = None
    psp_id: str | None = None
    steps: tuple[Step, ...] = ()  # A call that went plainly has none.
    # The rest describes an open call. A finished one keeps the defaults, and so stays small.
    due: float | None = None  # The lease ends then, or the worker next takes it up.
    owner: str = ""  # This run took it last.
    sender: str = ""  # This run was the last that was allowed to send.
    policy: str | None = None
    lane: str = ""  # The breaker and the rate limit know the call by this scope.
    same_reference: str = ""  # This row lists the calls that a status query could mistake for it.
    can_ask: bool = False
    guarded: bool = False  # The PSP would refuse a second effect of these very bytes.
    deferred_until: float | None = None  # The stored request may be sent until then.
    sends: int = 0
    asks: int = 0
    doubt: Doubt | None = None
    listed_as: CallState | None = None  # Operators still see this state while the worker runs it.
    reason: str | None = None  # This says why it became a dead letter.

    @property
    def psp(self) -> str:
        return psp_of(self.id)

    @property
    def needs_store(self) -> bool:
        """Another call may have to know of it: a retry, an identical write, or one with its status query."""
        return bool(self.fingerprint or self.same_reference)

    @property
    def is_final(self) -> bool:
        """The PSP has given its word on the payment."""
        return self.state is CallState.DONE and self.outcome in FINAL_OUTCOMES

    @property
    def frees_key(self) -> bool:
        return self.state is CallState.DONE and self.outcome not in FINAL_OUTCOMES

    @property
    def says_no_money_moved(self) -> bool:
        """It has ended in a failure that only the proxy vouches for. A decline is the PSP's word."""
        ended = self.state in (CallState.DONE, CallState.DEAD) and self.doubt is None
        return ended and self.outcome not in FINAL_OUTCOMES and self.outcome is not Outcome.AMBIGUOUS

    @property
    def ended_in_failure(self) -> bool:
        """An app would act on it as unpaid. Unlike `says_no_money_moved`, this includes a decline."""
        ended = self.state in (CallState.DONE, CallState.DEAD)
        return ended and self.outcome not in ACCEPTED and self.outcome is not Outcome.AMBIGUOUS

    @property
    def may_have_paid(self) -> bool:
        """It has moved money, may have, or may still do so with nobody's help."""
        if self.state is CallState.DONE:
            return self.outcome in ACCEPTED or self.key_may_have_paid
        return self.state is not CallState.DEAD or self.doubt is not None or self.key_may_have_paid

    @property
    def money_is_unknown(self) -> bool:
        return self.doubt is not None or self.may_be_sending or self.outcome is Outcome.AMBIGUOUS

    @property
    def may_be_sending(self) -> bool:
        return self.state is CallState.RUNNING and self.owner == self.sender

    @property
    def version(self) -> str:
        """It changes with whatever a person may have based an action on, and not with each status query."""
        facts = self.created, self.sender, self.attempts, self.deferred_until, self.key_may_have_paid
        ended = self.state is CallState.DONE and self.updated
        state = self.listed_as or self.state, self.doubt is None, ended
        return f"{crc32(ascii((facts, state)).encode()):08x}"

    def is_leased(self, now: float) -> bool:
        return self.state is CallState.RUNNING and now < (self.due or 0.0)


_FIELDS, _BLANK = list(Record.__annotations__), Record("", CallState.DONE, "", "", 0.0, 0.0)
NOT_OPEN: dict[str, Any] = {name: getattr(_BLANK, name) for name in _FIELDS[_FIELDS.index("due") :]}


def psp_of(call_id: str) -> str:
    return call_id.rpartition("-")[0]
