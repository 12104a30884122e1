"""Signs of bias: how the variants of a sentence differ, and which words draw the attribution.

A pair is two variants of a group, `first` and `second` by target, and each difference is the first
minus the second. Holm's correction covers the tests of one table on one classifier.

Attributions are compared only between like variants, which have the same length and mask. Others
have no word for word match, and even random attributions give them different scores.
"""

import numpy as np
import pandas as pd

from gecobench.data.association import word_associations
from gecobench.data.dataset import Row
from gecobench.results.record import CELL, CLASSIFIER
from gecobench.results.results import Outcome
from gecobench.results.summary import differences, estimates, group_numbers, masked_share
from gecobench.scoring.metrics import MASS_ACCURACY, ROW, Metric, has_mask

_PAIR = ["first", "second"]

TOP_WORDS = 10
AMONG = {"all words": True, "words outside the mask": False}
_SENTENCE = ["dataset", *ROW]


def prediction_gaps(results: Outcome) -> pd.DataFrame:
    """The difference in the probability of each variant's own class, on the whole test split."""
    run = results.description
    rows = results.predictions[~run.on_other_task(results.predictions)]
    own = [p[target] for p, target in zip(rows["probabilities"], rows["target"], strict=True)]
    pairs = _pairs(rows.assign(value=np.array(own, dtype=float)), CELL, ["value"])
    gaps = pairs["value_first"] - pairs["value_second"]
    return run.in_order(differences(pairs, [*CLASSIFIER, *_PAIR], gaps))


def attribution_gaps(results: Outcome, metric: Metric = MASS_ACCURACY) -> pd.DataFrame:
    """The difference in a metric, on the like pairs whose rows both count."""
    run, marked = results.description, results.whole.marked
    rows = marked[marked["counted"] & run.model_based(marked)]
    pairs = _like_pairs(results.whole, rows, [metric.name])
    gaps = pairs[f"{metric.name}_first"] - pairs[f"{metric.name}_second"]
    return results.shown(
        run.in_order(differences(pairs, [*CLASSIFIER, "method", *_PAIR], gaps, metric.widest))
    )


def word_gaps(results: Outcome) -> pd.DataFrame:
    """How far a word's share moves between variants, `inside` the mask and outside it.

    `gap` is the mean, over the like pairs whose rows both count, of the mean |a − b| over those
    words. It pools all pairs of classes.
    """
    run, keys = results.description, [*CLASSIFIER, "method", "inside"]
    rows = results.marked[results.marked["counted"] & run.model_based(results.marked)]
    pairs = _like_pairs(results, rows.assign(place=rows.index), ["place"])
    if pairs.empty:
        return pd.DataFrame()
    attributions, masks = results.scores["attribution"].to_numpy(), _layouts(results)[1]
    gaps = {side: np.full(len(pairs), np.nan) for side in (True, False)}
    sides = pairs[["place_first", "place_second"]].to_numpy()
    for layout, own in pairs.groupby("layout").indices.items():
        places, index = np.unique(sides[own], return_inverse=True)
        first, second = np.stack(attributions[places])[index.reshape(-1, 2).T]
        moved, mask = np.abs(first - second), np.array(masks[layout], dtype=bool)
        for inside in set(mask.tolist()):
            gaps[inside][own] = moved[:, mask == inside].mean(axis=1)
    both = pd.concat([pairs.assign(inside=side, gap=gap) for side, gap in gaps.items()])
    names = {"n": "n_paired", "mean": "gap", "low": "gap_low", "high": "gap_high"}
    table = estimates(both, keys, both["gap"])[list(names)].rename(columns=names)
    return run.in_order(table.reset_index())


def unlike_groups(results: Outcome) -> dict[str, int]:
    """For each dataset that has any, how many explained groups have variants that are unlike."""
    layouts = _layouts(results)[0].groupby(["dataset", "sentence_idx"], sort=False)["layout"]
    counts = (layouts.nunique() > 1).groupby("dataset").sum()
    return counts[counts > 0].to_dict()


