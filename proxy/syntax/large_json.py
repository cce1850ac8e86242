"""A large JSON object, of which only the members that are read get built."""

from functools import cached_property
from typing import Any

import orjson
from msgspec import Raw
from msgspec.json import Decoder

LARGE = 64 * 1024

_MEMBERS = Decoder(dict[str, Raw])


class LargeObject:
    """Checking a member's syntax takes a tenth of the time of building it, and rules read few members."""

    def __init__(self, text: bytes) -> None:
        """Raises ValueError or RecursionError if the text is not JSON."""
        if not text.isascii():
            text.decode()  # The decoder does not check the encoding of what it skips.
        self._text, self._members = text, _MEMBERS.decode(text)
        self._built: dict[str, Any] = {}
        self.spoilt = False  # A part that was read is nested too deeply to build, or has too large a number.

    def get(self, name: str) -> Any:
        if name in self._members and name not in self._built:
            self._built[name] = self._build(bytes(self._members[name]))
        return self._built.get(name)

    @cached_property
    def whole(self) -> Any:
        return self._build(self._text)

    def _build(self, text: bytes) -> Any:
        try:
            return orjson.loads(text)
        except ValueError:
            self.spoilt = True
            return None


def load_json(text: bytes) -> Any:
    """None if it is not JSON. It may be a `LargeObject`, which `built` turns into a dict."""
    try:
        return LargeObject(text) if len(text) > LARGE and text[:1] == b"{" else orjson.loads(text)
    except (ValueError, RecursionError):
        return None


def built(value: Any) -> Any:
    return value.whole if type(value) is LargeObject else value
