"""A large body is read member by member, and must read just as a small one does."""

import json

import jmespath
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proxy.decide.classify import RuleBook, classify
from proxy.decide.view import View
from proxy.model import Outcome, Reply
from proxy.settings import Rule
from proxy.syntax.expression import Expression
from proxy.syntax.large_json import LARGE

PATHS = [
    *("a", "a.b", "a.b.a", "@", "*", "a.*", "[0]", "a[0]", "a.b[-1].a", "a[].b", "a[?b].a", "a[:1]"),
    *("a || b.a", "a && b", "!a", "[a, b.a]", "a.{x: a, y: @}", "a | b", "(a || @).b", "keys(@)", "type(a)"),
]
NAMES = st.sampled_from("ab")
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner),
    max_leaves=6,
)


def large(text):
    """Every object in it is large, too."""
    return View(Reply(200, [], text.replace(b"{", b"{" + b" " * LARGE)))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.dictionaries(NAMES, VALUES))
def test_every_path_reads_what_jmespath_would(document):
    text = json.dumps(document, ensure_ascii=False).encode()
    for view in View(Reply(200, [], text)), large(text):
        whole = view.body
        for path in PATHS:
            assert view.read(Expression(path)) == jmespath.search(path, whole), path
            assert Expression(f"reply.body | {path}")({"reply": view}) == jmespath.search(path, whole), path
        assert isinstance(whole, dict)


@pytest.mark.parametrize("flaw", [b'"\xff"', b'"\\ud800"', b"[1,]", b"01", b"NaN", b'"\n"', b"1}x"])
def test_a_flaw_in_a_member_that_nobody_reads_spoils_the_body(flaw):
    view = large(b'{"status": "paid", "other": %b}' % flaw)
    assert not view.is_readable
    assert view.read(Expression("status")) is None


@pytest.mark.parametrize("path", ["error", "error.detail", "*.detail | [0]"])
@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        (b"null", Outcome.SUCCESS),
        (b'{"detail": 1e999}', Outcome.AMBIGUOUS),
        (b'{"detail": %b}' % (b"[" * 2000 + b"]" * 2000), Outcome.AMBIGUOUS),
    ],
    ids=["absent", "too large a number", "too deep"],
)
def test_a_member_that_cannot_be_built_is_not_taken_for_absent(path, error, outcome):
    rule = Rule.model_validate({"when": {"status": 200, "body": {path: None}}, "outcome": "Success"})
    text = b'{"id": "ch_1", "error": %b}' % error
    for view in View(Reply(200, [], text)), large(text):
        assert classify(RuleBook([rule], payment=True), view, write=True, now=0).outcome is outcome
