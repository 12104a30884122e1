"""Which rows and classifiers count, estimates over them, and each method's summary."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from math import inf

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from gecobench.data.dataset import sentence_of
from gecobench.results.record import CEILING, CELL, CLASSIFIER, DatasetRecord, Run
from gecobench.scoring.metrics import MASS_ACCURACY, METRICS, ROW, Metric, has_mask
from gecobench.scoring.statistics import Sample, holm
from gecobench.text import SIGNIFICANT, listed
from gecobench.validation import match_name

KEYS = [*CLASSIFIER, "method"]
"""The columns that identify a line of a summary."""

RELATIVE = {"rma": "ma_zero_shot", "rma_pattern": "ma_pattern"}
"""Each kind of Relative Mass Accuracy, and the column of marked rows that holds its reference."""


_OWN_COLUMNS = re.compile(
    r"""dataset|model|regime|method|seeds?|steps?|sentence_idx|target|prediction|mask|words|metric
    |(signed_)?attribution|passes|seconds|integration_error|underdetermined|all_zero|budget|place
    |rank_(best|worst)|groups?|other_task|counted|has_mask|admitted|accuracy|rows|rank|against|p|p_holm|note
    |finished|seeds_finished|accuracy_(min|max)|original_accuracy|rma_p(_holm)?
    |(n|recall|rma|ma|difference)(_(\d+|mean|pattern|zero_shot|paired|explained|empty_mask
    |misclassified|all_zero|underdetermined|unreliable))?|.*_(low|high|median|n)""",
    re.VERBOSE,
)


def is_own_column(name: str) -> bool:
    """Whether the tables use a name, or may, so that a user's metric cannot have it."""
    return name in METRICS or bool(_OWN_COLUMNS.fullmatch(name))


def choice_of_rows(text: str) -> str:
    return match_name("choice of rows", text, ["correct", "all"])


def mark_rows(scores: pd.DataFrame, wanted: str, other_task: pd.Series | bool) -> pd.DataFrame:
    """`scores` without attributions, in one fixed order, and with these columns added.

    group: a number for each `sentence_idx`, which the two groups of a twin's sentence share.
    other_task: the classifier was trained on another task, so that nothing is right or wrong.
    counted: the row is among the `wanted`, "correct" or "all", and enters summaries.

    The index is each row's position in `scores`.
    """
    rows = scores.drop(columns=["attribution", "signed_attribution"], errors="ignore")
    rows = rows.reset_index(drop=True)
    rows["group"] = group_numbers(rows["sentence_idx"])
    rows["other_task"] = np.asarray(other_task)
    chosen = (rows["prediction"] == rows["target"]) | (wanted == "all")
    rows["counted"] = chosen & has_mask(rows) & ~rows["other_task"]
    return rows.sort_values([*KEYS, "seed", "group", *ROW])


def with_references(run: Run, rows: pd.DataFrame) -> pd.DataFrame:
    """Marked rows with the references of RELATIVE. One that has not learnt its task is none."""
    zero_shot = (rows["regime"] == run.zero_shot_regime) & rows["admitted"]
    pattern = rows["method"] == CEILING
    ma = MASS_ACCURACY.name
    return rows.assign(
        ma_zero_shot=counterparts(rows, zero_shot, ["dataset", "model", "seed", "method"], [ma])[
            ma
        ],
        ma_pattern=counterparts(rows, pattern, CELL, [ma])[ma],
    )


def counterparts(
    rows: pd.DataFrame, among: pd.Series, shared: list[str], names: list[str]
) -> pd.DataFrame:
    """These scores of each row's counterpart `among` the rows, or NaN unless both count."""
    keys = [*shared, *ROW]
    reference = rows.loc[among & rows["counted"], [*keys, *names]]
    found = rows[keys].merge(reference, on=keys, how="left", validate="many_to_one")[names]
    return found.set_axis(rows.index).where(rows["counted"], axis=0)


def masked_share(masks: pd.DataFrame, rows: pd.DataFrame) -> np.ndarray:
    """The masked share of each row's words, which is a random attribution's expected MA."""
    keys = ["dataset", *ROW]
    shares = masks[keys].assign(share=masks["mask"].map(np.mean))
    return rows[keys].merge(shares, on=keys, how="left")["share"].to_numpy(float)


