"""Faults that random histories found, each retold as a script. `play` holds each to every promise."""

import asyncio
from math import inf

import pytest

from proxy.model import BreakerState, CallState, Outcome
from tests.simulation import config, inside
from tests.simulation.config import KEYED, NEXT_SECRET, QUERIED, SECRET, WINDOWED
from tests.simulation.person import act
from tests.simulation.scene import play

ASKS = {"query": "proves absence"}


def rename_route(scene):
    scene.deployed = scene.variant._replace(renamed="route")
    for replica in scene.replicas:
        replica.reload()


def test_a_paused_replica_does_not_replace_a_result_with_its_old_doubt():
    async def script(scene, first, second):
        scene.psp.decline_odds = 1
        call = scene.call(scene.payment(), first, "reply never")
        await asyncio.sleep(0.1)
        first.pause(10)
        await call.over

    records = [write.record for write in play(script, QUERIED, **ASKS).writes]
    assert [record.outcome for record in records if record.state is CallState.DONE] == [Outcome.DECLINE]
    assert records[-1].state is CallState.DONE


def test_an_identical_write_is_not_sent_when_the_store_fails_while_it_waits():
    async def script(scene, first, second):
        scene.call(unkeyed := scene.payment(keyed=False), first, "reply never")
        await asyncio.sleep(0.1)
        again = scene.call(unkeyed, second)
        await asyncio.sleep(0.1)
        second.cut(5)
        await again.over
        assert again.answer.code == "store_unavailable"

    assert len(play(script, WINDOWED).psp.sends) == 1


def test_a_deferred_call_holds_off_an_identical_write():
    async def script(scene, first, second):
        unkeyed = scene.payment(keyed=False, may_defer=True)
        assert (await scene.answer(unkeyed, first, "429 for 5 s")).outcome is None
        assert (await scene.answer(unkeyed, second)).code == "possible_duplicate"

    assert [send.state for send in play(script, WINDOWED).psp.sends] == [None, "paid"]


@pytest.mark.parametrize(("fault", "state"), [(None, CallState.DONE), ("400", CallState.DEAD)])
def test_a_deferred_call_that_ends_during_a_shutdown_is_not_queued_again(fault, state):
    async def script(scene, first, second):
        assert (await scene.answer(scene.payment(may_defer=True), first, "429 for 5 s")).outcome is None
        scene.psp.planned = [fault]
        await scene.until(lambda: len(scene.psp.sends) == 2)
        scene.psp.sends[-1].replica.shut_down()

    scene = play(script, QUERIED, **ASKS)
    assert (len(scene.psp.sends), scene.writes[-1].record.state) == (2, state)


def test_a_deferred_call_does_not_fail_after_its_key_has_paid_unrecorded():
    async def script(scene, first, second):
        second.cut(8)
        assert (
            await scene.answer(keyed := scene.payment(may_defer=True), first, "429 for 5 s")
        ).outcome is None
        assert (await scene.answer(keyed, second, None, "400")).outcome is Outcome.SUCCESS

    events = [claim.outcome for claim in play(script, KEYED, deadline=5.0).claims if claim.kind == "event"]
    assert events == [Outcome.AMBIGUOUS, Outcome.SUCCESS]


def test_a_call_that_waits_for_the_store_is_named_with_the_fleets_hash_key():
    async def script(scene, first, second):
        await scene.answer(payment := scene.payment(), first)
        scene.secrets = [[NEXT_SECRET, SECRET]]
        scene.store_outage(2)
        scene.add_replica()
        await scene.until(lambda: not scene.replicas[-1].starting)
        assert (await scene.answer(payment, scene.replicas[-1])).outcome is Outcome.SUCCESS

    assert len(play(script, config.BLIND, deadline=10.0).psp.sends) == 1


