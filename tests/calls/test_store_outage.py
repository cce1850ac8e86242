"""Which payments go on while the store is down, and what may be said of them afterwards."""

import asyncio

import pytest

from proxy.engine.records.heartbeat import PROMISE_SECONDS
from proxy.sandbox import Fault
from proxy.store.clean_marker import FileMarker
from tests.calls.common import KEYED, KEYLESS, config, hanging_up, reaches, status
from tests.support.polling import eventually
from tests.support.redis_server import RedisServer
from tests.support.relay import Relay
from tests.support.replica import SECRET_KEY

FAULTS = {
    "down": (RedisServer.kill, RedisServer.start),
    "hung": (RedisServer.pause, RedisServer.resume),
    "read-only": (
        lambda it: it.client.replicaof("127.0.0.1", "1"),
        lambda it: it.client.replicaof("NO", "ONE"),
    ),
    "full": (
        lambda it: it.client.config_set("maxmemory", 1),
        lambda it: it.client.config_set("maxmemory", 0),
    ),
}
IMPATIENT = {"Psp-Policy": "impatient"}


@pytest.fixture
def redis():
    with RedisServer(aof=True) as server:
        yield server


def on(port, **more):
    return {
        "redis": {"url": f"redis://127.0.0.1:{port}", "timeout": "500ms"},
        "secret_key": SECRET_KEY,
        "lease": "1s",
        "policies": {"impatient": {"retry": {"deadline": "300ms"}}},
    } | more


async def gives_definite_failures(client, proxy):
    keys = iter(range(10**6))

    async def outcome():
        result = await client.pay(proxy.url(KEYED), "bad", key=f"bad-{next(keys)}", amount="x")
        return result.outcome == "PermanentError"

    await eventually(outcome, pause=0.3)


@pytest.mark.parametrize("fault", FAULTS)
async def test_deduplicated_payments_go_on_and_the_rest_wait(sandbox, client, start_app, redis, fault):
    proxy = await start_app(config(sandbox, on(redis.port)))
    begin, end = FAULTS[fault]
    begin(redis)
    paid = [await client.pay(proxy.url(KEYED), f"o{n}", key=f"k{n}") for n in range(20)]
    assert {it.outcome for it in paid} == {"Success"}
    invalid = await client.pay(proxy.url(KEYED), "x", key="x", amount="x")
    assert (invalid.status, invalid.source, invalid.outcome) == (400, "psp", "AmbiguousTimeout")
    refused = await client.pay(proxy.url(KEYLESS), "refused", key="refused", headers=IMPATIENT)
    assert (refused.outcome, refused.code, refused.attempts) == ("AmbiguousTimeout", "store_unavailable", 0)
    waiting = asyncio.create_task(client.pay(proxy.url(KEYLESS), "waits", key="waits"))
    await asyncio.sleep(0.2)
    end(redis)
    assert ((await waiting).outcome, sandbox.ledger.charged["refused"]) == ("Success", 0)
    assert (await reaches(client, proxy, paid[10].call, "done"))["outcome"] == "Success"
    assert not (await proxy.psps())["acme"]["dead"]


async def test_a_replica_that_was_cut_off_leaves_doubt_only_on_what_it_sent(
    sandbox, client, start_app, redis
):
    async with Relay(redis.port) as relay:
        cut_off = await start_app(config(sandbox, on(relay.port), retry={"attempts": 1}))
        other = await start_app(config(sandbox, on(redis.port), retry={"attempts": 1}))
        relay.hang()
        sandbox.faults.script("drop_after", "429", "429", reference="a")
        lost = await client.pay(cut_off.url(KEYED), "a", key="k")
        assert (await client.pay(other.url(KEYED), "a", key="k")).outcome == "AmbiguousTimeout"
        assert (await status(client, other, lost.call))["outcome"] == "AmbiguousTimeout"
        relay.resume()
        await gives_definite_failures(client, other)
        assert (await client.pay(other.url(KEYED), "a", key="k")).outcome == "AmbiguousTimeout"
        assert (await client.pay(other.url(KEYED), "a", key="k")).outcome == "Success"
    assert sandbox.ledger.charged == {"a": 1}


