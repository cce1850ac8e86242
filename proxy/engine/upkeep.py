"""What a replica does with or without traffic. It takes one round trip a second, however many PSPs it has.

Each beat reads the store's clock, renews the heartbeat, and does the next small chore on a list.
"""

import asyncio
from collections.abc import Iterator
from functools import partial

from proxy.engine.records.heartbeat import Heartbeat
from proxy.engine.records.keyring import Unreadable
from proxy.engine.records.repository import Repository
from proxy.engine.records.services import DUE, OUTBOX, QUEUE, index_of
from proxy.engine.recovery.roll_call import RollCall
from proxy.engine.runtime import Job, Runtime
from proxy.model import Notice, SetupError
from proxy.store.backend import FLEET

# A replica that watches a PSP takes its work up within a second, so work this late has nobody watching.
_NEGLECTED_SECONDS = 2.0


class Upkeep:
    def __init__(
        self, runtime: Runtime, repository: Repository, heartbeat: Heartbeat, roll_call: RollCall
    ) -> None:
        self._runtime, self._repository = runtime, repository
        self._heartbeat, self._roll_call = heartbeat, roll_call
        self.may_send_unrecorded = False
        self.running: list[asyncio.Task[None]] = []
        self._turns = self._take_turns()
        self._refused = False

    async def beat(self) -> None:
        """The rest runs beside the heartbeat, so that they share a round trip and nothing slow delays it."""
        if all(task.done() for task in self.running):
            self.running = [asyncio.create_task(self._runtime.attempt(job)) for job in next(self._turns)]
        # A kill may follow SIGTERM long before the drain ends, and must find no heartbeat to leave behind.
        leaving = self._runtime.draining and self._repository.is_up(FLEET)
        await self._heartbeat.run_once(may_send_unrecorded=self.may_send_unrecorded and not leaving)

    def _take_turns(self) -> Iterator[tuple[Job, Job]]:
        while True:
            settings, in_step = self._runtime.settings, partial(self._stay_in_step, check_key=False)
            yield partial(self._stay_in_step, check_key=True), self._heartbeat.find_vanished
            kinds = (DUE, QUEUE, OUTBOX) if settings.webhook else (DUE, QUEUE)
            for psp in settings.psps:
                yield in_step, partial(self._repository.continuity.check, psp)
                for kind in kinds if settings.worker else ():
                    yield in_step, partial(self._look_for_neglected, psp, kind)

    async def _look_for_neglected(self, psp: str, kind: str) -> None:
        runtime = self._runtime
        for index in self._repository.services.indexes(psp, kind):
            if await runtime.store.scan(psp, index, high=runtime.now() - _NEGLECTED_SECONDS, limit=1):
                runtime.watch.keep(psp)

    async def agree(self, *, check_key: bool = True) -> None:
        """Raises SetupError if this replica would name payments wrongly, or leave accepted ones unsent."""
        runtime, keyring, key_rules = self._runtime, self._repository.keyring, self._repository.key_rules
        await runtime.set_clock()
        try:
            if check_key or not keyring.agreed:
                await keyring.agree(runtime.store, runtime.version())
        except Unreadable as error:
            raise SetupError(
                f"secret_key does not open the store's data: {error}; put the earlier key back"
            ) from None
        await key_rules.run_once()
        while key_rules.removed:
            psp, queue = key_rules.removed.pop(), index_of(self._repository.services.own, QUEUE)
            if deferred := await runtime.store.count(psp, queue):
                raise SetupError(
                    f"psps.{psp} still has {deferred} deferred call(s), which nothing would send; "
                    "put it back, or if it is another app's, give each app a `service` of its own"
                )

    async def _stay_in_step(self, *, check_key: bool) -> None:
        try:
            await self.agree(check_key=check_key or self._runtime.watch.is_on())
        except SetupError as error:
            if not self._refused:
                name = "KeysChanged" if self._repository.keyring.agreed else "WrongSecretKey"
                self._runtime.emit(Notice(name, "error", {"reason": str(error)}))
            self._refused = True
            return
        self._refused = False
        await self._roll_call.run_when_due()
