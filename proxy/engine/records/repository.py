"""Reads and writes records. Each write names the version that it replaces, which fences a stalled run."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from math import inf
from typing import NamedTuple

from proxy.decide.record import Record, psp_of
from proxy.engine.records import codec
from proxy.engine.records.key_rules import KeyRules
from proxy.engine.records.keyring import Keyring, Unreadable
from proxy.engine.records.names import Names
from proxy.engine.records.outbox import event_row
from proxy.engine.records.services import DUE, QUEUE, Services, index_of
from proxy.engine.runtime import Runtime
from proxy.model import CallState, Notice
from proxy.store.continuity import Continuity
from proxy.store.interface import Commit, Conflict, Put, Row, Score, StoreDown


class Stored(NamedTuple):
    record: Record
    version: bytes

    @classmethod
    def of(cls, call_id: str, row: Row | None) -> "Stored | None":
        return cls(codec.decode(call_id, row.value), row.version) if row else None


class Repository:
    def __init__(self, runtime: Runtime, keyring: Keyring) -> None:
        self._runtime, self._store, self.keyring = runtime, runtime.store, keyring
        self.continuity = Continuity(runtime.store, runtime.emit, runtime.now, runtime.version)
        self.key_rules, self.names = KeyRules(runtime), Names(runtime, keyring)
        self.services = Services(runtime)
        self.silent_since = inf  # The oldest write that the store has not answered began then.

    def is_up(self, psp: str, *, durable: bool = False) -> bool:
        return self.keyring.agreed and self.key_rules.agreed and self._store.up(psp, durable=durable)

    async def read(self, call_id: str) -> Stored | None:
        [row] = await self._store.get(psp_of(call_id), [call_id])
        return Stored.of(call_id, row)

    async def read_many(self, ids: Sequence[str]) -> list[Stored]:
        """In order. One that cannot be read is left to the worker to report, and does not hide the rest."""
        found = {}
        for psp in dict.fromkeys(map(psp_of, ids)):
            own = [call_id for call_id in ids if psp_of(call_id) == psp]
            for call_id, row in zip(own, await self._store.get(psp, own), strict=True):
                with suppress(Unreadable):
                    found[call_id] = Stored.of(call_id, row)
        return [stored for it in dict.fromkeys(ids) if (stored := found.get(it))]

    def report_unreadable(self, call_id: str, error: Unreadable) -> None:
        self._runtime.emit(Notice("RecordUnreadable", "error", {"call": call_id, "reason": str(error)}))

    def unseal(self, record: Record) -> Record:
        return codec.unseal(record, self.keyring)

    async def write(
        self,
        record: Record,
        over: Stored | None,
        *,
        announce: bool = False,
        durable: bool = False,
        expect: Mapping[str, bytes | None] = {},
        put: Sequence[Put] = (),
    ) -> Stored | Conflict:
        """Replace a record, moving its index entries with it. `announce` adds a late result's event."""
        if not (self.keyring.agreed and self.key_rules.agreed):
            raise StoreDown("this replica is not known to name payments as the fleet does")
        version, psp = self._runtime.version(), record.psp
        before, after = self.indexes(over.record) if over else {}, self.indexes(record)
        scores = [Score(name, record.id, score) for name, score in after.items()]
        scores += [Score(name, record.id, None) for name in before if name not in after]
        puts = [Put(record.id, codec.encode(record, self.keyring), self._lifetime(record)), *put]
        if announce and (outbox := await self.services.outbox_for(psp, record.service)):
            event, due = event_row(
                record, version.hex(), outbox, record.service or self._runtime.settings.service
            )
            puts.append(event)
            scores.append(due)
        names = self.names.entries(record, over.record if over else None)
        commit = Commit(
            version, {record.id: over and over.version, **expect}, puts, (), scores, durable, names
        )
        self._runtime.watch.keep(psp, record.due)
        self.silent_since = min(self.silent_since, self._runtime.monotonic())
        conflict = await self.continuity.commit(psp, commit)
        self.silent_since = inf
        return conflict or Stored(record, version)

    async def confirm(self, stored: Stored) -> Conflict | None:
        """Make sure that a record which another call wrote will outlast a failover."""
        record, mark = stored.record, Put("confirmed", b"", 1.0)
        commit = Commit(self._runtime.version(), {record.id: stored.version}, [mark], durable=True)
        return await self._store.commit(record.psp, commit)

    def indexes(self, record: Record) -> dict[str, float]:
        state, due = record.state, record.due or 0.0
        if state is CallState.DONE:
            return {}
        indexes: dict[str, float] = {}
        if state is CallState.DEFERRED:
            indexes[index_of(record.service, QUEUE)] = due
            indexes[index_of(record.service, DUE)] = record.deferred_until or due
        elif state is not CallState.DEAD:
            indexes[index_of(record.service, DUE)] = due
        # Operators' lists are by age. A call stays on its list while the worker runs it.
        if listed := state if state is not CallState.RUNNING else record.listed_as:
            indexes[listed.value] = record.created
            indexes |= dict.fromkeys(self.names.indexes(record), record.created)
        return indexes

    def _lifetime(self, record: Record) -> float | None:
        """Only a finished call expires."""
        if record.state is not CallState.DONE or not (psp := self._runtime.settings.psps.get(record.psp)):
            return None
        return max(psp.keep, (record.deduplicated_until or 0.0) - record.updated)