@pytest.mark.parametrize("renamed", ["psp", "account", "route", "key"])
def test_a_rename_is_refused_even_right_after_the_first_payment(renamed):
    async def script(scene, first, second):
        await scene.answer(payment := scene.payment(), first)
        scene.renames.append(scene.variant._replace(renamed=renamed))
        scene.deployed = scene.renames[0]
        first.crash()
        second.crash()
        assert (await scene.answer(payment, await scene.some_replica())).outcome is Outcome.SUCCESS

    scene = play(script, config.ORDERS)
    assert "rename refused" in scene.seen
    assert len(scene.psp.sends) == 1


@pytest.mark.parametrize("may_defer", [False, True])
def test_a_key_is_freed_once_every_run_that_lost_its_lease_says_that_it_sent_nothing(may_defer):
    async def script(scene, first, second):
        scene.call(payment := scene.payment(may_defer=may_defer), first)
        await scene.until(lambda: scene.writes)
        first.pause(6)
        await asyncio.sleep(config.LEASE + 0.1)
        assert (await scene.answer(payment, second)).outcome is Outcome.AMBIGUOUS

    assert play(script, config.BLIND).calls[-1].answer.outcome is Outcome.SUCCESS


def test_a_202_that_rests_on_another_calls_unconfirmed_write_is_kept():
    async def script(scene, first, second):
        scene.call(payment := scene.payment(may_defer=True), first, "429 for 5 s")
        await scene.until(lambda: scene.psp.sends)
        scene.store_faults = [None, "reply lost"]  # It counts the queue, and then joins it.
        await scene.until(lambda: scene.writes[-1].record.state is CallState.DEFERRED)
        first.pause(1)
        assert (await scene.answer(payment, second)).outcome is None
        scene.fail_over(lag=5)

    assert play(script, config.BLIND).writes[-1].record.state is CallState.DEAD


@pytest.mark.parametrize("store_fault", [None, "reply lost"])
def test_a_failover_does_not_bring_back_a_deferred_call_that_was_reported_as_failed(store_fault):
    async def script(scene, first, second):
        call = scene.call(scene.payment(may_defer=True), first, "429 for 5 s", "400")
        await scene.until(lambda: scene.psp.sends)
        scene.store_faults = [None, store_fault]  # It counts the queue, and then joins it.
        await scene.until(lambda: scene.writes[-1].event)
        await scene.until((poll := second.loop.create_task(inside.poll(second.engine, call.id))).done)
        assert poll.result().state is CallState.DEAD
        scene.fail_over(lag=scene.clock.now - scene.writes[1].applied - 0.001)

    assert not [send for send in play(script, KEYED).psp.sends if send.state]


def test_a_failover_does_not_bring_back_a_deferred_call_whose_decline_was_replayed():
    async def script(scene, first, second):
        scene.psp.decline_odds = 1
        await scene.answer(payment := scene.payment(may_defer=True), first, "429 for 5 s")
        await scene.until(lambda: scene.writes[-1].event)
        scene.psp.decline_odds, ending = 0, scene.writes[-1]
        assert (await scene.answer(payment, second)).outcome is Outcome.DECLINE
        scene.fail_over(lag=scene.clock.now - ending.applied + 0.001)
        assert (await scene.answer(payment, second)).outcome is Outcome.DECLINE

    play(script, config.BLIND)


def test_a_dead_letter_stops_saying_no_once_a_changed_request_has_used_its_key():
    async def script(scene, first, second):
        await scene.answer(payment := scene.payment(may_defer=True), first, "429 for 5 s", "400")
        await scene.until(lambda: scene.writes[-1].record.state is CallState.DEAD)
        assert (await scene.answer(payment, second, change="credentials")).outcome is Outcome.SUCCESS

    assert play(script, KEYED, deadline=5.0).claims[-1].outcome is Outcome.AMBIGUOUS


