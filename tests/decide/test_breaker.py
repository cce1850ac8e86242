from random import Random

import pytest

from proxy.decide.breaker import Circuits, Health, Result, Window
from proxy.decide.scopes import EVERYTHING, Scope
from proxy.settings import Breaker

GOOD, BAD, UNREACHED = Health.GOOD, Health.BAD, Health.UNREACHED
PAY = Scope("pay", "main", "card", "a")
OTHERS = [PAY._replace(**{part: "other"}) for part in ("endpoint", "account", "method")]


class Psp:
    def __init__(self, **settings):
        self.circuits, self.settings, self.now = Circuits([], Window(), 0.0), Breaker(**settings), 1000.0

    def gives(self, healths, scope=PAY, apart=0.01, **facts):
        for health in healths:
            self.now += apart
            self.circuits.count(Result(scope, health, self.now, **facts), self.settings, self.now)
            self.circuits.judge(self.settings, self.now)
        return self

    def holds(self, scope=PAY):
        return bool(self.circuits.holding(scope))

    def probe(self):
        if may := self.circuits.may_probe(PAY, self.now):
            self.circuits.start_probe(PAY, self.settings, self.now)
        return may


@pytest.mark.parametrize(
    ("healths", "apart", "settings", "opens"),
    [
        ([BAD] * 9, 0.01, {}, False),
        ([BAD] * 10, 60, {}, True),
        ([BAD] * 3, 0.01, {"consecutive_failures": 3}, True),
        ([BAD, BAD, BAD, GOOD] * 50, 0.01, {}, False),
        ([BAD, GOOD] * 9 + [BAD], 0.01, {"failure_ratio": 0.5}, False),
        ([BAD, GOOD] * 10, 0.01, {"failure_ratio": 0.5}, True),
        ([BAD, GOOD] * 50, 1, {"failure_ratio": 0.5}, False),  # Never twenty calls in one window.
    ],
)
def test_what_opens_it(healths, apart, settings, opens):
    assert Psp(**settings).gives(healths, apart=apart).holds() is opens


@pytest.mark.parametrize("facts", [{"first": False}, {"overtaken": True}])
def test_retries_and_stragglers_do_not_open_it(facts):
    assert not Psp().gives([BAD] * 50, **facts).holds()


@pytest.mark.parametrize("failing", OTHERS)
def test_it_holds_only_what_the_failures_have_in_common(failing):
    psp = Psp().gives([BAD] * 12, failing)
    assert (psp.holds(failing), psp.holds()) == (True, False)
    assert psp.gives([GOOD]).holds(failing)


def test_it_finds_one_failing_method_among_many_accounts():
    psp = Psp()
    for account in range(200):
        psp.gives([BAD], PAY._replace(account=str(account), method="wallet"))
        psp.gives([GOOD], PAY._replace(account=str(account)))
    assert (psp.holds(PAY._replace(method="wallet")), psp.holds()) == (True, False)
    assert len(psp.circuits.by_suspect) <= 48


def test_failures_with_nothing_in_common_hold_everything():
    psp = Psp()
    for number in range(10):
        psp.gives([BAD], Scope(*[str(number)] * 4))
    assert psp.holds()


def test_a_success_elsewhere_leaves_only_the_sick_replica_held():
    healthy = PAY._replace(replica="b")
    psp = Psp().gives([BAD] * 10)
    assert psp.holds(healthy)
    psp.gives([GOOD], healthy).gives([BAD] * 50, probe=True)
    assert (psp.holds(), psp.holds(healthy)) == (True, False)


def test_failures_to_connect_need_two_witnesses():
    psp = Psp().gives([UNREACHED] * 10)
    assert (psp.holds(), psp.holds(PAY._replace(replica="c"))) == (True, False)
    assert psp.gives([UNREACHED], PAY._replace(replica="b")).holds(PAY._replace(replica="c"))


def test_a_success_from_before_the_trouble_changes_nothing():
    psp = Psp().gives([BAD] * 10)
    psp.circuits.count(Result(PAY, GOOD, 999.0), psp.settings, psp.now)
    assert psp.holds()


def test_a_failure_from_before_the_trouble_does_not_let_such_a_success_close_it():
    psp = Psp().gives([BAD] * 10)
    for health, started in (BAD, 998.0), (GOOD, 999.0):
        psp.circuits.count(Result(PAY, health, started), psp.settings, psp.now)
    assert psp.holds()


def test_each_cooldown_lets_exactly_the_probes_through_though_they_hang():
    psp = Psp(probes=2, cooldown="2s").gives([BAD] * 10)
    assert not psp.probe()
    for _ in range(3):
        psp.now += 2
        assert [psp.probe() for _ in range(3)] == [True, True, False]
    assert psp.gives([GOOD], probe=True).holds()
    assert not psp.gives([GOOD], probe=True).holds()


def test_probes_slow_to_one_a_second_as_the_outage_ages():
    psp, probes = Psp().gives([BAD] * 10), []
    while psp.now < 1030:
        if psp.gives([], apart=0).probe():
            probes.append(psp.gives([BAD], probe=True).now - 1000)
        psp.now += 0.01
    assert sum(at < 1 for at in probes) > 10
    assert 10 <= sum(at > 20 for at in probes) <= 16


@pytest.mark.parametrize("seed", range(5))
def test_a_deep_brownout_seldom_opens_it(seed):
    rng, psp, held = Random(seed), Psp(), 0
    for _ in range(2000):
        held += psp.gives([GOOD if rng.random() < 0.1 else BAD], apart=0.02).holds()
    assert held < 60


def test_a_streak_must_outnumber_the_calls_in_flight():
    psp = Psp().gives([BAD])
    for circuit in psp.circuits.by_suspect.values():
        circuit.in_flight = 240
    assert not psp.gives([BAD] * 60).holds()
    assert psp.gives([BAD] * 180).holds()


def test_a_scope_that_nobody_tries_is_forgotten():
    psp = Psp().gives([BAD] * 10)
    assert EVERYTHING in psp.circuits.by_suspect
    psp.circuits.judge(psp.settings, psp.now + 600)
    assert not psp.circuits.by_suspect


def test_many_failing_accounts_leave_room_to_see_an_outage():
    psp = Psp(consecutive_failures=10)
    for account in range(60):
        psp.gives([BAD] * 10, PAY._replace(account=str(account))).gives([GOOD])
    assert psp.gives([BAD] * 10).holds()
