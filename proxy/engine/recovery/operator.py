"""What a person can do to stored calls and breakers. Each action leaves an audit line."""

from contextlib import suppress
from uuid import UUID

from proxy.decide import cards, lifecycle
from proxy.decide.identity import identify, under_key
from proxy.decide.lifecycle import NewKey, Order
from proxy.decide.record import PSP_KEY_HASH_SIZE, Record, Secrets
from proxy.decide.routing import UnknownPolicy
from proxy.decide.view import View
from proxy.engine.records import duplicates
from proxy.engine.records.repository import Stored
from proxy.engine.recovery.listing import Listing, NotFound, Refused, rivals_of, version_of
from proxy.engine.traffic.symptoms import Symptoms
from proxy.model import BreakerState, CallReport, CallState, Notice, StoreGap

__all__ = ["Changed", "NotFound", "Operator", "Refused"]

_LONGEST_NOTE = 500


class Changed(Refused):
    """The action named a version that the call no longer has."""


class Operator(Listing):
    async def force_breaker(
        self, psp: str, state: BreakerState | None, seconds: float | None, actor: str
    ) -> None:
        if state and self._client(psp).router.psp.mode == "observe":
            raise Refused(f"{psp} is in observe mode, where every call is sent whatever the breaker says")
        await self._client(psp).gate.fleet.force(state, seconds)
        self._audit("breaker", actor, psp=psp, state=state or "auto", seconds=seconds)

    async def retry(
        self, call_id: str, actor: str, *, force: bool = False, version: str | None = None
    ) -> CallReport:
        """Send a deferred call again if that is safe or forced. Otherwise ask the PSP again."""
        return await self._act(call_id, Order("force" if force else "retry", actor), version, force=force)

    async def resolve(
        self, call_id: str, actor: str, *, charged: bool, note: str = "", version: str | None = None
    ) -> CallReport:
        """Record what a person found at the PSP. Not charged frees the key."""
        order = Order("charged" if charged else "not_charged", actor, cards.label(note, _LONGEST_NOTE) or "")
        return await self._act(call_id, order, version, charged=charged, note=order.note)

    async def cancel(self, call_id: str, actor: str, *, version: str | None = None) -> CallReport:
        return await self._act(call_id, Order("cancel", actor), version)

    def symptoms(self) -> dict[str, Symptoms]:
        return {name: client.symptoms for name, client in self._clients.items()}

    async def may_have_symptoms(self) -> None:
        await self._runtime.attempting.wait()

    async def post_symptoms(self) -> None:
        """What it posts lasts a few seconds."""
        self._runtime.attempting.clear()
        for symptoms in self.symptoms().values():
            await symptoms.post()

    def gaps(self) -> list[StoreGap]:
        """The reasons for which keyed calls get no definite failure at present."""
        gaps, now = list(self._heartbeat.vanished), self._runtime.now()
        for name, psp in self._runtime.settings.psps.items():
            if (since := self._repository.continuity.lost_at(name)) and now < since + psp.keep:
                gaps.append(StoreGap(name, "store_lost_data", name, since, since + psp.keep))
        return gaps

    async def clear_gap(self, gap_id: str, actor: str) -> None:
        """A person vouches that no payment is missing from the store for this reason."""
        if (gap := next((it for it in self.gaps() if it.id == gap_id), None)) is None:
            raise NotFound("no such gap; it may have ended, or someone may have cleared it")
        if gap.cause == "store_lost_data":
            await self._repository.continuity.check(gap.id, clear=True)
        else:
            await self._heartbeat.clear(gap.id)
        self._audit("clear", actor, gap=gap.id, cause=gap.cause)

    async def _act(
        self, call_id: str, order: Order, version: str | None, **details: str | bool
    ) -> CallReport:
        while (changed := await self._try(await self._read(call_id), order, version)) is None:
            pass
        about = {"call": call_id, "psp": changed.psp, "reference": changed.reference}
        self._audit(str(changed.steps[-1].code), order.actor, **about, **details)
        return await self._report(changed)

    async def _try(self, stored: Stored, order: Order, version: str | None) -> Record | None:
        """None if the call, or another for its reference, changed before the result could be stored."""
        record, plan, now = stored.record, self._plan(stored.record), self._runtime.now()
        resends = order.action in ("retry", "force") and lifecycle.can_resend(lifecycle.at_rest(record, now))
        others = await self._same_reference(record) if resends else []
        rivals = rivals_of(record, others)
        if version is not None and version.partition(".")[0] != record.version:
            raise Changed(f"the call has changed since you looked at it: {_news_of(record)}")
        if rivals and version not in (None, version_of(record, rivals)):
            raise Changed("another call for its reference may have been charged since you looked at it")
        if order.action == "cancel" or record.error_stored_until:
            record = self._unseal(record)
        new_key = self._new_key(record) if lifecycle.needs_new_key(record, now) else None
        has_rival = bool(rivals)
        if order.action == "not_charged" and record.key_may_have_paid:
            has_rival = await duplicates.key_has_rival(self._runtime, record)
        changed = lifecycle.on_operator(
            record, order._replace(has_rival=has_rival, new_key=new_key), plan, now
        )
        if isinstance(changed, lifecycle.Refusal):
            raise Refused(_news_of(record) if record.state is CallState.DONE else changed.why)
        if order.action == "cancel":
            changed = await self._heartbeat.vouched(changed, plan)
        elif order.action == "not_charged":
            # The person's check at the PSP does not cover a send made without a record since.
            changed = await self._heartbeat.vouched(changed, plan, since=record.updated)
        unchanged = {it.record.id: it.version for it in others if it.record.psp == record.psp}
        written = await self._repository.write(
            changed, stored, announce=changed.state is CallState.DONE, durable=True, expect=unchanged
        )
        return changed if isinstance(written, Stored) else None

    def _new_key(self, record: Record) -> NewKey:
        key = str(UUID(bytes=self._runtime.entropy(16), version=4))
        secrets = Secrets(psp_key=key)
        with suppress(UnknownPolicy):
            if request := record.secrets.request:
                plan = self._client(record.psp).router.route(view := View(request))
                if keyed := under_key(plan, identify(plan, view, request, None, record.id), key):
                    secrets = Secrets(keyed.request, keyed.question or record.secrets.question, key)
        return NewKey(secrets, self._repository.keyring.digest(key, size=PSP_KEY_HASH_SIZE))

    def _audit(self, action: str, actor: str, **details: str | float | bool | None) -> None:
        self._runtime.emit(Notice("Audit", "info", {"action": action, "actor": actor, **details}))


def _news_of(record: Record) -> str:
    """Where a call stands, and what a person last did to it."""
    if record.state is CallState.DONE:
        state = f"it has already ended as {record.outcome}"
    elif record.may_be_sending:
        state = "it is being sent"
    else:
        state = (
            f"it is {record.listed_as or record.state}{', and may have been charged' if record.doubt else ''}"
        )
    acts = [step for step in record.steps if step.action == "operator"]
    return f"{state}; the last action was a {acts[-1].code} {acts[-1].why}" if acts else state
