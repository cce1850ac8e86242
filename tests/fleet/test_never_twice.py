"""A PSP with no idempotency keys, on which one attempt in five goes wrong."""

import asyncio
from collections import defaultdict

import pytest

from proxy.sandbox import acme_config
from tests.calls.common import KEYLESS, status
from tests.fleet.audit import assert_left_clean, listed
from tests.fleet.load import at_rate, every_fault, judge, shopper
from tests.fleet.trouble import kill, troubling
from tests.support.polling import eventually

FULL, PER_SECOND = 10_000, 100
# Bounded, so that a slow machine takes longer and does not drown.
CALLERS = 400
NOT_A_RESULT = ("AmbiguousTimeout", "InfrastructureError", "RateLimited")
# After any other fault, the proxy cannot know whether the PSP charged.
CLEAR = ("ok", "429")


def faulty(sandbox, *, status_query=True, absent_after="8s", late=3, timeout=6, cap="30s"):
    sandbox.faults.at_random(0.2, every_fault(hang=timeout + 1, late=late))
    sandbox.query_faults.at_random(0.2)
    acme = acme_config(sandbox.url, absent_after=absent_after, status_query=status_query)
    return {"psps": {"acme": acme | {"retry": {"attempt_timeout": f"{timeout}s", "cap": cap}}}}


async def pay_all(client, fleet, count, *, kill_every):
    """With no kills, each caller asks once. With them, it retries under its key."""
    if not kill_every:
        return await at_rate(count, PER_SECOND, shopper(client, fleet, KEYLESS), callers=CALLERS)
    pay = shopper(client, fleet, KEYLESS, again=NOT_A_RESULT, retries=2)
    paying = asyncio.create_task(at_rate(count, PER_SECOND, pay, callers=CALLERS))
    # Proving absence takes `absent_after` on one replica, which endless kills may never allow. They end on
    # schedule, since callers that are waiting for that proof keep the later ones from starting.
    async with troubling(fleet, kill, every=kill_every) as made:
        await asyncio.sleep(count / PER_SECOND)
    print(dict(made))
    assert made["kill"]
    return await paying


def count_right(results, ledger):
    """Answers that are the PSP's own result for that very order."""
    judge(results, ledger.charged)
    books = {"Success": ledger.charged, "BusinessDecline": ledger.declined}
    settled = {f"order-{n}": result for n, result in enumerate(results) if result.outcome in books}
    for order, result in settled.items():
        assert (result.json["reference"], books[result.outcome][order]) == (order, 1)
    print(f"{len(settled)} of {len(results)} right", ledger.counts())
    return len(settled)


async def test_a_killed_replica_charges_nothing_twice(sandbox, client, start_fleet, redis):
    settings = faulty(sandbox, absent_after="1500ms", late=0.1, timeout=1, cap="300ms")
    fleet = start_fleet(settings | {"lease": "2s"}, size=2, redis=redis.url)
    results = await pay_all(client, fleet, 150, kill_every=1)
    assert count_right(results, sandbox.ledger) >= 148
    assert_left_clean(fleet, redis)


@pytest.mark.slow
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("kill_every", [None, 3])
async def test_a_status_query_gets_the_right_answer(sandbox, client, start_fleet, redis, kill_every):
    fleet = start_fleet(faulty(sandbox), redis=redis.url)
    results = await pay_all(client, fleet, FULL, kill_every=kill_every)
    assert count_right(results, sandbox.ledger) >= FULL * 0.995
    assert_left_clean(fleet, redis)


@pytest.mark.slow
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("kill_every", [None, 3])
async def test_with_no_status_query_each_unknown_is_reported(sandbox, client, start_fleet, redis, kill_every):
    fleet = start_fleet(faulty(sandbox, status_query=False), redis=redis.url)
    results = await pay_all(client, fleet, FULL, kill_every=kill_every)
    count_right(results, sandbox.ledger)

    faults = defaultdict(list)
    for send in sandbox.ledger.sends():
        faults[send.reference].append(send.fault)
    for number, result in enumerate(results):
        met = faults[f"order-{number}"]
        assert set(met[:-1]) <= {"429"}, "sent again after a send that may have charged"
        if met and met[-1] not in CLEAR:
            assert result.outcome == "AmbiguousTimeout"
        elif not kill_every:
            assert result.outcome != "AmbiguousTimeout" or result.code == "timeout"

    unknown = {result.call for result in results if result.outcome == "AmbiguousTimeout"}

    async def shown_to_the_operator():
        shown = await listed(client, fleet[0], "unknown") | await listed(client, fleet[0], "dead")
        # The rest must be those whose reply came after all.
        return all([(await status(client, fleet[0], it))["state"] == "done" for it in unknown - shown.keys()])

    await eventually(shown_to_the_operator, pause=1)
    assert_left_clean(fleet, redis)
