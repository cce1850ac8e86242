"""A write whose reply is overdue is resent only where the PSP deduplicates it, and never answered falsely."""

import asyncio
from random import Random

import pytest

from tests.traffic.world import HANGS, KEYED, World, played
from tests.yardstick.named import SCENARIOS
from tests.yardstick.proxied import Fleet


def scripted(world, *replies):
    replies = iter(replies)
    world.psp = lambda _: next(replies, 200)


@played()
async def test_a_hung_payment_is_completed_by_a_copy_under_its_key(world):
    await world.call()
    scripted(world, HANGS)
    answer, took = await world.call()
    assert (answer.outcome, answer.attempts) == ("Success", 2)
    assert 1.5 < took < 2.5
    (_, first), (_, copy) = world.requests[1:]
    assert (first.headers, first.body) == (copy.headers, copy.body)


@played(rules=[{"when": {"status": 409}, "outcome": "AmbiguousTimeout", "code": "in_progress"}])
async def test_a_slow_payment_is_still_awaited_after_its_copy_finds_it_in_progress(world):
    scripted(world, (200, 20), 409)
    answer, took = await world.call()
    assert (answer.outcome, len(world.requests), round(took)) == ("Success", 2, 20)


@pytest.mark.parametrize("copy", [HANGS, 503])
def test_a_refusal_of_the_first_is_not_definite_once_a_copy_has_gone(copy):
    async def script(world):
        scripted(world, (400, 7), copy)
        assert (await world.call())[0].outcome == "AmbiguousTimeout"

    World().play(script)


@pytest.mark.parametrize(
    "route",
    [
        {},
        {"idempotency": KEYED | {"forgets_after_error": True}},
        {"idempotency": KEYED | {"retention": "3s"}},
        {"idempotency": KEYED, "retry": {"attempts": 5}},
    ],
)
def test_where_no_copy_goes(route):
    async def script(world):
        scripted(world, (200, 20))
        assert ((await world.call())[0].outcome, len(world.requests)) == ("Success", 1)

    World(routes={"pay": {"match": "POST /pay"} | route}).play(script)


@played()
async def test_a_slow_spell_draws_hardly_any_copies(world):
    await world.call()
    world.psp = lambda _: (200, 8)
    for call in await world.start(100, rate=10):
        assert (await call)[0].outcome == "Success"
    assert len(world.requests) <= 110


@played()
async def test_slow_replies_that_overtake_each_other_draw_few_copies(world):
    await world.call()
    rng = Random(0)
    world.psp = lambda _: (200, rng.uniform(19, 20))

    async def call_after(seconds):
        await asyncio.sleep(seconds)
        return (await world.call())[0].outcome

    assert set(await asyncio.gather(*(call_after(number / 20) for number in range(100)))) == {"Success"}
    assert len(world.requests) < 125


@played()
async def test_payments_that_hung_together_are_all_completed_soon_after_the_psp_is_back(world):
    await world.call()
    world.psp = lambda _: HANGS
    calls = await world.start(60, rate=30)
    await asyncio.sleep(3)
    world.psp, back = lambda _: 200, world.clock.now
    assert {answer.outcome for answer, _ in await asyncio.gather(*calls)} == {"Success"}
    assert world.clock.now - back < 5


def test_a_copy_that_finds_its_payment_in_progress_draws_no_further_copies():
    story = SCENARIOS["slow-replies"].story()
    assert len(Fleet(story).side.psp.requests) < len(story.calls) * 1.05


@pytest.mark.parametrize(("idle", "others"), [(0, 20), (600, 0)])
def test_one_slow_reply_does_not_stop_the_copy_of_a_later_payment(idle, others):
    async def script(world):
        scripted(world, 200, (200, 12), HANGS)
        await world.call()
        await world.call(headers={"Psp-Policy": "once"})
        await asyncio.sleep(idle)
        [hung, *_] = await world.start(1 + others, rate=10)
        answer, took = await hung
        assert (answer.outcome, took < 6) == ("Success", True)

    World(top={"policies": {"once": {"retry": {"attempts": 1}}}}).play(script)
