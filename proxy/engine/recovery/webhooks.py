"""Delivers the outbox at least once, signed as Standard Webhooks specifies."""

import asyncio
import hmac
import os
import random
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple, Protocol
from urllib.parse import unquote_to_bytes, urlsplit

import orjson

from proxy.decide.classify import retry_after
from proxy.decide.view import View
from proxy.engine.records.outbox import body_to_post
from proxy.engine.records.services import OUTBOX, Services
from proxy.engine.watch import Watch
from proxy.model import Emit, Notice, Request
from proxy.settings import Settings, Webhook
from proxy.store.interface import VERSION_SIZE, Commit, Put, Row, Score, Store, StoreDown
from proxy.upstream import Answered, Pool, ReplyBudget

# The shortest timeout that the specification recommends.
TIMEOUT_SECONDS = 15.0
# Past the timeout, so that an event is taken from a replica only if that replica has died.
CLAIM_SECONDS = TIMEOUT_SECONDS + 5
MAX_BATCH = 32
REPLY_LIMIT = 1024**2
# An event waits a quarter of its age, so catching up takes a quarter of the outage, and a minute at most.
AGE_SHARE, MIN_WAIT, MAX_WAIT = 0.25, 1.0, 60.0
# A receiver's `Retry-After` is obeyed up to this, so that one mistaken reply cannot hold results for days.
LONGEST_RETRY_AFTER = 3600.0


class Replica(Protocol):
    store: Store
    services: Services
    watch: Watch
    now: Callable[[], float]

    @property
    def settings(self) -> Settings: ...


class Outbox(NamedTuple):
    store: Store
    psp: str
    name: str


class Receiver:
    def __init__(self, settings: Webhook) -> None:
        self.settings = settings
        self.not_before = 0.0  # Its `Retry-After` asked for no event before this.
        url = urlsplit(settings.url.get_secret_value())
        self._origin = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
        self._target = (url.path or "/") + (f"?{url.query}" if url.query else "")
        self._headers = [(b"Content-Type", b"application/json"), (b"User-Agent", b"psp-proxy")]
        if url.username:
            credentials = unquote_to_bytes(f"{url.username}:{url.password or ''}")
            self._headers.append((b"Authorization", b"Basic " + b64encode(credentials)))
        self._pool = Pool(
            tls=settings.tls,
            egress_proxy=None,
            connections=MAX_BATCH,
            reply_limit=REPLY_LIMIT,
            budget=ReplyBudget(MAX_BATCH * REPLY_LIMIT),
        )

    async def post(self, event_id: str, body: bytes, now: float) -> str | None:
        """None if the receiver took it, else why not."""
        name, sent_at = event_id.encode(), b"%d" % now
        signed = b".".join((name, sent_at, body))
        signatures = (b"v1," + b64encode(hmac.digest(key, signed, "sha256")) for key in self.settings.keys)
        headers = [
            *self._headers,
            (b"webhook-id", name),
            (b"webhook-timestamp", sent_at),
            (b"webhook-signature", b" ".join(signatures)),
        ]
        request = Request("POST", self._target, headers, body)
        result = await self._pool.send(self._origin, request, TIMEOUT_SECONDS)
        if not isinstance(result, Answered):
            return result.code
        if 200 <= result.reply.status < 300:
            return None
        if wait := retry_after(View(result.reply), now):
            self.not_before = max(self.not_before, now + min(wait, LONGEST_RETRY_AFTER))
        return f"status {result.reply.status}"

    async def close(self) -> None:
        await self._pool.close()


