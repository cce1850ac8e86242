"""What can go wrong at a PSP: when, to which calls, and in what way."""

from dataclasses import dataclass
from enum import StrEnum
from math import ceil, inf

from proxy.sandbox import FixedWindow, TokenBucket


class Symptom(StrEnum):
    UNAVAILABLE = "503"
    THROTTLED = "429 with Retry-After: 1"
    STORED_ERROR = "a 500 that is stored under the key"
    REFUSED = "refused connections"
    DROPPED_SYN = "dropped SYNs"
    RESET = "resets"
    HANG = "hangs"
    SLOW = "slow replies"
    ERROR_AFTER_CHARGE = "502 after charging"
    RESET_AFTER_CHARGE = "resets after charging"
    HANG_AFTER_CHARGE = "hangs after charging"
    UNMAPPED = "a 200 with a status that no profile knows"


SILENT = {Symptom.DROPPED_SYN, Symptom.HANG, Symptom.HANG_AFTER_CHARGE}


@dataclass(frozen=True, slots=True, kw_only=True)
class Incident:
    kind: str
    start: float
    end: float
    only: tuple[str, object] | None = None  # An attribute of a call, and the value that is affected.
    every: float = inf  # It comes back at this interval, for `lasting` seconds each time.
    lasting: float = inf

    def touches(self, call, now):
        return (
            self.start <= now < self.end
            and (now - self.start) % self.every < self.lasting
            and (self.only is None or getattr(call, self.only[0]) == self.only[1])
        )

    def __str__(self):
        text = f"{self.kind}, {self.start:.1f} to {self.end:.1f} s: {self.effect()}"
        if self.every < inf:
            text += f", for {self.lasting:.1f} s in every {self.every:.1f}"
        return text + (", only {} {}".format(*self.only) if self.only else "")


@dataclass(frozen=True, slots=True, kw_only=True)
class Fault(Incident):
    symptom: Symptom
    depth: float = 1.0  # The share of requests that it hits.
    delay: float = 0.0  # How long a failure takes to come back, or how much longer a slow reply takes.

    def effect(self):
        delay = f" ({self.delay:.1f} s)" if self.delay >= 0.1 and self.symptom not in SILENT else ""
        return f"{self.depth:.0%} {self.symptom}{delay}"


@dataclass(frozen=True, slots=True, kw_only=True)
class RateQuota(Incident):
    rate: float
    retry_after: bool
    window: int | None = None  # It counts requests in windows of this many seconds, and not in a bucket.

    def limiter(self):
        return (
            FixedWindow(ceil(self.rate * self.window), self.window) if self.window else TokenBucket(self.rate)
        )

    def effect(self):
        text = f"429 past {self.rate:.1f} a second" + (
            f", counted every {self.window} s" if self.window else ""
        )
        return text + (" with Retry-After: 1" if self.retry_after else "")


@dataclass(frozen=True, slots=True, kw_only=True)
class ConcurrencyQuota(Incident):
    limit: int

    def effect(self):
        return f"429 past {self.limit} at once"


@dataclass(frozen=True, slots=True, kw_only=True)
class Overload(Incident):
    """Past its capacity the PSP answers 503. With a `steepness` over 1, more load gets less done."""

    capacity: float
    steepness: float

    def effect(self):
        return f"503 past {self.capacity:.1f} requests a second, steepness {self.steepness:.1f}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Ban(Incident):
    """More than `limit` requests in a second shut every request out for a while."""

    limit: int
    seconds: float
    status: int

    def effect(self):
        return f"{self.status} for {self.seconds:.1f} s, once {self.limit} come in a second"


@dataclass(frozen=True, slots=True, kw_only=True)
class Queue(Incident):
    """Requests wait their turn, whether or not their caller does. A full queue answers 503."""

    capacity: float
    longest: float

    def effect(self):
        return f"serves {self.capacity:.1f} a second from a queue of up to {self.longest:.0f} s"
