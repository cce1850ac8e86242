"""A write whose reply is lost, on a PSP that does not deduplicate."""

import asyncio
import json
import ssl

import pytest
import trustme

from proxy.sandbox import Fault
from tests.calls.common import KEYED, KEYLESS, config, hanging_up, reaches, status
from tests.support.polling import eventually

JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize("fault", ["503_after", "500_after", "html_502_after", "drop_after", "cut_after"])
async def test_a_booked_payment_is_found_and_not_resent(sandbox, client, start_app, fault):
    proxy = await start_app(config(sandbox))
    sandbox.faults.script(fault)
    result = await client.pay(proxy.url(KEYLESS), "a&b=c /ü", headers={"Authorization": "Bearer k"})
    assert (result.status, result.outcome, result.source, result.attempts) == (
        200,
        "Success",
        "status-query",
        1,
    )
    assert result.json["reference"] == "a&b=c /ü"
    assert sandbox.ledger.charged == {"a&b=c /ü": 1}
    assert (b"Authorization", b"Bearer k") in sandbox.ledger.arrivals[-1].headers


async def test_a_decline_that_was_lost_is_found_as_a_decline(sandbox, client, start_app):
    proxy = await start_app(config(sandbox))
    sandbox.faults.script("drop_after")
    result = await client.pay(proxy.url(KEYLESS), "a", card="declined")
    assert (result.outcome, result.source) == ("BusinessDecline", "status-query")
    assert len(sandbox.ledger.sends()) == 1


async def test_it_is_resent_only_once_absence_is_proven(sandbox, client, start_app):
    proxy = await start_app(config(sandbox))
    sandbox.faults.script("drop_before")
    result = await client.pay(proxy.url(KEYLESS), "a")
    first, second = sandbox.ledger.sends()
    assert (result.outcome, result.source, sandbox.ledger.charged["a"]) == ("Success", "psp", 1)
    assert second.at - first.at >= 0.3


async def test_not_found_too_early_is_not_absence(sandbox, client, start_app):
    sandbox.index_lag = 1.5
    proxy = await start_app(config(sandbox, absent_after="10s", retry={"attempt_timeout": "200ms"}))
    sandbox.faults.script("hang_after")
    result = await client.pay(proxy.url(KEYLESS), "a")
    assert (result.outcome, result.source) == ("Success", "status-query")
    assert sandbox.ledger.queries > 1
    assert len(sandbox.ledger.sends()) == 1


@pytest.mark.parametrize(
    "failure",
    [
        "503_before",
        "429",
        "drop_before",
        "cut_after",
        "hang_before",
        Fault(
            "reply_before", status=200, body="<html>count: 0</html>", headers={"Content-Type": "text/html"}
        ),
        Fault("reply_before", status=200, body='{"count": 0', headers=JSON),
        Fault("reply_before", status=200, body='{"error": "try again"}', headers=JSON),
        Fault("reply_before", status=200, body=""),
        Fault("reply_before", status=401, body='{"count": 0}', headers=JSON),
        Fault("reply_before", status=404, body='{"count": 0}', headers=JSON),
        Fault("reply_before", status=302, body='{"count": 0}', headers=JSON | {"Location": "/"}),
    ],
)
async def test_a_query_that_fails_is_never_absence(sandbox, client, start_app, failure):
    retry = {"deadline": "500ms", "attempt_timeout": "150ms"}
    proxy = await start_app(config(sandbox, absent_after="1ms", retry=retry))
    sandbox.faults.script("drop_after")
    sandbox.query_faults.always(failure)
    result = await client.pay(proxy.url(KEYLESS), "a")
    assert (result.status, result.outcome) == (504, "AmbiguousTimeout")
    await eventually(lambda: sandbox.ledger.queries)
    assert len(sandbox.ledger.sends()) == 1


async def test_an_earlier_payment_under_the_same_reference_is_not_taken_for_this_one(
    sandbox, client, start_app
):
    proxy = await start_app(config(sandbox, retry={"deadline": "600ms"}))
    await client.pay(proxy.url(KEYLESS), "a")
    await asyncio.sleep(0.01)
    sandbox.faults.script("drop_before")
    assert (await client.pay(proxy.url(KEYLESS), "a")).outcome == "AmbiguousTimeout"


