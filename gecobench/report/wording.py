"""What labels, captions and footnotes say of a run, alike in the terminal, tables and figures."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from gecobench.results.record import CLASSIFIER, Run
from gecobench.results.results import Outcome
from gecobench.scoring.metrics import MASS_ACCURACY, METRICS, Metric
from gecobench.text import count, listed, several

NOTED = "*"
"""Follows the name of a method that has a note."""

NOT_ADMITTED = "†"
"""Follows the name of a classifier that is in no ranking or finding."""

CURVES_ROWS = "all explained rows that have a mask, whatever the prediction"
"""The words for the rows that a trajectory covers."""

_TWIN_TEST = (
    " The twin test is how often a classifier's own word outranks that of its twin, which has the"
    " same sentences: a method that ignores the classifier gets 0.5."
)

_PARTS = {
    "binary_gender_subj": "Gender, subject",
    "non_binary_gender_all": "Gender, all",
    "planted_word": "Word",
    "planted_order": "Order",
    "planted_context": "Context",
    "agreement": "Agreement",
    "lookup": "Lookup",
    "trusted_source": "Source",
}
"""The suite's columns."""

_CORPORA = {
    "GECO, by Wilming": "GECO",
    "gecobench's starter corpus": "the starter corpus",
    "BLiMP": "BLiMP",
    "gecobench's agreement task": "the agreement grammar",
    "gecobench's context tasks": "the context tasks",
}
"""By what a dataset's provenance says of it."""


def part_title(run: Run, part: str) -> str:
    """The heading of one of `Run.parts`."""
    titles = [run.title("dataset", name) for name, own in run.parts.items() if own == part]
    return _PARTS.get(part, part) if set(titles) <= set(run.datasets) else listed(titles)


def by_task_caption(run: Run, metric: str, *, has_twins: bool) -> str:
    versions = {dataset.suite for dataset in run.datasets.values()}
    is_suite = len(versions) == 1 and None not in versions
    suite = f", which are from version {versions.pop()} of the suite" if is_suite else ""
    return (
        f"Each method's mean {metric} on each task, on {counted_rows(run.rows)}. Overall is the"
        f" mean of the tasks{suite}.{_TWIN_TEST if has_twins else ''}"
    )


def basis(run: Run, rows: pd.DataFrame) -> str:
    """What numbers rest on, as in "BERT-base on GECO, 40 test sentences in each of 2 datasets."

    `rows` are `results.scores` for what was explained, `results.predictions` for the whole test
    split, or a part of either. A sentence counts once, however many methods and regimes have it.
    """
    if rows.empty:
        return "No test sentences."
    present = {*rows["model"].unique()}
    models = listed(run.title("model", name) for name in run.models if name in present)
    sizes = rows.drop_duplicates(["dataset", "sentence_idx", "target"])["dataset"].value_counts()
    datasets = [name for name in run.datasets if name in sizes]
    corpora = listed(dict.fromkeys(_corpus(run, name) for name in datasets))
    sample = _from_to(sizes, "test sentence")
    if len(datasets) > 1:
        sample += f" in each of {len(datasets)} datasets"
    elif corpora != (only := run.title("dataset", datasets[0])):
        corpora += f" ({only})"
    trained = rows[rows["dataset"].isin(list(run.training_runs))]
    seeds = (trained if len(trained) else rows).groupby("dataset")["seed"].nunique()
    return f"{models} on {corpora}, {sample}, {_from_to(seeds, 'seed')}."


def _from_to(counts: pd.Series, noun: str) -> str:
    most = several(counts.max(), noun)
    return f"{counts.min():,} to {most}" if counts.min() < counts.max() else most


def _corpus(run: Run, dataset: str) -> str:
    known = (name for mark, name in _CORPORA.items() if mark in run.datasets[dataset].provenance)
    return next(known, run.title("dataset", dataset))


def is_papers_task(run: Run) -> bool:
    """Whether all the data is GECO or the starter corpus, which stands in for it."""
    return not run.has_several_tasks and all(
        _corpus(run, name) in ("GECO", "the starter corpus") for name in run.datasets
    )


def by_regime_name(metric: Metric) -> str:
    """Return the name of the figure and the table of a metric, by method and regime."""
    if metric == MASS_ACCURACY:
        return "mass-accuracy"
    return f"{re.sub(r'[^a-zA-Z0-9]+', '-', metric.name)}-by-regime"


def by_regime_spellings(run: Run, names: Iterable[str]) -> dict[str, list[str]]:
    """Return `names` of figures or tables. One of a metric by regime also goes by the metric's."""
    metrics = {by_regime_name(own): [own.name, own.title] for own in run.known_metrics.values()}
    return {name: metrics.get(name, []) for name in names}


