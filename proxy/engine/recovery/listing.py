"""What the app and an operator can see of stored calls."""

import asyncio
import re
from collections.abc import Iterable, Mapping, Sequence
from zlib import crc32

from proxy.decide import cards, lifecycle
from proxy.decide.record import Record, psp_of
from proxy.decide.routing import ResolvedRoute
from proxy.engine.records.heartbeat import Heartbeat
from proxy.engine.records.keyring import Unreadable
from proxy.engine.records.repository import Repository, Stored
from proxy.engine.runtime import Runtime
from proxy.engine.traffic.psp_client import PspClient
from proxy.model import CallReport, CallState, Outcome

_CALL_ID = re.compile(r"[\w.-]{1,63}-[0-9a-f]{32}", re.ASCII)
# A filter reads so many calls for one page, on the event loop that also carries payments.
_FILTERED_BATCH, _MOST_BATCHES = 200, 10


class NotFound(Exception):
    pass


class Refused(Exception):
    """The message says why, and what to do instead."""


class Listing:
    def __init__(
        self, runtime: Runtime, repository: Repository, heartbeat: Heartbeat, clients: Mapping[str, PspClient]
    ) -> None:
        self._runtime, self._repository = runtime, repository
        self._heartbeat, self._clients = heartbeat, clients

    async def get(self, call_id: str) -> CallReport:
        return await self._report_in_full((await self._read(call_id)).record)

    async def get_with_response(self, call_id: str) -> CallReport:
        """This is for the app, which alone may see the PSP's reply."""
        record = await self._read_for_app(call_id)
        report = await self._report(record)
        report.response = self._unseal(record).secrets.reply if record.is_final else None
        return report

    async def list_calls(
        self,
        *states: CallState,
        psp: str | None = None,
        after: str | None = None,
        limit: int = 50,
        in_doubt: bool = False,
    ) -> tuple[list[CallReport], str | None]:
        """Oldest first. `after` is the cursor that the page before returned, even if that page was short."""
        start = _parse_cursor(after) if after else (0.0, "")
        psps = [self._client(psp).name] if psp else list(self._clients)
        size = _FILTERED_BATCH if in_doubt else limit
        records: list[Record] = []
        for _ in range(_MOST_BATCHES):
            lists = (self._entries_after(name, it.value, start, size + 1) for name in psps for it in states)
            entries = sorted({entry for found in await asyncio.gather(*lists) for entry in found})
            batch = {it.id: it for it in await self._records([call_id for _, call_id in entries[:size]])}
            for start in entries[:size]:
                if (record := batch.get(start[1])) and (record.money_is_unknown or not in_doubt):
                    records.append(record)
                if len(records) == limit:
                    break
            more = bool(entries) and start != entries[-1]
            if len(records) == limit or not more:
                break
        reports = await asyncio.gather(*map(self._report_in_full, records))
        return reports, f"{start[0]!r}_{start[1]}" if more else None

    async def _entries_after(
        self, psp: str, index: str, start: tuple[float, str], limit: int
    ) -> list[tuple[float, str]]:
        entries: list[tuple[float, str]] = []
        offset = 0
        # More than one scan is needed only to get past calls created at the cursor's very moment.
        while len(entries) < limit:
            found = await self._runtime.store.scan(psp, index, low=start[0], offset=offset, limit=limit + 1)
            entries += [(score, call_id) for call_id, score in found if (score, call_id) > start]
            if len(found) <= limit:
                break
            offset += len(found)
        return entries

    async def find(self, text: str) -> list[CallReport]:
        """By call id, reference or idempotency key, newest first."""
        ways = (self.with_reference, self.with_key)
        found = await asyncio.gather(*(way(psp, text) for psp in self._clients for way in ways))
        found.append(await self._records([text] if self._is_call_id(text) else []))
        records = {record.id: record for records in found for record in records}
        newest_first = sorted(records.values(), key=lambda it: -it.created)
        return await asyncio.gather(*map(self._report_in_full, newest_first))

    async def with_reference(self, psp: str, reference: str) -> list[Record]:
        """In any case of letters. It gives at most 100 open calls, and the latest 100 others."""
        names, shown = self._repository.names, cards.label(reference) or ""
        name = names.reference(reference)
        ids = [it for each in {name, names.as_written(shown)} for it in await names.find(psp, each)]
        return [
            it
            for it in await self._records(ids)
            if names.reference_of(it) == name or (it.reference == shown and not it.reference_hash)
        ]

    async def with_key(self, psp: str, key: str) -> list[Record]:
        """One key may name a call in each account, and on each route."""
        names = self._repository.names
        return await self._records(await names.find(psp, names.key(key)))

    async def _same_reference(self, record: Record) -> list[Stored]:
        """The other calls for its reference, at any PSP."""
        names = self._repository.names
        if not (name := names.reference_of(record)):
            return []
        found = await asyncio.gather(*(names.find(psp, name) for psp in self._clients))
        others = await self._repository.read_many([it for ids in found for it in ids if it != record.id])
        return [it for it in others if names.reference_of(it.record) == name]

    def _client(self, psp: str) -> PspClient:
        if psp not in self._clients:
            raise NotFound(f"no such PSP; the config has {', '.join(self._clients)}")
        return self._clients[psp]

    def _is_call_id(self, text: str) -> bool:
        return bool(_CALL_ID.fullmatch(text)) and psp_of(text) in self._clients

    async def _read(self, call_id: str) -> Stored:
        try:
            stored = await self._repository.read(call_id) if self._is_call_id(call_id) else None
        except Unreadable as error:
            raise Refused(f"the record cannot be read: {error}") from None
        if stored is None:
            raise NotFound("no such call: only writes are recorded, and a finished one expires")
        return stored

    async def _read_for_app(self, call_id: str) -> Record:
        """A failover that undid a failure could put its call back in the queue, so it is made durable."""
        while (stored := await self._read(call_id)).record.ended_in_failure:
            if await self._repository.confirm(stored) is None:
                break
        return stored.record

    def _unseal(self, record: Record) -> Record:
        try:
            return self._repository.unseal(record)
        except Unreadable as error:
            raise Refused(f"the record cannot be read: {error}") from None

    def _plan(self, record: Record) -> ResolvedRoute:
        return self._client(record.psp).router.plan(record.route, record.policy)

    async def _records(self, ids: list[str]) -> list[Record]:
        return [it.record for it in await self._repository.read_many(ids)]

    async def reports(self, records: Iterable[Record]) -> list[CallReport]:
        async def for_app(record: Record) -> CallReport:
            return await self._report(
                await self._read_for_app(record.id) if record.ended_in_failure else record
            )

        return await asyncio.gather(*map(for_app, records))

    async def _report_in_full(self, record: Record) -> CallReport:
        """Adds what a person needs in order to act on it."""
        resends = lifecycle.can_resend(lifecycle.at_rest(record, self._runtime.now()))
        others = await self._same_reference(record) if resends else []
        report = await self._report(record, rivals_of(record, others))
        if record.state is not CallState.DONE:
            report.app_is_told = bool(await self._repository.services.outbox_for(record.psp, record.service))
        return report

    async def _report(self, record: Record, rivals: Sequence[str] = ()) -> CallReport:
        plan, now = self._plan(record), self._runtime.now()
        version, waits = version_of(record, rivals), record.state in (CallState.DEFERRED, CallState.UNKNOWN)
        record = await self._heartbeat.vouched(lifecycle.at_rest(record, now), plan, since=record.updated)
        state, outcome = record.listed_as or record.state, record.outcome
        return CallReport(
            id=record.id,
            psp=record.psp,
            route=record.route,
            state=state,
            outcome={CallState.UNKNOWN: Outcome.AMBIGUOUS, CallState.DEFERRED: None}.get(state, outcome),
            code=record.code,
            attempts=record.attempts,
            created=record.created,
            updated=record.updated,
            in_doubt=record.doubt is not None or outcome is Outcome.AMBIGUOUS,
            reference=record.reference,
            amount=record.amount,
            currency=record.currency,
            psp_id=record.psp_id,
            reason=record.reason,
            next_at=record.due if waits else None,
            can_retry=lifecycle.can_retry(record),
            retry_needs_force=lifecycle.retry_needs_force(record, now, has_rival=bool(rivals)),
            can_force=lifecycle.resend_needs_force(record, now, has_rival=bool(rivals)),
            can_resolve=lifecycle.can_resolve(record),
            can_cancel=lifecycle.can_cancel(record),
            sending=record.may_be_sending,
            open_until=lifecycle.attempt_open_until(record, plan, now),
            rivals=rivals,
            steps=record.steps,
            service=record.service or None,
            advice=record.advice,
            version=version,
        )


def rivals_of(record: Record, others: Iterable[Stored]) -> list[str]:
    return sorted(it.record.id for it in others if lifecycle.is_rival(it.record, record))


def version_of(record: Record, rivals: Sequence[str]) -> str:
    """A person who has a call sent again vouches only for the rivals that were shown with it."""
    return f"{record.version}.{crc32(ascii(rivals).encode()):08x}" if rivals else record.version


def _parse_cursor(cursor: str) -> tuple[float, str]:
    if not (found := re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]{1,20})?)_(.{1,100})", cursor)):
        raise Refused("`after` is not a cursor that a page returned")
    return float(found[1]), found[2]
