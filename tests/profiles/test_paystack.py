import json
from datetime import UTC, datetime

from tests.profiles.fake import FakePsp, Response
from tests.profiles.scenarios import REFERENCE, Scenarios


def reply(status, **more):
    return Response(200, {"status": True, "message": "Charge attempted", "data": {"status": status, **more}})


def _merchant(request):
    """A merchant's secret keys differ only after the dash."""
    return request.headers.get("Authorization", "").partition("-")[0]


class FakePaystack(FakePsp):
    """It has no idempotency keys, and refuses a reference that it has seen."""

    def is_payment(self, request):
        return request.method == "POST"

    def _charge_of(self, reference, request):
        own = (it for it in self.charges if _merchant(it) == _merchant(request))
        return next((it.json for it in own if it.json["reference"] == reference), None)

    def refusal(self, request):
        if not self._charge_of(request.json["reference"], request):
            return None
        return Response(400, {"status": False, "type": "validation_error", "code": "duplicate_reference"})

    def approved(self, request):
        return reply("success")

    def declined(self, request):
        return reply("failed", gateway_response="Insufficient Funds")

    def rate_limited(self, request):
        return Response(429, {"status": False, "message": "Rate limit exceeded"})

    def invented(self, request):
        return reply("levitating")

    def other(self, request):
        if charge := self._charge_of(request.path.removeprefix("/transaction/verify/"), request):
            return reply("success", created_at=datetime.now(UTC).isoformat(), **charge)
        return Response(400, {"status": False, "type": "validation_error", "code": "transaction_not_found"})


class TestPaystack(Scenarios):
    """Over plain HTTP, as Paystack's own guides are written."""

    heading = "Paystack"
    fake = FakePaystack
    settled_by = "status-query"

    def connect(self, proxy):
        return proxy

    def pay(self, client, reference):
        charge = {"reference": reference, "amount": 1000, "authorization_code": "AUTH_1"}
        return json.loads(client.send("POST", "/transaction/charge_authorization", json.dumps(charge)).body)

    def check_paid(self, seen):
        assert (seen["status"], seen["data"]["status"]) == (True, "success")

    def check_declined(self, seen):
        assert seen["data"]["status"] == "failed"

    def check_proxy_error(self, seen, code):
        assert (seen["status"], seen["code"]) == (False, code)

    def test_a_charge_that_never_arrived_is_resent(self, psp, client):
        psp.script = ["drop"]

        self.check_paid(self.attempt(client))

        assert (len(psp.payments), len(psp.charges)) == (2, 1)

    def test_a_second_call_with_the_reference_gets_the_first_reply(self, psp, client):
        assert self.pay(client, REFERENCE) == self.pay(client, REFERENCE)
        assert len(psp.payments) == 1


def pay_as(proxy, secret_key):
    charge = json.dumps({"reference": REFERENCE, "amount": 1000, "authorization_code": "AUTH_1"})
    headers = {"Authorization": f"Bearer {secret_key}"}
    response = proxy.send("POST", "/transaction/charge_authorization", charge, headers)
    return response.getheader("Psp-Outcome"), response.getheader("Psp-Source")


def test_merchants_that_use_one_reference_each_have_a_payment_of_their_own(start):
    psp, proxy = start("paystack", FakePaystack)
    psp.script = ["decline", "approve", "drop"]
    outcomes = ["BusinessDecline", "Success", "Success"]
    for source in ("psp", "replay"):
        assert [pay_as(proxy, it) for it in ("ada", "bola", "chidi")] == [(it, source) for it in outcomes]
    assert list(map(_merchant, psp.charges)) == ["Bearer bola", "Bearer chidi"]


def test_a_retry_under_a_new_secret_key_neither_pays_again_nor_says_that_no_money_moved(start):
    psp, proxy = start("paystack", FakePaystack)
    assert pay_as(proxy, "ada-1")[0] == "Success"
    assert (pay_as(proxy, "ada-2")[0], len(psp.charges)) == ("AmbiguousTimeout", 1)
    proxy.open_breaker()
    assert pay_as(proxy, "ada-3")[0] == "AmbiguousTimeout"


def test_a_failure_under_a_wrong_secret_key_leaves_the_next_one_definite(start):
    psp, proxy = start("paystack", FakePaystack)
    psp.script = [Response(401, {"status": False}), Response(400, {"status": False})]
    assert [pay_as(proxy, it)[0] for it in ("wrong", "ada", "ada")] == [*["PermanentError"] * 2, "Success"]