def group_numbers(sentence_idx: pd.Series) -> pd.Series:
    """The rank of each row's sentence as text, so that resampling ignores ids' type and order."""
    sentences = {idx: sentence_of(idx) for idx in sentence_idx.drop_duplicates().tolist()}
    ranks = {name: rank for rank, name in enumerate(sorted({*sentences.values()}))}
    return sentence_idx.map({idx: ranks[name] for idx, name in sentences.items()})


def estimate(rows: pd.DataFrame, column: str, by: str | Sequence[str]) -> pd.DataFrame:
    """Return a column's means with the intervals and tests of the reports, for your own analysis.

    Args:
        rows: Lines of `results.scores`, or pairs of them, with `sentence_idx` and `seed`.
        column: The values, such as a paired difference. NaN is left out.
        by: The columns for whose values to give n, groups, mean, low, high, and p against 0.
    """
    grouped = rows.assign(group=group_numbers(rows["sentence_idx"]))
    return estimates(grouped, [by] if isinstance(by, str) else list(by), rows[column], inf)


def estimates(
    rows: pd.DataFrame, keys: list[str], values: pd.Series, widest: float | None = None
) -> pd.DataFrame:
    """For each value of `keys`: n, groups, and the mean of `values` with low and high.

    With `widest`, the values are differences that cannot exceed it, and get a `p` too.
    """
    known = values.notna().to_numpy()
    own = rows.loc[known, [*keys, "group", "seed"]]
    return next(estimates_of_each(own, keys, [values[known]], [widest]))


def estimates_of_each(
    rows: pd.DataFrame,
    keys: list[str],
    columns: Iterable[pd.Series],
    widest: Sequence[float | None] = (),
) -> Iterator[pd.DataFrame]:
    """`estimates` for several columns, since finding each cell's rows is the slow part."""
    for (labels, samples), limit in zip(
        _samples(rows, keys, columns), widest or repeat(None), strict=False
    ):
        names = ["n", "groups", "mean", "low", "high", *([] if limit is None else ["p"])]
        found = [
            (s.n, s.groups, s.mean, *s.interval())
            if limit is None
            else (s.n, s.groups, *s.estimate.difference().within(limit))
            for s in samples
        ]
        yield _frame(found, labels, names).astype({"n": int, "groups": int})


def _samples(
    rows: pd.DataFrame, keys: list[str], columns: Iterable[pd.Series]
) -> Iterator[tuple[pd.Index, list[Sample]]]:
    """For each column: the values of `keys`, and a sample for each."""
    groups, seeds, cells = rows["group"].to_numpy(), rows["seed"].to_numpy(), rows.groupby(keys)
    sizes = cells.size()
    by_cell = np.argsort(cells.ngroup().to_numpy(), kind="stable")
    members = np.split(by_cell, sizes.cumsum().to_numpy())[:-1]
    for numbers in (column.to_numpy(float) for column in columns):
        yield sizes.index, [Sample.of(numbers[own], groups[own], seeds[own]) for own in members]


def _frame(lines: Sequence[Sequence[float]], labels: pd.Index, names: list[str]) -> pd.DataFrame:
    return pd.DataFrame(np.reshape(lines, (-1, len(names))), labels, names)


def differences(
    rows: pd.DataFrame, keys: list[str], values: pd.Series, widest: float = 1
) -> pd.DataFrame:
    """The estimates of paired differences, Holm-corrected over the tests on one classifier."""
    names = {"mean": "difference", "low": "difference_low", "high": "difference_high"}
    table = estimates(rows, keys, values, widest).drop(columns="groups").reset_index()
    corrected = table.groupby(CLASSIFIER)["p"].transform(holm)
    return table.rename(columns=names | {"n": "n_paired"}).assign(p_holm=corrected)


def summarise_scores(rows: pd.DataFrame, metrics: Sequence[Metric]) -> pd.DataFrame:
    """The counts of marked rows, and each metric's mean with its interval, and its median."""
    summary, own = _counts(rows), rows[rows["counted"]]
    counted = own.groupby(KEYS)
    summary["groups"] = counted["sentence_idx"].nunique().reindex(summary.index, fill_value=0)
    tables = estimates_of_each(own, KEYS, (own[metric.name] for metric in metrics))
    for metric, table in zip(metrics, tables, strict=True):
        summary = summary.join(table[["mean", "low", "high"]].set_axis(metric.estimate, axis=1))
        summary[metric.median] = counted[metric.name].median()
    if "integration_error" in rows:
        summary = summary.join(counted["integration_error"].mean())
    return summary


