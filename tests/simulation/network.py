"""The network between one replica and the PSP."""

import asyncio

from proxy.model import Reply
from proxy.upstream import Answered, Lost, NotSent
from tests.simulation.loop import settle


class Sender:
    """A connection is a future: it gives a reply or the code of a loss, and is cancelled by a reset."""

    def __init__(self, replica):
        self.replica, self.world = replica, replica.world

    async def send(self, upstream, request, timeout, may_send=None, linger=0.0, **_):
        replica, world, loop = self.replica, self.world, self.replica.loop
        if timeout <= 0:
            return NotSent("pool_full")
        deadline = loop.time() + timeout
        replica.tempt_fate()
        seconds = timeout * world.rng.uniform(0, 0.8 if world.happens(0.1) else 0.005)
        await asyncio.sleep(world.connect_seconds.pop(0) if world.connect_seconds else seconds)
        if world.happens(world.odds.psp_fault / 6):
            world.log(replica, "cannot connect")
            return NotSent("connect_failed")
        if loop.time() >= deadline:
            return NotSent("pool_full")
        if may_send and not may_send():
            return NotSent("withheld")

        connection = loop.create_future()
        (world.psp.write if request.method == "POST" else world.psp.query)(replica, request, connection)
        replica.tempt_fate()
        try:
            await asyncio.wait([connection], timeout=deadline - loop.time())
        except asyncio.CancelledError:
            connection.cancel()
            raise
        if connection.done():
            ended = connection.result()
            return Answered(ended) if isinstance(ended, Reply) else Lost(ended)
        if not linger:
            connection.cancel()
        return Lost("timeout", self._linger(connection, linger) if linger else None)

    def _linger(self, connection, seconds):
        def hear(_):
            ended = None if connection.cancelled() else connection.result()
            settle(late, ended if isinstance(ended, Reply) else None)

        late = self.replica.loop.create_future()
        connection.add_done_callback(hear)
        late.add_done_callback(lambda _: connection.cancel())
        self.replica.loop.call_later(seconds, connection.cancel)
        return late

    async def close(self):
        pass
