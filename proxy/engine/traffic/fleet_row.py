"""The two rows that a PSP's replicas share.

`fleet:2` has the circuits and the lanes. An operator's order stays in `fleet:1`, in the first release's
format, so that it binds old and new replicas alike. Nothing else in that row is read or changed.
"""

from contextlib import suppress
from math import inf
from typing import NamedTuple

from msgspec import Struct, field, json
from pydantic import BaseModel, ConfigDict, ValidationError

from proxy.decide.breaker import RELEASED, Circuit, Circuits, Window
from proxy.decide.pacing import Lane
from proxy.model import BreakerState

ORDER_ROW, SHARED_ROW = "fleet:1", "fleet:2"


class _Stored(Struct, omit_defaults=True):
    circuits: list[Circuit] = field(default_factory=list)
    window: Window | None = None
    closed_at: float = 0.0
    lanes: dict[str, Lane] = field(default_factory=dict)


_DECODER = json.Decoder(_Stored)
EMPTY = b"{}"


class Shared(NamedTuple):
    circuits: Circuits
    lanes: dict[str, Lane]

    @classmethod
    def decode(cls, value: bytes) -> "Shared":
        """Raises DecodeError."""
        stored = _DECODER.decode(value)
        return cls(Circuits(stored.circuits, stored.window or Window(), stored.closed_at), stored.lanes)

    def encode(self) -> bytes:
        circuits = self.circuits
        window = circuits.window if circuits.window.since else None
        return json.encode(
            _Stored(list(circuits.by_suspect.values()), window, circuits.closed_at, self.lanes)
        )


class Order(BaseModel):
    """The first release's circuit, less what only its own replicas read."""

    state: BreakerState = BreakerState.CLOSED
    generation: int = 0
    since: float = 0.0
    cause: str | None = None
    until: float | None = None
    forced: bool = False

    def binds(self, now: float) -> BreakerState | None:
        return self.state if self.forced and now < (self.until or inf) else None

    @property
    def released_at(self) -> float:
        """When it ended or will end. It is zero if there has been none."""
        if self.forced:
            return self.until or inf
        return self.since if self.cause == RELEASED else 0.0

    def followed_by(self, state: BreakerState | None, until: float | None, now: float) -> "Order":
        """With no state the breaker is given back, and one that was held open goes on to probe."""
        after = Order(generation=self.generation + 1, since=now, cause="forced" if state else RELEASED)
        if state:
            after.state, after.until, after.forced = state, until, True
        elif self.state is BreakerState.OPEN:
            after.state = BreakerState.HALF_OPEN
        return after


class OrderRow(BaseModel):
    model_config = ConfigDict(extra="allow")

    circuit: Order = Order()

    @classmethod
    def decode(cls, value: bytes) -> "OrderRow":
        with suppress(ValidationError):
            return cls.model_validate_json(value)
        return cls()

    def with_order(self, order: Order) -> bytes:
        return self.model_copy(update={"circuit": order}).model_dump_json().encode()
