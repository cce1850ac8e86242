"""From a seed to a story: a PSP, a fleet, its traffic and what goes wrong."""

from dataclasses import dataclass
from math import ceil, exp, inf, log
from random import Random

from tests.yardstick.incidents import Ban, ConcurrencyQuota, Fault, Overload, Queue, RateQuota, Symptom
from tests.yardstick.vendors import ADYEN, PAYPAL, STRIPE, Vendor

_VENDORS = {STRIPE: 6, ADYEN: 2, PAYPAL: 2}
_REPLICAS = {1: 8, 2: 6, 3: 4, 5: 1, 8: 0.3}
_INCIDENTS_AT_ONCE = {1: 5, 2: 3, 3: 1.5, 4: 0.5}
_KINDS = {
    "outage": 3,
    "blips": 2,
    "brownout": 3,
    "endpoint": 1.5,
    "account": 1,
    "method": 1,
    "slow": 1.5,
    "hung": 1,
    "rate quota": 1.5,
    "concurrency quota": 1,
    "overload": 1.5,
    "queue": 1,
    "ban": 1,
    "sick replica": 1.5,
    "billing run": 1.5,
}
_WINDOWS = {None: 6, 1: 2, 10: 1, 60: 1}
_LENGTHS = {1: 19, 4: 1}
_SYMPTOMS = {
    Symptom.UNAVAILABLE: 10,
    Symptom.REFUSED: 2,
    Symptom.RESET: 2,
    Symptom.ERROR_AFTER_CHARGE: 1.5,
    Symptom.RESET_AFTER_CHARGE: 1.5,
    Symptom.THROTTLED: 1,
    Symptom.DROPPED_SYN: 1,
    Symptom.HANG: 1,
    Symptom.STORED_ERROR: 0.5,
}


@dataclass(frozen=True, slots=True)
class Call:
    number: int
    at: float
    replica: int
    patience: float
    endpoint: str = "pay"  # Or refund, read, search, or query, which only the proxy sends.
    account: str = "main"
    method: str = "card"
    billing: bool = False

    @property
    def is_payment(self):
        return self.endpoint in ("pay", "refund")


@dataclass(frozen=True, slots=True)
class Story:
    seed: int
    vendor: Vendor
    replicas: int
    reply_seconds: float
    traffic: str
    calls: list[Call]
    incidents: list

    @property
    def kinds(self):
        return sorted({incident.kind for incident in self.incidents})

    def __str__(self):
        head = (
            f"seed {self.seed}: {self.vendor.profile}, {self.replicas} replica(s), "
            f"replies in {self.reply_seconds:.2f} s; {self.traffic}"
        )
        return "\n  ".join([head, *map(str, self.incidents)])


def tell(seed):
    return _Teller(seed).story()


