"""A PSP that lives through a story's incidents and counts its charges. It needs no event loop."""

import re
from collections import Counter, defaultdict, deque
from dataclasses import replace
from heapq import heappop, heappush
from math import exp, inf
from random import Random
from typing import NamedTuple

from proxy.model import Reply
from tests.yardstick.incidents import Ban, ConcurrencyQuota, Fault, Overload, Queue, RateQuota, Symptom
from tests.yardstick.story import Call

_ORDER = re.compile(rb"ORDER(\d+)")
_QUERY = re.compile(r"/payment_intents/search\?|/events\?")
_TRIP = 0.03
_SHORT_QUEUE = 0.5
_SYN_TIMES = (0, 1, 3, 7, 15, 31, 63)  # When Linux sends a SYN and its repeats.
_UNAVAILABLE = Reply(503, [], b"Service Unavailable")
_TOO_MANY = Reply(429, [], b"Too Many Requests")
_COME_BACK = Reply(429, [(b"Retry-After", b"1")], b"Too Many Requests")
_BAD_GATEWAY = Reply(502, [], b"Bad Gateway")
_UNMAPPED = Reply(200, [(b"Content-Type", b"application/json")], b'{"status": "under_consideration"}')
_TURNED_AWAY = {Symptom.UNAVAILABLE: _UNAVAILABLE, Symptom.THROTTLED: _COME_BACK, Symptom.RESET: None}
_OF_CONNECTING = (Symptom.REFUSED, Symptom.DROPPED_SYN)


class Response(NamedTuple):
    after: float  # Infinite when it hangs.
    reply: Reply | None  # None when the connection is reset.

    @property
    def ok(self):
        return self.reply is not None and self.reply.status < 300 and self.reply is not _UNMAPPED

    def __str__(self):
        if self.after == inf:
            return "hangs"
        return f"{self.reply.status if self.reply else 'reset'} after {self.after:.2f} s"


