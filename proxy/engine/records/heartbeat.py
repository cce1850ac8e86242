"""Tells whether a payment may be missing from the store.

A heartbeat is a promise: "until this time, I record every payment before I send it". A replica that must send
without a record first lets its promise run out, and renews it only once it has stored the ids that it sent.
An entry that has run out is all that the fleet needs to know. A replica that is killed leaves the same, until
one that starts in its place finds its clean marker.
"""

import asyncio
from contextlib import suppress
from itertools import islice
from math import inf

from proxy.decide import lifecycle
from proxy.decide.record import Record
from proxy.decide.routing import OTHER, ResolvedRoute
from proxy.engine.records import duplicates
from proxy.engine.records.repository import Repository
from proxy.engine.runtime import CLOCK_STEP, Runtime
from proxy.model import StoreGap
from proxy.store.backend import FLEET
from proxy.store.interface import Commit, Put, Score, StoreDown

INDEX = "heartbeats"
BEAT_SECONDS, PROMISE_SECONDS = 1.0, 2.5
# Unrecorded sends stop this long after the last heartbeat, so that its entry can be dated and dropped.
OUTAGE_SECONDS = 3600.0
# The fleet is given this long after an outage to store what it sent, and a silent replica to come back.
CATCH_UP_SECONDS = 5.0
# These take about 30 MB. A replica that sends more leaves its entry behind, as if it had vanished.
_MOST_UNRECORDED = 100_000
_BATCH, _MOST_SHOWN = 1000, 100


