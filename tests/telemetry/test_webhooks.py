import asyncio
import json
import time
from base64 import b64encode
from collections import Counter
from types import SimpleNamespace

import pytest
from aiohttp import web
from standardwebhooks import Webhook

from proxy.decide.record import Record
from proxy.engine.records.outbox import event_row
from proxy.engine.records.services import OUTBOX
from proxy.engine.recovery.webhooks import CLAIM_SECONDS, LONGEST_RETRY_AFTER, MAX_WAIT, Webhooks
from proxy.model import CallState, Outcome, SetupError
from proxy.sandbox import acme_config
from proxy.store.backend import NotDurable
from proxy.store.interface import Commit, Score
from proxy.store.opening import open_store
from tests.support.polling import eventually
from tests.support.replica import SECRET_KEY
from tests.telemetry.events import Clock, engine, settings

SECRET = "whsec_" + b64encode(b"a key for these tests only, 32 b").decode()


@pytest.fixture
async def receiver(aiohttp_server):
    """It takes only what the `standardwebhooks` library verifies."""
    seen = SimpleNamespace(requests=[], events=[], refuses=lambda event: False, open=asyncio.Event())
    seen.headers = {}
    seen.open.set()

    async def receive(request):
        seen.requests.append(request)
        event = Webhook(SECRET).verify(await request.read(), dict(request.headers))
        await seen.open.wait()
        if status := seen.refuses(event):
            return web.Response(status=status, headers={"Location": "/hook"} | seen.headers)
        seen.events.append(event)
        return web.Response(status=204)

    app = web.Application()
    app.router.add_post("/hook", receive)
    seen.config = {"url": str((await aiohttp_server(app)).make_url("/hook")), "secret": SECRET}
    yield seen
    seen.open.set()


@pytest.fixture
async def outbox(receiver):
    clock = Clock()
    replica = engine(settings(webhook=receiver.config), clock=clock)
    replica.webhooks = Webhooks(replica.settings.webhook, [].append)
    yield replica
    await replica.webhooks.close()


async def commit_events(store, count, outbox=OUTBOX):
    for number in range(count):
        now = time.time() - 1
        record = Record(f"acme-{number}", CallState.DONE, "other", "POST", now, now, outcome=Outcome.SUCCESS)
        put, score = event_row(record._replace(reference=f"order-{number}"), str(number), outbox, None)
        await store.commit("acme", Commit(b"version1", {}, [put], scores=[score]))


async def drain(replica):
    while await replica.webhooks.run_once(replica):
        pass
    return await replica.store.count("acme", *replica.services.indexes("acme", OUTBOX))


def ids(events):
    return Counter(event["id"] for event in events)


def each_once(count):
    return {f"evt_{number}": 1 for number in range(count)}


async def defer_payments(proxy, sandbox, client, count):
    references = [f"order-{number}" for number in range(count)]
    for reference in references:
        sandbox.faults.script("maintenance", reference=reference)
        result = await client.pay(proxy.url("/acme/payments"), reference, headers={"Prefer": "respond-async"})
        assert result.status == 202
    return references


def deferring(sandbox, receiver):
    effort = {"retry": {"attempts": 1}, "defer": {"base": "10ms"}, "breaker": {"cooldown": "100ms"}}
    return {"webhook": receiver.config, "psps": {"acme": acme_config(sandbox.url) | effort}}


async def test_a_deferred_payments_result_arrives_signed(start_app, sandbox, client, receiver):
    proxy = await start_app(deferring(sandbox, receiver))
    await client.pay(proxy.url("/acme/payments"), "answered at once")
    await defer_payments(proxy, sandbox, client, 1)

    await eventually(lambda: proxy.logs("WebhookDelivered"))
    [event], [request] = receiver.events, receiver.requests
    assert (event["type"], event["data"]["reference"]) == ("PaymentSucceeded", "order-0")
    assert request.headers["webhook-id"] == event["id"]
    assert sandbox.ledger.charged["order-0"] == 1
    assert (await proxy.metrics())("webhooks_total", result="delivered") == 1


@pytest.mark.parametrize("status", [503, 410, 307])
async def test_a_receiver_that_is_down_is_spared_the_backlog_and_then_gets_all(outbox, receiver, status):
    await commit_events(outbox.store, 100)
    receiver.refuses = lambda event: status
    for _ in range(10):
        assert await drain(outbox) == 100
    assert len(receiver.requests) == 10

    receiver.refuses = lambda event: False
    outbox.now.ahead += MAX_WAIT
    assert await drain(outbox) == 0
    assert ids(receiver.events) == each_once(100)
    assert not outbox.store.rows


async def test_an_event_waits_until_no_failover_could_undo_its_result(outbox, receiver, monkeypatch):
    async def unconfirmed(space, change):
        conflict = await commit(space, change)
        if change.durable:
            raise NotDurable("no replica confirmed")
        return conflict

    await commit_events(outbox.store, 1)
    with monkeypatch.context() as patch:
        commit = outbox.store.commit
        patch.setattr(outbox.store, "commit", unconfirmed)
        assert (await drain(outbox), receiver.requests) == (1, [])
    outbox.now.ahead += CLAIM_SECONDS + 1
    assert (await drain(outbox), ids(receiver.events)) == (0, each_once(1))


