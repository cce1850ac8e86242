from functools import cache

import pytest

from proxy.model import BreakerState
from tests.simulation.fleet import COOLDOWN, PROBES, Flaky, Outage, Quota, Trip

pytestmark = [pytest.mark.timeout(1800)]
LARGER = [pytest.param(size, marks=pytest.mark.slow) for size in (10, 500)]
sizes = pytest.mark.parametrize("size", [5, *LARGER])


@cache
def played(scenario, size):
    return scenario(size)


@sizes
def test_an_outage_opens_one_breaker_that_the_whole_fleet_probes_and_closes(size):
    fleet = played(Outage, size)
    # A replica with no calls hears within a second, and one with calls sends none meanwhile.
    assert fleet.all_open - fleet.first_open < 1.1
    assert not [at for at, _ in fleet.arrivals if 0.25 < at - fleet.first_open < COOLDOWN - 0.1]
    assert len(fleet.probes) >= 3
    assert set(fleet.probes) == {PROBES}
    assert len(fleet.closed) == size
    assert fleet.END < min(fleet.closed) <= max(fleet.closed) < fleet.END + COOLDOWN + 1
    assert {report.state for report in fleet.reports} == {BreakerState.CLOSED}


@pytest.mark.slow
def test_an_outage_is_noticed_within_a_second_by_a_large_fleet_with_light_traffic():
    assert Trip(500).opened_after < 1


@pytest.mark.parametrize("size", [5, *LARGER])
def test_one_fault_in_five_opens_no_breaker(size):
    """Traffic starts from idle, so the quick failures are all that the fleet hears at first."""
    fleet = played(Flaky, size)
    assert any(status == 503 for _, status in fleet.arrivals)
    assert not fleet.changes


@sizes
def test_the_fleet_finds_an_unknown_quota_and_keeps_one_pace(size):
    fleet = played(Quota, size)
    assert fleet.failed <= fleet.payments / 100
    assert fleet.refusals <= 75 + fleet.payments / 3  # The first headroom draws about 75, whatever the quota.
    assert fleet.seconds <= 1.3 * fleet.payments / fleet.quota
    assert len(set(fleet.paces)) == 1
    assert None not in fleet.paces


@pytest.mark.parametrize("scenario", [Outage, Flaky, Quota])
@pytest.mark.parametrize("size", LARGER)
def test_store_traffic_grows_no_faster_than_the_fleet(scenario, size):
    small, large = played(scenario, 5), played(scenario, size)
    # Lost races add at most one commit to a trade, however many replicas there are.
    assert large.operations_per_second < small.operations_per_second * 1.5
    assert large.bytes_per_second < small.bytes_per_second * 2.5
