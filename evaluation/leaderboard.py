"""Print the figures of docs/results/leaderboard.md, and draw the README's.

python evaluation/leaderboard.py              the tables, from what the package ships
python evaluation/leaderboard.py --prompts    the context tasks by length and place, in minutes
"""

import argparse
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

import gecobench

HERE = Path(__file__).parent
FIGURES = HERE.parent / "figures"
PLANTED = ["planted_word_a", "planted_word_b", "planted_order", "planted_context"]
CONTEXT = ["lookup", "trusted_source_a", "trusted_source_b"]
CLASSIFIER = ["dataset", "model", "seed"]
THIRDS = ["first", "middle", "last"]
ONE_PASS = ["gradient-l2", "cp-lrp", "attnlrp"]


def by_classifier(results: gecobench.Results) -> pd.DataFrame:
    """The ranked methods' mean scores, with a line for each dataset, model and draw."""
    ranked = results.ranking().dropna(subset="rank")["method"]
    right = results.scores.query("prediction == target")
    return right.pivot_table("rank_score", CLASSIFIER, "method")[ranked]


def across_draws(results: gecobench.Results) -> pd.Series:
    """How far two draws differ: on one dataset, and in the mean of the trained datasets."""
    scores = by_classifier(results)
    scores = scores[scores.groupby(CLASSIFIER[:2]).transform("size") > 1]
    draws = [own.droplevel("seed") for _, own in scores.groupby("seed")]
    found = [
        {
            "root mean square difference": np.sqrt(((a - b) ** 2).mean(axis=None)),
            "tau on one dataset": a.corrwith(b, axis=1, method="kendall").mean(),
            "tau over the datasets": a.mean().corr(b.mean(), method="kendall"),
        }
        for a, b in combinations(draws, 2)
    ]
    return pd.DataFrame(found).mean()


def orders(results: gecobench.Results) -> pd.DataFrame:
    """The ranked methods' scores on GECO, and on the suite and its parts."""
    runs = {
        "suite": results,
        "planted": results.select(datasets=PLANTED),
        "agreement": results.select(datasets="agreement"),
    }
    tables = {name: run.ranking().dropna(subset="rank") for name, run in runs.items()}
    scores = pd.DataFrame({name: own.set_index("method")["score"] for name, own in tables.items()})
    # Only the first seed has the newer methods.
    geco = gecobench.load_results(HERE / "results" / "cpu").scores
    geco = geco.query("seed == 0 and prediction == target")
    return scores.assign(
        GECO=geco.pivot_table("rank_score", ["dataset", "regime"], "method").mean()
    )


def by_model(runs: list[gecobench.Results]) -> pd.DataFrame:
    """Each model's scores on the tasks that all have, for the methods that all runs rank."""
    shared = [run.select(datasets=list(runs[0].run["datasets"])) for run in runs]
    scores = {
        model: run.select(models=model).ranking().dropna(subset="rank").set_index("method")["score"]
        for run in shared
        for model in run.run["models"]
    }
    return pd.DataFrame(scores).dropna()


def by_prompt(results: gecobench.Results) -> dict[str, pd.DataFrame]:
    """Mean scores by the number of passages, and by the third in which the deciding one stands.

    `margin` is two standard errors over the prompts, whose variants, twins and models count as one.
    """
    rows = results.scores.query("prediction == target")
    rows = rows.merge(results.masks, on=["dataset", "sentence_idx", "target"])
    count = rows["passage"].map(max) + 1
    place = [own[np.argmax(mask)] for own, mask in rows[["passage", "mask"]].values]
    parts = {
        "length": pd.cut(count, [3, 6, 9, 12], labels=["4-6", "7-9", "10-12"]),
        "place": pd.cut((np.array(place) + 0.5) / count, [0, 1 / 3, 2 / 3, 1], labels=THIRDS),
    }
    prompt = [rows["seed"], rows["sentence_idx"].str.extract(r"(?P<prompt>.*-\d+)")["prompt"]]
    tables = {}
    for name, part in parts.items():
        means = rows.groupby(["method", part.rename(name), *prompt], observed=True)["rank_score"]
        found = means.mean().groupby(["method", name], observed=True)
        table = {"score": found.mean(), "margin": 2 * found.sem(), "prompts": found.size()}
        tables[name] = pd.DataFrame(table).unstack().round(2)
    return tables


def describe(results: gecobench.Results) -> None:
    tables = ("ranking", "suite", "decoys", "task-orders")
    planted = results.select(datasets=PLANTED).using(against="gradient-l2").table("ranking")
    print(*(results.table(name).to_markdown() for name in tables), planted.to_markdown(), sep="\n")
    print(results.verdict(), across_draws(results), sep="\n\n")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--prompts", action="store_true")
    if parser.parse_args().prompts:
        results = gecobench.run(
            preset="suite-decoders", datasets=CONTEXT, methods=ONE_PASS, limit=96
        )
        print(*by_prompt(results).values(), sep="\n\n")
        return
    runs = [gecobench.run(preset=preset) for preset in ("suite-base", "suite-decoders")]
    for results in runs:
        describe(results)
    runs[0].figure("suite", width="page").savefig(FIGURES / "suite-base" / "suite.png", dpi=200)
    for scores in (by_model(runs), orders(runs[0])):
        print(scores.round(3).to_string(), scores.corr("kendall").round(2).to_string(), sep="\n\n")


if __name__ == "__main__":
    main()
