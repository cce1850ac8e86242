"""A story's calls through real engines, at their defaults. The app sends each call once."""

import asyncio
from functools import cache
from math import inf
from random import Random

from proxy.engine import Engine, Sources
from proxy.loader import load_mapping
from proxy.model import ACCEPTED, Notice
from proxy.upstream import Answered, Lost, NotSent
from proxy.upstream.dial import CONNECT_SECONDS, NEXT_ADDRESS_SECONDS, REDIAL_SECONDS
from tests.simulation.loop import Clock, Loop, settle
from tests.support.memory_store import MemoryStore
from tests.yardstick.direct import Side, Told
from tests.yardstick.psp import Psp

_SECRET = "the yardstick's secret key, which guards nothing"
_LEAD_IN = 0.5  # Replicas start at different moments of this time, so their timers are out of step.
_NOTICING = 0.1  # The pool cancels a read about this long after its caller has left.
_STORE_TRIP = 0.001


@cache
def _settings(vendor):
    psp = {"profile": vendor.profile, "upstream": "http://127.0.0.1:9"}
    return load_mapping({"psps": {vendor.profile: psp}}, {})


class _Store(MemoryStore):
    """A write takes a moment, so replicas can race."""

    async def commit(self, space, commit):
        await asyncio.sleep(_STORE_TRIP)
        return await super().commit(space, commit)


class _Sender:
    def __init__(self, fleet, replica):
        self._fleet, self._replica, self._psp = fleet, replica, fleet.side.psp

    async def send(self, upstream, request, timeout, may_send=None, linger=0.0, **_):
        psp = self._psp
        call, key = psp.understand(request, self._replica)
        if may_send and not may_send():
            return NotSent("withheld")
        if (connecting := self._dial(call, limit := min(timeout, CONNECT_SECONDS))) != 0:
            await asyncio.sleep(min(connecting or 0.001, limit))
            if connecting is None or connecting > limit:
                return NotSent("connect_failed")
            if may_send and not may_send():
                return NotSent("withheld")
            timeout -= connecting
        after, reply = psp.receive(call, key, self._fleet.now)
        if not call.is_payment and (left := call.at + call.patience - self._fleet.now) < min(after, timeout):
            await asyncio.sleep(left + _NOTICING)
            return Lost("caller_left")
        await asyncio.sleep(min(after, timeout))
        if after <= timeout:
            return Answered(reply) if reply else Lost("connection_lost")
        if not linger:
            return Lost("timeout")
        loop, in_time = asyncio.get_running_loop(), after - timeout <= linger
        late = loop.create_future()
        loop.call_later(min(after - timeout, linger), settle, late, reply if in_time else None)
        return Lost("timeout", late)

    def _dial(self, call, limit):
        """As the real dialer does, it gives up on a socket after a while, and tries a new one."""
        waited, patience = 0.0, REDIAL_SECONDS + NEXT_ADDRESS_SECONDS
        while (seconds := self._psp.connect(call, self._fleet.now + waited, patience)) == inf:
            if (waited := waited + patience) > limit:
                return inf
        return seconds if seconds is None else waited + seconds

    async def close(self):
        pass


class Fleet:
    def __init__(self, story):
        self.story, self.side, self.events = story, Side(Psp(story)), []
        self._clock, self._rng = Clock(), Random(f"fleet {story.seed}")
        self._clock.run(Loop(self._clock), self._run())
        self.errors = self._clock.errors + [
            str(event) for _, _, event in self.events if event.name == "InternalError"
        ]

    @property
    def now(self):
        return self._clock.now - _LEAD_IN

    async def _run(self):
        clock, rng, loop = self._clock, self._rng, asyncio.get_running_loop()
        store, sources = _Store(clock.unix), Sources(lambda: clock.now, clock.unix, rng.randbytes, rng)
        engines = []
        for replica in range(self.story.replicas):
            await asyncio.sleep(rng.uniform(0, _LEAD_IN * 0.8 / self.story.replicas))
            connect, hear = self._parts(replica)
            engines.append(Engine(_settings(self.story.vendor), store, connect, hear, [_SECRET], sources))
            await engines[-1].start()
        callers = []
        for call in self.story.calls:
            await asyncio.sleep(call.at - self.now)
            callers.append((call, loop.create_task(self._call(engines[call.replica], call))))
        for call, task in callers:
            if not task.done() and (left := call.at + call.patience - self.now) > 0:
                await asyncio.wait([task], timeout=left)

    def _parts(self, replica):
        def hear(event):
            if isinstance(event, Notice):
                self.events.append((self.now, replica, event))
            elif hasattr(event, "after"):
                self.events.append((self.now, replica, Notice(type(event).__name__, "info", {"": event})))

        return lambda _: _Sender(self, replica), hear

    async def _call(self, engine, call):
        vendor, leaves = self.story.vendor, call.at + call.patience
        answer = await engine.handle(vendor.profile, vendor.request(call), lambda: self.now >= leaves)
        if self.now <= leaves:
            self.side.answers[call.number] = Told(self.now, answer.outcome, answer.code)
            if answer.outcome in ACCEPTED:
                self.side.completed[call.number] = self.now - call.at