async def test_a_replica_that_is_killed_while_it_drains_leaves_no_gap(
    sandbox, client, start_app, start_replica, redis
):
    def heartbeats():
        return sum(redis.client.zcard(it) for it in redis.client.keys("*heartbeats*"))

    replica = start_replica(config(sandbox, on(redis.port)))
    sandbox.faults.script(Fault("slow", seconds=20), reference="a")
    paying = asyncio.create_task(client.pay(replica.url(KEYED), "a", key="k"))
    await eventually(lambda: sandbox.ledger.sends("a"))
    assert heartbeats() == 1
    replica.terminate()
    await eventually(lambda: not heartbeats())
    assert not paying.done()
    paying.cancel()
    replica.kill()
    await gives_definite_failures(client, await start_app(config(sandbox, on(redis.port))))


@pytest.mark.parametrize("store", ["sqlite", "redis"])
async def test_a_killed_replica_that_starts_again_leaves_no_gap(sandbox, client, start_replica, redis, store):
    replica = start_replica(config(sandbox, on(redis.port) if store == "redis" else {}))
    assert (await client.pay(replica.url(KEYED), "a", key="k")).outcome == "Success"
    replica.restart()
    await asyncio.sleep(PROMISE_SECONDS)
    assert (await client.pay(replica.url(KEYED), "x", key="x", amount="x")).outcome == "PermanentError"


async def test_a_killed_replica_that_sent_without_a_record_leaves_a_gap_though_it_starts_again(
    sandbox, client, start_replica, redis
):
    replica = start_replica(config(sandbox, on(redis.port), retry={"attempts": 1}))
    redis.pause()
    await client.pay(replica.url(KEYED), "first", key="first")
    assert (await client.pay(replica.url(KEYED), "a", key="k")).outcome == "Success"
    await asyncio.to_thread(replica.kill)
    redis.resume()
    await asyncio.to_thread(replica.start)
    sandbox.faults.script("maintenance")
    assert (await client.pay(replica.url(KEYED), "a", key="k")).outcome == "AmbiguousTimeout"


async def test_only_the_marker_of_a_replica_that_has_ended_counts(tmp_path):
    running = FileMarker(tmp_path)
    running.place("host/name/1")
    [path] = await eventually(lambda: list(tmp_path.glob("clean/host*")))
    assert FileMarker(tmp_path).left_behind == []
    path.with_name("ended").touch()
    assert FileMarker(tmp_path).left_behind == ["ended"]
    await eventually(running.remove)
    assert not path.exists()


async def test_a_marker_that_cannot_be_made_stops_no_payment_and_one_that_cannot_be_removed_does(tmp_path):
    (tmp_path / "file").touch()
    unwritable = FileMarker(tmp_path / "file")
    unwritable.place("heartbeat")
    await eventually(unwritable.remove)

    stuck, path = FileMarker(tmp_path), tmp_path / "clean/heartbeat"
    stuck.place("heartbeat")
    await eventually(path.exists)
    path.unlink()
    path.mkdir()
    for _ in range(5):
        assert not stuck.remove()
        await asyncio.sleep(0.01)
    path.rmdir()
    await eventually(stuck.remove)


async def test_a_vanished_replica_leaves_doubt_until_an_operator_clears_it(
    sandbox, client, start_app, start_replica, redis
):
    start_replica(config(sandbox, on(redis.port))).kill()
    proxy = await start_app(config(sandbox, on(redis.port)))
    [gap] = await eventually(proxy.app.engine.operator.gaps)
    invalid = await client.pay(proxy.url(KEYED), "x", key="x", amount="x")
    assert (gap.cause, invalid.status, invalid.outcome) == ("replica_vanished", 400, "AmbiguousTimeout")
    assert (await proxy.metrics())("calls_total", outcome="PermanentError") == 1
    assert (await client.pay(proxy.url(KEYLESS), "x", key="y", amount="x")).outcome == "PermanentError"
    await proxy.app.engine.operator.clear_gap(gap.id, "test")
    await gives_definite_failures(client, proxy)


