"""This replica's side of pacing: who waits in each lane, and what it has to tell the fleet."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf

from msgspec.structs import replace

from proxy.decide import pacing
from proxy.decide.pacing import Demand, Lane, Priority
from proxy.engine.runtime import Runtime
from proxy.engine.traffic.fleet_row import Shared
from proxy.engine.traffic.fleet_sync import FleetSync
from proxy.engine.traffic.send_log import SendLog

_SOON = pacing.HORIZONS[-1]


@dataclass(slots=True)
class _Turn:
    priority: Priority
    since: float  # Its call began then.
    reply_seconds: float
    come: asyncio.Future[None]
    booked: bool = False


@dataclass(slots=True)
class _Line:
    limit: float | None = None
    waiting: list[_Turn] = field(default_factory=list)
    taken: list[float] = field(default_factory=list)
    patience: float = inf  # This is the soonest that a caller has hung up since the line formed.

    def in_order(self, now: float) -> list[_Turn]:
        def place(turn: _Turn) -> tuple[Priority, bool, float]:
            return turn.priority, *pacing.place_in_line(now - turn.since, turn.reply_seconds, self.patience)

        self.waiting = sorted((it for it in self.waiting if not (it.booked or it.come.done())), key=place)
        return list(self.waiting)


class RateLimiter:
    def __init__(self, runtime: Runtime, fleet: FleetSync) -> None:
        self._runtime, self._fleet = runtime, fleet
        self.log = SendLog()
        self._lines: dict[str, _Line] = {}
        self._timer: asyncio.TimerHandle | None = None

    def is_paced(self, lane: str) -> bool:
        return (found := self._fleet.shared.lanes.get(lane)) is not None and found.rate is not None

    def is_banned(self, lane: str) -> bool:
        return bool((found := self._fleet.shared.lanes.get(lane)) and found.ban and found.ban.is_on)

    def ahead_of(self, lane: str, priority: Priority) -> int:
        line = self._lines.get(lane)
        return sum(turn.priority <= priority for turn in line.waiting) if line else 0

    def enqueue(
        self, lane: str, limit: float | None, priority: Priority, since: float, reply_seconds: float = 0.0
    ) -> asyncio.Future[None]:
        """The future is done when it is this request's turn. Cancel it to leave."""
        line, loop = self._lines.setdefault(lane, _Line()), asyncio.get_running_loop()
        line.limit = limit
        line.waiting.append(_Turn(priority, since, reply_seconds, come := loop.create_future()))
        # Where the lane is booked ahead, the next regular trade is soon enough.
        if self._fleet.shared.lanes.get(lane, Lane()).next_slot < self._runtime.now() + _SOON:
            self._fleet.hurry()
        self._fleet.wake()
        self._timer = self._timer or loop.call_later(_SOON, self._serve_alone)
        return come

    def take(self, lane: str) -> None:
        """Use up a slot without waiting for it."""
        self._lines.setdefault(lane, _Line()).taken.append(self._runtime.now())

    def note_caller_left(self, lane: str, after: float) -> None:
        if line := self._lines.get(lane):
            line.patience = min(line.patience, after)

    @property
    def is_active(self) -> bool:
        return bool(self._lines) or self.log.has_news(self._fleet.shared.lanes)

    def apply(self, shared: Shared, now: float) -> Callable[[], None]:
        lanes, served = shared.lanes, []
        reports, confirm_reports = self.log.report(lanes, now)
        for name, news in reports.items():
            pacing.learn(lanes, name, news, now)
        for name, line in self._lines.items():
            turns = [] if self._fleet.is_slow else line.in_order(self._runtime.monotonic())
            demand = Demand(line.limit, [turn.priority for turn in turns], line.taken[:], line.patience < inf)
            served.append((name, demand, turns, pacing.serve(lanes.setdefault(name, Lane()), demand, now)))
        for name in [name for name, lane in lanes.items() if lane.is_idle(now)]:
            del lanes[name]

        def confirm() -> None:
            confirm_reports()
            for name, demand, turns, slots in served:
                line = self._lines[name]
                del line.taken[: len(demand.taken)]
                self._book(turns, slots)
                if not (line.waiting or line.taken):
                    del self._lines[name]

        return confirm

    def _serve_alone(self) -> None:
        """A slow store must not slow payments, so slots are taken at once, and the fleet is told later."""
        waiting = {name: line for name, line in self._lines.items() if line.waiting}
        self._timer = asyncio.get_running_loop().call_later(_SOON, self._serve_alone) if waiting else None
        for name, line in waiting.items() if self._fleet.is_slow else ():
            lane = replace(self._fleet.shared.lanes.get(name, Lane()))
            turns = line.in_order(self._runtime.monotonic())
            demand = Demand(line.limit, [turn.priority for turn in turns], line.taken)
            slots = pacing.serve(lane, demand, self._runtime.now())
            line.taken += slots
            self._book(turns, slots)

    def _book(self, turns: list[_Turn], slots: list[float]) -> None:
        loop, now = asyncio.get_running_loop(), self._runtime.now()
        for turn, slot in zip(turns, slots, strict=False):
            turn.booked = True
            loop.call_later(slot - now, _call_up, turn.come)


def _call_up(come: asyncio.Future[None]) -> None:
    if not come.done():
        come.set_result(None)
