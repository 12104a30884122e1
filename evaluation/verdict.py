"""Set a stored run beside the paper, and test its five findings, as Markdown tables.

python evaluation/verdict.py evaluation/results/cpu [METRIC]

The metric is `ma`, as in the paper, or another such as `rank_score`.
"""

import sys
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import pandas as pd

from gecobench import Results, estimate, load_results

PUBLISHED = tomllib.loads(Path(__file__).with_name("published.toml").read_text())
TRAINED = ["c", "ce", "cef", "cefaf", "ola"]
IG = "integrated-gradients"
LEADERS = [IG, "lime", "gradient-shap"]
OTHERS = ["saliency", "input-x-gradient", "guided-backprop", "deeplift", "kernel-shap"]
EIGHT = "mean of eight"
ROW = ["model", "seed", "sentence_idx", "target"]

Cell = tuple[str, str, str, str]
"""A table's title, a line, a column and the text there."""


def main(folder: str, metric: str = "ma") -> None:
    results = load_results(folder)
    print(results.verdict(metric), end="\n\n")
    two_classes = [name for name in results.run["datasets"] if name.startswith("binary")]
    trained = results.using(rank_by=metric).select(datasets=two_classes, regimes=TRAINED)
    print(trained.table("ranking").to_markdown(), end="\n\n")
    for title, table in tables(results, metric).items():
        print(f"{title}\n\n{table}\n")


def tables(results: Results, metric: str = "ma") -> dict[str, str]:
    brief = in_brief(results, metric)
    found: dict[str, dict[str, dict[str, str]]] = defaultdict(dict)
    cells = [*of_regimes(results, brief), *of_methods(results, metric), *of_datasets(brief)]
    for title, line, column, text in [*cells, *beside_the_paper(results)]:
        found[title].setdefault(line, {})[column] = text
    return {title: markdown(found[title]) for title in sorted(found)}


def in_brief(results: Results, metric: str) -> pd.DataFrame:
    """Admitted classifiers' scored rows, for IG, the mean of the paper's eight, and random."""
    admitted = results.summary.query("admitted")[["dataset", "regime"]].drop_duplicates()
    rows = results.scores.query("prediction == target").dropna(subset=metric).merge(admitted)
    eight = rows[rows["method"].isin(LEADERS + OTHERS)]
    mean = eight.groupby(["dataset", "regime", *ROW], as_index=False)[metric].mean()
    two = rows.query("method in [@IG, 'random']")[[*mean, "method"]]
    return pd.concat([two, mean.assign(method=EIGHT)]).rename(columns={metric: "score"})


def difference(first: pd.DataFrame, second: pd.DataFrame) -> str:
    """The mean difference in score on the rows that both have, with its interval."""
    pairs = first.merge(second, on=["method", *ROW])
    pairs["difference"] = pairs["score_x"] - pairs["score_y"]
    (found,) = estimate(pairs, "difference", by="method").itertuples()
    return written(found.mean, found.low, found.high)


def of_regimes(results: Results, brief: pd.DataFrame) -> Iterator[Cell]:
    gaining = [name for name in results.run["regimes"] if name.split("-")[0] in ("ce", "cef")]
    for (dataset, method), own in brief.query("method != 'random'").groupby(["dataset", "method"]):
        rows = dict(iter(own.groupby("regime")))
        for regime in gaining:
            is_admitted = regime in rows and "c" in rows
            gain = difference(rows[regime], rows["c"]) if is_admitted else "not admitted"
            yield "Finding 1", f"{dataset}: {regime} − c", method, gain
        if "ola" in rows:
            rival = own.query("regime in @TRAINED[:-1]").groupby("regime")["score"].mean().idxmax()
            lead = difference(rows["ola"], rows[rival])
            yield "Finding 3", dataset, method, f"{lead} over {rival}"


def of_methods(results: Results, metric: str) -> Iterator[Cell]:
    board, mean = cache(results.leaderboard), "ma_mean" if metric == "ma" else metric
    sides = {
        "Finding 2": (LEADERS, [*OTHERS, "random"]),
        "Finding 5": (["pattern"], LEADERS + OTHERS),
    }
    summary = results.summary.query("regime in @TRAINED and admitted").set_index("method")
    for title, (methods, rivals) in sides.items():
        for (dataset, regime), own in summary.groupby(["dataset", "regime"], sort=False):
            line, rival = f"{dataset}: {regime}", own.loc[rivals, mean].idxmax()
            yield title, line, "best other", rival
            for c in board(rival, metric).itertuples():
                if (c.dataset, c.regime) == (dataset, regime) and c.method in methods:
                    lead = written(c.difference, c.difference_low, c.difference_high)
                    yield title, line, c.method, lead


def of_datasets(brief: pd.DataFrame) -> Iterator[Cell]:
    """`all` minus `subj`, which have the same sentences."""
    rows = brief.query("regime in @TRAINED").copy()
    rows[["classes", "scope"]] = rows["dataset"].str.split("_gender_", expand=True)
    for (classes, regime, method), own in rows.groupby(["classes", "regime", "method"]):
        scopes = dict(iter(own.groupby("scope")))
        if len(scopes) == 2:
            loss = difference(scopes["all"], scopes["subj"])
            yield "Finding 4", f"{classes}: {regime}", method, loss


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