def test_a_failure_that_is_stored_late_allows_for_a_send_made_since_without_a_record():
    async def script(scene, first, second):
        failing = scene.call(payment := scene.payment(), first, "400")
        await scene.until(lambda: scene.psp.sends)
        scene.store_faults = [None, None, None, "request lost"]  # It reads the heartbeats, and then ends.
        await failing.over
        first.pause(10)
        second.cut(6)
        assert (await scene.answer(payment, second)).outcome is Outcome.SUCCESS
        second.crash()

    assert {claim.outcome for claim in play(script, KEYED, deadline=5.0).claims} == {
        Outcome.SUCCESS,
        Outcome.AMBIGUOUS,
    }


def test_a_key_that_an_open_attempt_may_yet_end_is_not_sent_under():
    async def script(scene, first, second):
        call = scene.call(payment := scene.payment(), first, "reply never")
        await scene.until(lambda: scene.psp.sends)
        call.leave("hangs up")
        await asyncio.sleep(config.ATTEMPT_TIMEOUT + 0.1)
        assert (await scene.answer(payment, second)).outcome is Outcome.AMBIGUOUS

    assert len(play(script, config.FORGETFUL).psp.sends) == 1


def test_an_unknown_call_whose_route_was_renamed_becomes_a_dead_letter_behind_an_open_breaker():
    async def script(scene, first, second):
        scene.psp.down_until = 1000
        for name in ("one", "two", "three"):
            scene.call(scene.payment(name), first, "500 before")
            await asyncio.sleep(0.2)
        await scene.until(lambda: "breaker open" in scene.seen)
        scene.payments.clear()
        rename_route(scene)
        second.pause(30)
        await asyncio.sleep(14)
        assert CallState.DEAD in {it.state for it in scene.records().values()}

    play(script, QUERIED, **ASKS)


def test_a_failure_on_a_route_since_renamed_allows_for_a_send_without_a_record():
    async def script(scene, first, second):
        await scene.answer(payment := scene.payment(), first, "400")
        second.cut(6)
        assert (await scene.answer(payment, second)).outcome is Outcome.SUCCESS
        second.crash()
        rename_route(scene)

    assert play(script, KEYED, deadline=5.0).claims[-1].outcome is Outcome.AMBIGUOUS


@pytest.mark.parametrize("trouble", ["step forward", "step back", "pause"])
def test_a_lookalike_is_not_taken_for_a_lost_payment_when_times_cannot_be_compared(trouble):
    async def script(scene, first, second):
        scene.psp.clock_error = 2.5 if trouble == "pause" else 0.0
        lost = scene.call(scene.payment(), first, "request lost")
        await scene.until(lambda: scene.psp.sends)
        first.pause(4)
        if trouble == "step back":
            scene.step_clock(-1.4)
        await scene.answer(scene.payment("other"), second)
        second.pause(30)
        if trouble == "step forward":
            scene.step_clock(30)
        elif trouble == "pause":
            await scene.until(lambda: scene.psp.queries)
            first.pause(3)
        await lost.over
        await scene.answer(lost.payment, first)

    assert play(script, QUERIED, deadline=10.0, query="finds").claims[-2].outcome is Outcome.AMBIGUOUS


def test_a_lookalikes_decline_still_counts_once_its_key_has_been_used_again():
    async def script(scene, first, second):
        lost = scene.call(scene.payment(), first, "request lost")
        await scene.until(lambda: scene.psp.sends)
        first.pause(2)
        scene.psp.decline_odds = 1
        await scene.answer(other := scene.payment("other"), second)
        await scene.answer(other, second, "400")
        scene.psp.planned = ["400"]
        await lost.over
        assert lost.answer.outcome is Outcome.AMBIGUOUS

    play(script, KEYED, deadline=10.0, query="finds")


def test_a_changed_request_that_is_never_sent_does_not_lock_a_key_that_the_psp_has_not_seen():
    async def script(scene, first, second):
        await second.engine.operator.force_breaker(config.PSP, BreakerState.OPEN, 12, "operator")
        await scene.answer(payment := scene.payment(may_defer=True), second)
        await scene.answer(payment, second, change="credentials")
        await asyncio.sleep(13)

    assert play(script, KEYED, retention=config.SHORT_RETENTION).calls[-1].answer.outcome is Outcome.SUCCESS


