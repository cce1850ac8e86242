"""Incidents in which the first release lost payments that plain retries kept, in virtual time."""

import pytest

from tests.yardstick.direct import with_plain_retries
from tests.yardstick.figures import figures, targets
from tests.yardstick.named import SCENARIOS, VIRTUAL
from tests.yardstick.proxied import Fleet

QUICK = {"twelve-refunds", "method", "sick-replica", "hung-probe", "brownout-55", "search-quota"}


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in VIRTUAL]
)
def test_it_meets_its_targets(name):
    story = SCENARIOS[name].story()
    found = figures(SCENARIOS[name], Fleet(story).side, with_plain_retries(story))
    assert not found["breaches"]
    assert not [target for target in targets(SCENARIOS[name], found) if not target.met]
