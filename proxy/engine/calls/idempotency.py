"""Gives a write its record before anything is sent: read, decide, compare-and-set."""

from proxy.decide import identity as identities
from proxy.decide import lifecycle
from proxy.decide.deadlines import NEVER
from proxy.decide.history import Result
from proxy.decide.identity import Identity
from proxy.decide.lifecycle import Answer, Forward, Start
from proxy.decide.record import NO_SECRETS, PSP_KEY_HASH_SIZE, Record, Secrets
from proxy.decide.routing import ResolvedRoute
from proxy.engine.calls.call import Call
from proxy.engine.records import duplicates
from proxy.engine.records.heartbeat import Heartbeat
from proxy.engine.records.keyring import Unreadable
from proxy.engine.records.leases import Lease, Leases
from proxy.engine.records.repository import Repository, Stored
from proxy.engine.runtime import Runtime
from proxy.model import CallState, Outcome
from proxy.store.interface import Conflict, Put, Row, StoreDown

ID_SIZE = 16
STORE_UNAVAILABLE = "store_unavailable"
# A waiting call looks again quickly at first, since most calls take under a second.
_FIRST_LOOK, _SLOWEST_LOOK = 0.02, 0.25
# Calls wait out a store that has been down for less than this, which covers Sentinel's default failover.
_FAILOVER_SECONDS = 60.0
# After that, a call waits only as long as it would for an open breaker.
_LEAST_WAIT = 2.5


