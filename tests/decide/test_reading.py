"""Bodies, routes, rules and keys."""

import gzip
import json
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proxy.decide import cards
from proxy.decide import query as queries
from proxy.decide.classify import classify
from proxy.decide.identity import identify
from proxy.decide.routing import Router
from proxy.decide.view import View
from proxy.model import Reply, Request
from proxy.settings import Psp

FORM = [(b"Content-Type", b"application/x-www-form-urlencoded")]


def router(**psp):
    return Router("acme", Psp.model_validate({"upstream": "http://127.0.0.1:1", **psp}), {})


def verdict(plan, status, body=b"", headers=(), write=True):
    return classify(plan.rules, View(Reply(status, headers, body)), write=write, now=0)


@pytest.mark.parametrize(
    ("statuses", "outcome", "doubt", "on_a_payment_route"),
    [
        ([200, 201, 303], "Success", False, "unmapped"),
        ([402], "BusinessDecline", False, "card_declined"),
        ([429], "RateLimited", False, "rate_limited"),
        ([500, 503], "InfrastructureError", True, "psp_error"),
        ([408, 409, 424], "AmbiguousTimeout", True, "unclear_reply"),
        ([400, 404, 422], "PermanentError", False, "unmapped"),
    ],
)
def test_default_rules(statuses, outcome, doubt, on_a_payment_route):
    routes = router(routes={"pay": {"match": "POST /pay", "payment": True}})
    for status in statuses:
        plain = verdict(routes.plan("other"), status)
        assert (plain.outcome, plain.doubt) == (outcome, doubt)
        assert verdict(routes.plan("pay"), status).code == on_a_payment_route
        assert not verdict(routes.plan("other"), status, write=False).doubt


JSON = b'{"r": {"code": 50000, "why": ["a", "20051"]}}'


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (JSON, []),
        (b"\xef\xbb\xbf \n" + JSON.replace(b"50000", b'"50000"'), []),
        (gzip.compress(JSON, mtime=0), [(b"content-encoding", b"GZIP")]),
        (zlib.compress(JSON), [(b"Content-Encoding", b"deflate")]),
        (b"r[code]=50000&r%5Bwhy%5D[]=a&r[why][]=20051", FORM),
        (b'<?xml version="1.0"?><r xmlns="urn:x"><code> 50000 </code><why>a</why><why>20051</why></r>', []),
    ],
)
def test_one_rule_reads_every_format(body, headers):
    when = {"body": {"r.code": [1, "50000"], "r.why": "200*", "r.code >= `50000`": True, "r.none": None}}
    plan = router(rules=[{"when": when, "outcome": "BusinessDecline"}]).plan("other")
    assert verdict(plan, 200, body, headers).outcome == "BusinessDecline"


PIECES = [
    b"{",
    b"}",
    b"[",
    b"]",
    b'"a"',
    b":",
    b",",
    b"1e999",
    b"<a>",
    b"</a>",
    b"<a/>",
    b"&",
    b"=",
    b"a",
    b"%ff",
    b"\xff",
]
PIECES += [b'<?xml version="1.0" encoding="x"?>', b'<?xml version="1.0" encoding="utf-16"?>', b"[0]", b"[]"]


@settings(derandomize=True, max_examples=500, deadline=None)
@given(
    st.binary() | st.lists(st.sampled_from(PIECES)).map(b"".join),
    st.sampled_from([[], FORM, [(b"Content-Encoding", b"gzip")]]),
)
def test_no_body_crashes_a_call(body, headers):
    when = {"body": {"length(a) > `1` && a[0].a == 'x'": True}}
    plan = router(rules=[{"when": when, "outcome": "BusinessDecline"}]).plan("other")
    assert verdict(plan, 200, body, headers).code in (None, "unmapped")
    assert cards.has_security_code(View(Request("POST", "/", headers, body))) in (True, False)


@pytest.mark.parametrize(
    ("line", "route"),
    [
        ("POST /charges/search", "search"),
        ("POST /charges/ch_1?x=/y", "update"),
        ("POST //ch%61rges/search/", "search"),
        ("POST /charges/ch_1?kind=void", "void"),
        ("POST /charges/a%2Fb/refunds", "rest"),
        ("DELETE /charges/search", "rest"),
        ("POST /Charges/search", "other"),
    ],
)
def test_the_most_specific_route_wins(line, route):
    routes = {
        "rest": {"match": "* /charges/**"},
        "update": {"match": "POST /charges/{id}"},
        "void": {"match": "POST /charges/{id}", "when": {"query": {"kind": "void"}}},
        "search": {"match": "POST /charges/search"},
    }
    assert router(routes=routes).route(View(Request(*line.split(), [], b""))).name == route


def keyed(body, headers=(), **idempotency):
    route = {"match": "POST /pay", "idempotency": {"field": "key", "retention": "1h", **idempotency}}
    request = Request("POST", "/pay", [(b"Idempotency-Key", b"k"), *headers], body)
    return identify(router(routes={"pay": route}).plan("pay"), View(request), request, None, "fresh")


def test_a_key_is_spliced_into_a_body_and_nothing_else_changes():
    key = keyed(b"{}").psp_key
    assert keyed(b' { "amount" : 1.10 }').request.body == b' {"key":"%b", "amount" : 1.10 }' % key.encode()
    assert json.loads(keyed(b"{}").request.body) == {"key": key}
    assert keyed(b"a=%7B", FORM).request.body == b"a=%7B&key=" + key.encode()
    for untouched in (keyed(b"{}", add=False), keyed(b"<a/>"), keyed(b'{"key": null}'), keyed(b"[]")):
        assert (untouched.psp_key, untouched.psp_replays) == (None, False)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(min_size=1).filter(lambda text: text == text.strip()))
def test_a_reference_stays_text_in_a_query(reference):
    hole, same = "{request.body.reference}", {"r": "request.body.reference"}
    write = View(Request("POST", "/pay", [], json.dumps({"reference": reference}).encode()))
    for more in (
        {"body": {"q": {"r": hole}}},
        {"body": '{{"q": {{"r": "' + hole + '"}}}}'},
        {"body": f"q[r]={hole}", "headers": {"Content-Type": "application/x-www-form-urlencoded"}},
        {"body": f"<q><r>{hole}</r></q>", "headers": {"Content-Type": "text/xml"}},
    ):
        route = {
            "match": "POST /pay",
            "status_query": {"request": f"POST /find?r={hole}", "same": same, **more},
        }
        if question := queries.frame(router(routes={"pay": route}).plan("pay"), write):
            asked = View(question.request)
            assert (asked.query, asked.body) == ({"r": reference}, {"q": {"r": reference}})
        else:
            assert reference in (".", "..") or not reference.isprintable()


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("order 1 4242424242424242", "order 1 ****4242"),
        ("4242 4242 4242 4242/12", "****4242/12"),
        ("3782-822463-10005", "****0005"),
        ("8171999927660000", "****0000"),
        ("4242424242424241", "4242424242424241"),
        ("2027010200000002", "2027010200000002"),
        ("x" * 500, "x" * 128),
    ],
)
def test_a_label_holds_no_card_number(text, shown):
    assert cards.label(text) == shown
