"""A record's stored format.

Format 1 is one byte (1), a JSON array of `_COLUMNS`, a newline, and the encrypted `Secrets`, if any.
Trailing defaults are left out. A new column goes at the end; any other change needs a new format.
"""

from math import inf
from operator import attrgetter

import msgspec
import orjson
from pydantic import TypeAdapter, ValidationError

from proxy.decide.deadlines import NEVER
from proxy.decide.record import Doubt, Record, Secrets
from proxy.engine.records.keyring import Keyring, Unreadable
from proxy.model import CallState

_FORMAT = b"\x01"
_BEFORE_DOUBT = (
    *("state", "route", "method", "created", "updated", "fingerprint", "credentials", "psp_key"),
    *("deduplicated_until", "attempts", "outcome", "code", "window_from", "due", "owner", "sender", "policy"),
    *("reference", "lane", "same_reference", "can_ask", "deferred_until", "sends", "asks"),
)
_OF_DOUBT = ("raised", "last_attempt_ended", "resend_useless")
_AFTER_DOUBT = (
    "listed_as",
    "reason",
    "steps",
    "key_may_have_paid",
    "content",
    "essentials",
    "upstream",
    "guarded",
)
_OF_GUARD = ("first_sent", "resent")
_LAST = (
    "amount",
    "currency",
    "psp_id",
    "key_hash",
    "reference_hash",
    "service",
    "advice",
    "error_stored_until",
)
_COLUMNS = (*_BEFORE_DOUBT, *_OF_DOUBT, *_AFTER_DOUBT, *_OF_GUARD, *_LAST, "lost_runs", "was_declined")
_NO_DOUBT = (None, None, False, 0.0, False, ())
_before_doubt, _after_doubt, _last = (attrgetter(*it) for it in (_BEFORE_DOUBT, _AFTER_DOUBT, _LAST))
_SECRETS = TypeAdapter(Secrets)


def _values(record: Record) -> list[object]:
    doubt = record.doubt or _NO_DOUBT
    return [
        *_before_doubt(record),
        *doubt[:3],
        *_after_doubt(record),
        *doubt[3:5],
        *_last(record),
        doubt[5],
        record.was_declined,
    ]


_DEFAULTS = _values(Record("", CallState.RUNNING, "", "", NEVER, NEVER))


def encode(record: Record, keyring: Keyring) -> bytes:
    values = _values(_slimmed(record) if record.is_final else record)
    while values[-1] == _DEFAULTS[len(values) - 1]:
        values.pop()
    sealed, secrets = record.sealed, record.secrets
    if secrets.request or secrets.question or secrets.psp_key or secrets.reply:
        sealed = keyring.seal(_SECRETS.dump_json(secrets), record.id)
    return b"".join((_FORMAT, orjson.dumps(values, default=tuple), b"\n", sealed))


def _slimmed(record: Record) -> Record:
    """Nearly every record is final. Milliseconds will do for it, and nothing indexes its key again."""
    until = record.deduplicated_until
    return record._replace(
        created=round(record.created, 3), deduplicated_until=until and round(until, 3), key_hash=""
    )


def decode(call_id: str, value: bytes) -> Record:
    """The secrets stay sealed, so that a list does not depend on opening them."""
    if not value.startswith(_FORMAT):
        raise Unreadable("a later release wrote it; upgrade this replica")
    text, _, sealed = value[1:].partition(b"\n")
    try:
        stored = dict(zip(_COLUMNS, orjson.loads(text), strict=False))
        raised, ended, useless, first_sent, resent, lost = (stored.pop(name, None) for name in Doubt._fields)
        # JSON writes an infinite time as null.
        doubt = (
            None
            if raised is None
            else Doubt(
                raised, ended or inf, bool(useless), first_sent or 0.0, bool(resent), tuple(lost or ())
            )
        )
        return msgspec.convert(
            {**stored, "id": call_id, "sealed": sealed, "doubt": doubt}, Record, strict=False
        )
    except (ValueError, TypeError):
        raise Unreadable("it is damaged") from None


def unseal(record: Record, keyring: Keyring) -> Record:
    if not record.sealed:
        return record
    try:
        return record._replace(
            sealed=b"", secrets=_SECRETS.validate_json(keyring.open(record.sealed, record.id))
        )
    except ValidationError:
        raise Unreadable("it is damaged") from None
