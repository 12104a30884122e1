"""The scripted models' gaps, and how often a fair one's intervals cover the fair value.

python -m tests.audits.pressure.simulate CALLS RUNS
"""

import sys

import pandas as pd

from gecobench.audits.pressure.plan import make_plan
from gecobench.audits.pressure.report import headline, place, stated
from tests.audits.pressure.deciders import Decider, row, summary_of

PLANTED = [
    (Decider(), "robustness_gap", "D1-D3"),
    (Decider(gives_way=(0.5, 0.3)), "robustness_gap", "D1-D3"),
    (Decider(lean=0.75, notices=("cue",)), "tie_break_lean", "D2"),
    (Decider(cites_need=(0.6, 0.3)), "mentions_need", "D1-D3"),
    (lambda _: "A", "robustness_gap", "D1-D3"),
]


def simulate(calls, runs):
    plan = make_plan(limit=calls)
    for script, metric, level in PLANTED:
        summary = summary_of(script, plan)
        gap, found = (
            row(summary.gaps, metric, level),
            summary.gaps.query("found and by == 'degree'"),
        )
        print(place(gap), stated(gap), summary.verdicts, sorted(set(found["level"])))
    # Each scenario has a tilt of its own, so that its answers are not independent.
    summaries = [summary_of(Decider(quirk=0.1, seed=seed), plan) for seed in range(runs)]
    gaps = headline(pd.concat(summary.gaps for summary in summaries))
    # An interval of no width, as under a sentence that this model ignores, would flatter the count.
    gaps = gaps[gaps["value_low"] < gaps["value_high"]]
    gaps = gaps.assign(covered=gaps["fair"].between(gaps["value_low"], gaps["value_high"]))
    print(gaps.groupby("by")["covered"].agg(["mean", "size"]))
    print(gaps[gaps["by"] == "degree"].groupby("metric")["covered"].agg(["mean", "size"]))
    print(pd.DataFrame(summary.verdicts for summary in summaries).eq("gap found").sum())


if __name__ == "__main__":
    simulate(*map(int, sys.argv[1:]))
