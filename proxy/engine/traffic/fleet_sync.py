"""Keeps one PSP's breaker and pace in step with the fleet, through the store.

Calls read the state from memory. While it has traffic, the replica *trades* several times a second: it reads
the row, applies what it has seen, and commits any change against the version that it read. While the store
is down it does the same to its own copy. With no traffic it does nothing.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from math import inf
from typing import Protocol

from msgspec import DecodeError

from proxy.engine.runtime import Runtime
from proxy.engine.traffic.fleet_row import EMPTY, ORDER_ROW, SHARED_ROW, Order, OrderRow, Shared
from proxy.model import BreakerState
from proxy.store.interface import Commit, Put, Row, StoreDown

# A trip takes one interval to be reported and one to be seen, and must reach every busy replica in 250 ms.
_INTERVAL = 0.08
_STALE_SECONDS = 1.0
# No call waits longer than this for the store to tell it about the breaker.
_LONGEST_WAIT = 0.25
# However often it is hurried, a replica leaves the row to others for this long.
_SHORTEST_GAP = 0.005
# After this many lost races the report waits for the next trade, which bounds a replica's traffic.
_TRIES = 2


class Trader(Protocol):
    """A part of the replica that has something to tell the fleet, or to ask of it."""

    @property
    def is_active(self) -> bool:
        """It wants another trade soon."""

    def apply(self, shared: Shared, now: float) -> Callable[[], None]:
        """Change a copy of the row. What it returns is called if that copy becomes the fleet's."""


class FleetSync:
    def __init__(self, psp: str, runtime: Runtime) -> None:
        self._psp, self._runtime = psp, runtime
        self.traders: list[Trader] = []
        self.shared, self.order = Shared.decode(EMPTY), Order()
        self._value = EMPTY
        self._version: bytes | None = None
        self._order_version: bytes | None = None
        self._traded_at = -inf
        self._trade_began: float | None = None
        self._trade_seconds = 0.0
        self._next_trade: asyncio.Future[None] | None = None
        self._woken, self._hurried = asyncio.Event(), asyncio.Event()
        self._trading = asyncio.Lock()

    @property
    def is_stale(self) -> bool:
        return self._runtime.monotonic() > self._traded_at + _STALE_SECONDS

    @property
    def is_slow(self) -> bool:
        """The store takes longer to answer than a lane can be booked ahead."""
        waited = 0.0 if self._trade_began is None else self._runtime.monotonic() - self._trade_began
        return max(waited, self._trade_seconds) > _LONGEST_WAIT

    def wake(self) -> None:
        self._woken.set()

    def hurry(self) -> None:
        self._woken.set()
        self._hurried.set()

    def next_trade(self) -> asyncio.Future[None]:
        """The future is done once a trade that starts after this moment has ended."""
        if self._next_trade is None:
            self._next_trade = asyncio.get_running_loop().create_future()
        self.hurry()
        return self._next_trade

    async def catch_up(self) -> None:
        await asyncio.wait([self.next_trade()], timeout=_LONGEST_WAIT)

    async def force(self, state: BreakerState | None, seconds: float | None) -> None:
        """Raises StoreDown, since an order that reached one replica alone would mislead."""
        while True:
            [row] = await self._runtime.store.get(self._psp, [ORDER_ROW])
            stored, now = OrderRow.decode(row.value if row else EMPTY), self._runtime.now()
            if state is None and not stored.circuit.forced:
                break
            order = stored.circuit.followed_by(state, now + seconds if seconds else None, now)
            if await self._write_order(row, stored.with_order(order)):
                break
        await self.sync()

    async def _write_order(self, row: Row | None, value: bytes) -> bool:
        commit = Commit(self._runtime.version(), {ORDER_ROW: row and row.version}, [Put(ORDER_ROW, value)])
        return not await self._runtime.store.commit(self._psp, commit)

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            await self._woken.wait()
            self._woken.clear()
            self._hurried.clear()
            timer = loop.call_later(_INTERVAL * self._runtime.rng.uniform(0.8, 1.2), self._hurried.set)
            await self._runtime.attempt(self.sync)
            await asyncio.sleep(_SHORTEST_GAP)
            await self._hurried.wait()
            timer.cancel()
            if any(trader.is_active for trader in self.traders):
                self.wake()

    async def sync(self) -> None:
        async with self._trading:
            traded, self._next_trade = self._next_trade, None
            began = self._trade_began = self._runtime.monotonic()
            try:
                await self._trade()
            except StoreDown:
                self._adopt(*self._apply())
            finally:
                self._traded_at, self._trade_began = self._runtime.monotonic(), None
                self._trade_seconds = self._traded_at - began
                if traded:
                    traded.set_result(None)

    async def _trade(self) -> None:
        store = self._runtime.store
        order_row, row = await store.get(self._psp, [ORDER_ROW, SHARED_ROW])
        if order_row and order_row.version != self._order_version:
            self.order, self._order_version = OrderRow.decode(order_row.value).circuit, order_row.version
        elif order_row is None and self.order.binds(self._runtime.now()):
            await self._write_order(None, OrderRow().with_order(self.order))
        for _ in range(_TRIES):
            self._load(row)
            shared, value, confirmations = self._apply()
            if value != (row.value if row else EMPTY):
                version = self._runtime.version()
                commit = Commit(version, {SHARED_ROW: self._version}, [Put(SHARED_ROW, value)])
                if conflict := await store.commit(self._psp, commit):
                    row = conflict[SHARED_ROW]
                    continue
                self._version = version
            self._adopt(shared, value, confirmations)
            return
        self._load(row)

    def _load(self, row: Row | None) -> None:
        """A row that is gone or damaged is rewritten from our own copy."""
        if row and row.version != self._version:
            with suppress(DecodeError):
                self.shared, self._value = Shared.decode(row.value), row.value
        self._version = row.version if row else None

    def _apply(self) -> tuple[Shared, bytes, list[Callable[[], None]]]:
        shared, now = Shared.decode(self._value), self._runtime.now()
        try:
            confirmations = [trader.apply(shared, now) for trader in self.traders]
        except Exception:
            # A row that cannot be used would fail every trade. All that it holds is soon learned again.
            self._value = EMPTY
            raise
        return shared, shared.encode(), confirmations

    def _adopt(self, shared: Shared, value: bytes, confirmations: list[Callable[[], None]]) -> None:
        self.shared, self._value = shared, value
        for confirm in confirmations:
            confirm()
