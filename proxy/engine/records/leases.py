"""This replica's leases on running records, and the endings that it has yet to store."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from proxy.decide import lifecycle
from proxy.decide.record import Record
from proxy.engine.records.keyring import Unreadable
from proxy.engine.records.repository import Repository, Stored
from proxy.engine.runtime import Runtime
from proxy.model import CallState
from proxy.store.interface import Conflict, Put, StoreDown

# A holder sends for only this share of its lease, which allows for its clock being a little off.
_SURE_SHARE = 0.9
# These take about a kilobyte each. No promise rests on them: without its ending, a call stays in doubt.
_MOST_UNSTORED = 50_000
_BATCH = 500


@dataclass(slots=True, eq=False)
class Lease:
    stored: Stored
    durable: bool
    sure_until: float  # Until then, on the monotonic clock, no other run is due to take the record.
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class _Unstored(NamedTuple):
    ended: Record
    announce: bool
    over: bytes | None  # It also replaces this version, so that a write which is still on its way fails.


class Leases:
    def __init__(
        self, runtime: Runtime, repository: Repository, vouched: Callable[[Record], Awaitable[Record]]
    ) -> None:
        self._runtime, self._repository, self._vouched = runtime, repository, vouched
        self._held: dict[Lease, None] = {}
        self.unstored: dict[str, _Unstored] = {}  # Each run has at most one.

    async def take(
        self,
        record: Record,
        over: Stored | None,
        *,
        durable: bool,
        expect: Mapping[str, bytes | None] = {},
        put: Sequence[Put] = (),
    ) -> Lease | Conflict:
        """Store a running record. Nothing may be sent for it unless this returns a Lease."""
        sure_until = self._sure_until()
        try:
            stored = await self._repository.write(record, over, durable=durable, expect=expect, put=put)
        except BaseException:
            # The write may land all the same, and would then look like a send whose outcome is unknown.
            undone = over.record if over else lifecycle.never_sent(record)
            self.store_later(record.owner, undone, over=over.version if over else None)
            raise
        if not isinstance(stored, Stored):
            return stored
        self._held[lease := Lease(stored, durable, sure_until)] = None
        return lease

    def _sure_until(self) -> float:
        return self._runtime.monotonic() + self._runtime.settings.lease * _SURE_SHARE

    async def renew(self, lease: Lease) -> bool:
        async with lease.lock:
            if lease not in self._held:
                return False
            sure_until, due = self._sure_until(), self._runtime.now() + self._runtime.settings.lease
            renewed = lifecycle.renewed(lease.stored.record, due)
            with suppress(StoreDown):
                if await self._write(lease, renewed, announce=False, durable=lease.durable):
                    lease.sure_until = sure_until
                    return True
                self.drop(lease)
            return False

    async def wait_for_work(self) -> None:
        """The watch alone would not do, since a stall or a step of the clock can end it early."""
        if not (self._held or self.unstored):
            await self._runtime.watch.wait()

    async def renew_all(self) -> None:
        ageing = self._runtime.monotonic() + self._runtime.settings.lease * 0.6
        await asyncio.gather(*(self.renew(lease) for lease in list(self._held) if lease.sure_until < ageing))

    async def end(self, lease: Lease, ended: Record, *, announce: bool) -> bool:
        """False if the store did not confirm, or another run has taken the record."""
        await self.finish_renewing(lease)
        durable = ended.state is CallState.DEFERRED
        with suppress(StoreDown, Unreadable):
            return await self._write(lease, ended, announce=announce, durable=durable)
        return False

    async def finish_renewing(self, lease: Lease) -> None:
        """After this, its ending goes to the store with no wait."""
        self.drop(lease)
        if lease.lock.locked():
            async with lease.lock:
                pass

    def drop(self, lease: Lease) -> None:
        """Stop renewing, so that the worker takes over once the lease ends."""
        self._held.pop(lease, None)

    async def _write(self, lease: Lease, record: Record, *, announce: bool, durable: bool) -> bool:
        over = lease.stored
        while True:
            written = await self._repository.write(record, over, announce=announce, durable=durable)
            if isinstance(written, Stored):
                lease.stored = written
                return True
            current, run = Stored.of(record.id, written[record.id]), lease.stored.record.owner
            if not current or (current.record.state, current.record.owner) != (CallState.RUNNING, run):
                lease.sure_until = 0.0
                return False
            # A renewal of ours went through although its reply was lost, or a roll call listed the record.
            over = current

    def store_later(
        self, run: str, ended: Record, *, announce: bool = False, over: bytes | None = None
    ) -> None:
        if run in self.unstored or len(self.unstored) < _MOST_UNSTORED:
            self.unstored[run] = _Unstored(ended, announce, over)
            self._runtime.watch.keep(ended.psp)

    async def store_endings(self) -> None:
        ready = (run for run, it in self.unstored.items() if self._repository.is_up(it.ended.psp))
        await asyncio.gather(*map(self.store_ending, list(islice(ready, _BATCH))))

    async def store_ending(self, run: str) -> None:
        if (pending := self.unstored.get(run)) is None:
            return
        with suppress(StoreDown):
            with suppress(Unreadable):
                if not await self._store(run, pending):
                    return
            if self.unstored.get(run) is pending:
                del self.unstored[run]

    async def _store(self, run: str, pending: _Unstored) -> bool:
        """False if it must be tried again."""
        stored = await self._repository.read(pending.ended.id)
        found, untouched = stored.record if stored else None, stored and stored.version == pending.over
        record = pending.ended if untouched else lifecycle.on_late_end(found, pending.ended, run)
        if record is None:
            return not (found and lifecycle.clears_its_share(found, pending.ended, run))
        # Since the run ended, its key may have paid without a record.
        record = await self._vouched(record)
        if self.unstored.get(run) is not pending:
            return False
        # Whoever was told of another run's record has yet to hear how it ended.
        awaited = found is not None and not untouched and found.owner != run
        over = record.state is CallState.DONE or (
            record.state is CallState.DEAD and not (awaited and record.doubt)
        )
        announce = over and (pending.announce or awaited)
        return isinstance(await self._repository.write(record, stored, announce=announce), Stored)
