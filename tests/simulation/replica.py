"""One life of one proxy process: a real engine on a loop of its own."""

import asyncio
from contextlib import suppress
from math import inf
from random import Random

from proxy.engine import Engine, Sources
from proxy.model import BreakerChanged, CallEnded, Notice, SetupError
from tests.simulation import config, inside, store
from tests.simulation.config import LEASE
from tests.simulation.loop import Loop
from tests.simulation.network import Sender

_FAULTY_NOTICES = ("InternalError", "RecordUnreadable", "WrongSecretKey")


class _Loop(Loop):
    def create_task(self, coro, **_):
        task = super().create_task(coro)
        if coro.__qualname__ == "Engine._serve":  # A call with `Psp-Deadline` runs in a task of its own.
            task.call = asyncio.current_task().call
        return task


class _Marker:
    """The disk is a list of heartbeats. Each replica on it starts after the one before has ended."""

    def __init__(self, disk, loop):
        self._disk, self._loop, self.left_behind = disk, loop, list(disk)
        self._placed, self._gone_at = None, 0.0

    def place(self, heartbeat):
        if not self._placed:
            self._disk.append(heartbeat)
            self._placed = heartbeat

    def remove(self):
        if self._placed:
            self._disk.remove(self._placed)
            self._placed, self._gone_at = None, self._loop.time() + 0.01
        return self._loop.time() >= self._gone_at

    def forget(self, heartbeat):
        self.left_behind.remove(heartbeat)
        self._disk.remove(heartbeat)


class Replica:
    def __init__(self, world, name, disk):
        self.world, self.name, self.loop = world, name, _Loop(world.clock)
        self.variant = world.deployed
        self.starting, self.stopping, self.dead = True, False, False
        self.lost_memory = False  # It ended without the chance to store what it knew.
        self.cut_off_until = 0.0
        self._troubles, self._calls = [], []
        clock, rng = world.clock, world.rng
        skew = rng.choice((0.0, rng.uniform(-2, 2), rng.uniform(-60, 60)))
        secrets = rng.choice(world.secrets)
        world.log(self, "starts, with its clock off by {:.1f} s and secret {}", skew, secrets[0][-1])
        own = Random(rng.random())
        self.disk = disk
        marker = _Marker(disk, self.loop)
        sources = Sources(self.loop.time, lambda: clock.unix() + skew, own.randbytes, own, name, marker)
        settings = config.settings(self.variant)
        self.engine = Engine(
            settings, store.connect(self), lambda _: Sender(self), self.emit, secrets, sources
        )
        self.loop.create_task(self._start())

    def __str__(self):
        return self.name

    async def _start(self):
        try:
            await self.engine.start()
        except SetupError as error:
            self._refuse(self.variant, error)
            self._end()
        else:
            self.starting = False

    def reload(self):
        if not (self.starting or self.dead):
            self.loop.create_task(self._reload(self.world.deployed))

    async def _reload(self, variant):
        try:
            await inside.reload(self.engine, config.settings(variant))
        except SetupError as error:
            self._refuse(variant, error)
        else:
            self.variant = variant
            self.world.seen.add("reloaded")
            self.world.log(self, "has reloaded")

    def _refuse(self, variant, error):
        world = self.world
        world.seen.add("rename refused")
        world.log(self, "refuses the config: {}", error)
        if not world.renames:
            world.clock.errors.append(f"{self} refused a config that renames nothing: {error}")
        # Whoever deployed the config sees the error, and deploys the other.
        world.deploy(world.variant if variant.renamed else world.renames[-1])

    @property
    def cut_off(self):
        world = self.world
        return world.over or world.clock.now < max(self.cut_off_until, world.store_down_until)

    def emit(self, event):
        world = self.world
        if isinstance(event, CallEnded):
            task = asyncio.current_task()
            if task and task.call and event.code != "possible_duplicate":
                task.call.id = event.call
        elif isinstance(event, BreakerChanged):
            world.seen.add(f"breaker {event.after}")
            world.log(self, "sees the breaker {}", event.after)
        elif isinstance(event, Notice) and event.name == "KeysChanged":
            self._refuse(self.variant, event.details["reason"])
            self.shut_down()
        elif isinstance(event, Notice) and event.name in _FAULTY_NOTICES:
            world.clock.errors.append(f"{event.name} {event.details}")

    def accept(self, call):
        self._calls.append(call)
        self.loop.create_task(self._serve(call)).call = call

    async def _serve(self, call):
        if self.world.clock.now > call.start_by:
            call.leave("gives up on a replica that has not read its request")
        try:
            [psp] = self.engine.settings.psps
            call.hear(await self.engine.handle(psp, call.request(), call.gone))
        finally:
            call.leave("loses its connection")

    def note_trouble(self, seconds):
        now = self.world.clock.now
        self._troubles.append((now, now + seconds))

    def troubled(self, start, end):
        """Whether anything could have cost it a lease between the two times."""
        return any(since <= end and start <= until for since, until in self._troubles)

    def tempt_fate(self, share=1.0):
        """Called wherever the outside world could see the next step, so that faults land between steps."""
        world = self.world
        if not self.dead and world.happens(world.odds.mishap * share):
            mishap = world.rng.choice(world.mishaps)
            getattr(self if hasattr(self, mishap) else world, mishap)()

    def crash(self):
        self.lost_memory |= not self.dead
        self._end()

    def _end(self):
        if not self.dead:
            self.world.log(self, "is gone")
            self.dead = self.loop.frozen = True
            self.note_trouble(inf)
            for call in self._calls:
                call.leave("loses its connection")
            self.world.replace(self)

    def pause(self, seconds=None):
        if not self.loop.frozen:
            seconds = self.world.fault_lasting(seconds or self.world.rng.uniform(0, 3 * LEASE))
            self.world.log(self, "pauses for {:.2f} s", seconds)
            self.loop.frozen = True
            self.note_trouble(seconds)
            self.world.loop.call_later(seconds, self._resume)

    def _resume(self):
        if not self.dead:
            self.world.log(self, "resumes")
            self.loop.thaw()

    def cut(self, seconds=None):
        seconds = self.world.fault_lasting(seconds or self.world.rng.uniform(0, 2 * LEASE))
        self.world.log(self, "loses the store for {:.2f} s", seconds)
        self.cut_off_until = max(self.cut_off_until, self.world.clock.now + seconds)
        self.note_trouble(seconds)

    def shut_down(self):
        if not (self.starting or self.stopping):
            self.stopping = True
            self.loop.create_task(self._shut_down())

    async def _shut_down(self):
        engine, clock = self.engine, self.world.clock
        self.world.log(self, "drains")
        engine.begin_drain()
        with suppress(TimeoutError):
            async with asyncio.timeout(engine.settings.drain):
                while engine.in_flight():
                    await asyncio.sleep(0.5)
        self.world.log(self, "closes")
        self.starting, closing = True, clock.now  # It takes no more calls.
        await engine.close()
        # Nothing can be added to a record while another replica's run holds it in doubt.
        latest = {write.id: write for write in self.world.writes if not write.lost}.values()
        held = any(it.replica is not self and it.record.sending and it.record.in_doubt for it in latest)
        self.lost_memory = held or self.troubled(closing - inside.STORE_RECOVERY, clock.now)
        self._end()
