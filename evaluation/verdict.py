"""Set a stored run beside the paper, and test its five findings, as Markdown tables.

python evaluation/verdict.py evaluation/results/cpu [METRIC]

The metric is `ma`, as in the paper, or another such as `rank_score`.
"""

import sys
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import pandas as pd

from gecobench import Results, load_results
from gecobench.scoring.metrics import METRICS
from gecobench.scoring.statistics import Sample

PUBLISHED = tomllib.loads(Path(__file__).with_name("published.toml").read_text())
TRAINED = ["c", "ce", "cef", "cefaf", "ola"]
IG = "integrated-gradients"
LEADERS = [IG, "lime", "gradient-shap"]
OTHERS = ["saliency", "input-x-gradient", "guided-backprop", "deeplift", "kernel-shap"]
EIGHT = "mean of eight"
ROW = ["model", "regime", "seed", "sentence_idx", "target", "prediction"]

Cell = tuple[str, str, str, str]
"""A table's title, a line, a column and the text there."""


def main(folder: str, metric: str = "ma") -> None:
    results = load_results(folder)
    print(results.verdict(metric), end="\n\n")
    for title, table in tables(results, metric).items():
        print(f"{title}\n\n{table}\n")


def tables(results: Results, metric: str = "ma") -> dict[str, str]:
    brief = in_brief(results, metric)
    found: dict[str, dict[str, dict[str, str]]] = defaultdict(dict)
    cells = [*of_regimes(brief, metric), *of_methods(results, metric), *of_datasets(brief, metric)]
    for title, line, column, text in [*cells, *beside_the_paper(results)]:
        found[title].setdefault(line, {})[column] = text
    return {title: markdown(found[title]) for title in sorted(found)}


def in_brief(results: Results, metric: str) -> Results:
    """With three methods: IG, the mean of the paper's eight that read the model, and random."""
    eight = results.scores[results.scores["method"].isin(LEADERS + OTHERS)]
    mean = eight.groupby(["dataset", *ROW], as_index=False)[list({"ma", metric, "all_zero"})].mean()
    two = results.scores.query("method in [@IG, 'random']")[[*mean, "method"]]
    methods = {name: {"title": name, "family": name} for name in (IG, EIGHT, "random")}
    run = results.run | {"methods": methods}
    return replace(results, run=run, scores=pd.concat([two, mean.assign(method=EIGHT)]))


def of_regimes(brief: Results, metric: str) -> Iterator[Cell]:
    contrasts = cache(brief.contrasts)
    for c in contrasts("c").query("metric == @metric and method != 'random'").itertuples():
        if c.regime.removesuffix("-matched") in ("ce", "cef"):
            gain = written(c.difference, c.low, c.high) if c.admitted else "not admitted"
            yield "Finding 1", f"{c.dataset}: {c.regime} − c", c.method, gain
    rivals = brief.marked.query("counted and admitted and method != 'random'")
    rivals = rivals[rivals["regime"].isin(TRAINED[:-1])]
    for (dataset, method), own in rivals.groupby(["dataset", "method"]):
        leads = contrasts(rival := own.groupby("regime")[metric].mean().idxmax())
        for c in leads.query("regime == 'ola' and metric == @metric and admitted").itertuples():
            if (c.dataset, c.method) == (dataset, method):
                lead = written(c.difference, c.low, c.high)
                yield "Finding 3", dataset, method, f"{lead} over {rival}"


def of_methods(results: Results, metric: str) -> Iterator[Cell]:
    board, mean = cache(results.leaderboard), METRICS[metric].mean
    sides = {
        "Finding 2": (LEADERS, [*OTHERS, "random"]),
        "Finding 5": (["pattern"], LEADERS + OTHERS),
    }
    summary = results.summary.query("regime in @TRAINED and admitted").set_index("method")
    for title, (methods, rivals) in sides.items():
        for (dataset, regime), own in summary.groupby(["dataset", "regime"], sort=False):
            line, rival = f"{dataset}: {regime}", own.loc[rivals, mean].idxmax()
            yield title, line, "best other", rival
            for c in board(rival, METRICS[metric]).itertuples():
                if (c.dataset, c.regime) == (dataset, regime) and c.method in methods:
                    lead = written(c.difference, c.difference_low, c.difference_high)
                    yield title, line, c.method, lead


def of_datasets(brief: Results, metric: str) -> Iterator[Cell]:
    """`all` minus `subj`, which have the same sentences."""
    rows = brief.marked.query("counted and admitted and regime in @TRAINED")
    rows[["classes", "scope"]] = rows["dataset"].str.split("_gender_", expand=True)
    wide = rows.pivot(index=["classes", "method", *ROW], columns="scope", values=metric)
    pairs = wide.reindex(columns=["all", "subj"]).dropna().reset_index()
    for (classes, regime, method), own in pairs.groupby(["classes", "regime", "method"]):
        loss = Sample.of(own["all"] - own["subj"], own["sentence_idx"], own["seed"])
        yield "Finding 4", f"{classes}: {regime}", method, written(loss.mean, *loss.interval())


def beside_the_paper(results: Results) -> Iterator[Cell]:
    for row in results.summary.itertuples():
        theirs = published(row.dataset, "accuracy", row.regime, "{:.1%}")
        yield "Accuracy", row.dataset, row.regime, f"{row.accuracy:.1%}{theirs}"
        theirs = published(row.dataset, row.method, row.regime, "{:.2f}")
        yield f"Median MA, {row.dataset}", row.method, row.regime, f"{row.ma_median:.2f}{theirs}"
    rows = results.scores.query("prediction == target and method == @IG and ma.notna()")
    for (data, regime), own in rows.merge(results.masks).groupby(["dataset", "regime"], sort=False):
        share, means = (own["attribution"] * own["mask"]).map(max), own.groupby("seed")["ma"].mean()
        yield "IG's largest share on one masked word", data, regime, f"{share.mean():.2f}"
        if len(means) > 1:
            yield "IG's mean MA over seeds", data, regime, f"{means.min():.2f} to {means.max():.2f}"


def published(dataset: str, name: str, regime: str, form: str) -> str:
    values = dict(zip(PUBLISHED["regimes"], PUBLISHED.get(dataset, {}).get(name, []), strict=False))
    return f" ({form.format(values[regime])})" if regime in values else ""


def written(mean: float, low: float, high: float) -> str:
    return f"{mean:+z.2f} [{low:+z.2f}, {high:+z.2f}]"


def markdown(lines: dict[str, dict[str, str]]) -> str:
    table = pd.DataFrame.from_dict(lines, orient="index").fillna("")
    rows = [["", *table], ["---"] * (1 + table.shape[1]), *table.itertuples()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
