"""What this replica remembers about each kind of request that it has sent lately."""

from dataclasses import dataclass, field
from math import inf

from proxy.decide.breaker import Health
from proxy.decide.budget import Savings
from proxy.decide.scopes import BY_CREDENTIALS, Scope, read_scope
from proxy.engine.traffic.outgoing import Outgoing

_MOST_KINDS = 1024
_WEIGHT = 0.1  # The latest reply has this share in a running average.


@dataclass(slots=True, eq=False)
class Kind:
    scope: Scope
    lane: str  # It is paced in this lane if it draws 429s.
    savings: Savings = field(default_factory=Savings)
    payments: int = 0  # This counts the writes that succeeded.
    reply_seconds: float | None = None
    slow_seconds: float = 0.0  # The slowest of its latest replies took about this long.
    failing: float = 1 / 2  # This share of its latest requests failed. It starts undecided.
    last_start: float = -inf
    last_good_start: float = -inf
    failed_at: float = -inf  # It last failed, or was sent as a probe, then.

    def note(self, call: Outgoing, health: Health, started: float, now: float) -> None:
        self.failing = averaged(self.failing, health is not Health.GOOD)
        if health is not Health.GOOD:
            self.failed_at = now
            return
        self.last_good_start = max(self.last_good_start, started)
        self.payments += call.write
        self.slow_seconds = max(now - started, averaged(self.slow_seconds, now - started))
        if not call.in_doubt:  # A replay comes back faster than a payment does.
            self.reply_seconds = averaged(self.reply_seconds, now - started)


def averaged(average: float | None, latest: float) -> float:
    return latest if average is None else average + (latest - average) * _WEIGHT


class Kinds:
    def __init__(self, replica: str) -> None:
        self._replica = replica
        self._kinds: dict[Scope, Kind] = {}
        self._by_name: dict[tuple[str, str, bool], Kind] = {}
        self._credentials: set[str] = set()

    def get(self, stored: str, route: str, *, query: bool) -> Kind:
        if kind := self._by_name.get((stored, route, query)):
            return kind
        if max(len(self._by_name), len(self._credentials)) >= _MOST_KINDS:
            self._forget_the_older_half()
        scope = read_scope(stored, route, self._replica, query=query)
        account = scope.account or ""
        if account.startswith(BY_CREDENTIALS) and account not in self._credentials and self._credentials:
            # Credentials that are seen only once are a signature, and name no account.
            self._credentials.add(account)
            return self._kind(scope._replace(account=BY_CREDENTIALS))
        self._credentials.add(account)
        kind = self._by_name[stored, route, query] = self._kind(scope)
        return kind

    def _kind(self, scope: Scope) -> Kind:
        return self._kinds.setdefault(scope, Kind(scope, f"{scope.endpoint} {scope.account}"))

    def _forget_the_older_half(self) -> None:
        recent = sorted(self._kinds.values(), key=lambda kind: kind.savings.at)[-_MOST_KINDS // 2 :]
        self._kinds, self._by_name, self._credentials = {kind.scope: kind for kind in recent}, {}, set()

    def usual_payment(self) -> Scope | None:
        kind = max(self._kinds.values(), key=lambda kind: kind.payments, default=None)
        return kind.scope if kind and kind.payments else None
