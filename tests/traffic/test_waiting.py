"""What a call does when the breaker holds it back."""

import asyncio
from itertools import pairwise
from random import Random

import pytest

from proxy.model import BreakerState
from tests.traffic.world import REFUSES, World, played

ASYNC = {"Prefer": "respond-async"}


async def begin_outage(world, path="/pay", **call):
    world.psp = lambda request: 503 if path in (None, request.target) else 200
    return await world.start(30, path=path or "/pay", **call)


@played()
async def test_a_lone_call_outlasts_a_blip(world):
    world.psp = lambda _: 503 if world.clock.now < 6 else 200
    answer, _ = await world.call()
    assert answer.outcome == "Success"
    assert 5 < answer.attempts < 15


@played(retry={"attempts": 3})
async def test_explicit_attempts_bind(world):
    world.psp = lambda _: 503
    assert (await world.call())[0].attempts == len(world.requests) == 3


@pytest.mark.parametrize(
    ("keys", "age", "headers", "seconds"),
    [
        ({}, 0, {}, 10),
        ({}, 11, {}, 2.5),
        ({"retry": {"deadline": "8s"}}, 0, {}, 4),
        ({"breaker": {"max_wait": "3s"}}, 0, {}, 3),
        ({"breaker": {"when_open": "reject"}}, 0, {}, 0),
        ({"breaker": {"when_open": "wait"}}, 11, {}, 54),
        ({}, 0, {"Psp-Policy": "hasty"}, 0),
    ],
)
def test_how_long_a_new_call_waits(keys, age, headers, seconds):
    async def script(world):
        await world.engines[0].operator.force_breaker("acme", BreakerState.OPEN, None, "test")
        await asyncio.sleep(age)
        answer, took = await world.call(headers=headers)
        assert (answer.outcome, answer.code, world.requests) == ("InfrastructureError", "breaker_open", [])
        assert took == pytest.approx(seconds, abs=0.1)

    World(top={"policies": {"hasty": {"breaker": {"when_open": "reject"}}}}, **keys).play(script)


@played(replicas=2, scope="request.body.method")
async def test_the_report_names_what_is_held_and_no_secret(world):
    await world.call(method="card")
    secret = {"Authorization": "Bearer sk_secret"}
    world.psp = lambda request: 503 if b"wallet" in request.body else 200
    await world.start(40, method="wallet", headers=secret)
    assert (await world.call(method="card", headers=secret))[1] < 0.4
    report = await world.report()
    assert (report.state, report.available) == ("closed", True)
    assert {(held.endpoint, held.method, held.scope) for held in report.held} == {("pay", "wallet", "fleet")}
    assert "secret" not in repr(report)


@played()
async def test_a_total_outage_shows_though_one_endpoint_opened_first(world):
    await world.call()
    world.psp = lambda request: 503 if request.target == "/pay" else 200
    await world.start(5)
    await world.call("/refund")
    await begin_outage(world, None)
    await asyncio.sleep(2)
    assert (await world.report()).state == "open"


@played(retry={"deadline": "3s"})
async def test_it_is_available_again_without_traffic(world):
    await world.call()
    calls = await begin_outage(world)
    await asyncio.sleep(2)
    assert False in [(await world.report()).available for _ in range(20)]
    await asyncio.gather(*calls)
    await asyncio.sleep(1)
    assert (await world.report()).available


@played(defer={"base": "1s", "cap": "1s"})
async def test_deferred_calls_that_are_held_back_do_not_hide_the_others(world):
    await begin_outage(world, "/refund", headers=ASYNC)
    await world.start(200, path="/refund", headers=ASYNC)
    world.psp = lambda _: 503
    deferred, _ = await world.call(headers=ASYNC)
    assert deferred.outcome is None
    world.psp = lambda request: 503 if request.target == "/refund" else 200
    await world.call()
    await asyncio.sleep(10)
    assert (await world.engines[0].operator.get(deferred.call)).outcome == "Success"


@played()
async def test_payments_that_a_failed_probe_would_strand_probe_only_once_a_second(world):
    await begin_outage(world, "/keyless")
    began = world.clock.now
    await world.start(100, rate=20, path="/keyless")
    probes = [at for at, _ in world.requests if at > began]
    assert probes
    assert all(later - earlier > 0.9 for earlier, later in pairwise(probes))


@played()
async def test_no_probe_is_wasted_on_a_caller_that_has_just_left(world):
    world.psp = lambda _: 503 if world.clock.now < 12 else 200
    calls = await world.start(16 * 40, rate=40, patience=2.05)
    assert max(took for _, took in await asyncio.gather(*calls[14 * 40 :])) < 0.5
    assert any(12 <= at < 13.5 for at, _ in world.requests)