def test_an_idle_replica_stores_an_ending_that_it_has_held_through_a_stall():
    async def script(scene, first, second):
        call = scene.call(scene.payment(), first)
        await scene.until(lambda: scene.psp.sends)
        first.cut(2)
        await call.over
        first.pause(8)

    assert play(script, config.BLIND).writes[-1].record.outcome is Outcome.SUCCESS


def test_a_call_that_a_worker_has_announced_as_failed_is_not_sent_when_the_store_returns():
    async def script(scene, first, second):
        scene.store_faults = ["reply lost"]
        call = scene.call(scene.payment(), first)
        await scene.until(lambda: scene.writes)
        first.pause(30)
        await call.over
        assert [claim.outcome for claim in scene.claims] == [Outcome.INFRASTRUCTURE, Outcome.AMBIGUOUS]

    play(script, QUERIED, deadline=60.0, **ASKS)


def test_a_shutdown_waits_for_a_takeover_that_is_on_its_way_to_the_store():
    async def script(scene, first, second):
        second.pause(30)
        await scene.answer(scene.payment(may_defer=True), first, "429 for 5 s")
        scene.before_write = first.shut_down

    assert [send.state for send in play(script, config.BLIND).psp.sends] == [None, "paid"]


def test_a_lookalike_still_counts_once_its_record_has_expired():
    async def script(scene, first, second):
        scene.psp.clock_error = 30.0
        await scene.answer(scene.payment("other"), first)
        await asyncio.sleep(0.5)
        scene.psp.slowest = True
        lost = scene.call(scene.payment(), first, "request lost")
        await scene.until(lambda: len(scene.psp.sends) == 2)
        for replica in (first, second):
            replica.pause(config.SHORT_KEEP - 0.4)
        await asyncio.sleep(config.SHORT_KEEP - 0.39)
        assert (await scene.answer(lost.payment, second)).outcome is Outcome.AMBIGUOUS

    play(script, QUERIED, query="finds", keep=config.SHORT_KEEP)


def test_not_charged_is_no_definite_failure_if_the_key_has_been_sent_without_a_record_since():
    async def script(scene, first, second):
        unknown = await scene.answer(payment := scene.payment(), first, *["request lost"] * 3)
        first.cut(20)
        assert (await scene.answer(payment, first)).outcome is Outcome.SUCCESS
        resolving = second.engine.operator.resolve(unknown.call, "operator", charged=False)
        await scene.until(second.loop.create_task(resolving).done)

    assert Outcome.INFRASTRUCTURE not in {it.outcome for it in play(script, KEYED, deadline=5.0).claims}


def test_a_running_call_that_a_roll_call_listed_leaves_the_list_when_it_ends():
    async def script(scene, first, second):
        scene.psp.slowest = True
        call = scene.call(scene.payment(), first)
        await scene.until(lambda: scene.psp.sends)
        await scene.until(second.loop.create_task(inside.list_running_calls(second.engine)).done)
        await scene.until(lambda: call.answer)

    play(script, KEYED)


def test_an_ending_that_takes_back_a_deferral_leaves_the_dead_letter_of_another_callers_202():
    async def script(scene, first, second):
        scene.call(payment := scene.payment(may_defer=True), first, "429 for 5 s")
        await scene.until(lambda: scene.psp.sends)
        scene.store_faults = [None, "reply lost"]  # It counts the queue, and then joins it.
        await scene.until(lambda: scene.writes[-1].record.state is CallState.DEFERRED)
        first.pause(20)
        assert (await scene.answer(payment, second)).outcome is None
        scene.step_clock(30)

    assert play(script, config.BLIND).writes[-1].record.state is CallState.DEAD