class Heartbeat:
    def __init__(self, runtime: Runtime, repository: Repository) -> None:
        self._runtime, self._repository, self._name = runtime, repository, runtime.token()
        self._marker = runtime.marker
        self._entry: str | None = None
        self._promised = self._confirmed = -inf  # These and the outages are on the monotonic clock.
        self._outages: dict[str, tuple[float, float]] = {}  # Each PSP's last has a start and an end.
        self._unrecorded: dict[str, dict[tuple[str, str], float]] = {}
        self.vanished: list[StoreGap] = []

    def allows_unrecorded(self, record: Record, seconds: float) -> bool:
        """Whether this write may go out without a record for so long. Asking stops the heartbeat."""
        sent, now = self._unrecorded.setdefault(record.psp, {}), self._runtime.monotonic()
        if self._marker and not self._marker.remove():
            return False
        if not self._promised < now < self._confirmed + OUTAGE_SECONDS - seconds:
            return False
        if len(sent) >= _MOST_UNRECORDED:
            sent.clear()
            self._name, self._entry = self._runtime.token(), None
        sent[record.id, record.same_reference] = self._runtime.now() + seconds
        return True

    def down_for(self, psp: str) -> float:
        start, end = self._outages.get(psp, (0.0, -inf))
        return end - start if self._runtime.monotonic() < end + CATCH_UP_SECONDS else 0.0

    async def vouched(self, ended: Record, plan: ResolvedRoute, since: float | None = None) -> Record:
        """A definite failure stands only if its record can speak for every call under its key."""
        if not (ended.fingerprint and ended.says_no_money_moved):
            return ended
        may_have_paid = await self.may_be_missing(plan, since or ended.created - plan.psp.keep, ended.id)
        if not may_have_paid and (plan.route.unique_key or _has_left_config(plan)):
            # After `keep`, the list of those who used its key may have expired.
            too_late = self._runtime.now() >= ended.created + plan.psp.keep
            may_have_paid = too_late or await duplicates.key_has_rival(self._runtime, ended)
        return lifecycle.unvouched(ended) if may_have_paid else ended

    async def may_be_missing(self, plan: ResolvedRoute, since: float, call_id: str | None = None) -> bool:
        """Whether a write on this route, or with `call_id` under that key, may have left no record since."""
        runtime, psp = self._runtime, plan.psp_name
        if (lost_at := self._repository.continuity.lost_at(psp)) and since <= lost_at:
            return True
        # Nothing says any longer whether a route that has left the config sent without a record.
        if not (plan.fails_open or _has_left_config(plan)):
            return False
        with suppress(StoreDown):
            await runtime.set_clock()
            now, recovered = runtime.now(), self._outages.get(psp, (0.0, -inf))[1] + CATCH_UP_SECONDS
            if runtime.monotonic() < recovered or now < runtime.steady_since:
                return True
            # A survivor stores its ids before it renews its entry, so they are read in the other order.
            if await runtime.store.scan(
                FLEET, INDEX, low=since - OUTAGE_SECONDS, high=now + CLOCK_STEP, limit=1
            ):
                return True
            rows = await runtime.store.get(psp, [f"unrecorded:{call_id}"] if call_id else [])
            return any(row and since <= float(row.value) for row in rows)
        return True

    async def run_once(self, *, may_send_unrecorded: bool) -> None:
        runtime, now = self._runtime, self._runtime.monotonic()
        for psp in runtime.settings.psps:
            if not self._repository.is_up(psp, durable=True):
                start, end = self._outages.get(psp, (now, -inf))
                self._outages[psp] = start if now < end + CATCH_UP_SECONDS else now, now
        await (self._store_unrecorded() if may_send_unrecorded else self.leave())
        if may_send_unrecorded and self._repository.is_up(FLEET):
            await self._promise()
        while self._marker and self._marker.left_behind:
            await self._set(entry := self._marker.left_behind[0], None, durable=True)
            self._marker.forget(entry)

    async def _promise(self) -> None:
        runtime, now = self._runtime, self._runtime.monotonic()
        # A write that is waiting for the store must not also wait for a promise that was made after it.
        silence = now - self._repository.silent_since
        seconds = PROMISE_SECONDS - (silence if 0 < silence < BEAT_SECONDS * 1.2 else 0.0)
        keep = max(psp.keep for psp in runtime.settings.psps.values())
        # An entry that is new, or that an operator may have cleared, must outlast a failover.
        durable = self._entry is None or now > self._confirmed + PROMISE_SECONDS
        self._entry = entry = self._entry or f"{runtime.host}/{self._name}/{keep:.0f}"
        self._promised = max(self._promised, now + seconds)
        if self._marker:
            self._marker.place(entry)
        await self._set(entry, runtime.now() + seconds, durable=durable)
        self._confirmed = now

    async def _store_unrecorded(self) -> None:
        store, version = self._runtime.store, self._runtime.version
        while self._unrecorded:
            psp, sent = next(iter(self._unrecorded.items()))
            if not self._repository.is_up(psp, durable=True):
                raise StoreDown("payments are still going out without a record")
            if batch := dict(islice(sent.items(), _BATCH)):
                ttl = OUTAGE_SECONDS + getattr(self._runtime.settings.psps.get(psp), "keep", 0.0)
                await asyncio.gather(*(duplicates.add_outsider(self._runtime, *call, ttl) for call in batch))
                puts = [
                    Put(f"unrecorded:{call_id}", b"%f" % until, ttl) for (call_id, _), until in batch.items()
                ]
                await store.commit(psp, Commit(version(), {}, puts, durable=True))
            for call, until in batch.items():
                if sent.get(call) == until:
                    del sent[call]
            if not sent:
                del self._unrecorded[psp]

    async def leave(self) -> None:
        """This replica will send nothing more without a record."""
        self._confirmed = -inf
        await self._store_unrecorded()
        if self._entry:
            await self._set(self._entry, None)
            self._entry = None
            if self._marker:
                self._marker.remove()

    async def find_vanished(self) -> None:
        now, gaps = self._runtime.now(), []
        for entry, since in await self._runtime.store.scan(
            FLEET, INDEX, high=now - CATCH_UP_SECONDS, limit=_MOST_SHOWN
        ):
            host, _, keep = entry.rsplit("/", 2)
            if now < (until := since + OUTAGE_SECONDS + float(keep)):
                gaps.append(StoreGap(entry, "replica_vanished", host, since, until))
            else:
                await self._set(entry, None)
        self.vanished = gaps

    async def clear(self, entry: str) -> None:
        await self._set(entry, None)
        await self.find_vanished()

    async def _set(self, entry: str, until: float | None, *, durable: bool = False) -> None:
        commit = Commit(self._runtime.version(), {}, scores=[Score(INDEX, entry, until)], durable=durable)
        await self._runtime.store.commit(FLEET, commit)


def _has_left_config(plan: ResolvedRoute) -> bool:
    return plan.name not in plan.psp.routes and plan.name != OTHER