class _Teller:
    def __init__(self, seed):
        self.seed, self.rng = seed, Random(seed)
        self.vendor, self.replicas = self.pick(_VENDORS), self.pick(_REPLICAS)
        self.reply_seconds = self.spread(0.1, 1.0)
        self.rate = self.spread(0.5, 40)
        # Busy stories are short, which keeps a run to a few hundred calls.
        self.seconds = min(60.0, max(6.0, self.spread(40, 250) / self.rate)) * self.pick(_LENGTHS)
        self.patience = self.rng.choice([self.spread(2, 6), self.spread(6, 20), self.vendor.sdk_timeout])
        self.shares = {"refund": 0.0, "read": 0.0, "account": 0.0, "method": 0.0}
        for name in self.shares:
            if self.rng.random() < 0.25:
                self.shares[name] = self.rng.uniform(0.05, 0.3)
        self.replica_weights = [self.spread(1, 4) for _ in range(self.replicas)]
        self.arrivals, self.notes = [], []

    def pick(self, weights):
        return self.rng.choices(list(weights), list(weights.values()))[0]

    def spread(self, low, high):
        """As likely to fall in any one doubling as in another."""
        return exp(self.rng.uniform(log(low), log(high)))

    def story(self):
        kinds = dict(_KINDS)
        if self.replicas == 1:
            del kinds["sick replica"]
        if not self.vendor.names_accounts:
            del kinds["account"]
        incidents = []
        for _ in range(self.pick(_INCIDENTS_AT_ONCE)):
            kind = self.pick(kinds)
            incidents.append(getattr(self, kind.replace(" ", "_"))(kind))
            if kind == "billing run":
                del kinds[kind]
        self.checkout()
        self.arrivals.sort(key=lambda arrival: arrival["at"])
        calls = [Call(number, **arrival) for number, arrival in enumerate(self.arrivals)]
        mix = "".join(f", {share:.0%} {name}" for name, share in self.shares.items() if share)
        traffic = f"{self.rate:.1f} calls/s for {self.seconds:.0f} s{mix}; callers wait {self.patience:.1f} s"
        traffic = "; ".join([traffic, *self.notes])
        return Story(self.seed, self.vendor, self.replicas, self.reply_seconds, traffic, calls, incidents)

    def checkout(self):
        rng, shares, at = self.rng, self.shares, 0.0
        while (at := at + rng.expovariate(self.rate)) < self.seconds:
            endpoint = next((name for name in ("refund", "read") if rng.random() < shares[name]), "pay")
            other_account = self.vendor.names_accounts and rng.random() < shares["account"]
            self.arrivals.append(
                {
                    "at": at,
                    "replica": rng.choices(range(self.replicas), self.replica_weights)[0],
                    "patience": self.patience,
                    "endpoint": endpoint,
                    "account": "other" if other_account else "main",
                    "method": "wallet" if endpoint == "pay" and rng.random() < shares["method"] else "card",
                }
            )

    def window(self, shortest=0.3):
        start = self.rng.uniform(0, self.seconds * 0.6)
        return {"start": start, "end": start + self.spread(shortest, self.seconds * 1.5)}

    def long_window(self):
        return self.window(self.seconds / 4) if self.rng.random() < 0.6 else {"start": 0.0, "end": inf}

    def failure(self, *, on_the_way=True):
        """A fault that picks out some calls has read them, so it cannot be one of connecting."""
        symptoms = dict(_SYMPTOMS)
        if not on_the_way:
            del symptoms[Symptom.REFUSED], symptoms[Symptom.DROPPED_SYN]
        if not self.vendor.stored_error:
            del symptoms[Symptom.STORED_ERROR]
        slow_to_fail = self.rng.random() < 0.15
        return {"symptom": self.pick(symptoms), "delay": self.spread(0.3, 3) if slow_to_fail else 0.03}

    def depth(self):
        return 1.0 if self.rng.random() < 0.7 else self.rng.uniform(0.3, 1)

    def outage(self, kind):
        return Fault(kind=kind, **self.window(), **self.failure())

    def blips(self, kind):
        lasting = self.spread(0.2, 3)
        every = lasting * self.spread(1.5, 10)
        return Fault(kind=kind, **self.long_window(), **self.failure(), every=every, lasting=lasting)

    def brownout(self, kind):
        return Fault(kind=kind, **self.long_window(), **self.failure(), depth=self.rng.uniform(0.05, 0.98))

    def one_part(self, kind, share, only):
        self.shares[share] = self.rng.uniform(0.1, 0.75)
        failure = self.failure(on_the_way=False)
        return Fault(kind=kind, **self.long_window(), **failure, depth=self.depth(), only=only)

    def endpoint(self, kind):
        endpoint = self.rng.choice(["refund", "read"])
        return self.one_part(kind, endpoint, ("endpoint", endpoint))

    def account(self, kind):
        return self.one_part(kind, "account", ("account", "other"))

    def method(self, kind):
        return self.one_part(kind, "method", ("method", "wallet"))

    def slow(self, kind):
        delay, depth = self.spread(1, 25), self.rng.choice([1.0, self.rng.uniform(0.05, 1)])
        return Fault(kind=kind, **self.window(1), symptom=Symptom.SLOW, delay=delay, depth=depth)

    def hung(self, kind):
        symptom = self.rng.choice([Symptom.HANG, Symptom.HANG_AFTER_CHARGE])
        depth = self.rng.choice([1.0, self.spread(0.02, 1)])
        return Fault(kind=kind, **self.window(), symptom=symptom, depth=depth)

    def rate_quota(self, kind):
        rate, only = max(0.5, self.rate * self.rng.uniform(0.3, 1.3)), None
        if self.rng.random() < 0.3:
            only = ("endpoint", endpoint := self.rng.choice(["read", "refund"]))
            self.shares[endpoint] = self.rng.uniform(0.3, 0.75)
            rate = max(0.5, rate * self.shares[endpoint] / 2)
        return self.quota(kind, rate, **self.long_window(), only=only)

    def quota(self, kind, rate, **when):
        window = min(self.pick(_WINDOWS) or 0, int(self.seconds / 2)) or None
        return RateQuota(kind=kind, **when, rate=rate, retry_after=self.rng.random() < 0.3, window=window)

    def concurrency_quota(self, kind):
        limit = ceil(self.rate * self.reply_seconds * self.rng.uniform(0.4, 1.5))
        return ConcurrencyQuota(kind=kind, **self.long_window(), limit=limit)

    def overload(self, kind):
        capacity = max(1.0, self.rate * self.rng.uniform(0.4, 1.3))
        steepness = self.rng.uniform(1, 2)
        return Overload(kind=kind, **self.long_window(), capacity=capacity, steepness=steepness)

    def queue(self, kind):
        capacity = max(1.0, self.rate * self.rng.uniform(0.6, 1.5))
        return Queue(kind=kind, **self.long_window(), capacity=capacity, longest=self.spread(2, 30))

    def ban(self, kind):
        """The usual traffic seldom earns it, but a burst or a backlog may."""
        limit = ceil(3 + self.rate * self.rng.uniform(1.5, 5))
        if self.rng.random() < 0.5:
            self.burst(ceil(limit * self.rng.uniform(1, 3)), self.spread(0.3, 1), patience=self.patience)
        seconds, status = self.spread(1, 20), self.rng.choice([429, 429, 503])
        return Ban(kind=kind, start=0.0, end=inf, limit=limit, seconds=seconds, status=status)

    def sick_replica(self, kind):
        self.replica_weights[0] *= self.rng.choice([1, 3])
        symptom = self.rng.choice([Symptom.UNAVAILABLE, Symptom.RESET, Symptom.REFUSED, Symptom.HANG])
        return Fault(kind=kind, **self.long_window(), symptom=symptom, delay=0.03, only=("replica", 0))

    def billing_run(self, kind):
        """A burst of patient payments from one replica, under a quota that checkout alone would fit."""
        quota = max(2.0, self.rate * self.rng.uniform(1.5, 6))
        count = ceil(quota * self.spread(3, 20))
        self.burst(count, self.spread(0.3, 4), patience=self.vendor.sdk_timeout, billing=True)
        return self.quota(kind, quota, start=0.0, end=inf)

    def burst(self, count, seconds, **caller):
        count, start = min(200, count), self.rng.uniform(0, self.seconds / 2)
        caller["replica"] = self.rng.randrange(self.replicas)
        self.arrivals += [{"at": start + seconds * n / count, **caller} for n in range(count)]
        what = "billing calls" if caller.get("billing") else "more calls"
        self.notes.append(f"{count} {what} in {seconds:.1f} s from {start:.1f} s")