@pytest.mark.parametrize("looks", ["before it", "while it is under way"])
def test_not_charged_is_refused_across_a_second_changed_request(looks):
    async def script(scene, first, second):
        async def at_second(request):
            await scene.until((task := second.loop.create_task(request)).done)
            return task.result()

        operator, payment = second.engine.operator, scene.payment()
        unknown = await scene.answer(payment, first, *["request lost"] * 3)
        await scene.answer(payment, first, "400", change="note")
        await asyncio.sleep(6)
        seen = await at_second(operator.get(unknown.call))
        changed = scene.call(payment, first, "503", change="note")
        if looks == "before it":
            await changed.over
            await asyncio.sleep(6)
        else:
            await scene.until(lambda: scene.psp.sends[-1].call is changed)
            seen = await at_second(operator.get(unknown.call))
        with pytest.raises(inside.Refused):
            await at_second(operator.resolve(unknown.call, "operator", charged=False, version=seen.version))

    play(script, KEYED, when_open="wait", deadline=5.0)


@pytest.mark.parametrize("query", [None, "finds"])
def test_a_changed_request_does_not_lock_a_key_whose_only_run_lost_its_lease_unsent(query):
    async def script(scene, first, second):
        scene.call(payment := scene.payment(), first)
        await scene.until(lambda: scene.writes)
        first.pause(20)
        await scene.until(lambda: scene.writes[-1].record.state is CallState.DEAD)
        scene.call(payment, second, change="credentials").leave("hangs up")

    scene = play(script, KEYED, retention=config.SHORT_KEEP, query=query)
    assert scene.calls[-1].answer.outcome is Outcome.SUCCESS


@pytest.mark.parametrize("taken_by", ["a retry", "the worker"])
def test_a_keys_life_is_not_measured_on_a_clock_that_has_yet_to_notice_a_step(taken_by, monkeypatch):
    async def script(scene, first, second):
        payment = scene.payment(may_defer=taken_by == "the worker")
        second.pause(config.SHORT_RETENTION + 0.3)
        scene.primary.clock_error = 3.0
        await scene.until(first.loop.create_task(inside.read_the_clock(first.engine)).done)
        scene.call(payment, first, *["reply lost"] * 3)
        last_write = CallState.DEFERRED if payment.may_defer else CallState.UNKNOWN
        await scene.until(lambda: scene.writes and scene.writes[-1].record.state is last_write)
        first.pause(20)
        await scene.answer(payment, second)

    # The clock is then read only when something needs it, as in the second between two beats.
    monkeypatch.setattr("proxy.engine.upkeep.Upkeep._stay_in_step", lambda *_, **__: asyncio.sleep(0))
    play(script, KEYED, retention=config.SHORT_RETENTION)


def test_a_changed_request_gets_no_definite_failure_if_its_key_may_have_paid_without_a_record():
    async def script(scene, first, second):
        first.cut(5)
        other = scene.payment(account="b")
        assert (await scene.answer(other, first)).outcome is Outcome.SUCCESS
        scene.psp.decline_odds = 1
        assert (await scene.answer(scene.payment(), second)).outcome is Outcome.DECLINE
        assert (await scene.answer(other, second, change="amount")).code == "credentials_changed"

    play(script, KEYED, deadline=5.0)


@pytest.mark.parametrize("retention", [config.DAY, config.SHORT_RETENTION])
def test_not_charged_does_not_speak_for_another_account_that_used_the_key(retention):
    async def script(scene, first, second):
        unknown = await scene.answer(scene.payment(), first, *["request lost"] * 3)
        other = scene.payment(account="b")
        assert (await scene.answer(other, first)).outcome is Outcome.SUCCESS
        await asyncio.sleep(10)
        assert await act(scene, unknown.call, "resolve")
        assert (await scene.answer(other, second, "400")).outcome is Outcome.AMBIGUOUS
        await scene.answer(other, second)

    play(script, KEYED, retention=retention)