def summarise(run: Run, rows: pd.DataFrame, accuracy: pd.DataFrame) -> pd.DataFrame:
    """The table of `summary.csv`, from marked rows with their references."""
    summary = summarise_scores(rows, run.metrics_in(rows))
    for name, reference in RELATIVE.items():
        summary = summary.join(_relative(rows, reference, name))
        summary[f"{name}_n"] = summary[f"{name}_n"].fillna(0).astype(int)
    summary = summary.join(_rma_tests(rows[rows["regime"] != run.zero_shot_regime]))
    recall = accuracy.drop(columns=["n", "seeds", "admitted"])
    summary = summary.reset_index().merge(recall, how="left")

    weak = accuracy[(accuracy["regime"] == run.zero_shot_regime) & ~accuracy["admitted"]]
    pairs = pd.MultiIndex.from_frame(summary[["dataset", "model"]])
    summary["rma_unreliable"] = pairs.isin(list(zip(weak["dataset"], weak["model"], strict=True)))
    summary["rows"] = run.rows
    summary = summary.join(rows.groupby(CLASSIFIER)["admitted"].first(), on=CLASSIFIER)
    ma = MASS_ACCURACY
    first = [*KEYS, "n", "accuracy", ma.mean, ma.median, ma.low, ma.high, *RELATIVE]
    return run.in_order(summary[[*first, *summary.columns.drop(first)]])


def accuracy_table(run: Run, predictions: pd.DataFrame) -> pd.DataFrame:
    """Accuracy and each target's recall on the whole test split, pooled over seeds."""
    own = predictions[~run.on_other_task(predictions)]
    own = own.assign(right=own["prediction"] == own["target"])
    table = own.groupby(CLASSIFIER).agg(
        n=("right", "size"), seeds=("seed", "nunique"), accuracy=("right", "mean")
    )
    recall = own.groupby([*CLASSIFIER, "target"])["right"].mean().unstack().reindex(table.index)
    cells = pd.DataFrame(cell.model_dump() for cell in run.cells)
    if cells["original_accuracy"].notna().any():
        table = table.join(cells.groupby(CLASSIFIER)["original_accuracy"].mean().astype(float))
    return run.in_order(table.join(recall.add_prefix("recall_")).reset_index())


def budget_curves(run: Run, summary: pd.DataFrame, costs: pd.DataFrame) -> pd.DataFrame:
    """The score and cost of each swept method at each of its budgets, the usual one included."""
    swept = {name: run.methods[name].family for name in run.sweep_methods}
    usual = [name for name, each in run.methods.items() if name in swept.values() and each.budget]
    family = swept | {name: name for name in usual}
    points = summary[summary["method"].isin(list(family)) & (summary["n"] > 0)]
    scores = dict.fromkeys([*MASS_ACCURACY.estimate, *run.rank_by.estimate])
    points = points.filter([*KEYS, "n", "n_underdetermined", *scores])
    points = points.merge(costs[[*KEYS, "passes", "seconds"]], on=KEYS)
    points.insert(len(KEYS), "budget", [run.methods[name].budget for name in points["method"]])
    points["method"] = [family[name] for name in points["method"]]
    return run.in_order(points.drop_duplicates([*KEYS, "budget"]).sort_values("budget"))


def _counts(rows: pd.DataFrame) -> pd.DataFrame:
    scored = has_mask(rows)
    # NaN for a method that does not report it, as 0 would be a claim.
    underdetermined = rows["underdetermined"].astype(float) if "underdetermined" in rows else np.nan
    flags = rows[KEYS].assign(
        n=rows["counted"],
        n_explained=True,
        n_empty_mask=~scored,
        n_misclassified=scored & ~rows["other_task"] & (rows["prediction"] != rows["target"]),
        n_all_zero=rows["counted"] & rows["all_zero"],
        n_underdetermined=rows["counted"] * underdetermined,
    )
    counts = flags.groupby(KEYS).sum(min_count=1)
    return counts.assign(seeds=rows.groupby(KEYS)["seed"].nunique())


def _relative(rows: pd.DataFrame, reference: str, name: str) -> pd.DataFrame:
    """mean(MA) / mean(reference MA) and the median of ln(MA / reference MA), on shared rows."""
    ma = MASS_ACCURACY.name
    shared = rows.loc[rows[reference].notna(), [*KEYS, ma, reference]]
    cells = shared.assign(log_ratio=log_ratio(shared[ma], shared[reference])).groupby(KEYS)
    bottom = cells[reference].mean()
    return pd.DataFrame(
        {
            name: cells[ma].mean() / bottom.where(bottom > 0),
            f"{name}_n": cells.size(),
            f"{name}_log_median": cells["log_ratio"].median(),
        }
    )


