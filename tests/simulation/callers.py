"""Apps that pay: they hang up, poll, come back under the same key on any replica, and change the request."""

import asyncio
from dataclasses import dataclass, replace
from math import inf

import orjson

from proxy.model import ACCEPTED, FINAL_OUTCOMES, Outcome, Request
from tests.simulation import config
from tests.simulation.loop import settle
from tests.simulation.psp import CALL_HEADER

AMOUNT = 100
_CHANGES = ("amount", "note", "layout", "credentials", "credentials")


@dataclass(eq=False)
class Payment:
    name: str
    reference: str
    keyed: bool = True
    may_defer: bool = False
    account: str = "a"  # Another account may use the same key, for a payment of its own.

    def __str__(self):
        return self.name if self.account == "a" else f"{self.name} of account {self.account}"


def is_definite_failure(outcome):
    return outcome not in (None, Outcome.AMBIGUOUS, *ACCEPTED)


class Call:
    def __init__(self, world, payment, replica, change=None, start_by=inf):
        self.world, self.payment, self.replica, self.change = world, payment, replica, change
        self.number, self.amount = len(world.calls), AMOUNT + (change == "amount")
        self.start_by, self.turned_to_store, self.left_store = start_by, -1.0, -1.0
        self.deadline = world.rng.choice((b"500ms", b"2s")) if world.happens(0.1) else None
        self.id = self.answer = self.left_at = None
        self.over = world.loop.create_future()
        self.deferring = False  # It asked the store to queue it while its caller was still there.
        world.calls.append(self)
        world.log("app", "{} goes to {}{}", self, replica, f", with another {change}" if change else "")
        replica.accept(self)

    def __str__(self):
        return f"call {self.number} of {self.payment}"

    def request(self):
        payment, change, route = self.payment, self.change, self.world.variant.route
        headers = [
            (b"Content-Type", b"application/json"),
            (b"Authorization", f"Bearer {payment.account} {change == 'credentials':d}".encode()),
            (b"Shop", payment.account.encode()),
            (CALL_HEADER, b"%d" % self.number),
        ]
        body = {"reference": payment.reference, "amount": self.amount}
        if route == config.TOKEN and change != "source":
            token = f"{payment.account}-{payment.name}-{self.number if change == 'token' else ''}"
            body |= {"source": "token", "token": token}
        if change == "note":
            body["note"] = "again"
        if route in config.NAMED_BY_ORDER:
            body["order"] = payment.name
            headers.append((b"Idempotency-Key", b"try-%d" % self.number))
        elif payment.keyed:
            headers.append((b"Idempotency-Key", payment.name.encode()))
        if payment.may_defer:
            headers.append((b"Prefer", b"respond-async"))
        if self.deadline:
            headers.append((b"Psp-Deadline", self.deadline))
        layout = orjson.OPT_SORT_KEYS if change == "layout" else 0
        return Request("POST", "/pay", headers, orjson.dumps(body, option=layout))

    def gone(self):
        return self.left_at is not None

    def hear(self, answer):
        if not (self.gone() or self.world.over):
            self.answer = answer
            self.world.seen.update((str(answer.outcome or "Deferred"), answer.code, str(answer.source)))
            self.world.note_claim("answer", answer.call, answer.outcome, self, answer.reply)
            self.leave(f"is told {answer.outcome or 'Deferred'} ({answer.code}, from {answer.source})")

    def leave(self, how):
        if not self.gone():
            self.left_at = self.world.clock.now
            self.world.log("app", "{} {}", self, how)
            settle(self.over)


def draw_payments(rng, route):
    payments = []
    for number in range(rng.choice((1, 1, 1, 2, 2, 3))):
        last = payments[-1] if payments else None
        if last and last.keyed and last.account == "a" and rng.random() < 0.15:
            payments.append(replace(last, account="b"))
            continue
        # Some share a reference and an amount, so that a status query cannot tell them apart.
        reference = last.reference if last and rng.random() < 0.6 else f"ref-{number}"
        keyed = route in config.NAMED_BY_ORDER or rng.random() < (0.2 if route == config.WINDOWED else 0.85)
        payments.append(Payment(f"payment-{number}", reference, keyed, rng.random() < 0.35))
    return payments


async def pay(world, payment, most_calls=4):
    rng, variant, calls = world.rng, world.variant, []
    changes = (*_CHANGES, "token", "token", "source") if variant.route == config.TOKEN else _CHANGES
    await asyncio.sleep(rng.uniform(0.02, 1.5))
    while len(calls) < most_calls:
        replica = await world.some_replica()
        # The promises last `keep` from the key's first use, so an app's last try must be over by then.
        longest = max(replica.variant.deadline, config.DEFER_WINDOW * payment.may_defer) + variant.clock_bound
        start_by = world.first_use.setdefault(payment.name, world.clock.now) + variant.keep - longest
        if world.clock.now > start_by:
            break
        change = rng.choice(changes) if calls and payment.keyed and rng.random() < 0.25 else None
        calls.append(call := Call(world, payment, replica, change, start_by))
        if world.happens(world.odds.hang_up):
            world.loop.call_later(rng.uniform(0, rng.choice((0.15, 1, 4))), call.leave, "hangs up")
        if not (payment.keyed and rng.random() < 0.3):
            await call.over
            if call.answer and rng.random() < 0.3:
                world.loop.call_later(rng.uniform(0, 4), world.poll, call)
            if not _tries_again(world, call):
                break
        await asyncio.sleep(rng.uniform(0, rng.choice((0.01, 0.5, 2, 5))))
    for call in calls:
        await call.over


def _tries_again(world, call):
    outcome = call.answer.outcome if call.answer else Outcome.AMBIGUOUS
    if call.payment.keyed:
        return world.rng.random() < (0.3 if outcome in FINAL_OUTCOMES else 0.8)
    # With no key, only `duplicate_window` makes it safe to repeat a call whose result is not known.
    return world.variant.route == config.WINDOWED and outcome is Outcome.AMBIGUOUS
