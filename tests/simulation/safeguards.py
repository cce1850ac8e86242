"""Takes one safeguard out of the engine at a time, to show that the simulation would notice its loss."""

from math import inf

from proxy.decide import steps
from proxy.decide.history import History
from proxy.engine import Engine
from proxy.engine.records.leases import Lease, Leases
from proxy.engine.records.repository import Stored
from proxy.engine.runtime import Runtime
from proxy.model import FINAL_OUTCOMES
from tests.simulation.inside import patched

_found_absent, _handle, _take = History.found_absent, Engine.handle, Leases.take
_claim, _guard_ends = Runtime.claim, steps._guard_ends


def _last_word_wins(history, result):
    history.last = result
    if not result.verdict.doubt:
        history.doubt = None


def _absent_at_once(history, asked_at, absent_after):
    return _found_absent(history, inf, absent_after)


async def _write_over_anyone(leases, lease, record, announce, durable):
    over, write = lease.stored, leases._repository.write
    while not isinstance(written := await write(record, over, announce=announce, durable=durable), Stored):
        over = Stored.of(record.id, written[record.id])
    lease.stored = written
    return True


def _deaf_to_hang_ups(engine, psp, request, gone):
    return _handle(engine, psp, request, lambda: False)


async def _only_look(leases, record, over, **terms):
    """A new key is looked up, and written only with its result."""
    if over or await leases._repository.read(record.id):
        return await _take(leases, record, over, **terms)
    return Lease(Stored(record, None), False, inf)


async def _nothing_is_missing(*_):
    return False


def _always_steady(runtime, *args):
    return _claim(runtime, *args)._replace(steady_since=-inf)


def _take_unconfirmed(leases, record, over, **terms):
    return _take(leases, record, over, **terms | {"durable": False})


def _any_decline_clears_doubt(history, outcome):
    return outcome in FINAL_OUTCOMES


def _guard_never_ends(*args):
    return inf if _guard_ends(*args) > -inf else -inf


SAFEGUARDS = {
    "sticky-doubt": {"proxy.decide.history.History.learned": _last_word_wins},
    "absent-after": {"proxy.decide.history.History.found_absent": _absent_at_once},
    "fencing": {
        "proxy.engine.calls.call.Call.is_leased": lambda call: True,
        "proxy.engine.records.leases.Leases._write": _write_over_anyone,
    },
    "stop-on-hang-up": {"proxy.engine.Engine.handle": _deaf_to_hang_ups},
    "record-before-send": {"proxy.engine.records.leases.Leases.take": _only_look},
    "heartbeat": {"proxy.engine.records.heartbeat.Heartbeat.may_be_missing": _nothing_is_missing},
    "steady-since": {"proxy.engine.runtime.Runtime.claim": _always_steady},
    "durable-records": {"proxy.engine.records.leases.Leases.take": _take_unconfirmed},
    "guarded-decline": {"proxy.decide.history.History.clears_doubt": _any_decline_clears_doubt},
    "guard-window": {"proxy.decide.steps._guard_ends": _guard_never_ends},
}


def without(safeguard):
    return patched(SAFEGUARDS[safeguard] if safeguard else {})
