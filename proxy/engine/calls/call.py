"""One run of a call: the caller's own, or a later one by the worker."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from typing import Any

from proxy.decide import cards
from proxy.decide.deadlines import NEVER, Deadlines
from proxy.decide.history import History
from proxy.decide.identity import read_text
from proxy.decide.record import Record
from proxy.decide.routing import ResolvedRoute
from proxy.decide.view import View
from proxy.engine.records.leases import Lease
from proxy.engine.runtime import Runtime
from proxy.engine.traffic.outgoing import Outgoing
from proxy.model import Reply, Request, Step
from proxy.syntax.expression import as_text

# This says whether the caller has hung up.
Caller = Callable[[], bool]
# A waiting call notices a hang-up or a shutdown this soon. Each send checks again for itself.
_NAP = 0.25


@dataclass(slots=True)
class Call:
    runtime: Runtime
    id: str
    plan: ResolvedRoute
    method: str
    scope: str
    write: bool
    request: Request | None  # The worker may only be able to ask about it.
    started: float
    deadlines: Deadlines
    history: History = field(default_factory=History)
    offset: float = field(init=False)
    gone: Caller = lambda: False
    account: str = ""  # This is a keyed hash.
    reference: str | None = None
    whole_reference: str | None = field(default=None, repr=False)  # It may be a card's number.
    amount: str | None = None
    currency: str | None = None
    psp_id: str | None = None
    not_deferred: str | None = None
    record: Record | None = None  # The run began with this record. The store has it only under a `lease`.
    lease: Lease | None = None
    unconfirmed_since: float = inf  # It tried to store its record then, and the store may have taken it.
    written: int = 0  # These attempts have gone out. `history` counts each only once it has ended.
    late: "asyncio.Future[Reply | None] | None" = None  # An attempt timed out, and is still listened to.
    replied: View | None = None  # This is the PSP's last reply to a send.

    def __post_init__(self) -> None:
        # The call's clock is the store's as it was at first, so that it never steps under a run.
        self.offset = self.runtime.offset

    def now(self) -> float:
        return self.runtime.monotonic() + self.offset

    def is_leased(self) -> bool:
        """No other run is due to take its record, if it has one."""
        return self.lease is None or self.runtime.monotonic() < self.lease.sure_until

    def describe(self, request: View) -> None:
        route, psp = self.plan.route, self.plan.psp
        self.whole_reference = read_text(route.reference or psp.reference, request)
        self.reference = cards.label(self.whole_reference)
        self.amount = cards.label(read_text(route.amount or psp.amount, request))
        self.currency = cards.label(read_text(route.currency or psp.currency, request))

    def note_psp_id(self, reply: Reply | None) -> None:
        if reply and self.write and (path := self.plan.route.psp_id or self.plan.psp.psp_id):
            view = self.replied if self.replied and self.replied.message is reply else View(reply)
            self.psp_id = cards.label(as_text(path({"reply": view}))) or self.psp_id

    def set_clock(self) -> None:
        """A call that has waited for the store takes the store's time before it records any."""
        if step := self.runtime.offset - self.offset:
            self.offset, self.started = self.runtime.offset, self.started + step
            self.deadlines = self.deadlines.shifted(step)

    def stop_listening(self) -> None:
        if self.late:
            self.late.cancel()
            self.late = None
            self.history.attempt_open_until(self.now())

    def must_yield(self) -> bool:
        """Whether to stop waiting, because nobody listens or another replica can carry on."""
        hands_over = self.deadlines.background or self.deadlines.defer_by > NEVER
        return self.gone() or (hands_over and self.runtime.draining)

    async def wait(self, seconds: float, wake: "asyncio.Future[Any] | None" = None) -> bool:
        """Sleep for so long, or until `wake` is done. False if the call must yield instead."""
        until = self.now() + seconds
        while not self.must_yield():
            left = until - self.now()
            if left <= 0 or (wake and wake.done()):
                return True
            # Timers round to a millisecond, and one that rounds to zero would spin.
            nap = min(max(left, 0.001), _NAP)
            await (asyncio.wait([wake], timeout=nap) if wake else asyncio.sleep(nap))
        return False

    def note_wait(self, since: float, cause: str, why: str = "") -> None:
        self.history.steps.append(Step(since, "wait", self.now() - since, code=cause, why=why))

    def outgoing(self, request: Request, start_by: float, may_send: Callable[[], bool]) -> Outgoing:
        now, deadlines, history = self.now(), self.deadlines, self.history
        return Outgoing(
            self.plan,
            request,
            self.scope,
            start_by - now,
            deadlines.answer_by - now,
            self.wait,
            self.gone,
            may_send,
            history.steps,
            age=now - self.started,
            attempts=history.attempts,
            in_doubt=history.doubt is not None,
            background=deadlines.background,
            deferrable=deadlines.defer_by > now,
            could_strand=self.plan.could_strand(
                deduplicated=deadlines.deduplicated_until > NEVER, can_ask=deadlines.ask_by > NEVER
            ),
        )