@pytest.mark.parametrize(
    ("top", "route"),
    [
        ({"store_outage": "wait"}, {}),
        ({}, {"idempotency": {"retention": "1h"}}),
        ({}, {"idempotency": {"forgets_after_error": True}}),
        ({}, {"duplicate_window": "1m"}),
        ({}, {"guard": "once"}),
    ],
)
async def test_a_route_that_needs_the_store_never_fails_open(sandbox, client, start_app, redis, top, route):
    proxy = await start_app(config(sandbox, on(redis.port, **top), routes={"payment": route}))
    redis.kill()
    waiting = asyncio.create_task(client.pay(proxy.url(KEYED), "a", key="k"))
    await asyncio.sleep(3)  # The last heartbeat's promise has run out by then.
    assert not sandbox.ledger.requests
    redis.start()
    assert (await waiting).outcome == "Success"


async def test_a_replica_that_has_never_reached_the_store_sends_no_keyed_write(
    sandbox, client, start_app, redis
):
    redis.kill()
    proxy = await start_app(config(sandbox, on(redis.port), status_query=False))
    assert (await client.pay(proxy.url(KEYED), "a", key="k", headers=IMPATIENT)).code == "store_unavailable"
    assert (await client.pay(proxy.url(KEYLESS), "b")).outcome == "Success"
    assert sandbox.ledger.charged == {"b": 1}


async def test_a_record_that_lands_after_its_call_was_refused_does_not_lock_the_key(
    sandbox, client, start_app, redis
):
    proxy = await start_app(config(sandbox, on(redis.port), status_query=False))
    await client.pay(proxy.url(KEYLESS), "warm", key="warm")
    redis.pause()
    refused = await client.pay(proxy.url(KEYLESS), "a", key="k", headers=IMPATIENT)
    redis.resume()
    await reaches(client, proxy, refused.call, "done")
    again = await client.pay(proxy.url(KEYLESS), "a", key="k")
    assert (refused.code, again.outcome, sandbox.ledger.charged["a"]) == ("store_unavailable", "Success", 1)


async def test_a_stall_as_the_answer_is_stored_does_not_defeat_the_duplicate_window(
    sandbox, client, start_app, redis
):
    proxy = await start_app(config(sandbox, on(redis.port), routes={"charge": {"duplicate_window": "1m"}}))
    sandbox.faults.script(Fault("slow", seconds=0.2))
    async with hanging_up(proxy, KEYLESS, "a"):
        await eventually(sandbox.ledger.sends)
        redis.pause()
        await asyncio.sleep(0.4)
    await asyncio.sleep(0.5)
    redis.resume()
    again = await client.pay(proxy.url(KEYLESS), "a")
    assert (again.code, sandbox.ledger.charged["a"]) == ("possible_duplicate", 1)


async def test_a_store_that_lost_its_data_is_noticed_and_gives_no_definite_failure(
    sandbox, client, start_app, redis
):
    proxy = await start_app(config(sandbox, on(redis.port), retry={"attempts": 1}))
    await client.pay(proxy.url(KEYED), "a", key="k")
    redis.client.flushall()
    sandbox.faults.script("maintenance")
    assert (await client.pay(proxy.url(KEYED), "a", key="k")).outcome == "AmbiguousTimeout"
    await eventually(lambda: proxy.logs("StoreLostData"))
    [gap] = proxy.app.engine.operator.gaps()
    await proxy.app.engine.operator.clear_gap(gap.id, "test")
    await gives_definite_failures(client, proxy)
