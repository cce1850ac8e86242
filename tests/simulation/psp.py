"""A PSP that misbehaves in every way that its profile allows."""

from dataclasses import dataclass
from email.utils import formatdate
from math import inf

import orjson

from proxy.model import Reply
from tests.simulation import config
from tests.simulation.config import ABSENT_AFTER, ATTEMPT_TIMEOUT, LINGER
from tests.simulation.loop import EPOCH, settle

CALL_HEADER = b"Simulated-Call"
_REFUSALS = {
    "400": (400, None),
    "late 400": (400, None),
    "401": (401, None),
    "429": (429, None),
    "429 for 5 s": (429, None, (b"Retry-After", b"5")),
    "503": (503, None),
}
_FAULTS = (
    *_REFUSALS,
    *("request lost", "request lost", "request stalls", "500 before", "late commit"),
    *("reply lost", "reply lost", "reply late", "reply never", "500 after", "504 early", "unmapped"),
)
_QUERY_FAULTS = ("lost", "slow", "500", "429", "401", "404", "html")
_LONGEST_TRIP = 0.05
# Processing and index lag together stay inside `absent_after`, as that setting claims.
_SLOWEST_COMMIT, _LONGEST_LAG = ABSENT_AFTER * 0.6, ABSENT_AFTER * 0.35


@dataclass(eq=False)
class Send:
    """A write that left a replica."""

    number: int
    call: object
    replica: object
    at: float
    key: bytes | None
    body: dict
    fault: str | None
    connection: object
    pending: bool = True  # It could still take effect.
    state: str | None = None  # `paid` or `declined`, once the PSP has processed it.
    arrived: float = inf
    created: float = inf
    listed_at: float = inf
    reply: Reply | None = None
    replayed: "Send | None" = None  # The earlier send whose reply it got.

    @property
    def account(self):
        return self.call.payment.account


def _reply(status, body=None, *headers):
    return Reply(status, [(b"Content-Type", b"application/json"), *headers], orjson.dumps(body or {}))


