"""This replica's side of the retry budget: which requests draw on it, and who may."""

from proxy.decide.budget import Floor, is_free
from proxy.engine.traffic.kinds import Kind, Kinds
from proxy.engine.traffic.outgoing import Outgoing
from proxy.settings import RetryBudget

# While nothing of its kind succeeds, a retry on the default budget waits this long, to outlast a blip.
_SPACING = 0.5
# The worker holds back for this long after a live call fails, or while its own requests mostly fail. It gets
# a request in as often whatever happens.
_WORKERS_PAUSE = 4.0
# With no live request for this long, the worker is in nobody's way.
_LULL = 1.0


class Budget:
    def __init__(self, settings: RetryBudget, kinds: Kinds) -> None:
        self.settings, self._kinds, self._floor = settings, kinds, Floor()

    def is_free(self, call: Outgoing) -> bool:
        return not (call.query or call.copy) and is_free(self.settings, call.attempts)

    def note_sent(self, call: Outgoing, kind: Kind, now: float, *, as_probe: bool) -> None:
        """A probe does not wait for the budget, but pays if it can."""
        if self.is_free(call):
            kind.savings.note_free_attempt(self.settings, now)
        elif as_probe:
            kind.savings.spend(now)

    def note_success(self, call: Outgoing, kind: Kind, now: float) -> None:
        kind.savings.note_success(self.settings, now, of_copy=call.copy)

    def affords(self, call: Outgoing, kind: Kind, now: float) -> bool:
        if call.background:
            return self._affords_worker(call, kind, now)
        if call.query and kind.failed_at <= kind.last_good_start:
            return True
        too_soon = kind.last_good_start < call.made_at - _SPACING and now < call.made_at + _SPACING
        if too_soon and self.settings.ratio is None:
            return False
        return kind.savings.spend(now) or self._floor.spend(self.settings, kind.last_start, now)

    def _affords_worker(self, call: Outgoing, kind: Kind, now: float) -> bool:
        """The worker can wait, so while live calls fail, its queries take only what those leave."""
        live = self._kinds.get(call.scope, call.plan.name, query=False)
        in_the_way = now < min(live.failed_at + _WORKERS_PAUSE, live.last_start + _LULL)
        mostly_fails = kind.failing > 1 / 2 and now < kind.failed_at + _WORKERS_PAUSE
        calm = not (in_the_way or mostly_fails)
        rested = now > kind.last_start + _WORKERS_PAUSE
        return calm or rested or live.savings.spend(now, surplus_only=call.query)

    def affords_copy(self, kind: Kind, sent_at: float, now: float) -> bool:
        """Whether to resend an overdue request. While every reply is slow, that would only add load."""
        overtaken = kind.last_good_start > sent_at
        return (overtaken and kind.savings.spend(now)) or self._floor.spend(
            self.settings, kind.last_start, now
        )
