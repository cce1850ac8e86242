"""Spots card data, so that it is neither stored nor logged."""

import re
from typing import Any

from proxy.decide.view import View

_NAMES = (
    r"cvc|cvv|cvn|cvd|ccv|csc|cv2|cav2|security.?code|card.?code|verification.?(value|code|number)"
    # A whole card in one encrypted field, and a magnetic stripe, each have a code inside.
    r"|encrypted_?card(?!_?number)|card\.encrypted|track_?(1|2|data)"
)
_FIELD = re.compile(rf"{_NAMES}|^(card.?)?cid$", re.IGNORECASE)
# One random id in 300 holds a name such as `cVv`, so a name counts only where it is used as one: before
# a value, in a multipart header, or as the whole of a quoted string, as in {"name": "cvv", "value": ...}.
_IN_BYTES = re.compile(
    (
        rf"({_NAMES})\w{{0,20}}(\\*[\"'](\s{{0,9}}:|\r\n|>)|%22%3a|%5d|[\]>:]|=\d{{3}})"
        rf"|[\"'](card.?)?({_NAMES})2?\\*[\"']"
    ).encode(),
    re.IGNORECASE,
)
# Replies are full of `cvc_check` and `cvvResult`, so there only a name with a code for its value counts.
_WITH_CODE = re.compile(rb"(?:cv[cv]2?|security_?code|card_?code)[\\\"'>=: ]{1,8}\d{3,4}\b")
# Card numbers have 13 to 19 digits and begin with 22 to 27, 3 to 6, 81 or 82, and so not with a year.
_SHORTEST_NUMBER = 13
_CARD_NUMBER = re.compile(
    r"(?<!\d)(?:2[2-7]|[3-6]\d|8[12])\d\d(\d{9,15}|([ -]\d{4}){3}|[ -]\d{6}[ -]\d{4,5})(?!\d)", re.ASCII
)


def has_security_code(request: View) -> bool:
    """A body that cannot be inflated might hold one, and so counts as if it did."""
    body = request.inflated()
    if body is None:
        return True
    # The bytes catch multipart and JSON inside a string; the parsed names catch escapes.
    query = request.query
    if _IN_BYTES.search(body) or (query and _IN_BYTES.search(ascii(query).encode())):
        return True
    return _names_one([request.body, query, request.headers])


def shows_security_code(reply: View) -> bool:
    """An echo of the request, or a card that was just issued."""
    return bool(_WITH_CODE.search((reply.inflated() or b"").lower()))


def names_security_code(name: str) -> bool:
    return bool(_FIELD.search(name))


def _names_one(nodes: list[Any]) -> bool:
    while nodes:
        node = nodes.pop()
        if isinstance(node, dict):
            if any(map(names_security_code, node)):
                return True
            nodes += node.values()
        elif isinstance(node, list):
            nodes += node
    return False


def label(text: str | None, longest: int = 128) -> str | None:
    """A reference or a request id, made fit for a log: short, and with no card number in it."""
    if text is None or len(text) < _SHORTEST_NUMBER:
        return text
    return _CARD_NUMBER.sub(_mask, text[: 2 * longest])[:longest]


def _mask(found: re.Match[str]) -> str:
    digits = [int(digit) for digit in reversed(found[0]) if digit.isdigit()]
    luhn = sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])
    return found[0] if luhn % 10 else f"****{found[0][-4:]}"
