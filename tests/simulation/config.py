"""The settings under test. Every wait is short, so that a history spends its steps on payments."""

from functools import cache
from typing import NamedTuple

from proxy.loader import load_mapping

PSP, RENAMED_PSP = "acme", "acme2"
SECRET, NEXT_SECRET = "simulation-" + "0" * 32, "simulation-" + "1" * 32
LEASE = 3.0
ABSENT_AFTER = 2.0
ATTEMPT_TIMEOUT = 1.5
LINGER = 3.0  # How long after its timeout an attempt's reply is still listened for.
DEFER_WINDOW = 10.0
GUARD_WINDOW = 4.0
SHORT_RETENTION, SHORT_KEEP, DAY = 6.0, 16.0, 86400.0

KEYED = "keyed"  # The PSP replays the first reply under an idempotency key.
ORDERS = "orders"  # The same, for an app that makes a new key on each try and names the payment by its order.
FORGETFUL = "forgetful"  # The same, but the PSP forgets a key that it has answered with a 5xx.
QUERIED = "queried"  # It has only a status query.
BLIND = "blind"  # It has nothing.
WINDOWED = "windowed"  # The proxy refuses an identical write.
CAPTURE = "capture"  # The change can be made only once.
TOKEN = "token"  # The payment uses up a one-time token, unless it is made with a stored card.
REFERENCE = "reference"  # The PSP refuses an order that the same account has sent before.
CHECKED = "checked"  # The PSP refuses a like request for GUARD_WINDOW.
IDEMPOTENT = (KEYED, ORDERS, FORGETFUL)
GUARDED = (CAPTURE, TOKEN, REFERENCE, CHECKED)
NAMED_BY_ORDER = (ORDERS, REFERENCE)


class Variant(NamedTuple):
    """One config. The first four fields also say how the PSP behaves."""

    route: str
    retention: float = DAY
    refuses_changes: bool = False  # Else the PSP replays the first reply whatever the body.
    duplicate_status: int = 409  # The PSP may refuse a second effect as if it were a decline or a mistake.
    keep: float = DAY
    query: str | None = None  # `finds` payments, or also `proves absence`.
    when_open: str = "reject"
    store_outage: str = "send"
    deadline: float = 3.0
    attempts: int | None = 3
    names_account: bool = False
    renamed: str | None = None

    @classmethod
    def draw(cls, rng):
        route = rng.choice((KEYED, KEYED, *IDEMPOTENT, QUERIED, QUERIED, BLIND, WINDOWED, *GUARDED))
        refusals = (400, 409) if route == REFERENCE else (400, 402, 409)
        keep, idempotent = rng.choice((DAY, DAY, SHORT_KEEP)), route in IDEMPOTENT
        queries = {
            QUERIED: ("proves absence",),
            BLIND: (None,),
            CHECKED: ("finds", "finds", "proves absence"),
        }
        return cls(
            route,
            rng.choice((keep, keep, SHORT_RETENTION)) if idempotent else DAY,
            idempotent and rng.random() < 0.5,
            rng.choice(refusals) if route in GUARDED else 409,
            keep,
            rng.choice(queries.get(route, (None, "finds", "proves absence"))),
            *rng.choice(_EFFORTS),
            names_account=rng.random() < 0.3,
        )

    def edited(self, rng):
        if rng.random() < 0.5:
            return self._replace(renamed=rng.choice(("route", "psp", "account", "key")))
        return self._replace(
            **dict(
                zip(("when_open", "store_outage", "deadline", "attempts"), rng.choice(_EFFORTS), strict=True)
            )
        )

    @property
    def fails_open(self):
        return self.route in (KEYED, ORDERS) and self.retention >= self.keep and self.store_outage == "send"

    @property
    def clock_bound(self):
        """How far the store's clock may step back: docs/guarantees.md gives it."""
        return min(ATTEMPT_TIMEOUT, self.retention / 10)


