"""`psp-proxy serve`: one replica, until it is told to stop."""

import asyncio
import signal
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click
import uvloop

from proxy.cli import tuning
from proxy.cli.options import config_option
from proxy.loader import ConfigError, load
from proxy.loader.watch import Watcher
from proxy.model import Notice, SetupError
from proxy.settings import Settings

if TYPE_CHECKING:
    from proxy.app import App

_WATCH_SECONDS = 1.0


@click.command()
@config_option
def serve(path: Path) -> None:
    """Run the proxy. It reloads on SIGHUP or when the files change, and drains on SIGTERM."""
    try:
        watcher = Watcher(path)
        uvloop.run(_serve(load(path), path, watcher))
    except (ConfigError, SetupError) as error:
        raise click.ClickException(str(error)) from None


async def _serve(settings: Settings, path: Path, watcher: Watcher) -> None:
    tuning.import_aiohttp_server()
    from proxy.app import App

    loop, stop, hangup = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()
    for number, event in ((signal.SIGTERM, stop), (signal.SIGINT, stop), (signal.SIGHUP, hangup)):
        loop.add_signal_handler(number, event.set)
    async with App(settings) as app:
        tuning.tune_memory()
        reloading = asyncio.create_task(_keep_reloading(app, path, watcher, hangup))
        await stop.wait()
        reloading.cancel()
        stop.clear()
        # A second signal ends the drain early.
        waits = [asyncio.create_task(app.drain()), asyncio.create_task(stop.wait())]
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)


async def _keep_reloading(app: "App", path: Path, watcher: Watcher, hangup: asyncio.Event) -> None:
    while True:
        with suppress(TimeoutError):
            await asyncio.wait_for(hangup.wait(), _WATCH_SECONDS)
        try:
            if await asyncio.to_thread(watcher.changed) or hangup.is_set():
                hangup.clear()
                await app.engine.refresh()  # A PSP that still has stored calls may not be removed.
                stale = app.reload(await asyncio.to_thread(load, path))
                details = {"needs_restart": ", ".join(stale) or None}
                app.emit(Notice("ConfigReloaded", "warning" if stale else "info", {**details}))
        except (ConfigError, SetupError) as error:
            app.emit(Notice("ConfigRejected", "error", {"reason": str(error)}))
        except Exception as error:
            app.engine.report_bug(error)