async def test_nor_is_one_that_another_call_makes_meanwhile(sandbox, client, start_app):
    proxy = await start_app(config(sandbox, absent_after="1h", retry={"deadline": "1s"}))
    sandbox.faults.script("drop_before")
    lost = asyncio.create_task(client.pay(proxy.url(KEYLESS), "a", key="first"))
    await eventually(sandbox.ledger.sends)
    assert (await client.pay(proxy.url(KEYLESS), "a", key="second")).outcome == "Success"
    assert (await lost).outcome == "AmbiguousTimeout"


async def test_a_stored_500_is_asked_about_where_a_resend_cannot_help(sandbox, client, start_app):
    settings = config(sandbox)
    acme = settings["psps"]["acme"]
    acme["routes"]["payment"]["status_query"] = acme["routes"]["charge"]["status_query"]
    when = {"status": 500, "headers": {"Stripe-Should-Retry": "false"}}
    acme["rules"].append({"when": when, "outcome": "InfrastructureError", "retry": False})
    proxy = await start_app(settings)
    sandbox.faults.script("500_stored")
    result = await client.pay(proxy.url(KEYED), "a", key="k")
    assert (result.outcome, result.source, result.attempts) == ("Success", "status-query", 1)


async def test_with_no_query_it_is_unknown_and_then_a_dead_letter(sandbox, client, start_app):
    proxy = await start_app(config(sandbox, status_query=False, ask_for="300ms"))
    sandbox.faults.script("503_after")
    result = await client.pay(proxy.url(KEYLESS), "a", key="k")
    assert (result.status, result.outcome, result.source) == (504, "AmbiguousTimeout", "proxy")
    assert (await reaches(client, proxy, result.call, "dead"))["outcome"] == "AmbiguousTimeout"
    assert (await client.pay(proxy.url(KEYLESS), "a", key="k")).outcome == "AmbiguousTimeout"
    assert len(sandbox.ledger.sends()) == 1


async def test_the_worker_settles_what_the_call_could_not(sandbox, client, start_app):
    proxy = await start_app(config(sandbox, retry={"deadline": "400ms"}))
    sandbox.query_faults.always("503_before")
    sandbox.faults.script("drop_after", "drop_before")
    paid, unpaid = [await client.pay(proxy.url(KEYLESS), reference) for reference in "ab"]
    assert (await status(client, proxy, paid.call))["state"] == "unknown"
    sandbox.query_faults.clear()
    found = await reaches(client, proxy, paid.call, "done")
    assert (found["outcome"], json.loads(found["response"]["body"])["reference"]) == ("Success", "a")
    assert (await reaches(client, proxy, unpaid.call, "done"))["outcome"] == "InfrastructureError"
    assert sandbox.ledger.charged == {"a": 1}  # Nothing is sent for a caller that has gone.


async def test_a_late_reply_is_recorded_and_replayed(sandbox, client, start_app):
    proxy = await start_app(config(sandbox, status_query=False, retry={"attempt_timeout": "200ms"}))
    sandbox.faults.script(Fault("slow", seconds=1))
    result = await client.pay(proxy.url(KEYLESS), "a", key="k")
    assert (result.outcome, result.code) == ("AmbiguousTimeout", "timeout")
    assert (await reaches(client, proxy, result.call, "done"))["outcome"] == "Success"
    again = await client.pay(proxy.url(KEYLESS), "a", key="k")
    assert (again.outcome, again.source, sandbox.ledger.charged["a"]) == ("Success", "replay", 1)


@pytest.mark.parametrize("path", [KEYLESS, KEYED])
async def test_a_hang_up_lets_the_attempt_finish_and_be_recorded(sandbox, client, start_app, path):
    proxy = await start_app(config(sandbox))
    sandbox.faults.script(Fault("slow", seconds=0.5))
    async with hanging_up(proxy, path, "a", key="k"):
        await eventually(sandbox.ledger.sends)
    again = await client.pay(proxy.url(path), "a", key="k")
    assert (again.outcome, again.source, len(sandbox.ledger.sends())) == ("Success", "replay", 1)


