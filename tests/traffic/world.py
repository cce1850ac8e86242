"""Real engines in virtual time, before a PSP that a test scripts."""

import asyncio
import json
from random import Random

from proxy.engine import Engine, Sources
from proxy.loader import load_mapping
from proxy.model import BreakerChanged, Notice, Reply, Request
from proxy.upstream import Answered, Lost, NotSent
from tests.simulation.fleet import MeteredStore
from tests.simulation.loop import Clock, Loop

PSP = "acme"
KEYED = {"header": "Idempotency-Key", "retention": "1d"}
ROUTES = {
    "pay": {"match": "POST /pay", "idempotency": KEYED},
    "refund": {"match": "POST /refund", "idempotency": KEYED},
    "keyless": {"match": "POST /keyless"},
}
HANGS, REFUSES = (200, 1e9), (None, 0.001)


class World:
    """`psp(request)` gives a status, or a status and the seconds that it takes."""

    def __init__(self, replicas=1, top=None, **keys):
        self.clock, self._rng = Clock(), Random(1)
        self.store = MeteredStore(self.clock, self._rng)
        self.psp = lambda request: 200
        self.requests, self.changes = [], []
        entry = {"upstream": "http://127.0.0.1:9", "routes": ROUTES} | keys
        self._settings, self._replicas = load_mapping({"psps": {PSP: entry}} | (top or {})), replicas

    def play(self, script):
        async def run():
            clock, rng = self.clock, self._rng
            parts = lambda _: self, self._hear, ["a" * 32]
            sources = Sources(lambda: clock.now, clock.unix, rng.randbytes, rng)
            self.engines = [
                Engine(self._settings, self.store, *parts, sources) for _ in range(self._replicas)
            ]
            for engine in self.engines:
                await engine.start()
            await script(self)

        self.clock.run(Loop(self.clock), run())
        assert not self.clock.errors

    async def call(self, path="/pay", replica=0, headers=None, patience=1e9, verb="POST", **body):
        """The answer, and the seconds that it took."""
        began, fields = self.clock.now, {"Content-Type": "application/json"} | (headers or {})
        fields = [(name.encode(), value.encode()) for name, value in fields.items()]
        request = Request(verb, path, fields, json.dumps(body).encode())
        answer = await self.engines[replica].handle(PSP, request, lambda: self.clock.now > began + patience)
        return answer, self.clock.now - began

    async def start(self, count, rate=100, **call):
        """Calls that go through each replica in turn, and are left running."""
        tasks = []
        for number in range(count):
            tasks.append(asyncio.create_task(self.call(**{"replica": number % self._replicas} | call)))
            await asyncio.sleep(1 / rate)
        return tasks

    async def report(self, replica=0):
        await self.engines[replica].refresh()
        return self.engines[replica].reports()[0]

    def _hear(self, event):
        if isinstance(event, BreakerChanged):
            self.changes.append(event)
        elif isinstance(event, Notice) and event.name == "InternalError":
            self.clock.errors.append(event)

    async def send(self, upstream, request, timeout, may_send=None, linger=0.0, **_):
        if may_send and not may_send():
            return NotSent("withheld")
        self.requests.append((self.clock.now, request))
        reply = self.psp(request)
        status, seconds = reply if isinstance(reply, tuple) else (reply, 0.3 if reply == 200 else 0.03)
        await asyncio.sleep(min(seconds, timeout))
        if status is None:
            return NotSent("connect_failed")
        return Answered(Reply(status, [], b"{}")) if seconds < timeout else Lost("timeout")

    async def close(self):
        pass


def played(replicas=1, top=None, **keys):
    """Makes a test of a script, which is given the world."""
    return lambda script: lambda: World(replicas, top, **keys).play(script)