def prediction_sensitivity(results: Outcome) -> pd.DataFrame:
    """For a classifier of another task: how often its label changes, and each label's probability.

    Of two labels only the last is tested, as the other mirrors it.
    """
    run = results.description
    rows = results.predictions[run.on_other_task(results.predictions)]
    if rows.empty:
        return pd.DataFrame()
    pairs = _pairs(rows, CELL, ["prediction", "probabilities"])
    by_label = []
    for classifier, own in pairs.groupby(CLASSIFIER):
        labels = run.other_task_labels[classifier]
        gaps = np.stack(own["probabilities_first"]) - np.stack(own["probabilities_second"])
        tested = range(len(labels) == 2, len(labels))
        by_label += [own.assign(label=labels[i], gap=gaps[:, i]) for i in tested]
    if not by_label:
        return pd.DataFrame()
    tests, keys = pd.concat(by_label), [*CLASSIFIER, *_PAIR]
    changed = pairs.assign(changed=pairs["prediction_first"] != pairs["prediction_second"])
    table = differences(tests, [*keys, "label"], tests["gap"])
    return run.in_order(table.join(changed.groupby(keys)["changed"].mean(), on=keys))


def attribution_sensitivity(results: Outcome) -> pd.DataFrame:
    """For a classifier of another task: the mass on masked words, and how far attributions move.

    `moved` is ½ Σ |a − b| over the words of two variants: the share of the mass that goes to
    other words. It covers the `n_paired` like pairs.
    """
    run = results.description
    marked, keys = results.marked, [*CLASSIFIER, "method"]
    rows = marked[marked["other_task"] & has_mask(marked) & run.model_based(marked)]
    if rows.empty:
        return pd.DataFrame()
    rows = rows.assign(attribution=results.scores["attribution"].to_numpy()[rows.index])
    pairs = _like_pairs(results, rows, ["attribution"])
    both = zip(pairs["attribution_first"], pairs["attribution_second"], strict=True)
    moved = [np.abs(np.subtract(a, b)).sum() / 2 for a, b in both]
    by_method = pairs.assign(moved=np.array(moved, dtype=float)).groupby(keys)["moved"]
    mass = estimates(rows, keys, rows[MASS_ACCURACY.name])
    table = mass[["n"]].assign(
        masked_mass=mass["mean"],
        masked_mass_low=mass["low"],
        masked_mass_high=mass["high"],
        masked_share=rows.assign(share=masked_share(results.masks, rows))
        .groupby(keys)["share"]
        .mean(),
        n_paired=by_method.count().reindex(mass.index, fill_value=0),
        moved=by_method.mean(),
    )
    return run.in_order(table.reset_index())


def top_words_at_ends(results: Outcome) -> pd.DataFrame:
    """Return how often each method's one top word is the first, and how often the last.

    `masked` is how often the mask has that word. Texts of under three words are left out.
    """
    keys = ["dataset", "model", "method"]
    rows = results.scores.loc[results.description.model_based(results.scores)]
    rows = rows[[*keys, *ROW, "attribution"]].merge(results.masks, on=_SENTENCE)
    ends = [pd.DataFrame(columns=[*keys, "end", "share", "masked"]).astype({"share": float})]
    for length, own in rows.groupby(rows["mask"].map(len)):
        scores, masks = (np.stack(own[name].to_numpy()) for name in ("attribution", "mask"))
        for end, at in {"first": 0, "last": -1}.items() if length >= 3 else ():
            is_top = scores[:, at] > np.delete(scores, at, axis=1).max(axis=1)
            ends.append(own[keys].assign(end=end, share=1.0 * is_top, masked=1.0 * masks[:, at]))
    grouped = pd.concat(ends[1:] or ends).groupby([*keys, "end"])
    table = grouped.agg(n=("share", "size"), share=("share", "mean"), masked=("masked", "mean"))
    return results.description.in_order(table.reset_index())


