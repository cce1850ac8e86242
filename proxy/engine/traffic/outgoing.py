"""What a call hands over to have one request sent, and what it gets back."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from proxy.decide.routing import ResolvedRoute
from proxy.decide.view import View
from proxy.engine.runtime import Runtime
from proxy.model import Reply, Request, Step, Verdict


@dataclass(slots=True)
class Outgoing:
    """One attempt or status query. Its times are seconds from now, since a call keeps a clock of its own."""

    plan: ResolvedRoute
    request: Request
    scope: str
    start_within: float
    end_within: float
    wait: Callable[
        [float, "asyncio.Future[Any] | None"], Awaitable[bool]
    ]  # It is False if the call must stop.
    gone: Callable[[], bool]  # The caller has hung up.
    may_send: Callable[[], bool]  # The sender asks this last, with no await before it writes.
    steps: list[Step]  # Each wait is added to this history of the call.
    write: bool = False
    query: bool = False
    age: float = 0.0  # The call began this long ago.
    attempts: int = 0  # The call has made this many attempts in this run.
    in_doubt: bool = False
    background: bool = False  # The worker runs it, and no caller waits.
    deferrable: bool = False
    could_strand: bool = False  # After a 5xx it could never safely be sent again.
    linger: float = 0.0  # The reply is still listened for this long after its timeout.
    may_resend: Callable[[], bool] = lambda: False  # The PSP would now deduplicate a second copy of it.
    copy: bool = False  # It is such a copy.
    made_at: float = 0.0  # The client sets this, on the monotonic clock.

    @property
    def began(self) -> float:
        return self.made_at - self.age

    @property
    def is_risky_probe(self) -> bool:
        """If it failed as a probe, its payment would be left to a person."""
        return self.write and self.could_strand and not self.in_doubt

    def note_wait(self, runtime: Runtime, since: float, cause: str) -> None:
        seconds = runtime.monotonic() - since
        self.steps.append(Step(runtime.now() - seconds, "wait", seconds, code=cause))


class Attempt(NamedTuple):
    """The PSP was tried, though it may not have been reached."""

    verdict: Verdict
    seconds: float
    reply: View | None = None
    late: "asyncio.Future[Reply | None] | None" = None
    copies: int = 0  # Further sends, made while the reply was overdue.


class HeldBack(NamedTuple):
    """Nothing was sent. With no verdict, something changed while it waited, and the call decides again."""

    verdict: Verdict | None