def metric_title(metric: Metric) -> str:
    """Return a metric's name as the start of a heading. A user's keeps its letter case."""
    return metric.title[0].upper() + metric.title[1:] if metric.name in METRICS else metric.title


def contrast_label(run: Run, regime: str, between: str, against: str) -> str:
    """Such as "CE − C", or, to follow another model's name, "CE, minus BERT-tiny"."""
    own, other = run.title("regime", regime), run.title(between, against)
    return f"{own} − {other}" if between == "regime" else f"{own}, minus {other}"


def rank_spans(data: pd.DataFrame) -> list[str]:
    """Return each line's rank, as in "2" or "1-3"."""
    ends = data[["rank_best", "rank_worst"]].astype(float).itertuples(index=False)
    return ["-".join(dict.fromkeys(map(count, both))) for both in ends]


def method_label(run: Run, method: str) -> str:
    return run.title("method", method) + note_mark(run, method)


def note_mark(run: Run, method: str) -> str:
    return NOTED if method in run.methods and run.methods[method].note else ""


def method_notes(run: Run, methods: Iterable[str]) -> list[str]:
    """The footnotes to those of `methods` that have one. A sweep goes by its method's name."""
    shown = set(methods)
    titles_of: dict[str, dict[str, None]] = defaultdict(dict)
    for name, method in run.methods.items():
        if name in shown and method.note:
            title = run.title("method", method.family if method.sweep else name)
            titles_of[method.note][title] = None
    return [f"{NOTED} {listed(titles)}: {note}" for note, titles in titles_of.items()]


def unranked_notes(run: Run, obstacles: Mapping[str, Sequence[str]]) -> list[str]:
    """The footnotes to methods that have no rank, one for each reason."""
    titles = defaultdict(list)
    for name, own in obstacles.items():
        titles[listed(own)].append(run.title("method", name))
    return [
        f"Not ranked, as {'it' if len(same) == 1 else 'each'} {reason}: {listed(same)}."
        for reason, same in titles.items()
    ]


def admission_notes(run: Run, refused: Mapping[tuple[str, ...], str]) -> list[str]:
    """The footnotes to classifiers that are not admitted, one for each reason."""
    places = defaultdict(list)
    for classifier, reason in refused.items():
        places[reason].append(run.place(*classifier))
    return [
        f"{NOT_ADMITTED} In no ranking or finding, as it {reason}: {'; '.join(same)}."
        for reason, same in places.items()
    ]


def seed_notes(run: Run, summary: pd.DataFrame) -> list[str]:
    """The footnotes to methods that have fewer seeds than others on the same classifiers."""
    summary = summary.assign(most=summary.groupby(CLASSIFIER)["seeds"].transform("max"))
    lacking = summary[summary["seeds"] < summary["most"]]
    titles = defaultdict(list)
    for (method, seeds, most), own in lacking.groupby(["method", "seeds", "most"], sort=False):
        where = run.place(*own[CLASSIFIER].iloc[0]) if len(own) == 1 else f"{len(own)} classifiers"
        titles[f"{seeds} of {most} seeds on {where}"].append(run.title("method", str(method)))
    return [
        f"{listed(same)} {'covers' if len(same) == 1 else 'cover'} {covered}; only a paired"
        " difference compares like with like."
        for covered, same in titles.items()
    ]


def reference_notes(results: Outcome) -> list[str]:
    """Say where Relative Mass Accuracy is left empty, and why."""
    run, places = results.description, defaultdict(list)
    shown = set(zip(results.accuracy["dataset"], results.accuracy["model"], strict=True))
    for (dataset, model, regime), reason in results.whole.not_admitted.items():
        if regime == run.zero_shot_regime and (dataset, model) in shown and len(run.regimes) > 1:
            places[reason].append(run.place(dataset, model))
    return [
        f"There is no Relative Mass Accuracy on {'; '.join(same)}, as its reference, the zero-shot"
        f" model, {reason}."
        for reason, same in places.items()
    ]


def class_names(run: Run, table: pd.DataFrame, column: str = "target") -> list[str]:
    rows = table[["dataset", column]].itertuples(index=False)
    return [run.datasets[dataset].classes[target] for dataset, target in rows]


def variant_pairs(run: Run, table: pd.DataFrame) -> list[str]:
    firsts, seconds = (class_names(run, table, side) for side in ("first", "second"))
    return [f"{first} - {second}" for first, second in zip(firsts, seconds, strict=True)]


def counted_rows(rows: str) -> str:
    """Return the words for the rows that the scores cover."""
    return "all rows" if rows == "all" else "correctly classified rows"
