"""Pacing as data: a lane hands out evenly spaced moments to send, at a stated rate or a learned one."""

from collections.abc import Sequence
from enum import IntEnum
from math import exp2, inf
from typing import NamedTuple

from msgspec import Struct

from proxy.decide.ban import Ban
from proxy.decide.overload import Evidence
from proxy.decide.quota import QUOTA_SECONDS, News, Search

# Every request is in this lane as well as its own. It learns from errors, as the others do from 429s.
OVERLOAD_LANE = "* overload"
# A live request waits while at most this many go unasked, so a pace that is too low cannot stop all retries.
_MOST_OVERTAKING = 3
# The overload lane's pace can rise at any moment, so slots that were taken shut it for only this long.
_OVERLOAD_DEBT = 0.3
_BUSY_SECONDS = 0.5
# A call is about to be lost if its reply would come after this share of the time that callers wait.
_PATIENCE_USED = 0.8
# A lane is forgotten after this long with no refusal and no queue. Errors are fewer, and say less.
_QUOTA_MEMORY, OVERLOAD_MEMORY = 3.0, 15.0
# In a ban, every retry may be waiting out a `Retry-After` of a minute.
_BAN_MEMORY = 90.0


class Priority(IntEnum):
    PROBE = 0
    LIVE = 1
    LOW = 2
    DEFERRED = 3
    WORKER_QUERY = 4


# How far ahead each priority may book. A higher one therefore finds room, whichever replica it is in.
HORIZONS = (0.24, 0.2, 0.16, 0.13, 0.1)


class Lane(Struct, omit_defaults=True):
    next_slot: float = 0.0
    rate: float | None = None  # This is the learned pace. It is None while there is no need for one.
    busy_at: float = 0.0  # It last held a request back then.
    refused_at: float = 0.0  # This is zero in a lane with a stated limit, which learns nothing.
    overtaking: int = 0  # So many slots were taken unasked since it last handed one out.
    for_retries: bool = False  # The pace is a ban's, and does not bind a caller's first attempt.
    search: Search | None = None
    ban: Ban | None = None
    evidence: Evidence | None = None

    def is_busy(self, now: float) -> bool:
        return now < self.busy_at + _BUSY_SECONDS

    def is_idle(self, now: float) -> bool:
        if self.refused_at > now + QUOTA_SECONDS:
            return True  # The store's clock has stepped back.
        memory = OVERLOAD_MEMORY if self.evidence else _QUOTA_MEMORY if self.search else 0.0
        memory = _BAN_MEMORY if self.ban and self.ban.is_on else memory
        return now > max(self.next_slot, max(self.refused_at, self.busy_at) + memory)


def learn(lanes: dict[str, Lane], name: str, news: News, now: float) -> None:
    lane = lanes.setdefault(name, Lane())
    lane.refused_at = now if news.refused else lane.refused_at
    if name == OVERLOAD_LANE:
        lane.evidence = lane.evidence or Evidence()
        lane.evidence.add(news.sent, len(news.accepted), len(news.refused))
        lane.rate = lane.evidence.pace(has_queue=lane.is_busy(now))
        return
    lane.ban = lane.ban or Ban()
    lane.ban.add(news.accepted, news.refused, news.fresh, now)
    if after_ban := lane.ban.pace(now):
        lane.search = Search(now)  # What a ban refuses says nothing of the quota.
    else:
        lane.search = lane.search or Search(min(news.refused, default=now))
        lane.search.add(news, lane.ban.accepted, lane.busy_at, now)
    lane.rate, lane.for_retries = after_ban or lane.search.pace, bool(after_ban)


class Demand(NamedTuple):
    """What one replica asks of a lane."""

    limit: float | None = None
    wanted: Sequence[Priority] = ()
    taken: Sequence[float] = ()  # It used these slots without asking.
    hung_up: bool = False  # A caller in its line has.


def serve(lane: Lane, demand: Demand, now: float) -> list[float]:
    """The moments at which the replica may send, for as many of its requests as fit."""
    if demand.hung_up and lane.search:
        lane.search.hung_up_at = now
    gap = 1 / (demand.limit or lane.rate or inf)
    for at in demand.taken:
        lane.next_slot = max(lane.next_slot, at) + gap
    if demand.wanted or demand.taken:
        # Neither slots that were taken nor a step back of the store's clock may shut a lane for long.
        lane.next_slot = min(lane.next_slot, now + gap + (_OVERLOAD_DEBT if lane.evidence else QUOTA_SECONDS))
    slots, lane.overtaking = [], lane.overtaking + len(demand.taken) if lane.is_busy(now) else 0
    for priority in demand.wanted:
        if (slot := max(lane.next_slot, now)) <= now + HORIZONS[priority]:
            slots.append(slot)
        elif priority is Priority.LIVE and lane.evidence and lane.overtaking >= _MOST_OVERTAKING:
            slots.append(now)
        else:
            break
        lane.next_slot, lane.overtaking = slot + gap, max(0, lane.overtaking - _MOST_OVERTAKING)
    if len(slots) < len(demand.wanted) or (slots and slots[-1] > now + HORIZONS[-1]):
        lane.busy_at = now
    return slots


def recovery_rate(full_rate: float, closed_for: float) -> float:
    """How fast deferred calls may follow once the breaker closes: 10 a second, doubling each second."""
    return min(full_rate, 10 * 2 ** min(max(closed_for, 0.0), 30.0))


def asking_rate(closed_for: float) -> float:
    """How fast the worker may make status queries once the breaker closes: one a second, doubling in five."""
    return exp2(min(max(closed_for, 0.0) / 5, 30.0))


def time_to_spare(waited: float, reply_seconds: float, patience: float) -> float:
    """How much longer a call can wait, and still be answered before its caller hangs up."""
    return patience * _PATIENCE_USED - waited - reply_seconds


def place_in_line(waited: float, reply_seconds: float, patience: float) -> tuple[bool, float]:
    """The oldest go first. Once callers hang up, those about to go last, or nobody would be served."""
    late = time_to_spare(waited, reply_seconds, patience) < 0
    return late, waited if late else -waited
