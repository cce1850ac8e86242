"""Refuses a config under which a retry of an earlier payment would look new, and be charged again."""

from hashlib import sha256
from math import inf
from typing import NamedTuple

import orjson

from proxy.engine.runtime import Runtime
from proxy.model import SetupError
from proxy.settings import Psp, Route, Settings
from proxy.store.backend import FLEET
from proxy.store.interface import Put, Row
from proxy.syntax.pattern import parse_endpoint

# Each replica stores its rules again this often.
_RENEW_SECONDS = 600.0


class _Rules(NamedTuple):
    """What names one PSP's payments: for each endpoint, the account, the route's name and its `key`."""

    upstream: str
    endpoints: dict[str, list[str]]
    until: float

    @classmethod
    def of(cls, psp: Psp, until: float = inf) -> "_Rules":
        endpoints: dict[str, set[str]] = {"* /**": {ascii((str(psp.account), "", "None"))}}
        for name, route in psp.routes.items():
            for endpoint in () if route.safe or not route.record else route.match:
                endpoints.setdefault(str(endpoint), set()).add(_naming(psp, name, route))
        return cls(psp.upstream, {endpoint: sorted(names) for endpoint, names in endpoints.items()}, until)

    def naming(self, request: str) -> list[str]:
        endpoints = ((parse_endpoint(it), names) for it, names in self.endpoints.items())
        return min((it.vagueness, names) for it, names in endpoints if it.covers(parse_endpoint(request)))[1]


def _naming(psp: Psp, name: str, route: Route) -> str:
    scoped = route.key or (route.idempotency and route.idempotency.per_route)
    key = f"unique {route.key}" if route.unique_key else str(route.key)
    return ascii((str(psp.account), (route.key_scope or name) if scoped else "", key))


def check_reload(old: Settings, new: Settings) -> None:
    """Raises SetupError. Another replica may have taken a payment a moment ago, so any change counts."""
    _check(_enforced(old, inf), new)


def _enforced(settings: Settings, until: float) -> dict[str, _Rules]:
    psps = settings.psps.items()
    return {name: _Rules.of(psp, until + psp.keep) for name, psp in psps if psp.mode == "enforce"}


def _check(earlier: dict[str, _Rules], settings: Settings) -> None:
    for name, psp in settings.psps.items():
        rules, change = _Rules.of(psp), None
        if (old := earlier.get(name)) is None:
            gone = (
                it for it, old in earlier.items() if it not in settings.psps and old.upstream == psp.upstream
            )
            change = next((f"it replaces psps.{it}; give it that name again" for it in gone), None)
        elif old.endpoints != rules.endpoints:
            changed = (it for it in (*old.endpoints, *rules.endpoints) if old.naming(it) != rules.naming(it))
            fix = "put `account` and the key's settings back, or give a renamed route `key_scope: OLD_NAME`"
            change = next((f"what names the payments of {it} has changed; {fix}" for it in changed), None)
        code = (
            "k" + sha256(orjson.dumps([name, rules.endpoints], option=orjson.OPT_SORT_KEYS)).hexdigest()[:7]
        )
        if change and psp.accept_key_change != code:
            raise SetupError(
                f"psps.{name}: a retried payment could look new and be charged twice: {change}. "
                f"If no payment is waiting for a retry, set `accept_key_change: {code}` on this PSP. "
                "If this is another app that shares the store, give it a `service` of its own."
            )


class KeyRules:
    """Each service's rules are stored for as long as records that were made under them may live."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._row = runtime, f"key-rules:1:{runtime.settings.service or ''}"
        self.agreed = False  # The rules are stored first, since a crash may follow any payment.
        self.removed: list[str] = []  # This service lately ran with these PSPs, which its config now lacks.
        self._stored: tuple[Settings | None, float] = None, -inf

    async def run_once(self) -> None:
        """Raises SetupError while the stored rules differ from this config's."""
        runtime, settings, now = self._runtime, self._runtime.settings, self._runtime.now()
        if self._stored[0] is settings and now < self._stored[1]:
            return

        def with_ours(row: Row | None) -> Put:
            stored = {name: _Rules(*rules) for name, rules in orjson.loads(row.value).items()} if row else {}
            live = {name: rules for name, rules in stored.items() if now < rules.until}
            if not self.agreed:
                _check(live, settings)
                self.removed = sorted(live.keys() - settings.psps.keys())
            live |= _enforced(settings, now + _RENEW_SECONDS)
            return Put(self._row, orjson.dumps({name: list(rules) for name, rules in live.items()}))

        await runtime.update(FLEET, self._row, with_ours)
        self.agreed, self._stored = True, (settings, now + _RENEW_SECONDS)