def _rma_tests(rows: pd.DataFrame) -> pd.DataFrame:
    """RMA's interval, and its test against 1, which is the paired test of the two means."""
    ma, reference = MASS_ACCURACY.name, RELATIVE["rma"]
    shared = rows.loc[rows[reference].notna(), [*KEYS, "group", "seed", ma, reference]]
    (labels, tops), (_, bottoms) = _samples(shared, KEYS, [shared[ma], shared[reference]])
    found = [
        top.ratio_to(bottom)[1:] if bottom.mean > 0 else (np.nan,) * 3
        for top, bottom in zip(tops, bottoms, strict=True)
    ]
    table = _frame(found, labels, ["rma_low", "rma_high", "rma_p"])
    return table.assign(rma_p_holm=table.groupby(CLASSIFIER)["rma_p"].transform(holm))


def log_ratio(ma: pd.Series, reference: pd.Series) -> pd.Series:
    """ln(MA / reference). It is infinite where only one is zero, and 0 where both are."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return (np.log(ma) - np.log(reference)).mask(ma == reference, 0.0)


Refusals = Mapping[tuple[str, ...], str]
"""For each classifier that is not admitted, why, as in "has diverged"."""

_FEWEST_GROUPS = 2


def refusals(run: Run, predictions: pd.DataFrame, rows: pd.DataFrame) -> Refusals:
    """Judge each classifier of the dataset's own task, given the marked `rows`.

    The mask is the right explanation only of a classifier that uses it, so only one that has learnt
    its task is admitted to rankings and findings. One seed that fails keeps it out, since every
    table pools the seeds.
    """
    groups = rows[rows["counted"]].groupby(CLASSIFIER)["group"].nunique()
    own_task = run.in_order(predictions[~run.on_other_task(predictions)])
    found = {}
    for classifier, own in own_task.groupby(CLASSIFIER, sort=False):
        dataset = run.datasets[classifier[0]]
        faults = {seed: _fault(dataset, tested) for seed, tested in own.groupby("seed")}
        if fault := next(filter(None, faults.values()), None):
            seeds = [str(seed) for seed in faults if faults[seed] == fault]
            which = f" with {'seeds' if len(seeds) > 1 else 'seed'} {listed(seeds)}"
            found[classifier] = fault + which if len(seeds) < len(faults) else fault
        elif groups.get(classifier, 0) < _FEWEST_GROUPS:
            found[classifier] = f"has rows to score in fewer than {_FEWEST_GROUPS} groups"
    return found


def is_admitted(frame: pd.DataFrame, refused: Refusals) -> pd.Series:
    """Which rows belong to none of the `refused` classifiers."""
    admitted = pd.Series(True, index=frame.index)
    if refused:
        admitted[pd.MultiIndex.from_frame(frame[CLASSIFIER]).isin(list(refused))] = False
    return admitted


def refused_in(frame: pd.DataFrame, refused: Refusals) -> Refusals:
    """Those of the `refused` classifiers that have rows in `frame`."""
    if not refused or not set(CLASSIFIER) <= set(frame):
        return {}
    present = set(frame[CLASSIFIER].drop_duplicates().itertuples(index=False, name=None))
    return {classifier: why for classifier, why in refused.items() if classifier in present}


def _fault(dataset: DatasetRecord, predictions: pd.DataFrame) -> str | None:
    right = predictions["prediction"] == predictions["target"]
    chance = dataset.guessing
    if not np.isfinite(np.concatenate(predictions["probabilities"].tolist()).astype(float)).all():
        return "has diverged"
    worst = right.groupby(predictions["target"]).mean().min()
    if dataset.chance is None and worst <= chance + 1e-12:
        return "recalls a class no better than chance"
    # Guessing beats chance in both of two classes up to a quarter of the time.
    if not right.all() and bdtrc(right.sum() - 1, len(right), chance) >= SIGNIFICANT:
        return "is not shown to be more accurate than chance"
    if right.mean() < dataset.required_accuracy:
        return f"is under the task's {dataset.required_accuracy:.0%} accuracy"
    return None
