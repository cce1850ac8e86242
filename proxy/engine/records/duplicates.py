"""Lists the calls that may be one payment, though each has a record of its own.

Those that a status query would describe alike are listed so that none takes another's payment. Those that
used one key with different credentials are listed so that none reports a failure where another has paid.
"""

from contextlib import suppress

import orjson

from proxy.decide.record import Record, psp_of
from proxy.engine.records.keyring import Unreadable
from proxy.engine.records.repository import Stored
from proxy.engine.runtime import Runtime
from proxy.model import ACCEPTED, Outcome
from proxy.store.interface import Put, Row, StoreDown

# With more calls than this under one reference, the list is no longer whole and a query proves nothing.
_MOST_LISTED = 32
# A payment is dated by the PSP's clock and its record by ours, so the record may seem the older.
_CLOCK_SLACK = 1.0
# This marks a send that its key's record does not describe.
OUTSIDER = "+"


def joined(row_key: str, row: Row | None, entry: str, ttl: float) -> Put:
    others = [other for other in orjson.loads(row.value) if other != entry] if row else []
    return Put(row_key, orjson.dumps([*others[-_MOST_LISTED:], entry]), ttl)


async def add_outsider(runtime: Runtime, call_id: str, row_key: str, ttl: float) -> None:
    if row_key:
        await runtime.update(
            psp_of(call_id), row_key, lambda row: joined(row_key, row, OUTSIDER + call_id, ttl)
        )


def users_of_key(record: Record) -> str:
    return f"users:{record.key_hash}"


async def key_has_rival(runtime: Runtime, record: Record) -> bool:
    """Whether its key may have paid under other credentials, which may be the same merchant's."""
    with suppress(StoreDown, Unreadable):
        [row] = await runtime.store.get(record.psp, [users_of_key(record)])
        listed = orjson.loads(row.value) if row else []
        if len(listed) > _MOST_LISTED or OUTSIDER + record.id in listed:
            return True
        others = [other for other in listed if other != record.id and not other.startswith(OUTSIDER)]
        rivals = map(Stored.of, others, await runtime.store.get(record.psp, others))
        # A listed call whose record has expired can no longer say that it did not pay.
        return any(it is None or it.record.may_have_paid for it in rivals)
    return True


async def has_rival(
    runtime: Runtime, record: Record, keep: float, found: Outcome, created: float | None
) -> bool:
    """Whether the payment that a query found could be another call's."""
    [row] = await runtime.store.get(record.psp, [record.same_reference])
    listed = orjson.loads(row.value) if row else []
    others = [other for other in listed if other.removeprefix(OUTSIDER) != record.id]
    whole = len(others) < len(listed) <= _MOST_LISTED and runtime.now() < record.created + keep
    if not whole or any(other.startswith(OUTSIDER) for other in others):
        return True
    if not others:
        return False
    await runtime.set_clock()
    rows = await runtime.store.get(record.psp, others)

    def could_have_made(rival: Record) -> bool:
        if rival.doubt is not None or rival.may_be_sending:
            return True
        # A record forgets a decline once its key is used again, so any call may have made one.
        fits = rival.outcome in ACCEPTED or found not in ACCEPTED
        in_time = created is None or rival.updated + _CLOCK_SLACK >= created
        # Times cannot be compared across a step of the store's clock.
        stepped = min(record.created, rival.updated) < runtime.steady_since
        return (fits and stepped) or (in_time and (fits or rival.is_final))

    # A call whose record has expired ended at least `keep` ago.
    as_old = created is None or runtime.now() - keep + _CLOCK_SLACK >= created
    return any(could_have_made(it.record) if it else as_old for it in map(Stored.of, others, rows))
