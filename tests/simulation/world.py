"""One history: a few replicas, one store, a PSP and some payments, all drawn from a seed."""

import asyncio
from contextlib import suppress
from random import Random
from typing import NamedTuple

from proxy.model import FINAL_OUTCOMES, CallState, Outcome
from tests.simulation import config, inside
from tests.simulation.callers import Call, draw_payments, pay
from tests.simulation.config import NEXT_SECRET, SECRET, Variant
from tests.simulation.loop import Clock, Loop
from tests.simulation.person import act, operate
from tests.simulation.psp import Psp
from tests.simulation.replica import Replica
from tests.simulation.store import Primary, as_of

# No fault starts after this, and by the second time every window, lease and backoff has long run out.
_CALM_AT, _GIVE_UP_AT = 15.0, 200.0
_MISHAPS = (
    "crash",
    "pause",
    "pause",
    "cut",
    "cut",
    "shut_down",
    "fail_over",
    "step_clock",
    "step_clock",
    "edit_config",
)
_LAST_TRIES = 5
# A send that may have begun counts as open for up to two leases after a start or a step of the clock.
_TRIES_IF_FORGOTTEN = 15
_MOST_FORWARD = 1800.0  # This leaves half of the `duplicate_window`.


class Odds(NamedTuple):
    """Each history leaves some kinds of fault out and has others in plenty, which reaches rarer states."""

    psp_fault: float
    query_fault: float
    store_fault: float
    mishap: float
    hang_up: float

    @classmethod
    def draw(cls, rng):
        levels = ((0.3, 0.6, 0.9), (0, 0.2, 0.6), (0, 0, 0.1, 0.3), (0, 0.04, 0.08, 0.15), (0, 0.2, 0.6))
        return cls(*map(rng.choice, levels))


class Claim(NamedTuple):
    """An outcome that an app was given: in an answer, by a poll or in an event."""

    kind: str
    id: str
    outcome: Outcome | None
    call: Call | None
    reply: object
    as_of: float
    at: float