async def test_an_event_that_is_always_refused_holds_up_no_other_and_is_kept(outbox, receiver):
    await commit_events(outbox.store, 20)
    receiver.refuses = lambda event: event["id"] == "evt_0" and 400
    await drain(outbox)
    assert await drain(outbox) == 1
    assert len(receiver.events) == 19
    await outbox.webhooks.count_backlog(outbox)
    assert outbox.webhooks.backlog == {"acme": 1}


@pytest.mark.parametrize(("asked", "obeyed"), [("200", 200), ("99999999", LONGEST_RETRY_AFTER)])
async def test_nothing_is_posted_before_the_receivers_retry_after(outbox, receiver, asked, obeyed):
    await commit_events(outbox.store, 3)
    receiver.refuses, receiver.headers = lambda event: 429, {"Retry-After": asked}
    await drain(outbox)
    outbox.now.ahead = obeyed - 100
    assert (await drain(outbox), len(receiver.requests)) == (3, 1)
    outbox.now.ahead = obeyed + 1
    await drain(outbox)
    assert len(receiver.requests) == 2


async def test_an_event_verifies_under_each_secret_in_a_list(outbox, receiver):
    newer = b64encode(b"the next key for these tests, 32").decode()
    outbox.settings = settings(webhook=receiver.config | {"secret": [newer, SECRET]})
    await commit_events(outbox.store, 1)
    assert await drain(outbox) == 0
    [request] = receiver.requests
    assert [Webhook(newer).verify(await request.read(), dict(request.headers))] == receiver.events


async def test_an_event_whose_replica_died_is_sent_again_under_the_same_id(outbox, receiver):
    await commit_events(outbox.store, 1)
    receiver.open.clear()
    dying = asyncio.create_task(drain(outbox))
    await eventually(lambda: receiver.requests)
    dying.cancel()
    receiver.open.set()
    assert (await drain(outbox), len(receiver.requests)) == (1, 1)

    outbox.now.ahead += CLAIM_SECONDS
    assert await drain(outbox) == 0
    assert [request.headers["webhook-id"] for request in receiver.requests] == ["evt_0", "evt_0"]


async def test_replicas_on_one_redis_send_each_event_once(shared_redis, receiver):
    config = settings(
        webhook=receiver.config, redis={"url": shared_redis.url, "prefix": "webhooks"}, secret_key=SECRET_KEY
    )
    replicas = [engine(config, open_store(config, [].append)) for _ in range(3)]
    await commit_events(replicas[0].store, 200, *replicas[0].services.indexes("acme", OUTBOX))
    for replica in replicas:
        replica.webhooks = Webhooks(config.webhook, [].append)

    async def all_sent():
        return not any(await asyncio.gather(*map(drain, replicas)))

    await eventually(all_sent)
    for replica in replicas:
        await replica.webhooks.close()
        await replica.store.close()
    assert ids(receiver.events) == each_once(200)


async def test_a_reload_changes_the_receiver_and_only_workers_deliver(outbox, receiver):
    await commit_events(outbox.store, 1)
    for config in (settings(), settings(webhook=receiver.config, worker=False)):
        outbox.settings = config
        assert await drain(outbox) == 1
    url = receiver.config["url"].replace("//", "//app:p%40ss@") + "?tenant=a%20b"
    outbox.settings = settings(webhook=receiver.config | {"url": url})
    assert await drain(outbox) == 0
    [request] = receiver.requests
    assert request.raw_path == "/hook?tenant=a%20b"
    assert request.headers["Authorization"] == "Basic " + b64encode(b"app:p@ss").decode()


async def test_doubt_that_the_release_stored_as_a_failure_goes_out_as_outcome_unknown(outbox, receiver):
    record = Record("acme-1", CallState.DEAD, "other", "POST", 1.0, 1.0, outcome=Outcome.AMBIGUOUS)
    put, score = event_row(record, "1", OUTBOX, None)
    put = put._replace(value=put.value.replace(b"PaymentOutcomeUnknown", b"PaymentFailed"))
    await outbox.store.commit("acme", Commit(b"version1", {}, [put], scores=[score]))
    await drain(outbox)
    assert [event["type"] for event in receiver.events] == ["PaymentOutcomeUnknown"]


async def test_an_index_entry_without_its_row_is_cleared(outbox):
    await outbox.store.commit("acme", Commit(b"version1", {}, scores=[Score(OUTBOX, "event:gone", 1)]))
    assert await drain(outbox) == 0


async def test_a_bad_ca_stops_start_up(start_app, sandbox, receiver, tmp_path):
    receiver.config["tls"] = {"ca": str(tmp_path / "ca.pem")}
    (tmp_path / "ca.pem").write_text("not a certificate")
    with pytest.raises(SetupError, match=r"ca\.pem"):
        await start_app(deferring(sandbox, receiver))


@pytest.mark.slow
@pytest.mark.timeout(240)
async def test_a_receiver_that_is_down_for_a_minute_misses_nothing(start_fleet, sandbox, client, receiver):
    receiver.refuses = lambda event: 503
    first, second = start_fleet(deferring(sandbox, receiver), size=2)
    references = await defer_payments(first, sandbox, client, 300)
    await asyncio.sleep(60)
    assert second.metrics()("webhook_backlog") == 300
    refused, back_at = len(receiver.requests), time.monotonic()

    receiver.refuses = lambda event: False
    await eventually(lambda: len(receiver.events) >= 300, limit=90)
    print(json.dumps({"refused": refused, "caught_up_seconds": round(time.monotonic() - back_at, 1)}))
    assert Counter(event["data"]["reference"] for event in receiver.events) == Counter(references)
    assert refused < 300
