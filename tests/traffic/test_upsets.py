"""The breaker outlasts a step back of the store's clock, and a shared row that is damaged."""

import asyncio
import json

import pytest

from proxy.decide.pacing import OVERLOAD_LANE
from proxy.store.interface import Commit, Put
from tests.traffic.world import PSP, World, played


async def step_clock(world, seconds):
    now = world.store.now

    async def stepped():
        return await now() + seconds

    world.store.now = stepped
    for engine in world.engines:
        await engine._runtime.set_clock()


@pytest.mark.parametrize("after", [0.45, 0.9, 1.53, 2.01])
def test_a_step_back_of_the_clock_does_not_lengthen_an_outage(after):
    async def script(world):
        world.psp = lambda _: (503, 0.5) if world.clock.now < 4 else 200
        starting = asyncio.create_task(world.start(100, rate=50))
        await asyncio.sleep(after)
        await step_clock(world, -25)
        calls = await asyncio.gather(*await starting)
        assert {answer.outcome for answer, _ in calls} == {"Success"}
        assert world.clock.now < 10

    World().play(script)


@played(retry={"attempts": 1})
async def test_a_replica_goes_idle_after_the_clock_steps_back(world):
    world.psp = lambda _: 429
    await world.call()
    await step_clock(world, -25)
    await asyncio.sleep(5)
    get, reads = world.store.get, []
    world.store.get = lambda space, keys: reads.extend(keys) or get(space, keys)
    await asyncio.sleep(5)
    assert "fleet:2" not in reads


OTHER_ODDS = {"refused_at": 1.8e9, "evidence": {"odds": [0.5, 0.5]}}


@pytest.mark.parametrize(
    "row", [b"[", b'{"lanes":{"\xff":{}}}', json.dumps({"lanes": {OVERLOAD_LANE: OTHER_ODDS}}).encode()]
)
def test_a_damaged_row_does_not_stop_the_breaker(row):
    async def script(world):
        world.psp = lambda _: 503
        await world.start(4, rate=20)
        await world.store.commit(PSP, Commit(b"damaged!", {}, [Put("fleet:2", row)]))
        await world.start(30, rate=20)
        assert (await world.report()).state == "open"
        assert len(world.clock.errors) <= 1
        world.clock.errors.clear()

    World(retry={"attempts": 1}).play(script)