class Psp:
    def __init__(self, world):
        self.world, self.rng, self.clock, self._kind = world, world.rng, world.clock, world.variant
        self.sends, self.queries = [], 0
        self.planned, self.decline_odds, self.slowest = [], 0.2, False  # A scripted history sets these.
        self.busy_until = self.down_until = 0.0
        self.clock_error = self.rng.choice((0.0, 0.0, self.rng.uniform(-1, 3), self.rng.uniform(-5, 55)))
        self._keys = {}  # (account, key) -> the first send under it.

    def _after(self, seconds, action, *args):
        self.busy_until = max(self.busy_until, self.clock.now + seconds)
        self.world.loop.call_later(seconds, action, *args)

    def forget_keys(self):
        self._keys.clear()

    def _is_down(self):
        return self.clock.now < self.down_until and not self.world.calm

    def _view(self, send):
        return {
            "id": send.number,
            "reference": send.body["reference"],
            "amount": send.body["amount"],
            "state": send.state,
            "created": EPOCH + self.clock_error + send.created,
        }

    def _up_to(self, seconds):
        """A bound is most likely to be wrong at its very end."""
        return seconds * (1.0 if self.slowest or self.rng.random() < 0.2 else self.rng.random())

    def write(self, replica, request, connection):
        headers = dict(request.headers)
        call = self.world.calls[int(headers[CALL_HEADER])]
        fault = self.rng.choice(_FAULTS) if self.world.happens(self.world.odds.psp_fault) else None
        if self.planned:
            fault = self.planned.pop(0)
        elif self._is_down():
            fault = self.rng.choice(("503", "500 before"))
        key = headers.get(b"Idempotency-Key") if self._kind.route in config.IDEMPOTENT else None
        body = orjson.loads(request.body)
        send = Send(len(self.sends), call, replica, self.clock.now, key, body, fault, connection)
        self.sends.append(send)
        self.world.log(replica, "send {} for {} ({})", send.number, call, fault or "no fault")
        longest = self._longest_stall() if fault == "request stalls" else _LONGEST_TRIP
        self._after(self.rng.uniform(0.005, longest), self._arrive, send)

    def _longest_stall(self):
        """A key or a window that runs out covers only a request that arrives within the clocks' bound."""
        if self._kind.route in (*config.IDEMPOTENT, config.CHECKED):
            return self._kind.clock_bound - self.world.step_back
        return ATTEMPT_TIMEOUT + LINGER

    def _arrive(self, send):
        now, fault, connection = self.clock.now, send.fault, send.connection
        send.pending = False
        # `absent_after` runs from the end of the attempt or its lease, and claims that nothing comes later.
        abandoned = connection.done() or send.replica.troubled(send.at, now)
        if fault == "request stalls" and abandoned and self._kind.query == "proves absence":
            return
        first = self._keys.get((send.account, send.key))
        if fault == "request lost":
            settle(connection, "connection_lost")
        elif fault in _REFUSALS:
            seconds = ATTEMPT_TIMEOUT * 0.8 if fault == "late 400" else 0.0
            self._after(seconds, settle, connection, _reply(*_REFUSALS[fault]))
        elif first and now < first.arrived + self._kind.retention:
            if self._kind.refuses_changes and first.body != send.body:
                self._answer(send, _reply(422))
            else:
                send.replayed = first
                self._answer(send, first.reply or _reply(409))
        elif any(self._bars(earlier, send) for earlier in self.sends if earlier.arrived <= now):
            self.world.seen.add("duplicate refused")
            self.world.log("psp", "send {} is refused as a duplicate", send.number)
            self._answer(send, _reply(self._kind.duplicate_status, {"error": "duplicate"}))
        else:
            self._begin(send)

    def _bars(self, earlier, send):
        """Whether the PSP refuses `send` because it has taken up `earlier`."""
        route, token = self._kind.route, send.body.get("token")
        if route == config.TOKEN:
            return token is not None and earlier.body.get("token") == token
        if route == config.REFERENCE:
            return earlier.call.payment is send.call.payment and bool(earlier.pending or earlier.state)
        if earlier.account != send.account or not (earlier.pending or earlier.state == "paid"):
            return False
        if route == config.CHECKED:
            return earlier.body == send.body and self.clock.now < earlier.arrived + config.GUARD_WINDOW
        return route == config.CAPTURE and earlier.body["reference"] == send.body["reference"]

    def _begin(self, send):
        send.arrived, send.pending = self.clock.now, True
        if send.key:
            self._keys[send.account, send.key] = send
        if send.fault == "504 early":
            settle(send.connection, _reply(504))
        elif send.fault == "late commit":
            settle(send.connection, "connection_lost")
        slow = send.fault == "late commit" or (send.fault and self.rng.random() < 0.6)
        self._after(self._up_to(_SLOWEST_COMMIT if slow else 0.1), self._commit, send)
        if slow:
            self.world.tempt_fate_during(send)

    def _commit(self, send):
        send.pending = False
        if send.fault != "500 before":
            send.state = "declined" if self.rng.random() < self.decline_odds else "paid"
            send.created = self.clock.now
            bounded = self._kind.query == "proves absence" or not (self.slowest or self.rng.random() < 0.5)
            send.listed_at = send.created + self._up_to(_LONGEST_LAG if bounded else 10.0)
            self.world.log("psp", "send {} is {}", send.number, send.state)
        send.reply = _reply(200 if send.state == "paid" else 402, self._view(send))
        if send.fault not in ("500 before", "500 after"):
            self._answer(send, send.reply)
        elif self._kind.route != config.FORGETFUL:
            send.reply = _reply(500, None, *([(b"Stored", b"true")] if send.key else []))
            self._answer(send, send.reply)
        else:
            # The profile says that a key holds until a 5xx says otherwise, so the 5xx has to arrive.
            if not send.state or not (send.connection.done() or send.replica.dead):
                self.world.log("psp", "forgets the key of send {}", send.number)
                del self._keys[send.account, send.key]
            self._answer(send, _reply(500))

    def _answer(self, send, reply):
        fault, connection = send.fault, send.connection
        if fault == "reply late":
            self._after(ATTEMPT_TIMEOUT + self.rng.uniform(-0.5, LINGER), settle, connection, reply)
        elif fault in ("reply lost", "late commit"):
            settle(connection, "connection_lost")
        elif fault != "reply never":
            settle(connection, _reply(200, {"state": "new"}) if fault == "unmapped" else reply)

    def query(self, replica, request, connection):
        fault = self.rng.choice(_QUERY_FAULTS) if self.world.happens(self.world.odds.query_fault) else None
        if self._is_down():
            fault = "500"
        self.queries += 1
        reference = request.target.partition("=")[2]
        account = dict(request.headers)[b"Authorization"].split()[1].decode()
        found = [
            self._view(send)
            for send in self.sends
            if send.listed_at <= self.clock.now
            and (send.account, send.body["reference"]) == (account, reference)
        ]
        self.world.log(replica, "asks about {}: {}", reference, fault or [it["id"] for it in found])
        if fault == "lost":
            reply = "connection_lost"
        elif fault == "html":
            reply = Reply(200, [(b"Content-Type", b"text/html")], b"<html>Back soon</html>")
        elif fault and fault != "slow":
            reply = _reply(int(fault), {"count": 0, "data": []})
        else:
            date = formatdate(self.clock.unix() + self.clock_error, usegmt=True).encode()
            reply = _reply(200, {"count": len(found), "data": found}, (b"Date", date))
        self._after(self.rng.uniform(0.01, 2.0 if fault == "slow" else 0.1), settle, connection, reply)