class Webhooks:
    def __init__(self, settings: Webhook | None, emit: Emit) -> None:
        self._receiver = Receiver(settings) if settings else None
        self._emit = emit
        # The batch doubles while the receiver takes events. A receiver that is down gets one a round.
        self._batch = 1
        self.backlog: dict[str, int] = {}

    async def count_backlog(self, replica: Replica) -> None:
        for psp in replica.settings.psps:
            with suppress(StoreDown):
                self.backlog[psp] = sum(
                    [await it.store.count(psp, it.name) for it in _outboxes(replica, psp)]
                )

    async def run_once(self, replica: Replica) -> bool:
        """Try one batch of each PSP's due events. True if any was delivered, and so more may be waiting."""
        settings = replica.settings
        receiver = await self._receiver_for(settings.webhook)
        if receiver is None or not settings.worker:
            return False
        delivered = False
        for psp in filter(replica.watch.is_on, settings.psps):
            for outbox in _outboxes(replica, psp):
                with suppress(StoreDown):
                    delivered |= await self._deliver_batch(replica, outbox, receiver)
        return delivered

    async def close(self) -> None:
        await self._receiver_for(None)

    async def _receiver_for(self, settings: Webhook | None) -> Receiver | None:
        old = self._receiver
        if (old.settings if old else None) is not settings:  # A reload may also have renewed a certificate.
            self._receiver = Receiver(settings) if settings else None
            if old:
                await old.close()
        return self._receiver

    async def _deliver_batch(self, replica: Replica, outbox: Outbox, receiver: Receiver) -> bool:
        if replica.now() < receiver.not_before:
            return False
        claimed = await _claim(outbox, replica.now(), self._batch)
        results = await asyncio.gather(
            *(self._deliver(replica, outbox, *event, receiver) for event in claimed)
        )
        if results:
            replica.watch.keep(outbox.psp)
            self._batch = min(self._batch * 2, MAX_BATCH) if any(results) else 1
        return any(results)

    async def _deliver(
        self, replica: Replica, outbox: Outbox, key: str, row: Row, receiver: Receiver
    ) -> bool:
        event = orjson.loads(row.value)
        failure = await receiver.post(event["id"], body_to_post(row.value), replica.now())
        details = {"psp": outbox.psp, "id": event["id"], "reason": failure}
        with suppress(StoreDown):  # The claim then runs out, and the event goes again.
            if failure:
                self._emit(Notice("WebhookFailed", "warning", details))
                age = replica.now() - datetime.fromisoformat(event["timestamp"]).timestamp()
                replica.watch.keep(outbox.psp, due := max(replica.now() + _backoff(age), receiver.not_before))
                await _put_off(outbox, key, row, due)
            else:
                self._emit(Notice("WebhookDelivered", "info", details))
                await _remove(outbox, key)
        return not failure


def _outboxes(replica: Replica, psp: str) -> list[Outbox]:
    return [Outbox(replica.store, psp, name) for name in replica.services.indexes(psp, OUTBOX)]


async def _claim(outbox: Outbox, now: float, limit: int) -> list[tuple[str, Row]]:
    store, psp, index = outbox
    keys = [key for key, _ in await store.scan(psp, index, high=now, limit=limit)]
    if not keys:
        return []
    rows = await store.get(psp, keys)
    # A claim made between those two reads shows in the index alone. A later one changes the version.
    still_due = dict(await store.scan(psp, index, high=now, limit=limit))

    async def claim(key: str, row: Row | None) -> Row | None:
        if row is None:
            await _remove(outbox, key)  # Its entry would otherwise stay at the head of the index for good.
        elif key in still_due:
            # The claim is durable, so that no failover can undo a result of which the app has been told.
            return await _put_off(outbox, key, row, now + CLAIM_SECONDS, durable=True)
        return None

    claims = await asyncio.gather(*map(claim, keys, rows))
    return [(key, row) for key, row in zip(keys, claims, strict=True) if row]


def _backoff(age: float) -> float:
    return min(max(age * AGE_SHARE, MIN_WAIT), MAX_WAIT) * random.uniform(0.5, 1)


async def _put_off(outbox: Outbox, key: str, row: Row, until: float, *, durable: bool = False) -> Row | None:
    """The row's new version, or None if another replica got there first."""
    version = os.urandom(VERSION_SIZE)
    put, score = Put(key, row.value), Score(outbox.name, key, until)
    commit = Commit(version, {key: row.version}, [put], scores=[score], durable=durable)
    return Row(version, row.value) if await outbox.store.commit(outbox.psp, commit) is None else None


async def _remove(outbox: Outbox, key: str) -> None:
    removal = Commit(os.urandom(VERSION_SIZE), {}, delete=[key], scores=[Score(outbox.name, key, None)])
    await outbox.store.commit(outbox.psp, removal)