def test_calls_that_come_one_at_a_time_learn_the_cause_and_soon_fail_fast():
    async def script(world):
        world.psp = lambda _: REFUSES
        (first, _), (_, second), (_, third) = [await world.call() for _ in range(3)]
        assert (first.outcome, first.code) == ("InfrastructureError", "connect_failed")
        assert (second < 11, third < 3) == (True, True)

    World().play(script)


@played()
async def test_one_bad_request_opens_nothing(world):
    world.psp = lambda _: 503
    await world.call()
    assert not world.changes


@played()
async def test_reads_probe_as_often_as_keyed_payments(world):
    world.psp = lambda _: 503 if world.clock.now < 1.5 else 200
    calls = await world.start(60, rate=50, verb="GET")
    await asyncio.gather(*calls)
    assert world.changes
    assert any(1.5 <= at < 1.8 for at, _ in world.requests)


@played()
async def test_once_callers_hang_up_the_backlog_starts_with_those_that_can_still_be_answered(world):
    world.psp = lambda _: 503 if 2 < world.clock.now < 8 else (200, 1)
    results = await asyncio.gather(*await world.start(200, rate=20, patience=4))
    assert sum(answer.outcome == "Success" and took <= 4 for answer, took in results[40:160]) > 25


@played()
async def test_held_calls_go_once_a_probe_has_outlasted_the_failures(world):
    world.psp = lambda _: 503 if world.clock.now < 14 else (200, 3)
    await asyncio.gather(*await world.start(18 * 10, rate=10))
    probe = min(at for at, _ in world.requests if at >= 14)
    assert probe < 15.3
    assert sum(probe <= at < probe + 1.5 for at, _ in world.requests) > 15


@played()
async def test_a_failing_endpoint_does_not_hold_back_low_priority_calls_to_a_healthy_one(world):
    chance = Random(2)
    world.psp = lambda request: 503 if request.target == "/refund" and chance.random() < 0.7 else 200
    _, calls = await asyncio.gather(
        world.start(45, rate=3, path="/refund"), world.start(30, rate=2, headers={"Psp-Policy": "background"})
    )
    assert max(took for _, took in await asyncio.gather(*calls)) < 0.6


@pytest.mark.parametrize("ends", [6.0, 6.3, 6.6])
def test_callers_that_hang_up_soon_are_paid_if_the_outage_ends_in_time_for_them(ends):
    async def script(world):
        world.psp = lambda _: (502, 0.6) if 1 < world.clock.now < ends else (200, 0.6)
        answers = await asyncio.gather(*await world.start(160, rate=20, patience=2.5))
        in_time = answers[round((ends - 1.2) * 20) :]
        assert sum(it.outcome != "Success" or took > 2.5 for it, took in in_time) <= 2

    World().play(script)


@pytest.mark.parametrize(("path", "since"), [("/pay", 13), ("/keyless", 4)])
def test_they_get_no_last_chance_in_an_old_outage_or_where_a_failure_would_need_a_person(path, since):
    async def script(world):
        world.psp = lambda _: 503
        await asyncio.gather(*await world.start((since + 4) * 20, rate=20, path=path, patience=2))
        assert sum(since <= at < since + 4 for at, _ in world.requests) < 10

    World().play(script)


@played()
async def test_one_caller_that_hangs_up_does_not_hurry_the_rest(world):
    world.psp = lambda _: 503
    calls = await world.start(60, rate=20)
    await world.call(patience=1)
    await asyncio.gather(*calls, *await world.start(100, rate=20))
    assert sum(4 <= at < 9 for at, _ in world.requests) < 20


@pytest.mark.parametrize("earlier", [1, 600])
def test_a_hang_up_before_an_outage_does_not_undo_the_breaker(earlier):
    async def script(world):
        world.psp = lambda _: (200, 1)
        await world.call(patience=0.5)
        await asyncio.sleep(earlier)
        ends = world.clock.now + 8
        world.psp = lambda _: 503 if world.clock.now < ends else 200
        await asyncio.gather(*await world.start(200, rate=20))
        assert sum(at < ends for at, _ in world.requests) < 60

    World(retry={"attempts": 1}).play(script)


@pytest.mark.parametrize("phase", [0, 0.25, 0.5, 0.75])
def test_probes_do_not_keep_time_with_a_fault_that_comes_every_second(phase):
    async def script(world):
        world.psp = lambda _: 503 if world.clock.now < 14 or (world.clock.now + phase) % 1 < 0.6 else 200
        answers = await asyncio.gather(*await world.start(28 * 5, rate=5))
        assert "breaker_open" not in {answer.code for answer, _ in answers[-20:]}

    World().play(script)
