"""Takes up one PSP's stored calls: deferred ones, unknown ones, and those of replicas that died."""

import asyncio
from collections.abc import Iterator
from typing import NamedTuple

from proxy.decide.record import Record
from proxy.engine.calls.call import Call
from proxy.engine.calls.handler import Handler
from proxy.engine.records.keyring import Unreadable
from proxy.engine.records.repository import Repository, Stored
from proxy.engine.records.services import DUE, QUEUE, index_of
from proxy.engine.runtime import Runtime
from proxy.engine.traffic.psp_client import PspClient
from proxy.store.interface import Commit, Score

_IDLE_SECONDS = 0.4
# Runs at once: an eighth of the default pool, which leaves the rest to live calls.
_MOST_RUNNING = 64
# Only so many make a status query, or they could fill a slow PSP's queue and leave more calls unknown.
_MOST_ASKING = 4
_BATCH = 16
# Every replica scans the same head of the index. Each picks at random from this many, to seldom collide.
_CANDIDATES = 4 * _BATCH
_PROBE_CANDIDATES = 4
# A record that this replica cannot open is left to others for this long.
_SET_ASIDE_SECONDS = 60.0


class _Entry(NamedTuple):
    call_id: str
    kind: str
    index_name: str


class Worker:
    def __init__(self, runtime: Runtime, repository: Repository, calls: Handler, client: PspClient) -> None:
        self._runtime, self._repository = runtime, repository
        self._calls, self._client = calls, client
        self.running: set[asyncio.Task[None]] = set()
        self._asking: set[asyncio.Task[None]] = set()
        self._started = 0
        self._passed_over = 0  # Deferred calls that are held back must not hide those behind them.

    async def run(self) -> None:
        runtime = self._runtime
        while not runtime.draining:
            await runtime.watch.wait(self._client.name)
            before = self._started
            if runtime.settings.worker and self._repository.is_up(self._client.name):
                await runtime.attempt(self._start_batch)
            if self._started > before and not self._client.gate.is_closed:
                await asyncio.sleep(_IDLE_SECONDS)
            elif self.running and not self._room():
                await asyncio.wait(self.running, return_when=asyncio.FIRST_COMPLETED)
            elif self._started == before and len(self._asking) >= _MOST_ASKING:
                await asyncio.wait(self._asking, timeout=_IDLE_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            elif self._started == before:
                await asyncio.sleep(_IDLE_SECONDS * runtime.rng.uniform(0.5, 1.5))

    async def _start_batch(self) -> None:
        gate = self._client.gate
        overdue = iter(await self._due(DUE))
        for _ in range(min(self._room(), _MOST_ASKING - len(self._asking))):
            if not await self._start_next(overdue):
                break
        due, started = await self._due(QUEUE, self._passed_over), self._started
        # While the breaker holds them back, deferred calls stay where they are and spend nothing.
        if gate.is_closed:
            await self._drain(due)
        elif not gate.breaker.forced and self._room():
            await self._start_next(iter(due[:_PROBE_CANDIDATES]))
        if len(due) < _CANDIDATES or not gate.breaker.held():
            self._passed_over = 0
        elif self._started == started:
            self._passed_over += _CANDIDATES

    def _room(self) -> int:
        most = min(_MOST_RUNNING, max(1, self._client.router.psp.connections // 2))
        return max(0, min(_BATCH, most - len(self.running)))

    async def _due(self, kind: str, offset: int = 0) -> list[_Entry]:
        runtime, psp = self._runtime, self._client.name
        entries = [
            _Entry(call_id, kind, index)
            for index in self._repository.services.indexes(psp, kind)
            for call_id, _ in await runtime.store.scan(
                psp, index, high=runtime.now(), offset=offset, limit=_CANDIDATES
            )
        ]
        if entries:
            runtime.watch.keep(psp)
            if self._client.gate.fleet.is_stale:
                await self._client.gate.fleet.catch_up()
        runtime.rng.shuffle(entries)
        return entries

    async def _drain(self, due: list[_Entry]) -> None:
        gate, candidates = self._client.gate, iter(due)
        turns = gate.turns_for_backlog(min(len(due), self._room()))
        try:
            for turn in turns:
                await asyncio.wait([turn], timeout=self._runtime.settings.lease)
                if not (turn.done() and gate.is_closed and await self._start_next(candidates)):
                    return
        finally:
            for turn in turns:
                turn.cancel()

    async def _start_next(self, candidates: Iterator[_Entry]) -> bool:
        for entry in candidates:
            if self._runtime.draining:
                break
            try:
                if await self._start(entry):
                    self._started += 1
                    return True
            except Unreadable as error:
                self._repository.report_unreadable(entry.call_id, error)
                await self._set_aside(entry)
        return False

    async def _set_aside(self, entry: _Entry) -> None:
        [row] = await self._runtime.store.get(self._client.name, [entry.call_id])
        if row:
            await self._reschedule(entry, row.version, self._runtime.now() + _SET_ASIDE_SECONDS)

    async def _reschedule(self, entry: _Entry, version: bytes | None, due: float | None) -> None:
        score = Score(entry.index_name, entry.call_id, due)
        await self._runtime.store.commit(
            self._client.name, Commit(self._runtime.version(), {entry.call_id: version}, scores=[score])
        )

    async def _start(self, entry: _Entry) -> bool:
        call_id, kind, index = entry
        stored, now = await self._repository.read(call_id), self._runtime.now()
        # A release that knows no services leaves this entry behind when it writes over the record.
        if stored is None or index_of(stored.record.service, kind) != index:
            await self._reschedule(entry, stored.version if stored else None, None)
            return False
        # Another worker may have got there since the scan.
        if self._repository.indexes(stored.record).get(index, now + 1) > now:
            return False
        if kind == QUEUE and not self._fit_to_send(stored.record):
            return False
        if self._runtime.draining or (call := await self._take_over(stored)) is None:
            return False
        task = asyncio.create_task(self._runtime.attempt(lambda: self._calls.resume(self._client, call)))
        self.running.add(task)
        task.add_done_callback(self.running.discard)
        if kind == DUE and call.deadlines.ask_by > call.now():
            self._asking.add(task)
            task.add_done_callback(self._asking.discard)
        return True

    async def _take_over(self, stored: Stored) -> Call | None:
        """It counts as running, since a shutdown that left its lease behind would leave the call in doubt."""
        task = asyncio.current_task()
        assert task is not None
        self.running.add(task)
        try:
            return await self._calls.take_over(self._client, stored)
        finally:
            self.running.discard(task)

    def _fit_to_send(self, record: Record) -> bool:
        gate, plan = self._client.gate, self._client.router.plan(record.route)
        strands = plan.could_strand(deduplicated=bool(record.deduplicated_until), can_ask=record.can_ask)
        return gate.would_let_through(record.lane, plan, could_strand=strands and not record.doubt)
