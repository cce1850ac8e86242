"""Lets a replica that was killed show that it had recorded every payment.

The fleet cannot tell a replica that died from one that lost the store and went on sending. Its own disk can.
A replica keeps a locked file that names its heartbeat, and removes it before it sends without a record. A
file that is still there once its lock is gone was therefore left by a replica that left nothing out.
"""

import fcntl
import os
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Protocol
from urllib.parse import quote, unquote


class CleanMarker(Protocol):
    """No method waits, since the disk may be the very thing that has hung."""

    left_behind: list[str]  # These heartbeats were marked clean by replicas that have ended.

    def place(self, heartbeat: str) -> None:
        """If this fails, a kill leaves a gap, as the loss of the disk would."""

    def remove(self) -> bool:
        """Whether it is known to be gone for good. If not, ask again."""

    def forget(self, heartbeat: str) -> None:
        """The store no longer has this heartbeat of `left_behind`."""


class FileMarker:
    def __init__(self, state_dir: Path) -> None:
        self._folder, self._thread = state_dir / "clean", ThreadPoolExecutor(1, "marker")
        self._placed = False
        self._removal: Future[None] | None = None
        self._locked: tuple[Path, int] | None = None  # Only the thread touches this.
        self.left_behind: list[str] = []
        with suppress(OSError):
            self.left_behind = [unquote(it.name) for it in self._folder.glob("[!.]*") if _is_abandoned(it)]

    def place(self, heartbeat: str) -> None:
        if not self._placed:
            self._placed = True
            self._thread.submit(self._create, self._path(heartbeat))

    def remove(self) -> bool:
        if self._placed or self._removal is None or (self._removal.done() and self._removal.exception()):
            self._placed, self._removal = False, self._thread.submit(self._delete)
        return self._removal.done() and not self._removal.exception()

    def forget(self, heartbeat: str) -> None:
        self.left_behind = [it for it in self.left_behind if it != heartbeat]
        self._thread.submit(self._path(heartbeat).unlink)

    def _path(self, heartbeat: str) -> Path:
        return self._folder / quote(heartbeat, safe="")

    def _create(self, path: Path) -> None:
        self._delete()
        self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder.mkdir(exist_ok=True)
        # It is locked before it has its name, so that it never looks abandoned.
        unnamed = path.with_name(f".{path.name}")
        self._locked = path, os.open(unnamed, os.O_WRONLY | os.O_CREAT, 0o600)
        fcntl.flock(self._locked[1], fcntl.LOCK_EX)
        unnamed.rename(path)

    def _delete(self) -> None:
        if self._locked:
            path, descriptor = self._locked
            path.unlink(missing_ok=True)
            with suppress(FileNotFoundError):
                _sync(self._folder)  # A power cut must not bring the file back.
            self._locked = None
            os.close(descriptor)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _is_abandoned(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        # Its owner also lets go of the lock when it has removed the file.
        return os.fstat(file.fileno()).st_nlink > 0
    return False