class Psp:
    def __init__(self, story):
        self.story, self.vendor = story, story.vendor
        self.charges = Counter()  # By call number.
        self.requests = []  # When each came, the call and the response, or None for a refused connection.
        self._rng = Random(f"psp {story.seed}")
        self._keys = {}  # When the key's first request is done, and its reply.
        faults = [incident for incident in story.incidents if isinstance(incident, Fault)]
        self._connecting = [fault for fault in faults if fault.symptom in _OF_CONNECTING]
        self._faults = [fault for fault in faults if fault.symptom not in _OF_CONNECTING]
        self._buckets = [(it, it.limiter()) for it in story.incidents if isinstance(it, RateQuota)]
        self._slots = [it for it in story.incidents if isinstance(it, ConcurrencyQuota)]
        self._overloads = [it for it in story.incidents if isinstance(it, Overload)]
        self._banned_until = {it: 0.0 for it in story.incidents if isinstance(it, Ban)}
        self._queues = [it for it in story.incidents if isinstance(it, Queue)]
        self._last_second, self._queue_ends = deque(), 0.0
        self._busy_until = []
        self._load, self._load_at = 0.0, 0.0
        self._dice = defaultdict(int)

    def hits(self, fault, call, now):
        return fault.touches(call, now) and (fault.depth == 1 or self._roll(call) < fault.depth)

    def _roll(self, call):
        """A call's nth roll is the same for every client, so that luck favours none of them."""
        self._dice[call.number] += 1
        mixed = hash((self.story.seed, call.number, self._dice[call.number])) * 0x9E3779B97F4A7C15 % 2**64
        return (mixed ^ mixed >> 29) * 0xBF58476D1CE4E5B9 % 2**64 / 2**64

    def connect(self, call, now, within=inf):
        """The seconds that connecting takes, or None if it is refused."""
        for waited in (it for it in _SYN_TIMES if it < within):
            fault = next((it for it in self._connecting if self.hits(it, call, now + waited)), None)
            if fault is None:
                return waited
            if fault.symptom is Symptom.REFUSED:
                self.requests.append((now, call, None))
                return None
        return inf

    def load(self, now):
        """Requests a second, over about the last second."""
        return self._load * exp(self._load_at - now)

    def is_at_capacity(self, call, now):
        return (
            any(it.touches(call, now) and self.load(now) > it.capacity for it in self._overloads)
            or any(it.touches(call, now) and self._count(now) >= it.limit for it in self._banned_until)
            or self._queue_ends > now + _SHORT_QUEUE
        )

    def _count(self, now):
        """The requests of the last second."""
        while self._last_second and self._last_second[0] <= now - 1:
            self._last_second.popleft()
        return len(self._last_second)

    def understand(self, request, replica):
        """The call that a request is part of, and its idempotency key."""
        if _QUERY.search(request.target):
            return Call(-1, 0.0, replica, inf, "query"), None
        call = self.story.calls[int(_ORDER.search(request.target.encode() + request.body)[1])]
        name = self.vendor.key_header.lower()
        key = next((value for header, value in request.headers if header.lower() == name), None)
        return call if call.replica == replica else replace(
            call, replica=replica
        ), key if call.is_payment else None

    def receive(self, call, key, now):
        response = self._ban(call, now) or self._refusal(call, now) or self._serve(call, key, now)
        self.requests.append((now, call, response))
        return response

    def _ban(self, call, now):
        for ban, until in self._banned_until.items():
            if now >= until and ban.touches(call, now) and self._count(now) >= ban.limit:
                self._banned_until[ban] = until = now + ban.seconds
            if now < until:
                return Response(_TRIP, _TOO_MANY if ban.status == 429 else _UNAVAILABLE)
        self._last_second.append(now)
        return None

    def _serve(self, call, key, now):
        if not (queue := next((it for it in self._queues if it.touches(call, now)), None)):
            return self._respond(call, key, now)
        if (wait := max(0.0, self._queue_ends - now)) > queue.longest:
            return Response(_TRIP, _UNAVAILABLE)
        self._queue_ends = now + wait + 1 / queue.capacity
        after, reply = self._respond(call, key, now + wait)
        return Response(wait + after, reply)

    def _refusal(self, call, now):
        load = self.load(now)
        self._load, self._load_at = load + 1, now
        for overload in self._overloads:
            over = overload.touches(call, now) and load > overload.capacity
            if over and self._rng.random() > (overload.capacity / load) ** overload.steepness:
                return Response(_TRIP, _UNAVAILABLE)
        while self._busy_until and self._busy_until[0] <= now:
            heappop(self._busy_until)
        if any(quota.touches(call, now) and len(self._busy_until) >= quota.limit for quota in self._slots):
            return Response(_TRIP, _TOO_MANY)
        for quota, bucket in self._buckets:
            if quota.touches(call, now) and not bucket.admits(now):
                return Response(_TRIP, _COME_BACK if quota.retry_after else _TOO_MANY)
        return None

    def _respond(self, call, key, now):
        symptoms = {fault.symptom: fault.delay for fault in self._faults if self.hits(fault, call, now)}
        if Symptom.HANG in symptoms:
            return Response(inf, None)
        for symptom, delay in symptoms.items():
            if symptom in _TURNED_AWAY:
                return Response(delay, _TURNED_AWAY[symptom])
        response = self._process(call, key, now, symptoms)
        if Symptom.HANG_AFTER_CHARGE in symptoms:
            return Response(inf, None)
        if Symptom.RESET_AFTER_CHARGE in symptoms:
            return Response(response.after, None)
        return Response(response.after, _BAD_GATEWAY) if Symptom.ERROR_AFTER_CHARGE in symptoms else response

    def _process(self, call, key, now, symptoms):
        if key in self._keys:
            done_at, reply = self._keys[key]
            return Response(_TRIP, reply if now >= done_at else self.vendor.in_progress)
        own_share = 0.7 + 0.6 * (call.number * 0.618 % 1)
        seconds = self.story.reply_seconds * own_share + symptoms.get(Symptom.SLOW, 0.0)
        heappush(self._busy_until, now + seconds)
        if Symptom.STORED_ERROR in symptoms:
            reply = self.vendor.stored_error
        else:
            reply = _UNMAPPED if Symptom.UNMAPPED in symptoms else self.vendor.done[call.endpoint]
            self.charges[call.number] += call.is_payment
        if key:
            self._keys[key] = now + seconds, reply
        return Response(seconds, reply)