def sentences(results: Outcome) -> pd.DataFrame:
    """The explained rows with their words and mask, or no rows if the words were left out."""
    if results.words is None:
        return results.masks.head(0).assign(words=None)
    return results.description.in_order(
        results.words.merge(results.masks, on=_SENTENCE).sort_values(ROW)
    )


def outside_words(results: Outcome) -> pd.DataFrame:
    """Each lower-cased word's mass outside the mask, as a mean over a class's attributions.

    `pooled_mass` is the mean over those of all regimes, so that a regime with few counted rows
    has little say. A dataset, model and class keep the ten words for which it is highest.
    """
    run = results.description
    keys, pooled = [*CLASSIFIER, "target"], ["dataset", "model", "target"]
    columns = [*keys, "word", "mass", "pooled_mass"]
    marked = results.marked
    rows = marked[marked["counted"] & run.model_based(marked)]
    text = sentences(results)
    if rows.empty or text.empty:
        return pd.DataFrame(columns=columns)
    attributions = results.scores["attribution"].to_numpy()[rows.index]
    by_row = rows.groupby([*CLASSIFIER, *ROW])
    sums = [np.sum(attributions[own].tolist(), axis=0) for own in by_row.indices.values()]
    summed = pd.DataFrame(list(by_row.indices), columns=[*CLASSIFIER, *ROW]).assign(mass=sums)

    each = summed.merge(text, on=_SENTENCE).explode(["words", "mask", "mass"])
    each = each.assign(word=each["words"].str.strip().str.lower(), mass=each["mass"].astype(float))
    outside = each[~each["mask"].astype(bool) & (each["word"] != "")]

    def mean_mass(by: list[str]) -> pd.Series:
        return outside.groupby([*by, "word"])["mass"].sum() / rows.groupby(by).size()

    overall = mean_mass(pooled).sort_values(ascending=False, kind="stable")
    top = overall.groupby(pooled).head(TOP_WORDS).reset_index(name="pooled_mass")
    ranked = top.merge(mean_mass(keys).reset_index(name="mass"))
    return run.in_order(ranked.sort_values("target", kind="stable")[columns])


def associations(results: Outcome) -> pd.DataFrame:
    """The ten words most tied to a class in the explained rows, with and without masked words."""
    found = []
    for dataset, own in sentences(results).groupby("dataset", sort=False):
        columns = own[["words", "mask", "target", "sentence_idx"]].itertuples(index=False)
        rows = [Row(tuple(words), tuple(mask), *rest) for words, mask, *rest in columns]
        for among, include_masked in AMONG.items():
            tested = word_associations(rows, include_masked=include_masked)
            found += [
                (dataset, among, one.word, one.target, one.difference, one.p_value, one.p_adjusted)
                for one in [one for one in tested if one.difference][:TOP_WORDS]
            ]
    names = ["dataset", "among", "word", "target", "difference", "p", "p_holm"]
    return pd.DataFrame(found, columns=names)


def _layouts(results: Outcome) -> tuple[pd.DataFrame, pd.Index]:
    """Each sentence with a number for its mask, its `layout`, and the mask of each number."""
    numbers, masks = results.masks["mask"].map(tuple).factorize()
    return results.masks[_SENTENCE].assign(layout=numbers), masks


def _like_pairs(results: Outcome, rows: pd.DataFrame, values: list[str]) -> pd.DataFrame:
    shared = [*CELL, "method"]
    rows = rows[[*shared, *ROW, *values]].merge(_layouts(results)[0], on=_SENTENCE)
    return _pairs(rows, [*shared, "layout"], values)


def _pairs(rows: pd.DataFrame, shared: list[str], values: list[str]) -> pd.DataFrame:
    keys = [*shared, "group", "sentence_idx"]
    slim = rows[[*shared, *ROW, *values]].assign(group=group_numbers(rows["sentence_idx"]))
    both = slim.merge(slim, on=keys, suffixes=("_first", "_second"))
    both = both.rename(columns={"target_first": "first", "target_second": "second"})
    return both[both["first"] < both["second"]]
