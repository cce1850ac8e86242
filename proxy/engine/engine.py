"""One replica's engine: its parts, their background work, reloading and shutting down."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from proxy.decide.identity import Identity, without_own_headers
from proxy.decide.record import Record
from proxy.decide.routing import Router
from proxy.decide.view import View
from proxy.engine.calls.call import Call, Caller
from proxy.engine.calls.handler import Handler
from proxy.engine.records.heartbeat import BEAT_SECONDS, Heartbeat
from proxy.engine.records.key_rules import check_reload
from proxy.engine.records.keyring import Keyring
from proxy.engine.records.leases import Leases
from proxy.engine.records.repository import Repository
from proxy.engine.recovery.operator import Operator
from proxy.engine.recovery.roll_call import RollCall
from proxy.engine.recovery.worker import Worker
from proxy.engine.runtime import Job, Runtime, Sources
from proxy.engine.traffic.psp_client import Connect, PspClient
from proxy.engine.upkeep import Upkeep
from proxy.model import Answer, Emit, PspReport, Request, SetupError
from proxy.settings import Psp, Settings
from proxy.store.clean_marker import FileMarker
from proxy.store.interface import Store, StoreDown

_COUNT_SECONDS = 1.0
_ENDINGS_SECONDS = 0.1
# Once the drain is over, calls get this long to store where they stand and answer.
_HAND_BACK_SECONDS = 3.0
# An answer is given this long to reach an app that set a deadline.
_TIME_TO_ANSWER = 0.1


class Engine:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        connect: Connect,
        emit: Emit,
        secret_keys: Sequence[str],
        sources: Sources | None = None,
    ) -> None:
        self.store, self._connect = store, connect
        sources = sources or Sources(marker=FileMarker(settings.state_dir))
        runtime = self._runtime = Runtime(settings, store, emit, sources)
        self.now: Callable[[], float] = runtime.now
        repository = self._repository = Repository(runtime, Keyring(secret_keys, runtime.entropy))
        self._leases = Leases(runtime, repository, self._vouched)
        self._heartbeat = Heartbeat(runtime, repository)
        self._calls = Handler(runtime, repository, self._leases, self._heartbeat)
        self.services, self.roll_call = repository.services, RollCall(runtime, repository)
        self._clients: dict[str, PspClient] = {}
        self._workers: dict[str, Worker] = {}
        self.operator = Operator(runtime, repository, self._heartbeat, self._clients)
        self._background: set[asyncio.Task[None]] = set()
        self._live: set[asyncio.Task[Any]] = set()
        self._beating: asyncio.Task[None] | None = None
        self._upkeep = Upkeep(runtime, repository, self._heartbeat, self.roll_call)
        self._removed: dict[str, asyncio.Event] = {}
        self.watch = runtime.watch
        self.on_refresh: list[Job] = [self._heartbeat.find_vanished]

    @property
    def settings(self) -> Settings:
        return self._runtime.settings

    async def start(self) -> None:
        """Raises SetupError if it would name payments wrongly. A store that is down does not stop it."""
        runtime, leases = self._runtime, self._leases
        with suppress(StoreDown):
            await self._upkeep.agree()
            await asyncio.gather(*map(self._repository.continuity.check, self.settings.psps))
        self.reload(self.settings)
        await asyncio.gather(*(runtime.attempt(client.gate.fleet.sync) for client in self._clients.values()))
        await runtime.attempt(self._upkeep.beat)
        self._beating = self._spawn(runtime.repeat(self._upkeep.beat, BEAT_SECONDS))
        self._spawn(runtime.repeat(leases.store_endings, _ENDINGS_SECONDS, leases.wait_for_work))
        self._spawn(runtime.repeat(leases.renew_all, self.settings.lease / 10, leases.wait_for_work))

    async def handle(self, psp: str, request: Request, gone: Caller) -> Answer:
        """Raises BadHeader for a `Psp-Policy` or `Psp-Deadline` that cannot be obeyed."""
        client, view = self._clients[psp], View(request)
        plan = client.router.route(view)
        call, identity = self._calls.receive(plan, without_own_headers(request, view), view, gone)
        if plan.answer_within is None:
            return await self._serve(client, call, identity, view)
        # Every wait but the store's ends in time by itself. A write to the store is left to finish.
        serving = asyncio.create_task(self._serve(client, call, identity, view))
        timeout = plan.answer_within - min(plan.answer_within / 40, _TIME_TO_ANSWER)
        await asyncio.wait([serving], timeout=timeout)
        if serving.done():
            return serving.result()
        self._spawn(self._runtime.attempt(lambda: serving))
        return self._calls.cut_off(call)

    async def _serve(self, client: PspClient, call: Call, identity: Identity | None, view: View) -> Answer:
        task = asyncio.current_task()
        assert task is not None
        client.in_flight += 1
        self._live.add(task)
        try:
            return await self._calls.serve(client, call, identity, view)
        finally:
            self._live.discard(task)
            client.in_flight -= 1

    async def refresh(self) -> None:
        """A replica does not watch a PSP that it is not calling, so `reports` needs this first."""
        jobs = [job for client in self._clients.values() for job in (client.refresh, client.count_backlog)]
        await asyncio.gather(*map(self._runtime.attempt, (*jobs, *self.on_refresh)))

    async def health(self, psp: str) -> PspReport:
        """Its `available` also allows for the store, without which some payments are not tried."""
        client, store_up = self._clients[psp], self._repository.is_up(psp, durable=True)
        if client.gate.fleet.is_stale:
            await client.refresh()
        report = client.report(store_up=store_up)
        goes_unrecorded = self.settings.store_outage == "send" and _fails_open(client.router)
        report.available = report.mode == "observe" or (report.available and (store_up or goes_unrecorded))
        return report

    def reports(self) -> list[PspReport]:
        return [
            client.report(store_up=self._repository.is_up(name, durable=True))
            for name, client in self._clients.items()
        ]

    def report_bug(self, error: Exception) -> None:
        self._runtime.report_bug(error)

    def reload(self, settings: Settings) -> None:
        """Calls in flight keep the plan that they have. Raises SetupError before anything changes."""
        for report in self.reports():
            if report.name not in settings.psps and (held := report.deferred + report.unknown + report.dead):
                raise SetupError(
                    f"psps.{report.name} still has {held} stored call(s), which nothing would finish; "
                    "keep it until `psp-proxy calls list` has none"
                )
        check_reload(self.settings, settings)
        senders = {
            name: self._connect(psp)
            for name, psp in settings.psps.items()
            if name not in self._clients or _connection(psp) != _connection(self._clients[name].router.psp)
        }
        self._runtime.settings = settings
        self.services.reload()
        for name in self._clients.keys() - settings.psps.keys():
            del self._clients[name], self._workers[name]
            self._removed.pop(name).set()
        for name, psp in settings.psps.items():
            if client := self._clients.get(name):
                client.configure(psp, settings.policies)
                if name in senders:
                    self._spawn(client.sender.close())
                    client.sender = senders[name]
            else:
                router = Router(name, psp, settings.policies)
                client = self._clients[name] = PspClient(router, senders[name], self._runtime)
                self._workers[name] = Worker(self._runtime, self._repository, self._calls, client)
                self._removed[name] = asyncio.Event()
                self._spawn(self._keep(client, self._workers[name], self._removed[name]))
            self.watch.keep(name)
        routers = [client.router for client in self._clients.values() if client.router.psp.mode == "enforce"]
        self._upkeep.may_send_unrecorded = any(map(_fails_open, routers)) and settings.store_outage == "send"

    async def _keep(self, client: PspClient, worker: Worker, removed: asyncio.Event) -> None:
        """One PSP's background work, until the PSP has left the config and its last call has ended."""
        watching = partial(self.watch.wait, client.name)
        counting = self._runtime.repeat(client.count_backlog, _COUNT_SECONDS, watching)
        try:
            async with asyncio.TaskGroup() as group:
                working, *others = map(group.create_task, (worker.run(), client.gate.fleet.run(), counting))
                await removed.wait()
                working.cancel()
                while client.in_flight or worker.running:
                    await asyncio.sleep(_COUNT_SECONDS)
                for task in others:
                    task.cancel()
        finally:
            for task in worker.running:
                task.cancel()
            await client.sender.close()

    async def _vouched(self, record: Record) -> Record:
        client = self._clients.get(record.psp)
        return await self._heartbeat.vouched(record, client.router.plan(record.route)) if client else record

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return task

    def begin_drain(self) -> None:
        """From now on, calls that can be deferred are, and the worker starts nothing."""
        self._runtime.closing_at = self.now() + self.settings.drain

    def in_flight(self) -> set[asyncio.Task[Any]]:
        return self._live.union(*(worker.running for worker in self._workers.values()))

    async def close(self) -> None:
        """Cut off the calls that are left, then hand back leases and permits."""
        self._runtime.closing_at = self.now()
        if tasks := self.in_flight():
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=_HAND_BACK_SECONDS)
        with suppress(TimeoutError):
            async with asyncio.timeout(_HAND_BACK_SECONDS):
                await self._runtime.attempt(self._leases.store_endings)
                if self._beating:
                    self._beating.cancel()
                await self._runtime.attempt(self._heartbeat.leave)
                if self._repository.key_rules.agreed:
                    await self._runtime.attempt(self._repository.key_rules.run_once)
                for client in self._clients.values():
                    await self._runtime.attempt(client.gate.fleet.sync)
        for task in (background := [*self._background, *self._upkeep.running]):
            task.cancel()
        await asyncio.gather(*background, return_exceptions=True)


def _fails_open(router: Router) -> bool:
    return any(router.plan(name).fails_open for name in router.psp.routes)


def _connection(psp: Psp) -> object:
    """What a sender is built from. Certificate files are read anew on each reload, since they rotate."""
    return object() if psp.tls.ca or psp.tls.cert else (psp.egress_proxy, psp.connections)