@pytest.mark.parametrize("fault", ["maintenance", "drop_before"])
async def test_a_hang_up_stops_further_sends(sandbox, start_app, fault):
    proxy = await start_app(config(sandbox, retry={"jitter": "additive", "base": "2s", "cap": "2s"}))
    sandbox.faults.script(fault)
    async with hanging_up(proxy, KEYED, "a", key="k"):
        await eventually(sandbox.ledger.sends)
    await eventually(
        lambda: proxy.logs("PaymentFailed" if fault == "maintenance" else "PaymentOutcomeUnknown")
    )
    assert (len(sandbox.ledger.sends()), sandbox.ledger.charged["a"]) == (1, 0)


@pytest.mark.parametrize(
    "later", [Fault("reply_before", status=400), Fault("reply_before", status=401), "429"]
)
async def test_a_later_error_does_not_clear_doubt(sandbox, client, start_app, later):
    proxy = await start_app(config(sandbox, retry={"attempts": 2}))
    sandbox.faults.script("500_after")
    sandbox.faults.always(later)
    first = await client.pay(proxy.url(KEYED), "a", key="k")
    assert (first.status, first.outcome) == (500, "AmbiguousTimeout")
    assert (await client.pay(proxy.url(KEYED), "a", key="k")).outcome == "AmbiguousTimeout"
    sandbox.faults.clear()
    assert (await client.pay(proxy.url(KEYED), "a", key="k")).outcome == "Success"
    assert sandbox.ledger.charged["a"] == 1


@pytest.mark.parametrize("secure", [False, True])
async def test_a_hang_up_is_seen_by_a_real_process_on_either_kind_of_listener(
    sandbox, start_replica, tmp_path, secure
):
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "cert.pem")
    authority.configure_trust(trust := ssl.create_default_context())
    tls = {"listen_tls": {"cert": str(tmp_path / "cert.pem")}} if secure else {}
    retry = {"jitter": "additive", "base": "5s", "cap": "5s"}
    proxy = start_replica(config(sandbox, listen="127.0.0.1:0", retry=retry, **tls))
    sandbox.faults.always("maintenance")
    for leave in ("close", "abort"):
        sent = len(sandbox.ledger.sends())
        _, writer = await asyncio.open_connection(
            *proxy.listeners["acme"].split(":"), ssl=trust if secure else None
        )
        writer.write(b"POST /payments HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\n{}")
        await eventually(lambda sent=sent: len(sandbox.ledger.sends()) > sent)
        getattr(writer.transport, leave)()
    await eventually(lambda: len(proxy.logs("PaymentFailed")) == 2)
    assert len(sandbox.ledger.sends()) == 2


@pytest.mark.parametrize("forgotten_by", ["age", "crowd"])
async def test_a_found_payment_proves_nothing_once_its_rivals_may_be_forgotten(
    sandbox, client, start_app, forgotten_by
):
    keep = {"keep": "500ms"} if forgotten_by == "age" else {}
    retry = {"attempts": 1, "deadline": "300ms"}
    proxy = await start_app(config(sandbox, {"worker": False}, absent_after=None, retry=retry, **keep))
    sandbox.faults.script("drop_before", "ok", *[Fault("reply_before", status=400)] * 33)
    await client.pay(proxy.url(KEYLESS), "a", key="lost")
    assert (await client.pay(proxy.url(KEYLESS), "a", key="paid")).outcome == "Success"
    if forgotten_by == "age":
        await asyncio.sleep(0.6)
    else:
        for number in range(33):
            await client.pay(proxy.url(KEYLESS), "a", key=f"invalid-{number}")
    assert (await client.pay(proxy.url(KEYLESS), "a", key="lost")).outcome == "AmbiguousTimeout"


async def test_a_call_of_which_nothing_more_can_be_learned_soon_goes_to_a_person(
    sandbox, client, start_app, monkeypatch
):
    monkeypatch.setattr("proxy.decide.lifecycle._SDK_RETRY_SECONDS", 0.1)
    proxy = await start_app(config(sandbox, status_query=False, retry={"attempts": 1}))
    sandbox.faults.script("500_after", "500_after")
    deduplicated, blind = [await client.pay(proxy.url(it), it, key=it) for it in (KEYED, KEYLESS)]
    await reaches(client, proxy, blind.call, "dead")
    assert (await status(client, proxy, deduplicated.call))["state"] == "unknown"
    [step] = (await client.get(proxy.admin_url(f"/api/calls/{blind.call}"))).json["steps"]
    assert (step["status"], step["outcome"]) == (500, "AmbiguousTimeout")
    assert (await proxy.metrics())("attempts_total", outcome="InfrastructureError") == 2
