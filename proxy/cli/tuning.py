"""Fits the interpreter to serving. Each of these changes the whole process, so only `serve` makes them."""

import gc
import os
from importlib import import_module

_CA_FILE = "SSL_CERT_FILE"
# A call leaves next to no cycles, so the default of a collection every 700 objects is all cost.
_GC_THRESHOLD = 20_000
_REUSED_BLOCK = 4 * 1024**2


def import_aiohttp_server() -> None:
    """On import, aiohttp loads the system's certificates twice for its client, which a replica never uses."""
    before, os.environ[_CA_FILE] = os.environ.get(_CA_FILE), os.devnull
    import_module("aiohttp.web")
    del os.environ[_CA_FILE]
    if before is not None:
        os.environ[_CA_FILE] = before


def tune_memory() -> None:
    """Call it once start-up is over."""
    gc.freeze()
    gc.set_threshold(_GC_THRESHOLD)
    # Once glibc has freed a block of this size, it reuses smaller ones (see M_MMAP_THRESHOLD in mallopt(3)).
    # Until then it returns each large body's pages to the kernel, and faults them in again for the next.
    bytes(_REUSED_BLOCK)