class World:
    def __init__(self, seed, variant=None):
        rng = self.rng = Random(seed)
        self.seed, self.clock = seed, Clock()
        self.loop = Loop(self.clock)
        self.variant = self.deployed = variant or Variant.draw(rng)
        self.odds, self.mishaps = Odds.draw(rng), rng.sample(_MISHAPS, rng.choice((1, 2, 4, len(_MISHAPS))))
        # Half-way through a rotation, replicas differ in which key encrypts.
        self.secrets = [[SECRET, NEXT_SECRET], [NEXT_SECRET, SECRET]] if rng.random() < 0.2 else [[SECRET]]
        # The rest of the clocks' bound is left for a request's way to the PSP.
        self.step_back = rng.choice((0.0, 0.0, rng.uniform(0, self.variant.clock_bound - 0.06)))
        self.primary, self.psp = Primary(self), Psp(self)
        self.payments = draw_payments(rng, self.variant.route)
        self.calls, self.writes, self.claims, self.actions, self.renames = [], [], [], [], []
        self.first_use, self.unpayable = {}, []
        self.store_faults, self.connect_seconds = [], []  # A script sets these, for calls' next requests.
        self.seen = set()  # What the history reached, to show that the simulation reaches everything.
        self.store_down_until = self.faults_end = 0.0
        self.calm = self.over = self.restless = False
        self.replicas, self._lines, self._lives = [], [], 0

    def run(self):
        self.clock.run(self.loop, self._live())
        return self

    async def _live(self):
        self.loop.call_later(_CALM_AT, setattr, self, "calm", True)
        await self.play()
        await self._come_to_rest()
        self.calm = True
        for payment in self.payments:
            if self._must_be_payable(payment):
                await self._pay_at_last(payment)
                await self._come_to_rest()
        polls = [self.poll(call) for call in {call.id: call for call in self.calls if call.id}.values()]
        await asyncio.gather(*filter(None, polls))
        self.over = True

    async def play(self):
        rng = self.rng
        for _ in range(rng.choice((1, 2, 2, 2, 2, 3))):
            self.add_replica()
        for trouble in (self.store_outage, self.psp_outage):
            if rng.random() < 0.2:
                self.loop.call_later(rng.uniform(0, 3), trouble)
        if self.variant.fails_open and rng.random() < 0.5:
            self.loop.call_later(rng.uniform(0, 1), self.replicas[0].cut, rng.uniform(3, 9))
        people = [pay(self, payment) for payment in self.payments]
        if rng.random() < 0.3:
            people.append(operate(self))
        await asyncio.gather(*people)

    async def _come_to_rest(self):
        while not (self._at_rest() or self.restless):
            await asyncio.sleep(0.5)
            self.restless = self.clock.now > _GIVE_UP_AT

    def _at_rest(self):
        return not (
            self.clock.now <= max(self.faults_end, self.psp.busy_until)
            or any(record.state not in (CallState.DONE, CallState.DEAD) for record in self.records().values())
            or any(inside.has_work(it.engine) for it in self.replicas)
            or all(it.starting or it.stopping for it in self.replicas)
        )

    def _must_be_payable(self, payment):
        """Nothing like it was ever sent."""
        return not any(send.call.payment.reference == payment.reference for send in self.psp.sends)

    async def _pay_at_last(self, payment):
        self.seen.add("never sent")
        tries = 0
        while True:
            call = Call(self, payment, await self.some_replica())
            await call.over
            sent = any(send.call is call for send in self.psp.sends)
            if sent or not call.answer or call.answer.outcome is None:
                return
            tries, forgotten = tries + 1, self._is_forgotten(call.answer.call)
            if tries >= (_TRIES_IF_FORGOTTEN if forgotten else _LAST_TRIES):
                self.unpayable.append(payment)
                return
            changed = call.answer.code in ("key_reused", "credentials_changed")
            if forgotten and (changed or not self._psp_can_tell(payment)):
                await act(self, call.answer.call, "resolve")
            elif forgotten and call.answer.code == "possible_duplicate":
                await act(self, call.answer.call, "retry")  # No caller can take up a call that has no key.
            elif changed:
                await act(self, call.answer.call, "cancel")  # A dead letter with another request has the key.
            await asyncio.sleep(1.5)

    def _is_forgotten(self, call_id):
        """The store says that a send may have begun, and all that knew better has gone.

        No proxy can tell that from a lost request. It takes a run whose replica died before it had stored an
        ending, or an ending that a failover undid.
        """
        writes = [it for it in self.writes if it.id == call_id]
        ended = {it.record.sender for it in writes if not (it.record.sending or it.record.in_doubt)}
        return any(
            (it.lost and not it.record.sending)
            or (it.record.sending and it.replica.lost_memory and it.record.sender not in ended)
            for it in writes
        )

    def _psp_can_tell(self, payment):
        """A resend of it is safe, or a status query can make it so."""
        if any(it.renamed == "route" for it in self.renames):
            return False  # With no `key_scope`, the config says nothing any more of the record's route.
        route, retention, query = self.variant.route, self.variant.retention, self.variant.query
        same_bytes = not any(call.change for call in self.calls if call.payment.name == payment.name)
        deduplicated = route in (config.KEYED, config.ORDERS) and retention == config.DAY
        guarded = route in (config.CAPTURE, config.TOKEN, config.REFERENCE) and same_bytes
        return query == "proves absence" or deduplicated or guarded

    def records(self):
        return {write.id: write.record for write in self.writes if not write.lost}

    def owners(self, call_id, until=float("inf")):
        """The calls whose record this has been, in order. Without `account`, two accounts can share one."""
        owners, free = [], True
        for write in (it for it in self.writes if it.id == call_id and it.applied <= until):
            record = write.record
            if write.call and record.state is CallState.RUNNING:
                owners.append(write.call)
            elif free and record.outcome in FINAL_OUTCOMES:  # It was sent without a record.
                owners += [it for it in self.calls if it.id == call_id and it.replica is write.replica]
            free = record.state is CallState.DONE and record.outcome not in FINAL_OUTCOMES
        return owners or [call for call in self.calls if call.id == call_id]

    def sends_of(self, call):
        """The sends that a word about this call covers: those under its key, or with no key its own."""
        shared = call.payment.keyed and self.is_within_keep(call)
        return [
            it for it in self.psp.sends if it.call is call or (shared and it.call.payment is call.payment)
        ]

    def is_within_keep(self, call):
        """The promises last `keep` from a key's first use, and a frozen replica may take a call up later."""
        taken_up = next((write.applied for write in self.writes if write.call is call), call.left_at or 0.0)
        return taken_up < self.first_use.get(call.payment.name, 0.0) + self.variant.keep

    def note_claim(self, kind, call_id, outcome, call=None, reply=None):
        now = self.clock.now
        self.claims.append(Claim(kind, call_id, outcome, call, reply, as_of(now), now))

    def before_write(self):
        """A script replaces this, to act as a record leaves for the store."""

    def note_write(self, write):
        now = write.applied = self.clock.now
        self.writes.append(write)
        self.log(write.replica, "stores {}{}", write.record, ", with an event" if write.event else "")
        if write.event and not self.over:
            outcome = Outcome(write.event["outcome"])
            self.claims.append(Claim("event", write.id, outcome, None, None, write.as_of, now))

    def note_loss(self, write):
        """Its event was never posted, since a webhook's claim is durable and would have saved the write."""
        write.lost, event = True, ("event", write.id, write.applied)
        self.claims = [it for it in self.claims if (it.kind, it.id, it.at) != event]
        self.seen.add("write lost")
        self.log("store", "loses {}", write.record)

    def poll(self, call):
        async def ask(replica, call_id):
            with suppress(*inside.REFUSALS):
                report = await inside.poll(replica.engine, call_id)
                if not self.over:
                    self.seen.add("polled")
                    self.log(replica, "tells a poll of {}: {}", call_id[:9], report.outcome)
                    self.note_claim("poll", call_id, report.outcome, reply=report.response)

        if ready := [it for it in self.replicas if not (it.starting or it.loop.frozen)]:
            replica = self.rng.choice(ready)
            answered = self.loop.create_future()
            task = replica.loop.create_task(ask(replica, call.answer.call if call.answer else call.id))
            task.add_done_callback(lambda _: answered.done() or answered.set_result(None))
            return answered
        return None

    async def some_replica(self):
        while not (ready := [it for it in self.replicas if not it.starting]):
            await asyncio.sleep(0.5)
        return self.rng.choice(ready)

    def happens(self, odds):
        return odds and not self.calm and self.rng.random() < odds

    def fault_lasting(self, seconds):
        self.faults_end = max(self.faults_end, self.clock.now + seconds)
        return seconds

    def store_outage(self, seconds=None):
        seconds = self.fault_lasting(self.rng.uniform(0, 2 * config.LEASE) if seconds is None else seconds)
        self.log("store", "is down for {:.2f} s", seconds)
        self.store_down_until = max(self.store_down_until, self.clock.now + seconds)
        for replica in self.replicas:
            replica.note_trouble(seconds)

    def fail_over(self, lag=None):
        lag = lag or self.rng.uniform(0, self.rng.choice((0.2, 1, 5)))
        self.log("store", "fails over to a standby that is {:.2f} s behind", lag)
        self.primary.lose_writes_since(self.clock.now - lag)
        self.store_outage(self.rng.choice((0.0, self.rng.uniform(0, 2))))

    def step_clock(self, seconds=None):
        """A step forward uses up as much of `keep`, so it comes only where `keep` is long."""
        if seconds is None:
            forward = self.rng.uniform(0, self.rng.choice((3, 30, 300))) * (self.variant.keep == config.DAY)
            seconds = -self.step_back or forward
        stepped = self.primary.clock_error
        if not seconds or (seconds < 0 and stepped) or stepped + seconds > _MOST_FORWARD:
            return
        self.seen.add("clock stepped back" if seconds < 0 else "clock stepped forward")
        self.log("store", "steps its clock by {:.2f} s", seconds)
        self.primary.clock_error += seconds
        for replica in self.replicas:
            replica.note_trouble(config.LEASE)
            if self.rng.random() < 0.7:  # The others notice in their own time.
                replica.loop.create_task(inside.read_the_clock(replica.engine))

    def tempt_fate_during(self, send):
        """No fault is worse timed than one that comes while the PSP is still working on a request."""
        if self.happens(self.odds.hang_up):
            send.call.leave("hangs up")
        send.replica.tempt_fate(4.0)
        if "step_clock" in self.mishaps and self.happens(0.3):
            self.loop.call_later(self.rng.uniform(0, 0.5), self.step_clock)

    def edit_config(self):
        if self.deployed is self.variant and not self.renames:
            edited = self.variant.edited(self.rng)
            self.renames += [edited] if edited.renamed else []
            self.deploy(edited)

    def deploy(self, variant):
        """Each replica gets it in its own time, by a reload or by a restart."""
        if variant is not self.deployed:
            self.log("ops", "deploys {}", variant)
            self.deployed = variant
            for replica in () if self.calm else self.replicas:
                way = replica.reload if self.rng.random() < 0.7 else replica.shut_down
                self.loop.call_later(self.fault_lasting(self.rng.uniform(0, 2)), way)

    def psp_outage(self):
        seconds = self.rng.uniform(1, 8)
        self.log("psp", "is down for {:.2f} s", seconds)
        self.psp.down_until = self.clock.now + seconds

    def add_replica(self, disk=None):
        self._lives += 1
        self.replicas.append(Replica(self, f"r{self._lives}", [] if disk is None else disk))

    def replace(self, replica):
        self.replicas.remove(replica)
        node_lost = self.happens(0.3)
        self.loop.call_later(self.rng.uniform(0.1, 3), self.add_replica, None if node_lost else replica.disk)

    def log(self, who, text, *values):
        if not self.over:
            self._lines.append((self.clock.now, who, text, values))

    def timeline(self):
        lines = [
            f"seed {self.seed}: {self.variant}",
            f"the PSP's clock is off by {self.psp.clock_error:.2f} s",
            *map(repr, self.payments),
        ]
        lines += [f"{at:8.3f} {who!s:5} {text.format(*values)}" for at, who, text, values in self._lines]
        return "\n".join(lines)
