"""Scores one story, and holds many scores against the targets."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from math import sqrt
from operator import attrgetter

from proxy.model import ACCEPTED, Outcome
from tests.yardstick.direct import MAX_WAIT, MOST_LOAD, as_the_ideal, with_plain_retries
from tests.yardstick.incidents import Fault
from tests.yardstick.proxied import Fleet
from tests.yardstick.story import tell

MOST_LOSSES = 0.1  # As a share of what plain retries lose.
_LEEWAY = 0.01  # Of a run's payments.
_SIGMAS = 3


@dataclass(frozen=True, slots=True)
class Pair:
    proxy: int = 0
    plain: int = 0

    def __add__(self, other):
        return Pair(self.proxy + other.proxy, self.plain + other.plain)

    @property
    def ratio(self):
        return self.proxy / max(1, self.plain)

    def __str__(self):
        return f"{self.proxy:,} / {self.plain:,} = {self.ratio:.3f}"


@dataclass(frozen=True, slots=True)
class Score:
    seed: int
    story: str
    kinds: list[str]
    label: str  # What went wrong, if only one thing did.
    payments: int
    lost: Pair
    avoidable: Pair  # Lost, though the ideal client completed them.
    avoidable_sparing: Pair  # The same, for an ideal client that keeps to the load limit.
    forced: Pair  # As `avoidable`, with that ideal client in the proxy's place.
    allowed: float  # How many more than plain retries the proxy may lose.
    reasons: Counter  # What the proxy said of the payments that it lost and the ideal completed.
    brownout: Pair | None  # Requests during a brownout, if nothing else went wrong.
    overload: Pair | None  # Requests, if load alone caused failures.
    breaches: list[str]

    @property
    def excess(self):
        return self.lost.proxy - self.lost.plain

    @property
    def is_worse(self):
        return self.excess > self.allowed

    @property
    def is_too_heavy(self):
        """Whether the PSP got more requests than it should, by more than chance explains."""
        if load := self.brownout:
            return load.proxy > MOST_LOAD * load.plain + _SIGMAS * sqrt(load.proxy + load.plain)
        return bool(load := self.overload) and load.proxy > load.plain + _SIGMAS * sqrt(
            load.proxy + load.plain
        )

    def __str__(self):
        return (
            f"{self.story}\n  => of {self.payments} payments, the proxy lost {self.lost.proxy} and plain "
            f"{self.lost.plain} (avoidably {self.avoidable.proxy} and {self.avoidable.plain}); "
            f"{self.allowed:.1f} more are allowed; {dict(self.reasons)}"
        )


def _avoidable(payments, side, ideal):
    """Where capacity is short, completing one payment in time in place of another is no loss."""
    missed = sum(ideal.paid(call) and not side.paid(call) for call in payments)
    instead = sum(
        side.paid(call) and side.completed[call.number] <= MAX_WAIT and not ideal.paid(call)
        for call in payments
    )
    return max(0, missed - instead)


def _allowed(payments, proxy, plain):
    """Chance is the smaller of two standard deviations: that of paired results, and that of two samples."""
    differing = sum(proxy.paid(call) != plain.paid(call) for call in payments)
    paid = sum(side.paid(call) for side in (proxy, plain) for call in payments)
    pooled = paid * (1 - paid / max(1, 2 * len(payments)))
    return _LEEWAY * len(payments) + _SIGMAS * sqrt(min(differing, pooled))


def breaches(side):
    for call in filter(attrgetter("is_payment"), side.psp.story.calls):
        charges = side.psp.charges[call.number]
        answer = side.answers.get(call.number)
        if charges > 1:
            yield f"call {call.number} was charged {charges} times"
        elif answer and answer.outcome != Outcome.AMBIGUOUS and (answer.outcome in ACCEPTED) != charges:
            yield f"call {call.number} was told {answer.outcome} with {charges} charge(s)"


def _loads(story, proxy, plain):
    incident, sides = story.incidents[0], (proxy, plain)
    if story.kinds == ["brownout"] and len(story.incidents) == 1:
        during = (sum(incident.start <= at < incident.end for at, _, _ in it.psp.requests) for it in sides)
        return Pair(*during), None
    if story.kinds == ["overload"] and len(plain.psp.requests) > 1.2 * len(story.calls):
        return None, Pair(*(len(side.psp.requests) for side in sides))
    return None, None


def _label(story):
    if len(story.incidents) > 1:
        return "mixed"
    (incident,) = story.incidents
    return f"{incident.kind}: {incident.symptom}" if isinstance(incident, Fault) else incident.kind


def _reason(side, call):
    answer = side.answers.get(call.number)
    return answer.code if answer else "unanswered"


def score(story, fleet):
    proxy, plain = sides = fleet.side, with_plain_retries(story)
    ideal = as_the_ideal(story)
    has_brownout = any(getattr(incident, "depth", 1) < 1 for incident in story.incidents)
    sparing = as_the_ideal(story, sparing=True) if has_brownout else ideal
    payments = [call for call in story.calls if call.is_payment]
    return Score(
        story.seed,
        str(story),
        story.kinds,
        _label(story),
        len(payments),
        Pair(*(sum(not side.paid(call) for call in payments) for side in sides)),
        Pair(*(_avoidable(payments, side, ideal) for side in sides)),
        Pair(*(_avoidable(payments, side, sparing) for side in sides)),
        Pair(*(_avoidable(payments, side, ideal) for side in (sparing, plain))),
        _allowed(payments, proxy, plain),
        Counter(_reason(proxy, call) for call in payments if ideal.paid(call) and not proxy.paid(call)),
        *_loads(story, proxy, plain),
        [*fleet.errors, *breaches(proxy)],
    )


def run(seed):
    story = tell(seed)
    return score(story, Fleet(story))


class Tally:
    def __init__(self, scores):
        self.scores = list(scores)
        self.worse = [it for it in self.scores if it.is_worse]
        self.too_heavy = [it for it in self.scores if it.is_too_heavy]
        self.breached = [it for it in self.scores if it.breaches]

    def total(self, name):
        return sum((getattr(it, name) or Pair() for it in self.scores), Pair())

    def worst(self, count):
        """The runs in which the proxy came nearest to its allowance, or went furthest past it."""
        return sorted(self.scores, key=lambda it: -it.excess / max(it.allowed, 1))[:count]

    def by_label(self):
        groups = defaultdict(list)
        for it in self.scores:
            groups[it.label].append(it)
        return {label: Tally(scores) for label, scores in groups.items()}

    def shortfalls(self):
        if self.breached:
            yield f"a double charge, an untrue answer or a crash, at seeds {_seeds(self.breached)}"
        if (avoidable := self.total("avoidable")).ratio > MOST_LOSSES:
            yield f"avoidable losses are over a tenth of those of plain retries: {avoidable}"
        if self.worse:
            yield f"{len(self.worse)} run(s) worse than plain retries, at seeds {_seeds(self.worse)}"
        if self.too_heavy:
            yield f"{len(self.too_heavy)} run(s) with too many requests, at seeds {_seeds(self.too_heavy)}"
        if (overload := self.total("overload")).ratio >= 1:
            yield f"no fewer requests than plain retries where load is the cause: {overload}"


def _seeds(scores):
    return ", ".join(str(it.seed) for it in scores[:20])