def test_a_call_is_not_deferred_if_its_caller_leaves_while_its_lease_is_being_renewed():
    async def script(scene, first, second):
        call = scene.call(scene.payment(may_defer=True), first, "429 for 5 s")
        await scene.until(lambda: scene.psp.sends)
        first.loop.create_task(inside.renew_slowly(first.engine, 0.4))
        await asyncio.sleep(0.2)
        call.leave("hangs up")

    assert len(play(script, config.BLIND).psp.sends) == 1


def test_a_shutdown_leaves_doubt_if_a_copy_was_sent_while_the_first_send_was_still_connecting():
    async def script(scene, first, second):
        scene.connect_seconds = [1.4]
        call = scene.call(payment := scene.payment(), first, "reply never")
        await scene.until(lambda: scene.psp.sends)
        first.engine.begin_drain()
        first.loop.create_task(first.engine.close())
        await call.over
        assert call.answer.outcome is Outcome.AMBIGUOUS
        first.crash()
        await scene.answer(payment, second)

    play(script, config.ORDERS, deadline=10.0, attempts=None)


def test_a_status_query_does_not_take_an_earlier_calls_decline_for_the_result_of_a_retry():
    async def script(scene, first, second):
        scene.psp.decline_odds = 1
        assert (await scene.answer(payment := scene.payment(), first)).outcome is Outcome.DECLINE
        scene.psp.sends[0].listed_at, scene.psp.decline_odds, scene.psp.slowest = 0.0, 0, True
        scene.psp.forget_keys()
        assert (await scene.answer(payment, second, "500 after")).outcome is not Outcome.DECLINE

    play(script, KEYED, query="finds", deadline=10.0)


def test_a_status_query_does_not_take_the_decline_that_a_person_found_for_the_result_of_their_retry():
    async def script(scene, first, second):
        scene.psp.decline_odds, scene.psp.slowest = 1, True
        call = scene.call(scene.payment(may_defer=True), first, "500 after")
        await scene.until(lambda: scene.psp.sends and scene.psp.sends[0].state)
        scene.psp.sends[0].listed_at = inf
        while scene.records()[call.id].state is not CallState.DEAD:
            await asyncio.sleep(1)
        scene.psp.sends[0].listed_at, scene.psp.decline_odds, scene.psp.planned = 0.0, 0, ["500 after"]
        assert await act(scene, call.id, "force")

    scene = play(script, config.BLIND, query="finds")
    assert [send.state for send in scene.psp.sends] == ["declined", "paid"]


def test_a_shutdown_that_leaves_a_reply_unread_ends_trust_in_a_key_that_the_psp_may_forget():
    async def script(scene, first, second):
        call = scene.call(payment := scene.payment(), first, "reply never")
        await scene.until(lambda: scene.psp.sends and scene.psp.sends[0].state)
        first.engine.begin_drain()
        first.loop.create_task(first.engine.close())
        await call.over
        scene.psp.forget_keys()
        first.crash()
        assert (await scene.answer(payment, second)).outcome is Outcome.AMBIGUOUS

    play(script, config.FORGETFUL)


@pytest.mark.parametrize("comes_after", [0, config.SHORT_KEEP - 3])
def test_a_failure_is_not_definite_once_the_record_of_the_keys_other_user_has_expired(comes_after):
    async def script(scene, first, second):
        payment = scene.payment()
        assert (await scene.answer(payment, first)).outcome is Outcome.SUCCESS
        await asyncio.sleep(comes_after)
        call = scene.call(payment, second, "400", change="credentials")
        await scene.until(lambda: len(scene.psp.sends) > 1)
        second.pause(config.SHORT_KEEP - comes_after + 1)
        await call.over
        await asyncio.sleep(3)
        assert scene.records()[call.id].outcome is Outcome.AMBIGUOUS

    play(script, config.REFERENCE, keep=config.SHORT_KEEP)
