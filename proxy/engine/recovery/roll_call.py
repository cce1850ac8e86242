"""Shows an operator the calls and events that a service left behind when its last replica went."""

from math import ceil, inf

from proxy.decide import lifecycle
from proxy.engine.records.repository import Repository
from proxy.engine.records.services import ANY, DUE, index_of
from proxy.engine.runtime import Runtime
from proxy.model import LeftBehind, Notice

# With the default lease, a replica signs once a minute, and a service is gone after three.
_LEASES_BETWEEN_ROUNDS, _ROUNDS_UNTIL_GONE = 6, 3
# With more PSPs than this, rounds are further apart, so that an idle replica costs the store no more.
_PSPS_A_ROUND = 3
# A service that left nothing with a PSP is taken off that PSP's roll after this long.
_REMEMBERED_SECONDS = 3600.0
_BATCH = 500


class RollCall:
    def __init__(self, runtime: Runtime, repository: Repository) -> None:
        self._runtime, self._repository, self._services = runtime, repository, repository.services
        self._next_round, self._signed_under = -inf, runtime.settings
        self.left_behind: list[LeftBehind] = []

    async def run_when_due(self) -> None:
        runtime, services, settings = self._runtime, self._services, self._runtime.settings
        if services.own == ANY or (runtime.monotonic() < self._next_round and settings is self._signed_under):
            return
        pause = settings.lease * _LEASES_BETWEEN_ROUNDS * ceil(len(settings.psps) / _PSPS_A_ROUND)
        found = []
        for psp in settings.psps:
            await services.sign_roll(psp, runtime.now() + pause * _ROUNDS_UNTIL_GONE)
            await services.find_inherited(psp)
            if len(services.indexes(psp, DUE)) > 1:
                runtime.watch.keep(psp)
            found += await self._left_with(psp)
        for it in found:
            if it not in self.left_behind:
                fix = "start it again, or add it to `former_services` of the app that has replaced it"
                names, counts = {"gone": it.service, "psp": it.psp}, {"calls": it.calls, "events": it.events}
                runtime.emit(Notice("ServiceGone", "error", {**names, **counts, "fix": fix}))
        self.left_behind, self._next_round, self._signed_under = found, runtime.monotonic() + pause, settings

    async def _left_with(self, psp: str) -> list[LeftBehind]:
        left = []
        for service, since in await self._services.gone(psp):
            calls, events = await self._services.work_left(psp, service)
            if calls or events:
                left.append(LeftBehind(service, psp, calls, events))
                if left[-1] not in self.left_behind:
                    await self._list_interrupted(psp, service, since)
            elif self._runtime.now() > since + _REMEMBERED_SECONDS:
                await self._services.forget(psp, service)
        return left

    async def _list_interrupted(self, psp: str, service: str, since: float) -> None:
        """A call that was in flight is on no list until a worker takes it over, and none will."""
        store, index, offset = self._runtime.store, index_of(service, DUE), 0
        while ids := [it for it, _ in await store.scan(psp, index, high=since, offset=offset, limit=_BATCH)]:
            offset += len(ids)
            for stored in await self._repository.read_many(ids):
                if listed := lifecycle.abandoned(stored.record, since):
                    await self._repository.write(listed, stored)
