"""A retry budget with a stated `ratio` holds back only the retries that it cannot pay for."""

import asyncio

from tests.traffic.world import played


@played(retry_budget={"ratio": 0.5, "floor": "10/s"}, retry={"base": "10ms"})
async def test_a_retry_within_the_budget_waits_only_for_its_backoff(world):
    world.psp = lambda _: 503 if len(world.requests) == 1 else 200
    await world.call()
    assert world.requests[1][0] - world.requests[0][0] < 0.1


@played(retry_budget={"ratio": 0, "floor": "10/s"}, retry={"deadline": "2s"})
async def test_time_earns_the_floor_in_heavy_traffic_too(world):
    world.psp = lambda _: 503 if len(world.requests) == 10 else 200
    [(retried, took)] = [it for it in await asyncio.gather(*await world.start(200)) if it[1] > 0.32]
    assert (retried.outcome, took < 1) == ("Success", True)
