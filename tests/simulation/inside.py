"""All that the simulation knows of the engine's insides, but for the safeguards that it takes out."""

import asyncio
from contextlib import ExitStack, contextmanager
from math import inf
from typing import NamedTuple
from unittest.mock import patch

import orjson

from proxy.engine.records import codec
from proxy.engine.records.outbox import EVENT_PREFIX
from proxy.engine.records.services import DUE, QUEUE
from proxy.engine.recovery.operator import NotFound, Refused
from proxy.engine.runtime import Runtime
from proxy.model import CallState, Outcome
from proxy.store.interface import StoreDown
from tests.simulation.config import LINGER, PSP
from tests.simulation.loop import settle

REFUSALS = (NotFound, Refused, StoreDown)
INDEXES_OF_OPEN_CALLS = (DUE, QUEUE, CallState.UNKNOWN, CallState.DEFERRED)
_PROBE_SECONDS = 0.5
# A replica has used the store again this long after its last failure.
STORE_RECOVERY = 3 * _PROBE_SECONDS

_real_repeat = Runtime.repeat
_WORK_OF = {"renew_all": "_held", "store_endings": "unstored"}


async def _nothing(*_):
    pass


async def _repeat(runtime, job, every, when=None):
    """A job that works through a list is not woken while that list is empty."""
    if job.__name__ == "_nothing":
        return
    if job.__name__ not in _WORK_OF:
        await _real_repeat(runtime, job, every, when)
    loop, work = asyncio.get_running_loop(), getattr(job.__self__, _WORK_OF[job.__name__])

    def look(woken):
        if work or woken.done():
            settle(woken)
        else:
            loop.call_later(every, look, woken)

    while True:
        loop.call_later(every * runtime.rng.uniform(0.8, 1.2), look, woken := loop.create_future())
        await woken
        await when()
        await runtime.attempt(job)


# Idle polls would be nearly all of a history's cost. Slower ones only leave replicas further out of step.
_INTERVALS = {
    "proxy.engine.engine._ENDINGS_SECONDS": 0.6,
    "proxy.engine.traffic.fleet_sync._INTERVAL": 6.0,
    "proxy.engine.traffic.fleet_sync._STALE_SECONDS": 6.0,
    "proxy.engine.traffic.psp_client.PspClient.count_backlog": _nothing,
    "proxy.engine.runtime.Runtime.repeat": _repeat,
    "proxy.engine.recovery.worker._IDLE_SECONDS": 2.0,
    "proxy.engine.calls.idempotency._FIRST_LOOK": 0.2,
    "proxy.engine.calls.idempotency._SLOWEST_LOOK": 0.8,
    "proxy.engine.traffic.gate._LOOK_AGAIN": (0.3, 0.8),
    "proxy.engine.calls.call._NAP": 0.8,
    "proxy.engine.traffic.overdue._SOONEST": 0.4,
    "proxy.engine.traffic.overdue._WITH_NO_HISTORY": 0.7,
    "proxy.engine.calls.attempts.LATE_REPLY_SECONDS": LINGER,
    "proxy.decide.lifecycle.LATE_REPLY_SECONDS": LINGER,
    "proxy.store.guard.PROBE_INTERVAL": _PROBE_SECONDS,
}


@contextmanager
def patched(replacements):
    with ExitStack() as stack:
        for target, value in replacements.items():
            stack.enter_context(patch(target, value))
        yield


def coarse_polling():
    return patched(_INTERVALS)


class Record(NamedTuple):
    id: str
    state: CallState
    outcome: Outcome | None
    code: str | None
    in_doubt: bool
    sender: str
    sending: bool

    def __str__(self):
        facts = (self.state, self.outcome, self.code, self.in_doubt and "in doubt")
        return f"{self.id[:9]}: {', '.join(filter(None, facts))}"


def read_record(call_id, value):
    record = codec.decode(call_id, value)
    facts = record.state, record.outcome, record.code, record.doubt is not None
    return Record(call_id, *facts, record.sender, record.may_be_sending)


def read_event(commit):
    return next(
        (orjson.loads(it.value)["data"] for it in commit.put if it.key.startswith(EVENT_PREFIX)), None
    )


def has_work(engine):
    return engine.in_flight() or engine._leases.unstored


def read_the_clock(engine):
    return engine._runtime.attempt(engine._runtime.set_clock)


async def renew_slowly(engine, seconds):
    [lease] = engine._leases._held
    async with lease.lock:
        await asyncio.sleep(seconds)


async def reload(engine, settings):
    engine.reload(settings)


def poll(engine, call_id):
    return engine.operator.get_with_response(call_id)


def look_up(engine, call_id):
    return engine.operator.get(call_id)


def act(engine, action, view, **options):
    return getattr(engine.operator, action)(view.id, "operator", version=view.version, **options)


async def list_running_calls(engine):
    """As a roll call does when it takes a service for gone."""
    await engine.roll_call._list_interrupted(PSP, engine.services.own, inf)
