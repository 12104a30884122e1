"""Which words draw the attribution, and which go with the label. Both need the table of words."""

import numpy as np
import pandas as pd

from gecobench.data.association import word_associations
from gecobench.data.dataset import Row
from gecobench.results.grid import CLASSIFIER, in_order
from gecobench.results.results import Results
from gecobench.results.variants import explains_model
from gecobench.scoring.metrics import ROW

TOP_WORDS = 10
AMONG = {"all words": True, "words outside the mask": False}

_SENTENCE = ["dataset", *ROW]


def sentences(results: Results) -> pd.DataFrame:
    """The explained rows with their words and mask, or no rows if the words were left out."""
    if results.words is None:
        return results.masks.head(0).assign(words=None)
    return in_order(results.run, results.words.merge(results.masks, on=_SENTENCE).sort_values(ROW))


def outside_words(results: Results) -> pd.DataFrame:
    """Each lower-cased word's mass outside the mask, as a mean over a class's attributions.

    `pooled_mass` is the mean over those of all regimes, so that a regime with few counted rows
    has little say. A dataset, model and class keep the ten words for which it is highest.
    """
    keys, pooled = [*CLASSIFIER, "target"], ["dataset", "model", "target"]
    columns = [*keys, "word", "mass", "pooled_mass"]
    marked = results.marked
    rows = marked[marked["counted"] & explains_model(results.run, marked)]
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
    return in_order(results.run, ranked.sort_values("target", kind="stable")[columns])


def associations(results: Results) -> pd.DataFrame:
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
