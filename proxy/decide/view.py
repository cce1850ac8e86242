"""A request or a reply as expressions and conditions see it. Each part is parsed once, if at all."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

from proxy.decide import body as bodies
from proxy.model import Headers, Reply, Request
from proxy.settings import Match
from proxy.syntax.expression import Expression
from proxy.syntax.large_json import LargeObject, built

_UNREAD: Any = object()
_LARGE: Any = object()
# A view lives as long as its call, and a parsed body can be a thousand times the size of what was sent.
_LARGEST_KEPT = 64 * 1024


class _AnyCase(dict[str, str]):
    """Headers for an expression, which may spell a name in any case."""

    def get(self, name: str, default: Any = None) -> Any:
        return dict.get(self, name.lower(), default)


@lru_cache(maxsize=512)
def _field_name(name: bytes) -> str:
    return name.decode("latin-1").lower()


def _by_name(headers: Headers) -> dict[str, str]:
    """The names are in lower case."""
    fields: dict[str, str] = {}
    for raw_name, raw_value in headers:
        name, value = _field_name(raw_name), raw_value.decode("latin-1").strip(" \t")
        fields[name] = f"{fields[name]}, {value}" if name in fields else value
    return fields


class View:
    """`headers` and `body`; for a reply `status`; for a request `method`, `path`, `query` and `params`."""

    __slots__ = ("_body", "_read", "_values", "headers", "message", "params")

    def __init__(self, message: Request | Reply) -> None:
        self.message = message
        self.params: dict[str, str] = {}
        self.headers = _by_name(message.headers)
        self._body: Any = _UNREAD
        self._read: dict[str, Any] = {}
        self._values: dict[str, Any] = {}

    def inflated(self) -> bytes | None:
        return bodies.inflate(self.message.body, self.headers.get("content-encoding", ""))

    @property
    def body(self) -> Any:
        """The whole of it, which for a large one costs far more than `read` does."""
        return built(self._lazy_body())

    @property
    def is_readable(self) -> bool:
        """Ask this after the reads that depend on it, since only a read finds some flaws of a large body."""
        body = self._lazy_body()
        return not body.spoilt if type(body) is LargeObject else body is not None

    def _lazy_body(self) -> Any:
        if self._body is _UNREAD:
            data = self.inflated() if self.message.body else None
            self._body = _LARGE if data and len(data) > _LARGEST_KEPT else self._parse(data)
        return self._parse_large() if self._body is _LARGE else self._body

    def _parse(self, data: bytes | None) -> Any:
        return bodies.parse(data, self.headers.get("content-type", "")) if data else None

    @lru_cache(maxsize=1)  # noqa: B019 - the process keeps one large body, whichever was read last.
    def _parse_large(self) -> Any:
        return self._parse(self.inflated())

    @property
    def query(self) -> dict[str, Any]:
        if isinstance(self.message, Request):
            with suppress(ValueError):
                return bodies.parse_form(self.message.target.partition("?")[2])
        return {}

    def get(self, name: str) -> Any:
        """JMESPath reads fields through `get`, which is what keeps parsing lazy."""
        if name == "body":
            return self._lazy_body()
        if name == "headers":
            return _AnyCase(self.headers)
        if name in ("query", "params"):
            return getattr(self, name)
        if isinstance(self.message, Reply):
            return self.message.status if name == "status" else None
        if name == "path":
            return self.message.target.partition("?")[0]
        return self.message.method if name == "method" else None

    def read(self, path: Expression) -> Any:
        """A value from the body. Dozens of rules ask for the same few."""
        if (value := self._read.get(path.text, _UNREAD)) is _UNREAD:
            value = self._read[path.text] = path(self._lazy_body())
        return value

    def value(self, path: Expression) -> Any:
        """A value under `request`, such as the reference, which several parts of a call ask for."""
        if (value := self._values.get(path.text, _UNREAD)) is _UNREAD:
            value = self._values[path.text] = path({"request": self})
        return value

    def matches(self, match: Match) -> bool:
        if match.status and self.get("status") not in match.status.codes:
            return False
        for name, values in match.headers.items():
            if not values.accept(self.headers.get(name.lower())):
                return False
        for name, values in match.query.items():
            if not values.accept(self.query.get(name)):
                return False
        for path, values in match.body.items():  # noqa: SIM110  (`all` costs more than the match)
            if not values.accept(self.read(path)):
                return False
        return True

    def of(self, request: Request) -> "View":
        """The same call, once a key has been added to its request."""
        if request is self.message:
            return self
        view = View(request)
        view.params = self.params
        return view

    def about(self, part: Any) -> "View":
        """The same message, with one part of its body standing for the whole."""
        view = View(self.message)
        view._body = part
        return view