_EFFORTS = (
    ("auto", "send", 3.0, None),
    ("reject", "send", 3.0, 3),
    ("auto", "send", 10.0, None),
    ("wait", "send", 10.0, 3),
    ("wait", "wait", 3.0, 3),
    ("reject", "wait", 10.0, 3),
)
_QUERY = {
    "request": "GET /search?reference={request.body.reference}",
    "pick": "data",
    "same": {"reference": "request.body.reference", "amount": "request.body.amount"},
    "created": "created",
    "absent": {"status": 200, "body": {"count": 0}},
}
_QUERIES = {None: None, "finds": _QUERY, "proves absence": _QUERY | {"absent_after": f"{ABSENT_AFTER}s"}}
_REFUSED = {"outcome": "AmbiguousTimeout", "processed": False, "retry": False}
_RULES = [
    {"when": {"status": 200, "body": {"state": "declined"}}, "outcome": "BusinessDecline"},
    {"when": {"status": 200, "body": {"state": "paid"}}, "outcome": "Success"},
    {"when": {"status": 400}, "outcome": "PermanentError"},
    {"when": {"status": 409, "body": {"error": "duplicate"}}, **_REFUSED},
    {"when": {"status": 422}, **_REFUSED},
    {"when": {"status": 503}, "outcome": "InfrastructureError", "processed": False},
    {
        "when": {"status": 500, "headers": {"Stored": "true"}},
        "outcome": "InfrastructureError",
        "retry": False,
    },
]


def _routes(variant):
    plain = {"match": "POST /pay", "payment": True, "status_query": _QUERIES[variant.query]}
    idempotency = {"header": "Idempotency-Key", "retention": f"{variant.retention}s"}
    idempotency["refuses_changed_body"] = variant.refuses_changes
    own = {
        KEYED: {"idempotency": idempotency},
        ORDERS: {"idempotency": idempotency, "key": "request.body.order"},
        FORGETFUL: {"idempotency": idempotency | {"forgets_after_error": True}},
        WINDOWED: {"duplicate_window": "1h"},
        CAPTURE: {"guard": "once"},
        TOKEN: {"guard": "once", "when": {"body": {"source": "token"}}},
        REFERENCE: {"guard": "once", "key": "request.body.order", "unique_key": True},
        CHECKED: {"guard": f"{GUARD_WINDOW}s"},
    }.get(variant.route, {})
    if variant.renamed == "key":
        own |= {"key": "[request.body.order, request.body.reference]"}
    routes = {"renamed" if variant.renamed == "route" else variant.route: plain | own}
    return routes | ({"stored_card": plain} if variant.route == TOKEN else {})


def settings(variant):
    return _load(variant._replace(duplicate_status=0))  # The config does not depend on that.


@cache
def _load(variant):
    psp = {
        "upstream": "http://127.0.0.1:9",
        "reference": "request.body.reference",
        "account": "request.headers.shop"
        if variant.names_account != (variant.renamed == "account")
        else None,
        "amount": "request.body.amount",
        "keep": f"{variant.keep}s",
        "ask_for": "3s",
        "retry": {
            "attempts": variant.attempts,
            "base": "300ms",
            "cap": "2s",
            "attempt_timeout": f"{ATTEMPT_TIMEOUT}s",
            "deadline": f"{variant.deadline}s",
        },
        "defer": {"attempts": 3, "window": f"{DEFER_WINDOW}s", "base": "1s", "cap": "2s"},
        "breaker": {"consecutive_failures": 2, "cooldown": "1s", "when_open": variant.when_open},
        "rules": _RULES,
        "routes": _routes(variant),
    }
    return load_mapping(
        {
            "redis": "redis://127.0.0.1:9",
            "secret_key": SECRET,
            "lease": f"{LEASE}s",
            "drain": "2s",
            "store_outage": variant.store_outage,
            "webhook": {"url": "http://127.0.0.1:9", "secret": "whsec_" + "A" * 32},
            "psps": {RENAMED_PSP if variant.renamed == "psp" else PSP: psp},
        }
    )
