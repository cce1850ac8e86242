"""The proxy against plain retries, in generated incidents. `make yardstick` holds it to stricter targets."""

from concurrent.futures import ProcessPoolExecutor

import pytest

from tests.yardstick.judge import Tally, run


def test_in_a_few_incidents_it_is_never_worse_than_plain_retries():
    tally = Tally(map(run, range(4)))
    assert [it.breaches for it in tally.breached] == []
    assert [str(it) for it in tally.worse] == []
    assert tally.total("lost").ratio < 1


@pytest.mark.slow
@pytest.mark.timeout(3 * 3600)
def test_in_ten_thousand_incidents_it_answers_truly_and_loses_fewer_than_plain_retries():
    with ProcessPoolExecutor() as pool:
        tally = Tally(pool.map(run, range(1_000_000, 1_010_000), chunksize=20))
    assert [(it.seed, it.breaches) for it in tally.breached] == []
    assert tally.total("lost").ratio < 1
