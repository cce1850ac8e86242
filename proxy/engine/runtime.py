"""What every part of the engine shares: settings, the store, time, chance and the event sink."""

import asyncio
import os
import socket
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from math import inf
from random import Random

from proxy.decide.lifecycle import Claim
from proxy.engine.watch import Watch
from proxy.model import Emit, Notice
from proxy.settings import Settings
from proxy.store.clean_marker import CleanMarker
from proxy.store.interface import VERSION_SIZE, Commit, Conflict, Put, Row, Store, StoreDown

Job = Callable[[], Awaitable[object]]

# Two readings of the store's clock differ by the network's jitter. Less than this is not drift.
_CLOCK_TOLERANCE = 0.02
# More than this is a host whose clock is wrong: ours, met when the store first answers, or a new primary's.
CLOCK_STEP = 0.5


@dataclass(frozen=True, slots=True)
class Sources:
    """Time, chance and the host. A simulation supplies its own."""

    monotonic: Callable[[], float] = time.monotonic
    wall: Callable[[], float] = time.time
    entropy: Callable[[int], bytes] = os.urandom
    rng: Random = field(default_factory=Random)
    host: str = field(default_factory=socket.gethostname)
    marker: CleanMarker | None = None


class Runtime:
    def __init__(self, settings: Settings, store: Store, emit: Emit, sources: Sources) -> None:
        self.settings, self.store, self.emit = settings, store, emit
        self.entropy, self.rng = sources.entropy, sources.rng
        self.replica = self.token()
        self.closing_at = inf  # A shutdown that has begun cuts calls off then.
        self.host, self.marker = sources.host, sources.marker
        self.steady_since = inf  # The store's clock may have stepped at any time before this.
        self.monotonic = sources.monotonic
        self.offset = sources.wall() - sources.monotonic()
        self.watch = Watch(self.now)
        self.attempting = asyncio.Event()  # An attempt is open, or a symptom is posted.

    def now(self) -> float:
        """The store's time, so that leases mean the same on replicas whose own clocks disagree."""
        return self.monotonic() + self.offset

    async def set_clock(self) -> None:
        before = self.monotonic()
        store_time = await self.store.now()
        after = self.monotonic()
        # The store read its clock between our two readings, so only an offset outside these is wrong.
        low, high = store_time - after, store_time - before
        if not low - _CLOCK_TOLERANCE <= self.offset <= high + _CLOCK_TOLERANCE:
            offset = min(max(self.offset, low), high)
            stepped, self.offset = abs(offset - self.offset) > CLOCK_STEP, offset
            if stepped and self.steady_since < inf:
                # Within a lease, every other replica has seen the step too or has lost its records.
                self.steady_since = self.now() + self.settings.lease
        if self.steady_since == inf:
            self.steady_since = self.now()

    def claim(self, run: str, now: float) -> Claim:
        return Claim(run, now, self.settings.lease, self.steady_since)

    def version(self) -> bytes:
        """Unique, which is all that a version need be, and cheaper than the system's entropy."""
        return self.rng.getrandbits(8 * VERSION_SIZE).to_bytes(VERSION_SIZE)

    async def update(self, space: str, key: str, change: Callable[[Row | None], Put]) -> None:
        """Rewrite one row durably. `change` is asked again whenever another replica gets there first."""
        rows: Conflict | None = {key: (await self.store.get(space, [key]))[0]}
        while rows:
            row = rows[key]
            commit = Commit(self.version(), {key: row and row.version}, [change(row)], durable=True)
            rows = await self.store.commit(space, commit)

    def token(self) -> str:
        return self.version().hex()

    @property
    def draining(self) -> bool:
        return self.closing_at != inf

    async def attempt(self, job: Job) -> None:
        """Run one round of background work. No failure of one round may end the rounds that follow."""
        try:
            await job()
        except StoreDown:
            pass  # The store reports its own outages.
        except Exception as error:
            self.report_bug(error)

    async def repeat(self, job: Job, every: float, when: Job | None = None) -> None:
        """With `when`, each round first waits for that."""
        while True:
            if when:
                await when()
            await self.attempt(job)
            await asyncio.sleep(every * self.rng.uniform(0.9, 1.1))

    def report_bug(self, error: Exception) -> None:
        """Says where, and leaves out the message, which could quote a body."""
        frames, trace = [], error.__traceback__
        while trace:
            frames.append(f"{trace.tb_frame.f_globals.get('__name__')}:{trace.tb_lineno}")
            trace = trace.tb_next
        self.emit(Notice("InternalError", "error", {"error": type(error).__name__, "at": " > ".join(frames)}))
