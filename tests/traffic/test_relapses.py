"""A PSP that punishes load. Retries, the backlog and status queries must not keep its trouble going."""

import asyncio
from collections import deque
from random import Random

import pytest

from proxy.sandbox import FixedWindow
from tests.traffic.world import World

QUERY = {
    "request": "GET /search?order={request.body.order}",
    "pick": "data",
    "same": {"id": "request.body.order"},
}
QUERIED = {"pay": {"match": "POST /pay", "status_query": QUERY}}


class Limiter:
    """It counts refused requests too, and past its limit refuses all for `ban` seconds."""

    def __init__(self, world, limit, window, ban):
        self.world, self.limit, self.window, self.ban = world, limit, window, ban
        self.recent, self.banned_until, self.last_refusal = deque(), 0.0, 0.0

    def __call__(self, _):
        if (now := self.world.clock.now) >= self.banned_until:
            while self.recent and self.recent[0] <= now - self.window:
                self.recent.popleft()
            self.recent.append(now)
            if len(self.recent) <= self.limit:
                return 200
            self.banned_until = now + self.ban
        self.last_refusal = now
        return 429


async def outcomes(*starting):
    calls = [call for some in await asyncio.gather(*starting) for call in some]
    return {answer.outcome for answer, _ in await asyncio.gather(*calls)}


@pytest.mark.parametrize("replicas", [1, 3])
@pytest.mark.parametrize(("limit", "window", "ban"), [(20, 1, 10), (10, 1, 0), (80, 10, 0)])
def test_one_burst_is_got_over_and_loses_no_payment(replicas, limit, window, ban):
    async def script(world):
        async def burst():
            await asyncio.sleep(5)
            return await world.start(80, rate=40)

        world.psp = limiter = Limiter(world, limit, window, ban)
        assert await outcomes(world.start(360, rate=3), burst()) == {"Success"}
        assert limiter.last_refusal < 80
        assert len(world.requests) < 2 * 440

    World(replicas, retry={"deadline": "60s"}).play(script)


def test_an_outage_that_answers_429_is_spared_the_retries_and_its_backlog_goes_at_once():
    async def script(world):
        began = world.clock.now
        world.psp = lambda _: 429 if 3 < world.clock.now - began < 9 else 200
        assert await outcomes(world.start(180, rate=20)) == {"Success"}
        assert world.clock.now - began < 11
        assert sum(5 < at - began < 9 for at, _ in world.requests) < 4 * 20 + 10

    World(2).play(script)


def test_blips_of_429s_do_not_starve_a_batch():
    async def script(world):
        world.psp = lambda _: 429 if world.clock.now % 8 > 6 else 200
        assert await outcomes(world.start(400, rate=10, headers={"Psp-Policy": "background"})) == {"Success"}
        assert world.clock.now < 45

    World(2).play(script)


@pytest.mark.parametrize("replicas", [1, 3])
def test_the_backlog_of_an_outage_goes_no_faster_than_plain_retries_would(replicas):
    async def script(world):
        world.psp = lambda _: 503 if 2 < world.clock.now < 10 else 200
        assert await outcomes(world.start(200, rate=10)) == {"Success"}
        after = [at for at, _ in world.requests if at > 10]
        assert max(sum(start <= at < start + 1 for at in after) for start in after) <= 30

    World(replicas).play(script)


def test_status_queries_do_not_keep_a_queueing_psp_down():
    async def script(world):
        free_at = 0.0

        def one_at_a_time_behind_a_gateway(_):
            nonlocal free_at
            now = world.clock.now
            free_at = max(free_at, 25 if now > 10 else now, now) + 0.1
            return (200, free_at - now) if free_at - now < 10 else (504, 10)

        world.psp, calls = one_at_a_time_behind_a_gateway, []
        for order in range(600):
            calls.append(asyncio.create_task(world.call(replica=order % 2, order=str(order))))
            await asyncio.sleep(1 / 7)
        answers = await asyncio.gather(*calls)
        assert {answer.outcome for answer, _ in answers[-100:]} == {"Success"}
        assert max(seconds for _, seconds in answers[-100:]) < 5

    World(2, routes=QUERIED).play(script)


def test_a_flaky_status_query_does_not_slow_the_worker_to_a_crawl():
    chance = Random(0)

    async def script(world):
        world.psp = lambda request: 500 if request.method == "POST" else 200
        await asyncio.gather(*(world.call(order=str(order), patience=1) for order in range(300)))
        world.psp = lambda _: 503 if chance.random() < 0.2 else 200
        await asyncio.sleep(40)
        world.requests.clear()
        await asyncio.sleep(40)
        assert len(world.requests) > 150

    World(routes=QUERIED).play(script)


def test_copies_of_overdue_payments_do_not_lengthen_a_queue():
    async def script(world):
        free_at = 0.0

        def one_at_a_time(_):
            nonlocal free_at
            wait = max(0.0, free_at - world.clock.now)
            free_at = world.clock.now + wait + 0.9
            return 200, wait + 0.2

        world.psp, calls, chance = one_at_a_time, [], Random(0)
        for number in range(300):
            calls.append(asyncio.create_task(world.call(replica=number % 2)))
            await asyncio.sleep(chance.expovariate(0.9))
        await asyncio.gather(*calls)
        assert len(world.requests) <= 303

    World(2).play(script)


def test_a_backlog_of_reads_does_not_take_the_next_minutes_quota_from_payments():
    async def script(world):
        quota = FixedWindow(100, 60)
        world.psp = lambda _: 200 if quota.admits(world.clock.now) else 429
        await world.start(300, rate=20, path="/customers", verb="GET")
        await asyncio.sleep(45)
        assert await outcomes(world.start(85, rate=1.5, patience=5)) == {"Success"}

    World(retry={"deadline": "80s"}).play(script)


@pytest.mark.parametrize("phase", [0.1, 0.35, 0.6])
def test_a_quota_that_is_counted_in_whole_seconds_is_filled_and_seldom_passed(phase):
    async def script(world):
        quota = FixedWindow(50)
        world.psp = lambda _: (200 if quota.admits(world.clock.now + phase) else 429, 0.01)
        assert await outcomes(world.start(600, rate=300)) == {"Success"}
        assert world.clock.now < 13
        assert len(world.requests) < 600 + 450

    World(3).play(script)
