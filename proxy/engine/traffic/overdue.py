"""Resends a deduplicated write whose reply is overdue, while the first send is still awaited.

A request that hangs would otherwise use up the caller's whole deadline. The PSP answers the copy with the
payment's result, or says that the first is still in progress.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace

from proxy.engine.runtime import Runtime
from proxy.engine.traffic.kinds import Kind
from proxy.engine.traffic.outgoing import Attempt, HeldBack, Outgoing
from proxy.engine.traffic.retry_budget import Budget
from proxy.model import FINAL_OUTCOMES, Outcome, Step, Verdict

_SOONEST, _WITH_NO_HISTORY = 1.5, 4.0
_TIMES_THE_USUAL, _TIMES_THE_SLOWEST = 3.0, 2.0
_MOST_COPIES = 4
_LOOK_AGAIN = 0.25

Exchange = Callable[[Outgoing], Awaitable[Attempt | HeldBack]]


class Overdue:
    def __init__(
        self, outgoing: Outgoing, kind: Kind, budget: Budget, runtime: Runtime, exchange: Exchange
    ) -> None:
        self._outgoing, self._kind, self._budget = outgoing, kind, budget
        self._runtime, self._exchange = runtime, exchange
        self._copies: list[asyncio.Task[None]] = []
        self._sent, self._sent_at = 0, runtime.monotonic()
        self._counted_at: float | None = None  # The send of that moment has been counted as a failure.
        self._result: Attempt | None = None

    @property
    def _after(self) -> float:
        """It follows the latest replies, since the PSP may have slowed down after this request left."""
        kind, usual = self._kind, self._kind.reply_seconds
        after = _WITH_NO_HISTORY if usual is None else max(_SOONEST, usual * _TIMES_THE_USUAL)
        # If replies were slow just before, and none has passed it, a copy would only lengthen a queue.
        queued = 0 <= self._sent_at - kind.last_good_start < kind.slow_seconds * _TIMES_THE_USUAL
        return max(after, kind.slow_seconds * _TIMES_THE_SLOWEST) if queued else after

    async def watch(self, first: Awaitable[Attempt | HeldBack]) -> Attempt | HeldBack:
        self._look_in(_SOONEST)
        try:
            async with asyncio.timeout(None) as self._waiting:
                sent = await first
        except TimeoutError:
            if self._result is None:
                raise
            sent = self._result
        finally:
            self._timer.cancel()
            for copy in self._copies:
                copy.cancel()
        return self._with_copies(self._result or sent) if self._sent else sent

    def _with_copies(self, sent: Attempt | HeldBack) -> Attempt:
        """A copy may have paid, so short of the payment's result, nothing that the first met is definite."""
        if isinstance(sent, HeldBack):
            return Attempt(
                Verdict(Outcome.AMBIGUOUS, "timeout", doubt=True, retry=True), 0.0, copies=self._sent - 1
            )
        if sent.verdict.outcome not in FINAL_OUTCOMES:
            sent.verdict.doubt = True
        return sent._replace(copies=self._sent)

    def _look_in(self, seconds: float) -> None:
        self._timer = asyncio.get_running_loop().call_later(seconds, self._look)

    def _look(self) -> None:
        if len(self._copies) >= _MOST_COPIES or not self._outgoing.may_resend():
            return
        is_overdue = self._runtime.monotonic() - self._sent_at + _LOOK_AGAIN > self._after
        if is_overdue and self._counted_at != self._sent_at:
            self._counted_at = self._sent_at
            self._kind.savings.note_failure()
        if is_overdue and self._budget.affords_copy(self._kind, self._sent_at, self._runtime.monotonic()):
            self._sent_at = self._runtime.monotonic()
            self._copies.append(asyncio.create_task(self._runtime.attempt(self._send_copy)))
            self._look_in(_SOONEST)
        else:
            self._look_in(_LOOK_AGAIN)

    async def _send_copy(self) -> None:
        first, passed = self._outgoing, self._runtime.monotonic() - self._outgoing.made_at

        def may_send() -> bool:
            # The call must know of this send even if its first never leaves.
            if allowed := first.may_resend() and first.may_send():
                self._sent += 1
                first.steps.append(Step(self._runtime.now(), "wait", code="overdue", why="a copy was sent"))
            return allowed

        copy = replace(first, may_send=may_send, steps=[], attempts=1, in_doubt=True, copy=True, linger=0.0)
        copy.start_within, copy.end_within = first.start_within - passed, first.end_within - passed
        copy.age += passed
        sent = await self._exchange(copy)
        if isinstance(sent, HeldBack) or self._result:
            return
        if sent.verdict.outcome in FINAL_OUTCOMES:
            self._result = sent
            self._waiting.reschedule(0)
        elif not sent.verdict.retry or sent.verdict.code == "in_progress":
            self._timer.cancel()
