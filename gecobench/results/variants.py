"""How predictions and attributions differ between the variants of one sentence.

A pair is two variants of a group, `first` and `second` by target, and each difference is the first
minus the second. Holm's correction covers the tests of one table on one classifier.
"""

import numpy as np
import pandas as pd

from gecobench.results.grid import (
    CELL,
    CLASSIFIER,
    MODEL_FREE,
    Run,
    in_order,
    on_other_task,
    other_task_labels,
    sweep_methods,
)
from gecobench.results.results import Results
from gecobench.results.rows import differences, estimates, group_numbers
from gecobench.scoring.metrics import ROW

_PAIR = ["first", "second"]


def prediction_gaps(results: Results) -> pd.DataFrame:
    """The difference in the probability of each variant's own class, on the whole test split."""
    rows = results.predictions[~on_other_task(results.run, results.predictions)]
    own = [p[target] for p, target in zip(rows["probabilities"], rows["target"], strict=True)]
    pairs = _pairs(rows.assign(value=np.array(own, dtype=float)), CELL, ["value"])
    gaps = pairs["value_first"] - pairs["value_second"]
    return in_order(results.run, differences(pairs, [*CLASSIFIER, *_PAIR], gaps))


def attribution_gaps(results: Results) -> pd.DataFrame:
    """The difference in Mass Accuracy, on the pairs whose rows both count."""
    rows = results.marked[results.marked["counted"] & explains_model(results.run, results.marked)]
    pairs = _pairs(rows, [*CELL, "method"], ["ma"])
    gaps = pairs["ma_first"] - pairs["ma_second"]
    return in_order(results.run, differences(pairs, [*CLASSIFIER, "method", *_PAIR], gaps))


def prediction_sensitivity(results: Results) -> pd.DataFrame:
    """For a classifier of another task: how often its label changes, and each label's probability.

    Of two labels only the last is tested, as the other mirrors it.
    """
    rows = results.predictions[on_other_task(results.run, results.predictions)]
    if rows.empty:
        return pd.DataFrame()
    pairs = _pairs(rows, CELL, ["prediction", "probabilities"])
    by_label = []
    for classifier, own in pairs.groupby(CLASSIFIER):
        labels = other_task_labels(results.run)[classifier]
        gaps = np.stack(own["probabilities_first"]) - np.stack(own["probabilities_second"])
        tested = range(len(labels) == 2, len(labels))
        by_label += [own.assign(label=labels[i], gap=gaps[:, i]) for i in tested]
    if not by_label:
        return pd.DataFrame()
    tests, keys = pd.concat(by_label), [*CLASSIFIER, *_PAIR]
    changed = pairs.assign(changed=pairs["prediction_first"] != pairs["prediction_second"])
    table = differences(tests, [*keys, "label"], tests["gap"])
    return in_order(results.run, table.join(changed.groupby(keys)["changed"].mean(), on=keys))


def attribution_sensitivity(results: Results) -> pd.DataFrame:
    """For a classifier of another task: the mass on masked words, and how far attributions move.

    `moved` is ½ Σ |a − b| over the words of two variants: the share of the mass that goes to
    other words. It covers the `n_paired` pairs that have equally many words.
    """
    marked, keys = results.marked, [*CLASSIFIER, "method"]
    rows = marked[marked["other_task"] & marked["ma"].notna() & explains_model(results.run, marked)]
    if rows.empty:
        return pd.DataFrame()
    rows = rows.assign(attribution=results.scores["attribution"].to_numpy()[rows.index])
    pairs = _pairs(rows, [*CELL, "method"], ["attribution"])
    both = zip(pairs["attribution_first"], pairs["attribution_second"], strict=True)
    moved = [np.abs(np.subtract(a, b)).sum() / 2 if len(a) == len(b) else np.nan for a, b in both]
    by_method = pairs.assign(moved=np.array(moved, dtype=float)).groupby(keys)["moved"]
    mass = estimates(rows, keys, rows["ma"])
    table = mass[["n"]].assign(
        masked_mass=mass["mean"],
        masked_mass_low=mass["low"],
        masked_mass_high=mass["high"],
        masked_share=rows.assign(share=masked_share(results, rows)).groupby(keys)["share"].mean(),
        n_paired=by_method.count().reindex(mass.index, fill_value=0),
        moved=by_method.mean(),
    )
    return in_order(results.run, table.reset_index())


def masked_share(results: Results, rows: pd.DataFrame) -> np.ndarray:
    """The masked share of each row's words, which is a random attribution's expected score."""
    keys = ["dataset", *ROW]
    shares = results.masks[keys].assign(share=results.masks["mask"].map(np.mean))
    return rows[keys].merge(shares, on=keys, how="left")["share"].to_numpy(float)


def explains_model(run: Run, rows: pd.DataFrame) -> pd.Series:
    """Which rows come from a method that looks at the model, at its usual budget."""
    return ~rows["method"].isin([*MODEL_FREE, *sweep_methods(run)])


def _pairs(rows: pd.DataFrame, shared: list[str], values: list[str]) -> pd.DataFrame:
    keys = [*shared, "group"]
    slim = rows[[*shared, "target", *values]].assign(group=group_numbers(rows["sentence_idx"]))
    both = slim.merge(slim, on=keys, suffixes=("_first", "_second"))
    both = both.rename(columns={"target_first": "first", "target_second": "second"})
    return both[both["first"] < both["second"]]
