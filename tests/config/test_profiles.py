"""A config over its profile, as the router then sees it."""

import pytest

from proxy.decide.classify import classify
from proxy.decide.routing import Router
from proxy.decide.view import View
from proxy.loader import load_mapping, profiles
from proxy.model import Reply, Request

PROFILE = """
title: Acme
sources: [https://docs.acme.example]
environments:
  test: {upstream: https://test.acme.example, hosts: {files: https://files.test.acme.example}}
  live: {upstream: "https://{host_prefix}.acme.example", hosts: {files: "https://{host_prefix}.files.example"}}
retry: {attempts: 9, cap: 9s}
x-busy: &busy {name: busy, when: {status: 423}, outcome: RateLimited, code: locked}
rules:
  - {name: wide, when: {status: [400, 403]}, outcome: PermanentError, code: profile_psp}
routes:
  pay:
    match: [POST /pay, "POST /pay/{id}"]
    payment: true
    idempotency: {header: Key, retention: 1h}
    status_query: {request: GET /pay, same: {id: request.body.id}}
    retry: {attempts: 8, deadline: 8s}
    rate_limit: 8/s
    rules:
      - {name: refused, when: {status: 200, body: {state: refused}}, outcome: BusinessDecline, code: refused}
      - {when: {status: 400}, outcome: PermanentError, code: profile_route}
      - *busy
  refund: {match: POST /refund, rules: [*busy]}
  upload: {match: POST /files, upstream: files}
  token: {match: POST /token, upstream: https://login.acme.example}
  first: {match: POST /xml, when: {body: {a: "*"}}}
  second: {match: POST /xml, when: {body: {b: "*"}}}
"""


def config(*lines, start="environment: test"):
    return "psps:\n  acme:\n    profile: ./acme.yaml\n" + "".join(f"    {line}\n" for line in (start, *lines))


@pytest.fixture(autouse=True)
def profile(folder):
    folder.write(PROFILE, "acme.yaml")


@pytest.fixture
def plan(folder):
    def route(path, *lines, body=b"", **start):
        settings = folder.load(config(*lines, **start))
        return Router("acme", settings.psps["acme"], settings.policies).route(
            View(Request("POST", path, [], body))
        )

    return route


def verdict(plan, status, body=b""):
    found = classify(plan.rules, View(Reply(status, [], body)), write=True, now=0)
    return found.outcome, found.code


def rule(code):
    return f"{{when: {{status: 400}}, outcome: PermanentError, code: {code}}}"


def test_keys_override_in_the_order_profile_psp_route_policy(plan):
    def effort(*lines):
        retry = plan("/pay", *lines).retry
        return retry.attempts, retry.deadline, retry.cap, retry.base

    psp, route = "retry: {attempts: 7}", "routes: {pay: {retry: {attempts: 6}}}"
    assert effort() == (8, 8, 9, 0.2)
    assert effort(psp) == (7, 8, 9, 0.2)
    assert effort(psp, route) == (6, 8, 9, 0.2)
    assert effort(psp, route, "policy: background") == (6, 8, 9, 0.2)


def test_a_psps_rate_limit_beats_a_profiles_route(plan):
    assert plan("/pay").route.rate_limit == 8
    limited = plan("/pay", "rate_limit: 2/s")
    assert (limited.route.rate_limit, limited.psp.rate_limit) == (None, 2)


def test_the_order_of_rules(plan):
    psp, route = f"rules: [{rule('own_psp')}]", f"routes: {{pay: {{rules: [{rule('own_route')}]}}}}"
    assert verdict(plan("/pay", psp, route), 400)[1] == "own_route"
    assert verdict(plan("/pay", psp), 400)[1] == "own_psp"
    assert verdict(plan("/elsewhere", psp, route), 400)[1] == "own_psp"
    assert verdict(plan("/pay"), 400)[1] == "profile_route"
    assert verdict(plan("/pay", psp, route), 403)[1] == "profile_psp"


class TestNamedRules:
    def test_on_the_psp_it_reaches_every_route(self, plan):
        for path in ("/pay", "/refund"):
            assert verdict(plan(path, "rules: [{name: busy, code: mine}]"), 423) == ("RateLimited", "mine")

    def test_on_a_route_it_reaches_that_route_alone(self, plan):
        change = "routes: {refund: {rules: [{name: busy, enabled: false}]}}"
        assert verdict(plan("/refund", change), 423)[0] == "PermanentError"
        assert verdict(plan("/pay", change), 423)[0] == "RateLimited"

    def test_it_keeps_its_place(self, plan):
        assert verdict(plan("/pay", "rules: [{name: wide, code: mine}]"), 400)[1] == "profile_route"

    def test_when_is_replaced_whole(self, plan):
        assert verdict(plan("/pay", "rules: [{name: refused, when: {status: 202}}]"), 202)[1] == "refused"