class Idempotency:
    def __init__(
        self, runtime: Runtime, repository: Repository, leases: Leases, heartbeat: Heartbeat
    ) -> None:
        self._runtime, self._repository = runtime, repository
        self._leases, self._heartbeat = leases, heartbeat

    def name(self, call: Call, identity: Identity) -> None:
        """A keyed call's id is the same on every replica that has the fleet's hash key."""
        plan, keyring = call.plan, self._repository.keyring
        call.account = keyring.account_hash(identities.read_name(plan.psp.account, identity.view))
        if identity.key and plan.route.record and plan.psp.mode == "enforce":
            # Other credentials may be another merchant's. If they are not, the PSP refuses the key.
            apart = identities.credentials(plan, identity.view) if _psp_checks_key(call, identity) else []
            call.id = f"{plan.psp_name}-{keyring.digest(plan.psp_name, identity.key, *apart, size=ID_SIZE)}"

    async def begin(self, call: Call, identity: Identity) -> Start | Forward | Answer:
        """A call that starts has its `lease`, or goes without a record because that is safe."""
        rows: dict[str, Row | None] = {}
        runtime, psp, run, pause = self._runtime, call.plan.psp_name, self._runtime.token(), _FIRST_LOOK
        while True:
            call.set_clock()
            waits_until = call.deadlines.send_by
            try:
                decision = await self._decide(call, identity, rows, run)
            except Unreadable as error:
                self._repository.report_unreadable(call.id, error)
                return Answer(Result.of(Outcome.AMBIGUOUS, "record_unreadable"), call.id)
            except StoreDown:
                if run in self._leases.unstored:
                    call.unconfirmed_since = min(call.unconfirmed_since, call.started)
                decision = self._without_store(call, identity, run, rows)
                long_down = self._heartbeat.down_for(psp) > _FAILOVER_SECONDS
                if long_down and runtime.settings.store_outage == "send":
                    waits_until = min(waits_until, call.started + _LEAST_WAIT)
            in_time = call.now() + pause < waits_until and runtime.now() + pause < runtime.closing_at
            if not (isinstance(decision, Answer) and decision.wait and in_time and await call.wait(pause)):
                return decision
            pause = min(pause * 1.5, _SLOWEST_LOOK)
            self.name(call, identity)  # A replica that began without the store may only now have that key.

    async def _decide(
        self, call: Call, identity: Identity, rows: dict[str, Row | None], run: str
    ) -> Start | Forward | Answer:
        """A new key costs one round trip, since the first commit assumes that none of its rows exists."""
        plan, repository = call.plan, self._repository
        new, window_row = self._draft(call, identity), None
        if window := None if identity.key and plan.psp.stable_keys else plan.route.duplicate_window:
            window_row = f"twin:{repository.keyring.digest(call.account, new.credentials, new.fingerprint)}"
        durable = new.needs_store
        if run in self._leases.unstored:
            await self._leases.store_ending(run)
        if run in self._leases.unstored or not repository.is_up(plan.psp_name, durable=durable):
            raise StoreDown("no record can be stored now")
        if any(rows.values()):
            keys = list(rows)
            rows.update(zip(keys, await self._runtime.store.get(plan.psp_name, keys), strict=True))
        while True:
            if stored := Stored.of(call.id, rows.get(call.id)):
                # Its times may be from after a step of the store's clock that this replica has yet to see.
                await self._runtime.set_clock()
                call.set_clock()
                new = self._draft(call, identity)
                if stored.record.says_no_money_moved and stored.record.updated > call.unconfirmed_since:
                    # A worker has ended this very call, and its app may have been told so.
                    return Answer(Result.of(Outcome.AMBIGUOUS, STORE_UNAVAILABLE), call.id)
            known, sending = stored and repository.unseal(stored.record), identity
            if known and (key := lifecycle.key_to_send_under(known, new, call.now())):
                sending = identities.under_key(plan, identity, key) or identity
            draft = new if sending is identity else self._draft(call, sending)
            last = rows.get(window_row or "")
            identical = await repository.read(last.value.decode()) if last else None
            claim = self._runtime.claim(run, call.now())
            decision = lifecycle.on_request(
                known, draft, identical and identical.record, plan, call.deadlines, claim
            )
            if not isinstance(decision, Start):
                if stored and (conflict := await self._make_true(decision, stored, draft, plan)):
                    rows.update(conflict)
                    continue
                return await self._vouched(decision, call)
            put = []
            if window_row and window:
                put.append(Put(window_row, call.id.encode(), window + plan.retry.deadline + claim.lease))
            if row := draft.same_reference:
                put.append(duplicates.joined(row, rows.get(row), call.id, plan.psp.keep))
            if _psp_checks_key(call, identity):
                row = duplicates.users_of_key(draft)
                put.append(duplicates.joined(row, rows.get(row), call.id, plan.psp.keep))
            expect = {it.key: seen.version if (seen := rows.get(it.key)) else None for it in put}
            lease = await self._leases.take(decision.record, stored, durable=durable, expect=expect, put=put)
            if isinstance(lease, Lease):
                call.lease, call.request = lease, sending.request
                return decision
            rows.update(lease)

    async def _make_true(
        self, decision: Forward | Answer, stored: Stored, new: Record, plan: ResolvedRoute
    ) -> Conflict | None:
        """Store what a call that takes no lease rests on, or leaves behind."""
        if isinstance(decision, Answer):
            must_last = decision.result.verdict.code == "deferred" or stored.record.ended_in_failure
            return await self._repository.confirm(stored) if must_last else None
        if decision.flagged:
            written = await self._repository.write(decision.flagged, stored, durable=True)
            if not isinstance(written, Stored):
                return written
        if decision.outcome is Outcome.AMBIGUOUS:
            await duplicates.add_outsider(self._runtime, new.id, new.same_reference, plan.psp.keep)
        if new.credentials != stored.record.credentials:
            await duplicates.add_outsider(self._runtime, new.id, duplicates.users_of_key(new), plan.psp.keep)
        return None

    async def _vouched(self, decision: Forward | Answer, call: Call) -> Forward | Answer:
        """A refusal is a definite failure too, and stands only if no call under its key can be missing."""
        if isinstance(decision, Answer) and decision.result.verdict.outcome is Outcome.PERMANENT:
            since = call.now() - call.plan.psp.keep
            if await self._heartbeat.may_be_missing(call.plan, since, call.id):
                return decision._replace(result=decision.result.told_as(Outcome.AMBIGUOUS))
        return decision

    def _draft(self, call: Call, identity: Identity) -> Record:
        plan, request, digest = call.plan, identity.request, self._repository.keyring.digest
        fingerprint = content = essentials = credentials = same_reference = ""
        if identity.key or plan.route.duplicate_window:
            fingerprint = digest(
                request.method, request.target, body=identities.comparable_body(plan, identity)
            )
            credentials = "" if call.account else digest(identities.credentials(plan, identity.view))
        if identity.key and (by_value := identities.body_by_value(plan, identity)):
            content = digest(request.method, request.target, body=by_value)
        if identity.psp_replays and (terms := identities.essentials(plan, identity.view)):
            essentials = digest(terms, size=6)
        if question := identity.question:
            asked = question.request
            same_reference = f"alike:{digest(call.account, asked.target, question.same, body=asked.body)}"
        first_key = identity.psp_key if identity.key and not identity.psp_replays else None
        names, hidden = self._repository.names, call.reference != call.whole_reference
        return Record(
            id=call.id,
            state=CallState.RUNNING,
            route=plan.name,
            method=call.method,
            created=call.started,
            updated=call.started,
            fingerprint=fingerprint,
            content=content,
            essentials=essentials,
            upstream=lifecycle.upstream_of(plan),
            credentials=credentials,
            psp_key=digest(identity.psp_key, size=PSP_KEY_HASH_SIZE) if identity.psp_key else "",
            deduplicated_until=call.deadlines.deduplicated_until if identity.psp_key else None,
            secrets=Secrets(question=question, psp_key=first_key) if question or first_key else NO_SECRETS,
            policy=plan.policy,
            reference=call.reference,
            reference_hash=names.reference(call.whole_reference or "") if hidden else "",
            key_hash=names.key(identity.key[-1]) if identity.key else "",
            service=self._repository.services.own,
            amount=call.amount,
            currency=call.currency,
            lane=call.scope,
            same_reference=same_reference,
            can_ask=question is not None,
            guarded=bool(plan.guard),
        )

    def _without_store(
        self, call: Call, identity: Identity, run: str, rows: dict[str, Row | None]
    ) -> Start | Forward | Answer:
        """A write goes out only if the store could change nothing, or the PSP keeps the promises alone."""
        plan, new = call.plan, self._draft(call, identity)
        if call.deadlines.defer_by > NEVER:
            call.not_deferred = STORE_UNAVAILABLE
        fails_open = plan.fails_open and (identity.psp_replays if identity.key else identity.psp_key)
        if not new.needs_store or (
            fails_open
            and not rows.get(call.id)
            and self._runtime.settings.store_outage == "send"
            and self._heartbeat.allows_unrecorded(new, call.deadlines.answer_by - call.now())
        ):
            claim = self._runtime.claim(run, call.now())
            return lifecycle.on_request(None, new, None, plan, call.deadlines.without_record(), claim)
        # An earlier call under its key, or an identical one, may have paid.
        outcome = Outcome.AMBIGUOUS if new.fingerprint else Outcome.INFRASTRUCTURE
        return Answer(Result.of(outcome, STORE_UNAVAILABLE), call.id, wait=True)


def _psp_checks_key(call: Call, identity: Identity) -> bool:
    """Each set of credentials then has a record of its own under the key, as each `account` would."""
    route = call.plan.route
    return route.unique_key and not call.account and bool(identities.read_name(route.key, identity.view))
