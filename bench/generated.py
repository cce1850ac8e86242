"""Generated incidents in virtual time, through real engines at their defaults and with plain retries."""

import gc
from concurrent.futures import ProcessPoolExecutor
from dataclasses import astuple

from bench.options import Options
from bench.report import Report, Result, Table, Target, figure
from tests.yardstick.direct import MOST_LOAD
from tests.yardstick.judge import MOST_LOSSES, Tally, run

FIRST_SEED, RUNS = 7_000_000, 10_000  # The engine is tuned on lower seeds.
WORST = 10
_TOTALS = {
    "lost": "Payments lost",
    "avoidable": "Lost avoidably",
    "avoidable_sparing": "Lost avoidably, with the ideal client within the load limit",
    "forced": "Lost avoidably by the ideal client itself within the load limit, in place of psp-proxy",
    "brownout": "Requests during a brownout, where nothing else went wrong",
    "overload": "Requests where load alone caused the errors",
}


def measure(options: Options) -> Result:
    gc.freeze()  # The imports would be walked again on every collection.
    with ProcessPoolExecutor() as pool:
        return summarise(
            Tally(pool.map(run, range(FIRST_SEED, FIRST_SEED + (options.rounds or RUNS)), chunksize=10))
        )


def summarise(tally: Tally) -> Result:
    return {
        "seeds": [tally.scores[0].seed, tally.scores[-1].seed],
        "payments": sum(it.payments for it in tally.scores),
        "totals": {name: astuple(tally.total(name)) for name in _TOTALS},
        "breached": len(tally.breached),
        "worse": len(tally.worse),
        "too_heavy": len(tally.too_heavy),
        "worst": [
            [it.seed, ", ".join(it.kinds), it.payments, *astuple(it.lost), int(it.allowed)]
            for it in tally.worst(WORST)
        ],
    }


def report(result: Result) -> Report:
    (first, last), totals = result["seeds"], result["totals"]
    title = f"{last - first + 1:,} runs from seed {first}, {result['payments']:,} payments"
    rows = [
        [_TOTALS[name], figure(proxy), figure(plain), f"{proxy / max(1, plain):.2f}"]
        for name, (proxy, plain) in totals.items()
    ]
    worst = [[str(seed), kinds, *map(figure, counts)] for seed, kinds, *counts in result["worst"]]
    tables = {
        "generated": Table([title, "psp-proxy", "Plain retries", "Ratio"], rows),
        "generated-worst": Table(
            ["Seed", "Incidents", "Payments", "Lost", "Plain retries lost", "More allowed"], worst, labels=2
        ),
    }
    targets = [
        Target("Generated runs with a double charge or an untrue answer", result["breached"], 0),
        Target("Generated runs: avoidable losses, against plain retries", *totals["avoidable"], MOST_LOSSES),
        Target("Generated runs that lose more than plain retries, beyond chance", result["worse"], 0),
        Target("Generated brownouts: requests, against plain retries", *totals["brownout"], MOST_LOAD),
        Target("Generated overloads: requests, against plain retries", *totals["overload"]),
        Target("Generated runs past either limit on requests, beyond chance", result["too_heavy"], 0),
    ]
    return Report(tables, targets=targets)