def test_null_removes_and_a_blank_does_not(plan):
    assert plan("/pay").settles_by == ("resend", "query")
    assert plan("/pay", "routes: {pay: {idempotency: null}}").settles_by == ("query",)
    assert plan("/pay", "routes: {pay: {status_query: ~}}").settles_by == ("resend",)
    assert plan("/pay", "routes:", "  pay:", "    idempotency:").settles_by == ("resend", "query")
    assert plan("/pay", "routes: {pay: null}").name == "other"
    assert verdict(plan("/pay", "routes: null", "rules: null"), 403)[1] == "profile_psp"


class TestHosts:
    def test_an_environment_picks_them(self, plan):
        assert plan("/files").upstream == "https://files.test.acme.example"
        assert (
            plan("/files", "host_prefix: shop", start="environment: live").upstream
            == "https://shop.files.example"
        )

    @pytest.mark.parametrize("environment", ["", "environment: live"])
    @pytest.mark.parametrize("path", ["/pay", "/files", "/token"])
    def test_all_follow_the_users_upstream(self, plan, path, environment):
        assert plan(path, "upstream: http://127.0.0.1:1", start=environment).upstream == "http://127.0.0.1:1"

    @pytest.mark.parametrize("line", ["upstream:", "upstream: ${MOCK:-}", "hosts:\n      files:"])
    def test_an_empty_one_does_not_mean_the_real_psp(self, folder, line):
        [error] = folder.errors(config(line))
        assert "URL" in error

    def test_but_not_one_that_the_user_sets(self, plan):
        own = plan("/files", "upstream: http://127.0.0.1:1", "hosts: {files: http://127.0.0.1:2}")
        assert own.upstream == "http://127.0.0.1:2"


class TestOwnRoutes:
    @pytest.mark.parametrize("match", ["POST /pay/{payment}", "POST /pay/1"])
    def test_it_wins_and_a_decline_is_still_a_decline(self, plan, match):
        line = f"routes: {{mine: {{match: '{match}'}}}}"
        mine = plan("/pay/1", line)
        assert (mine.name, mine.settles_by) == ("mine", ())
        assert verdict(mine, 200, b'{"state": "refused"}')[0] == "BusinessDecline"
        assert verdict(mine, 200, b'{"state": "new"}')[1] == "unmapped"
        assert plan("/pay", line).name == "pay"

    def test_it_goes_to_the_same_host(self, plan):
        assert (
            plan("/files", "routes: {mine: {match: POST /files}}").upstream
            == "https://files.test.acme.example"
        )

    def test_it_wins_over_routes_with_a_condition(self, plan):
        body = b'{"a": 1, "b": 1}'
        assert plan("/xml", "routes: {mine: {match: POST /xml}}", body=body).name == "mine"
        assert (
            plan("/xml", "routes: {mine: {match: POST /xml, when: {body: {b: 1}}}}", body=body).name == "mine"
        )
        assert plan("/xml", "routes: {second: {rate_limit: 1/s}}", body=body).name == "first"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (config(start=""), "3: psps.acme.profile: this profile needs `environment` (test or live)"),
        (
            config(start="environment: tst"),
            "4: psps.acme.environment: the profile has no such environment; did",
        ),
        (config(start="environment: live"), "4: psps.acme.environment: this environment's hosts have a part"),
        (config("routes: {refnd: null}"), "did you mean `refund`?"),
        (config("routes: {refunds: {rate_limit: 1/s}}"), "did you mean `refund`?"),
        (config("rules: [{name: bussy, enabled: false}]"), "did you mean `busy`?"),
        (
            config("rules: [{name: busy, retry_after: 3}]"),
            "5: psps.acme.rules[0].retry_after: write a duration",
        ),
        (config("routes: {pay: {rules: [{name: wide, enabled: false}]}}"), "change it in the PSP's `rules`"),
        (config("routes: {a: {match: POST /refund}, refund: {safe: true}}"), "routes.refund: has no effect"),
        (config("routes: {a: {match: POST /refund}, b: {match: POST /refund}}"), "`a` has this match too"),
        (config().replace("./acme", "./absent"), "3: psps.acme.profile: absent.yaml cannot be read"),
    ],
    ids=range(11),
)
def test_a_mistake_over_a_profile_is_one_error(folder, text, expected):
    [error] = folder.errors(text)
    assert expected in error


def test_a_mistake_in_a_profile_names_the_profiles_line(folder):
    folder.write("title: Acme\nupstream: http://127.0.0.1:1\nkeep: long", "acme.yaml")
    [error] = folder.errors(config(start=""))
    assert error.startswith("acme.yaml:3: keep: write a duration")


@pytest.mark.parametrize("name", profiles.names())
def test_a_built_in_profile_cannot_reach_past_the_users_upstream(name):
    settings = load_mapping({"psps": {name: {"profile": name, "upstream": "http://127.0.0.1:1"}}}, {})
    router = Router(name, settings.psps[name], settings.policies)
    assert {router.plan(route).upstream for route in router.psp.routes} == {"http://127.0.0.1:1"}
    assert profiles.about(name).title
