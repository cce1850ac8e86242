"""The shared store, and each replica's way to it: the real guard, over a link that delays and drops."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass

from proxy.model import CallState
from proxy.store.backend import Unclear
from proxy.store.guard import GuardedStore
from proxy.store.interface import StoreDown
from tests.simulation import inside
from tests.simulation.config import LEASE, PSP
from tests.simulation.loop import settle
from tests.support.memory_store import MemoryStore

_TIMEOUT = 0.5
_FAULTS = ("slow", "slow reply", "request lost", "reply lost", "reply lost", "lands late")
# Heartbeats and polls far outnumber the requests about a payment, so each meets fewer faults.
_BACKGROUND_SHARE = 0.15


@dataclass(eq=False)
class Write:
    """A record as a replica sent it to the store."""

    id: str
    record: inside.Record
    event: dict | None
    replica: object
    call: object  # None when it was written in the background.
    as_of: float
    applied: float | None = None
    replaced: bool = False  # The store still had an earlier record under this id.
    lost: bool = False  # A failover undid it.


def is_record(key):
    return key.startswith(PSP)


def at_once(operation):
    """The result of a MemoryStore method, none of which waits."""
    try:
        operation.send(None)
    except StopIteration as stop:
        return stop.value
    raise AssertionError("the memory store waited")


def _actor():
    task = asyncio.current_task()
    return task.call or task


def as_of(now):
    """When the running task last did anything but wait for the store. What it says now was decided since."""
    actor = _actor()
    return actor.turned_to_store if actor.left_store == now else now


class Primary(MemoryStore):
    """It copies each space's commits to a standby in order, and a failover keeps those that got there."""

    def __init__(self, world):
        super().__init__(lambda: world.clock.unix() + self.clock_error)
        self.world, self.clock_error = world, 0.0
        self._unconfirmed = defaultdict(list)

    def apply(self, space, commit, writes, confirmed):
        keys = [*(put.key for put in commit.put), *commit.delete]
        rows = {(space, key): self.rows.get((space, key)) for key in keys}
        scores = [(name, key, self.indexes[space, name].scores.get(key)) for name, key, _ in commit.scores]
        for write in writes:
            write.replaced = self._row(space, write.id) is not None
        if conflict := at_once(self.commit(space, commit)):
            return conflict
        writes = [it for it in writes if self.rows.get((space, it.id)) is not rows[space, it.id]]
        if commit.durable and confirmed:
            self._unconfirmed[space].clear()
        else:
            self._unconfirmed[space].append((self.world.clock.now, rows, scores, writes))
        for write in writes:
            self.world.note_write(write)
        return None

    def lose_writes_since(self, moment):
        for space, commits in self._unconfirmed.items():
            while commits and commits[-1][0] >= moment:
                _, rows, scores, writes = commits.pop()
                for key, row in rows.items():
                    self.rows.pop(key, None)
                    if row:
                        self.rows[key] = row
                for name, key, score in scores:
                    self.indexes[space, name].place(key, score)
                for write in writes:
                    self.world.note_loss(write)
        self._unconfirmed.clear()


def connect(replica):
    return GuardedStore(_Link(replica), replica.emit)


class _Link:
    """A background request that meets no fault takes no time, which keeps an idle replica cheap."""

    def __init__(self, replica):
        self.replica, self.world, self.primary = replica, replica.world, replica.world.primary

    def now(self, space):
        return self._request(self.replica.starting, self.primary.now)

    def get(self, space, keys):
        return self._request(is_record(keys[0]), self.primary.get, space, keys)

    def scan(self, space, index, low, high, offset, limit):
        bounds = {"low": low, "high": high, "offset": offset, "limit": limit}
        return self._request(False, self.primary.scan, space, index, **bounds)

    def count(self, space, index):
        return self._request(False, self.primary.count, space, index)

    def commit(self, space, commit):
        world, replica, writes = self.world, self.replica, []
        for key, value, _ in commit.put:
            if is_record(key):
                call, record = asyncio.current_task().call, inside.read_record(key, value)
                event = inside.read_event(commit)
                writes.append(Write(key, record, event, replica, call, as_of(world.clock.now)))
                world.before_write()
                if call:
                    call.id = key  # Its replica may die before it has logged the call.
                if call and not call.gone() and record.state is CallState.DEFERRED:
                    call.deferring = True
        return self._travel(bool(writes), lambda heard: self.primary.apply(space, commit, writes, heard))

    async def close(self):
        pass

    def _request(self, foreground, method, *args, **options):
        return self._travel(foreground, lambda _: at_once(method(*args, **options)))

    async def _travel(self, foreground, apply):
        world, replica, task = self.world, self.replica, asyncio.current_task()
        share = 1.0 if foreground or task.call else _BACKGROUND_SHARE
        replica.tempt_fate(share)
        fault = world.rng.choice(_FAULTS) if world.happens(world.odds.store_fault * share) else None
        if world.store_faults and task.call:
            fault = world.store_faults.pop(0)
        if replica.cut_off:
            fault = "request lost"
        if not (fault or replica.loop.frozen or (share == 1.0 and not world.calm)):
            return apply(True)
        actor = _actor()
        actor.turned_to_store = as_of(world.clock.now)
        try:
            return await self._cross(fault, apply)
        finally:
            actor.left_store = world.clock.now

    async def _cross(self, fault, apply):
        world, replica, rng = self.world, self.replica, self.world.rng
        if replica.loop.frozen and rng.random() < 0.5:
            await asyncio.sleep(0)  # It stopped before the request had left.
        there = rng.uniform(0.0005, _TIMEOUT if fault == "slow" else 0.005)
        reply, later = replica.loop.create_future(), world.loop.call_later
        if fault in (None, "slow"):
            later(there, lambda: settle(reply, apply(True)))
        elif fault == "slow reply":
            later(there, lambda: later(rng.uniform(0, _TIMEOUT), settle, reply, apply(True)))
        else:
            if not replica.cut_off:
                world.log(replica, "store: {}", fault)
            if fault != "request lost":
                there = rng.uniform(_TIMEOUT, 2 * LEASE) if fault == "lands late" else there
                later(world.fault_lasting(there), apply, False)
            await asyncio.sleep(world.fault_lasting(rng.choice((0.001, _TIMEOUT))))
            replica.note_trouble(0.0)
            raise rng.choice((StoreDown, Unclear))("simulated")
        return await reply
