"""What the admin API says, field by field, so that nothing reaches it by being added to a model."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

import orjson
from aiohttp import web

from proxy.engine.traffic.symptoms import Symptom
from proxy.model import CallReport, HeldScope, Outcome, PspReport, Step, StoreGap

# All of a CallReport but `response`, which is the PSP's own text and is for the app alone.
CALL_FIELDS = (
    "id",
    "service",
    "psp",
    "route",
    "state",
    "outcome",
    "code",
    "attempts",
    "created",
    "updated",
    "in_doubt",
    "reference",
    "amount",
    "currency",
    "psp_id",
    "reason",
    "next_at",
    "can_retry",
    "retry_needs_force",
    "can_force",
    "can_resolve",
    "can_cancel",
    "sending",
    "open_until",
    "rivals",
    "app_is_told",
    "version",
)
_STEP_FIELDS = ("at", "action", "seconds", "code", "status", "why")
UNCONFIRMED = "The store did not confirm. The action may still take effect, so look first."
_MONEY = {Outcome.SUCCESS: "moved", Outcome.PENDING: "pending"}
_WRONGLY_CLEARED = "Otherwise an app may be told that no money moved when it did."
# The dashboard and the command line both show what happened, and when it is safe to clear.
_GAP_WORDS = {
    "replica_vanished": (
        "Replica {} vanished",
        "Clear this only if the replica has stopped, and could reach the store until then.",
    ),
    "store_lost_data": (
        "The store lost the data of {}",
        "Clear this only if no app will retry a payment that it began before then.",
    ),
}


class Problem(Exception):
    def __init__(self, status: int, detail: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(detail)
        self.status, self.headers = status, headers

    def reply(self) -> web.Response:
        body = {"title": HTTPStatus(self.status).phrase, "status": self.status, "detail": str(self)}
        return web.Response(
            status=self.status,
            headers=self.headers,
            body=orjson.dumps(body),
            content_type="application/problem+json",
        )


def json_reply(data: object) -> web.Response:
    return web.Response(body=orjson.dumps(data), content_type="application/json")


def money_of(call: CallReport) -> str:
    """What is known of this call's effect: sending, unknown, moved, pending or none."""
    if call.sending or call.in_doubt:
        return "sending" if call.sending else "unknown"
    return _MONEY.get(call.outcome, "none") if call.outcome else "none"


def _step_json(step: Step) -> dict[str, Any]:
    """A person must not read a 500 as a failure, since the PSP may have charged before it."""
    fields = {name: getattr(step, name) for name in _STEP_FIELDS}
    return fields | {"outcome": Outcome.AMBIGUOUS if step.in_doubt else step.outcome}


def call_json(call: CallReport) -> dict[str, Any]:
    fields = {name: getattr(call, name) for name in CALL_FIELDS}
    return fields | {"money": money_of(call), "steps": list(map(_step_json, call.steps))}


def _held_json(held: HeldScope) -> dict[str, Any]:
    parts = [
        held.endpoint
        and (f"status queries of {held.route}" if held.endpoint.endswith("?") else held.endpoint),
        held.method and f"method {held.method}",
        held.account and f"account {held.account}",
    ]
    return {
        "label": ", ".join(filter(None, parts)) or "all calls",
        "route": held.route,
        "endpoint": held.endpoint,
        "account": held.account,
        "method": held.method,
        "scope": held.scope,
        "cause": held.cause,
        "since": held.since,
    }


def symptoms_json(symptoms: Sequence[Symptom]) -> list[dict[str, Any]]:
    """Replicas that see the same are put together."""
    alike: defaultdict[tuple[str, str], list[Symptom]] = defaultdict(list)
    for symptom in sorted(symptoms):
        alike[symptom.kind, symptom.cause].append(symptom)
    return [
        {
            "kind": kind,
            "cause": cause,
            "attempts": sum(it.attempts for it in each),
            "since": min(it.since for it in each),
            "replicas": len(each),
            "hosts": sorted({it.host for it in each}),
        }
        for (kind, cause), each in alike.items()
    ]


def gap_json(gap: StoreGap) -> dict[str, Any]:
    label, condition = _GAP_WORDS[gap.cause]
    return {
        "id": gap.id,
        "cause": gap.cause,
        "where": gap.where,
        "since": gap.since,
        "until": gap.until,
        "label": label.format(gap.where),
        "clear_if": f"{condition} {_WRONGLY_CLEARED}",
    }


def psp_json(psp: PspReport, gaps: Sequence[StoreGap], now: float) -> dict[str, Any]:
    return {
        "name": psp.name,
        "mode": psp.mode,
        "breaker": {
            "state": psp.state,
            "scope": psp.scope,
            "cause": psp.cause,
            "since": psp.since,
            "next_probe": psp.next_probe,
            "forced": psp.forced,
            "forced_until": psp.forced_until,
        },
        "held": list(map(_held_json, psp.held)),
        "available": psp.available,
        "success_rate": psp.success_rate,
        "reply_seconds": psp.reply_seconds,
        "paces": psp.paces,
        "in_flight": psp.in_flight,
        "store_up": psp.store_up,
        "gaps": [gap_json(gap) for gap in gaps if gap.cause == "replica_vanished" or gap.where == psp.name],
        "deferred": psp.deferred,
        "unknown": psp.unknown,
        "dead": psp.dead,
        "oldest_deferred": psp.oldest_deferred,
        "now": now,
    }
