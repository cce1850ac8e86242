"""This replica's latest requests and how they fared, from which the fleet learns what load the PSP takes."""

from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import inf

from proxy.decide.pacing import OVERLOAD_LANE, Lane
from proxy.decide.quota import News

# This keeps the shared row small. A further account goes unpaced until one of these is let go.
_MOST_LANES = 64 + 1
# A new lane is told of this much of the past, which shows the load that the PSP took before it refused.
_HISTORY_SECONDS = 2.0
# Refusals come back sooner than payments do. So that they are not heard of first, a request is reported at
# the age by which refusals have been coming back, within these bounds, and counts as accepted if none has.
_SOONEST, _LATEST = 0.1, 4.0


@dataclass(slots=True)
class Sent:
    at: float
    lane: str
    fresh: bool  # It is a caller's first attempt.
    failed: bool = False
    refused_in: str | None = None  # This is the lane, if any, in which its failure may be a sign of load.


class SendLog:
    def __init__(self) -> None:
        self._sent: deque[Sent] = deque()
        self._refusal_seconds = _SOONEST
        self._last_refused_at = self._reported_until = -inf
        self._watched: set[str] = set()

    def add(self, lane: str, now: float, *, fresh: bool) -> Sent:
        sent = self._sent
        while sent and not now - _HISTORY_SECONDS - _LATEST < sent[0].at < now + _LATEST:
            sent.popleft()
        sent.append(Sent(now, lane, fresh))
        return sent[-1]

    def note_failed(self, sent: Sent, lane: str | None, now: float) -> None:
        sent.failed = True
        if lane and (seconds := (now - sent.at) * 1.2) < _LATEST:
            sent.refused_in, self._last_refused_at = lane, max(self._last_refused_at, sent.at)
            self._refusal_seconds = max(_SOONEST, self._refusal_seconds * 0.9, seconds)

    def has_news(self, lanes: Mapping[str, Lane]) -> bool:
        watching = self._sent and any(lane.refused_at for lane in lanes.values())
        return (self._sent[-1].at if watching else self._last_refused_at) > self._reported_until

    def report(self, lanes: Mapping[str, Lane], now: float) -> tuple[dict[str, News], Callable[[], None]]:
        """The news for each lane, and what to call once the fleet has it."""
        since, until = self._reported_until, now - self._refusal_seconds
        watched = {name for name, lane in lanes.items() if lane.refused_at}
        by_lane: defaultdict[str, list[Sent]] = defaultdict(list)
        if self.has_news(lanes):
            news = self._between(since, until)
            for name in [sent.refused_in for sent in news if sent.refused_in]:
                if len(watched) < _MOST_LANES:
                    watched.add(name)
            past = self._between(until - _HISTORY_SECONDS, since) if watched - self._watched else []
            for some, told in ((past, watched - self._watched), (news, watched)):
                for sent in some:
                    for name in told.intersection((sent.lane, OVERLOAD_LANE)):
                        by_lane[name].append(sent)

        def confirm() -> None:
            # The store's clock may have stepped back, and a moment that lies ahead would always be news.
            self._reported_until = min(max(since, until), now)
            self._last_refused_at = min(self._last_refused_at, now)
            self._watched = watched & (self._watched | by_lane.keys())

        return {name: _summary(name, sent, until) for name, sent in by_lane.items()}, confirm

    def _between(self, since: float, until: float) -> list[Sent]:
        return [sent for sent in self._sent if since < sent.at <= until]


def _summary(lane: str, sent: list[Sent], until: float) -> News:
    refused = [it.at for it in sent if it.refused_in == lane]
    accepted, fresh = [it.at for it in sent if not it.failed], sum(it.fresh for it in sent)
    return News([it.at for it in sent], refused, accepted, until, fresh)
