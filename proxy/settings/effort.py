"""How hard the proxy tries, and when it holds back."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from proxy.settings.fields import Count, Duration, Model, PositiveDuration, Rate, Ratio
from proxy.settings.rule import Match


class Backoff(Model):
    attempts: Count | None = None
    """The most attempts for one call, including the first. Left out, safe retries go on for as long as the
    caller waits."""
    base: PositiveDuration = 0.2
    """The wait before retry n (from 0) is drawn from `min(cap, base * 2^n)`."""
    cap: PositiveDuration | None = None
    """The longest backoff, though `Retry-After` may ask for more. Left out, it is four times `base`."""
    jitter: Literal["full", "decorrelated", "additive"] = "full"
    """How the wait is drawn."""
    jitter_range: Duration = 1.0
    """The most that `additive` jitter adds."""

    @property
    def longest(self) -> float:
        return self.cap or 4 * self.base


class Retry(Backoff):
    """Retries while the caller waits."""

    attempt_timeout: PositiveDuration = 30.0
    """How long one attempt may take."""
    deadline: PositiveDuration = 60.0
    """How long the caller may be kept waiting. Unless it is stated, it follows the PSP's `sdks`."""
    start_within: PositiveDuration | None = None
    """No attempt or status query starts later than this. One in flight is still awaited until `deadline`."""


class Defer(Backoff):
    """Retries after the caller has been told 202."""

    attempts: Count = 20
    """The most attempts after the call was deferred, on top of `retry.attempts`."""
    base: PositiveDuration = 30.0
    """As `retry.base`."""
    cap: PositiveDuration = 600.0
    """The longest backoff."""
    window: PositiveDuration = 3600.0
    """How long after it arrived the call may still be sent."""
    always: bool = False
    """Defer without `Prefer: respond-async`. SDKs read a 202 as success, so the app must check for it."""


class Waiting(Model):
    when_open: Literal["auto", "reject", "wait"] = "auto"
    """A new call that the breaker holds back waits up to `max_wait` (`auto`), fails at once (`reject`), or
    waits within its deadline (`wait`)."""
    max_wait: PositiveDuration = 10.0
    """Under `auto`, the longest wait, and never over half the deadline. In an outage that is older than
    this, a new call waits 2.5 s. It also limits how long a read waits out a ban."""


class Policy(Model):
    when: Match | None = None
    """Picks this policy for the requests that match, among the policies that a route or a PSP lists."""
    retry: Retry | None = None
    """Overrides the route's `retry`, setting by setting."""
    defer: Defer | None = None
    """Overrides the route's `defer`, setting by setting."""
    breaker: Waiting | None = None
    """Overrides the PSP's `breaker.when_open` and `breaker.max_wait`."""
    priority: Literal["normal", "low"] = "normal"
    """Under a rate limit, `low` calls go after all other live calls."""

    @model_validator(mode="after")
    def _reads_a_request(self) -> Self:
        if self.when:
            self.when.check_for("request")
        return self


class Breaker(Waiting):
    consecutive_failures: Count | None = None
    """Opens after this many failed calls in a row. Left out, it takes 10, and longer in a brownout."""
    failure_ratio: Annotated[Ratio, Field(gt=0, le=1)] | None = None
    """Also opens, for the whole PSP, at this share of failed calls in `window`."""
    min_calls: Count = 20
    """The fewest calls in `window` on which the ratio is judged."""
    window: PositiveDuration = 10.0
    """How far back the ratio looks."""
    cooldown: PositiveDuration | None = None
    """The time between probes. Left out, it is a tenth of the outage so far, up to 1 s."""
    probes: Count = 1
    """Calls let through in the whole fleet after each cooldown. All must succeed."""
    max_waiters: Count = 10_000
    """Calls that may wait for the breaker in one replica."""


class RetryBudget(Model):
    """Retries that one replica may send. A retry past the budget waits for it, within its deadline."""

    ratio: Ratio | None = None
    """Retries earned by each call. Left out, each call has two of its own, and the calls that need more share
    a third as many requests again."""
    floor: Rate = 0.5
    """Retries allowed however few the calls."""


class Queue(Model):
    limit: Count = 100_000
    """Deferred calls that the fleet may hold for this PSP."""
    drain_rate: Rate = 100.0
    """The rate, for the whole fleet, to which the sending of a backlog rises."""
