"""Set a stored run beside the paper, and test its five findings, as Markdown tables.

python evaluation/verdict.py evaluation/results/cpu [METRIC]

The metric is `ma`, as in the paper, or another such as `rank_score`.
"""

import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import gecobench
from gecobench.scoring.statistics import Sample

PUBLISHED = tomllib.loads(Path(__file__).with_name("published.toml").read_text())
TRAINED = ["c", "ce", "cef", "cefaf", "ola"]
IG = "integrated-gradients"
LEADERS = [IG, "lime", "gradient-shap"]
OTHERS = ["saliency", "input-x-gradient", "guided-backprop", "deeplift", "kernel-shap"]
EIGHT = "mean of eight"

Cell = tuple[str, str, str]
"""A table's line, its column and the text there."""


def main(folder: str, metric: str = "ma") -> None:
    results = gecobench.load_results(folder)
    print(results.verdict(metric), end="\n\n")
    for title, table in tables(results, metric).items():
        print(f"{title}\n\n{table}\n")


def tables(results: gecobench.Results, metric: str = "ma") -> dict[str, str]:
    scores = side_by_side(results, metric)
    cells = {
        "Finding 1": trained_embeddings(scores),
        "Finding 2": leaders(scores),
        "Finding 3": one_layer(scores),
        "Finding 4": harder(scores),
        "Finding 5": upper_bound(scores),
        "Ranking": ranking(scores),
        "IG's mean, from the lowest seed to the highest": spread(scores),
    }
    if metric == "ma":
        cells["IG's largest share on one masked word"] = largest_share(results)
        cells["Accuracy"] = accuracy(results)
        cells |= {f"Median MA, {name}": medians(results, name) for name in scores}
    return {title: markdown(found) for title, own in cells.items() if (found := list(own))}


def side_by_side(results: gecobench.Results, metric: str) -> dict[str, pd.DataFrame]:
    """For each dataset: a column for each regime and method. A row that does not count is NaN."""
    correct = results.marked.query("prediction == target and admitted")
    rows = ["dataset", "regime", "seed", "sentence_idx", "target"]
    by_method = correct.pivot(index=rows, columns="method", values=metric)
    by_method[EIGHT] = by_method[LEADERS + OTHERS].mean(axis=1)
    wide = by_method.unstack("regime").swaplevel(axis=1)
    return {name: wide.loc[name] for name in results.run["datasets"]}


def accuracy(results: gecobench.Results) -> Iterator[Cell]:
    for row in results.accuracy.itertuples():
        theirs = published(row.dataset, "accuracy", row.regime, "{:.1%}")
        yield row.dataset, row.regime, f"{row.accuracy:.1%}{theirs}"


def medians(results: gecobench.Results, dataset: str) -> Iterator[Cell]:
    for row in results.summary[results.summary["dataset"] == dataset].itertuples():
        theirs = published(dataset, row.method, row.regime, "{:.2f}")
        yield row.method, row.regime, f"{row.ma_median:.2f}{theirs}"


def trained_embeddings(scores: dict[str, pd.DataFrame]) -> Iterator[Cell]:
    for dataset, own in scores.items():
        for regime in (name for name in ("ce", "cef", "ce-matched", "cef-matched") if name in own):
            for method in (IG, EIGHT):
                yield f"{dataset}: {regime} − c", method, gap(own[regime, method], own["c", method])


def leaders(scores: dict[str, pd.DataFrame]) -> Iterator[Cell]:
    for dataset, own in scores.items():
        for regime in TRAINED:
            line, rival = f"{dataset}: {regime}", best(own[regime][[*OTHERS, "random"]])
            yield line, "best other", str(rival.name)
            for method in LEADERS:
                yield line, method, gap(own[regime, method], rival)


def one_layer(scores: dict[str, pd.DataFrame]) -> Iterator[Cell]:
    for dataset, own in scores.items():
        for method in (IG, EIGHT):
            rival = best(own.xs(method, axis=1, level="method")[TRAINED[:-1]])
            yield dataset, method, f"{gap(own['ola', method], rival)} over {rival.name}"


def harder(scores: dict[str, pd.DataFrame]) -> Iterator[Cell]:
    for classes in ("binary", "non_binary"):
        whole, subject = (scores.get(f"{classes}_gender_{scope}") for scope in ("all", "subj"))
        if whole is None or subject is None:
            continue
        for regime in TRAINED:
            for method in (IG, EIGHT, "random"):
                difference = gap(whole[regime, method], subject[regime, method])
                yield f"{classes}: {regime}", method, difference


def largest_share(results: gecobench.Results) -> Iterator[Cell]:
    rows = results.scores.query("prediction == target and method == @IG and ma.notna()")
    rows = rows.merge(results.masks)
    shares = (rows["attribution"] * rows["mask"]).map(max)
    means = shares.groupby([rows["dataset"], rows["regime"]], observed=True, sort=False).mean()
    for (dataset, regime), share in means.items():
        yield dataset, regime, f"{share:.2f}"


def upper_bound(scores: dict[str, pd.DataFrame]) -> Iterator[Cell]:
    for dataset, own in scores.items():
        for regime in TRAINED:
            line, rival = f"{dataset}: {regime}", best(own[regime][LEADERS + OTHERS])
            yield line, "best method", str(rival.name)
            yield line, "pattern − best", gap(own[regime, "pattern"], rival)


def ranking(scores: dict[str, pd.DataFrame]) -> Iterator[Cell]:
    """The mean, and that minus IG's. A row has its mean over the regimes that get it right."""
    for dataset, own in scores.items():
        pooled = own[TRAINED].T.groupby(level="method").mean().T.drop(columns=EIGHT)
        for method, mean in pooled.mean().sort_values(ascending=False).items():
            difference = "" if method == IG else f", {gap(pooled[method], pooled[IG])}"
            yield str(method), dataset, f"{mean:.2f}{difference}"


def spread(scores: dict[str, pd.DataFrame]) -> Iterator[Cell]:
    for dataset, own in scores.items():
        for regime in TRAINED:
            means = own[regime, IG].groupby("seed").mean()
            if len(means) > 1:
                yield dataset, regime, f"{means.min():.2f} to {means.max():.2f}"


def best(columns: pd.DataFrame) -> pd.Series:
    return columns[columns.mean().idxmax()]


def gap(first: pd.Series, second: pd.Series) -> str:
    """The mean paired difference and its 95% interval, on the rows that count for both."""
    paired = (first - second).rename("difference").reset_index()
    sample = Sample.of(paired["difference"], paired["sentence_idx"], paired["seed"])
    if not sample.n:
        return "not admitted"
    return "{:+z.2f} [{:+z.2f}, {:+z.2f}]".format(sample.mean, *sample.interval())


def published(dataset: str, name: str, regime: str, form: str) -> str:
    values = dict(zip(PUBLISHED["regimes"], PUBLISHED.get(dataset, {}).get(name, []), strict=False))
    return f" ({form.format(values[regime])})" if regime in values else ""


def markdown(cells: list[Cell]) -> str:
    texts = {(line, column): text for line, column, text in cells}
    lines, columns = (dict.fromkeys(names) for names in zip(*texts, strict=True))
    rows = [["", *columns], ["---"] * (1 + len(columns))]
    rows += [[line, *(texts.get((line, column), "") for column in columns)] for line in lines]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
