import json
from datetime import UTC, datetime

import pytest
from checkout_sdk.environment import Environment
from checkout_sdk.exception import CheckoutApiException

from proxy.decide.identity import read_text
from tests.profiles import page
from tests.profiles.fake import FakePsp, Response
from tests.profiles.reading import (
    AFTER,
    plan,
    request_view,
    router,
    verdict,
)
from tests.profiles.scenarios import REFERENCE, Scenarios

PAY = "POST /payments"


def payment(status="Authorized", code="10000"):
    return {"id": "pay_1", "status": status, "approved": code.startswith("10"), "response_code": code}


def error(*codes):
    return {"request_id": "1", "error_type": "request_invalid", "error_codes": codes}


def listed(**more):
    found = {"id": "pay_1", "reference": REFERENCE, "amount": 1000, "currency": "EUR", "status": "Captured"}
    return {"total_count": 1, "data": [found | {"approved": True, "requested_on": AFTER, **more}]}


class FakeCheckout(FakePsp):
    def is_payment(self, request):
        return (request.method, request.path) == ("POST", "/payments")

    def key(self, request):
        return request.headers["Cko-Idempotency-Key"]

    def refusal(self, request):
        by_token = request.json.get("source", {}).get("type") == "token"
        return by_token and Response(422, error("token_used"))

    def approved(self, request):
        return Response(201, payment())

    def declined(self, request):
        return Response(201, payment("Declined", "20051"))

    def rate_limited(self, request):
        return Response(429)

    def invented(self, request):
        return Response(201, payment("Levitating", "70000"))

    def fails_after_charging(self, request):
        self.charges.append(request)  # Only a 2xx is kept under its key.
        return Response(502)

    def other(self, request):
        if self.charges and request.query.get("reference") == REFERENCE:
            return Response(200, listed(status="Authorized", requested_on=datetime.now(UTC).isoformat()))
        return Response(404)


@pytest.mark.filterwarnings("ignore:use_legacy_domain", "ignore:Risk endpoints")
class TestCheckout(Scenarios):
    heading = "Checkout.com"
    fake = FakeCheckout

    @pytest.fixture(autouse=True)
    def hosts_that_stay_direct(self, monkeypatch, psp):
        monkeypatch.setattr(Environment, "sandbox", lambda: Environment(*[f"{psp.url}/direct/"] * 7, True))

    def connect(self, proxy):
        return page.run(self.heading, proxy, secret_key="sk_sbox_" + "a" * 27)["client"]

    def pay(self, client, reference):
        source = {"type": "token", "token": "tok_1"}
        return client.payments.request_payment(
            {"source": source, "amount": 1000, "currency": "EUR", "reference": reference}
        )

    def check_paid(self, seen):
        assert (seen.approved, seen.status, seen.http_metadata.status_code) == (True, "Authorized", 201)

    def check_declined(self, seen):
        assert (seen.approved, seen.response_code) == (False, "20051")

    def check_proxy_error(self, seen, code):
        assert isinstance(seen, CheckoutApiException)
        assert seen.error_details == [code]

    def test_a_payment_behind_a_502_is_looked_up(self, psp, proxy, client):
        psp.script = [psp.fails_after_charging]

        self.check_paid(self.attempt(client))

        (call,) = proxy.payments()
        assert (call["outcome"], call["source"], len(psp.charges)) == ("Success", "status-query", 1)

    @pytest.mark.parametrize("charged", [True, False])
    def test_a_lost_reply_is_looked_up_before_it_is_resent(self, psp, proxy, charged):
        def lose_a_502(request):
            psp.fails_after_charging(request)

        psp.script = [lose_a_502 if charged else "drop"]
        body = json.dumps({"amount": 1000, "currency": "EUR", "reference": REFERENCE})

        reply = proxy.send("POST", "/payments", body, {"Cko-Idempotency-Key": "k"})

        assert (reply.headers["Psp-Outcome"], len(psp.charges)) == ("Success", 1)
        assert [it.method for it in psp.received] == ["POST", "GET", *["POST"] * (not charged)]

    def test_lost_replies_that_cannot_be_looked_up_are_resent_only_twice(self, psp, proxy):
        psp.script = ["drop"] * 4

        reply = proxy.send("POST", "/payments", json.dumps({"amount": 1000, "currency": "EUR"}), {})

        assert (reply.headers["Psp-Outcome"], len(psp.payments)) == ("AmbiguousTimeout", 3)

    @pytest.mark.parametrize("asks", [True, False], ids=["found", "still_in_doubt"])
    @pytest.mark.parametrize(
        "reply", [Response(502), Response(422, error("processing_error"))], ids=["502", "422"]
    )
    def test_the_apps_retry_after_an_error_is_not_sent(self, psp, proxy, asks, reply):
        psp.script = [lambda request: psp.fails_after_charging(request) and reply]
        body = json.dumps({"amount": 1000, "currency": "EUR", "reference": REFERENCE})

        first, second = (proxy.send("POST", "/payments", body, {"Cko-Idempotency-Key": "k"}) for _ in "12")

        assert len(psp.charges) == 1
        outcomes = {reply.headers["Psp-Outcome"] for reply in (first, second)}
        assert outcomes == {"Success" if asks else "AmbiguousTimeout"}

    def test_a_429_after_a_lost_reply_leaves_the_doubt(self, psp, proxy, client):
        psp.script = ["drop", *["rate_limit"] * 4]

        self.attempt(client, reference=None)

        (call,) = proxy.payments()
        assert (call["outcome"], call["attempts"]) == ("AmbiguousTimeout", 5)


def test_no_key_is_trusted_after_an_error():
    keys = [route.idempotency for route in router("checkout").psp.routes.values() if route.idempotency]

    assert {key.forgets_after_error for key in keys} == {True}


def test_a_duplicate_in_flight_is_given_30_seconds():
    assert verdict("checkout", PAY, 409).retry_after == 30


def test_a_token_call_goes_to_the_access_host_and_is_not_recorded():
    token = plan("checkout", "POST /connect/token")

    assert (token.upstream, token.is_write("POST")) == ("https://acme.access.sandbox.checkout.com", False)


def test_a_new_token_is_the_same_account_but_another_secret_key_is_not():
    def account(credential):
        return read_text(
            router("checkout").psp.account, request_view(PAY, headers={"Authorization": credential})
        )

    assert account("Bearer eyJhbGciOi.first") == account("Bearer eyJhbGciOi.second") == "default"
    assert account("Bearer sk_sbox_abc") is None
