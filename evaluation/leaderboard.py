"""Print the figures of docs/results/leaderboard.md, and draw the README's.

python evaluation/leaderboard.py                  the tables, from what the package ships
python evaluation/leaderboard.py --rules          what the classifiers read, in minutes
python evaluation/leaderboard.py --pretenders     word lists and copies of a rival, in minutes
"""

import argparse
import re
from collections.abc import Iterator
from functools import cache
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import gecobench

HERE = Path(__file__).parent
FIGURES = HERE.parent / "figures"
PLANTED = ["planted_word_a", "planted_word_b", "planted_order", "planted_context"]
PRONOUNS = {"she", "he", "they", "her", "his", "him", "their", "them"}
CLASSIFIER = ["dataset", "model", "seed"]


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


def rules(results: gecobench.Results) -> Iterator[dict[str, object]]:
    """The share of test predictions that change with the masked words, and with all the decoys."""
    for (dataset, model, seed), own in results.predictions.groupby(CLASSIFIER):
        if dataset not in PLANTED:
            continue
        classifier = results.classifier(dataset=dataset, model=model, seed=seed)
        predicted = own[["sentence_idx", "target", "prediction"]].astype({"sentence_idx": str})
        rows = classifier.rows().astype({"sentence_idx": str}).merge(predicted)
        (drawn,) = gecobench.load_datasets("suite", dataset, redraw=1000 * seed)
        pairs = re.findall(r"'(\w+)' or '(\w+)'", drawn.provenance)
        other = {word: pair[1 - side] for pair in pairs for side, word in enumerate(pair)}
        sample = rows.head(100)
        redecoyed = [
            [other[word] if is_decoy else word for word, is_decoy in zip(*row, strict=True)]
            for row in zip(sample["words"], sample["decoys"], strict=True)
        ]
        yield {"dataset": dataset, "model": model, "seed": seed} | {
            "masked words": (own.groupby("sentence_idx")["prediction"].nunique() == 2).mean(),
            "decoys": np.mean(classifier.predict(redecoyed).argmax(1) != sample["prediction"]),
        }


def gradient_norm(model, batch, output="logit"):
    embeddings = model.embed(batch.input_ids).requires_grad_()
    logits = model.fast_forward(embeddings, batch.attention_mask)
    explained = logits.gather(1, batch.targets[:, None])
    if output == "log-odds":
        others = logits.scatter(1, batch.targets[:, None], -torch.inf)
        explained = explained - others.logsumexp(dim=1, keepdim=True)
    return torch.autograd.grad(explained.sum(), embeddings)[0].norm(dim=-1), logits


def of_logit(model, batch):
    return gradient_norm(model, batch)[0]


def of_log_odds(model, batch):
    return gradient_norm(model, batch, "log-odds")[0]


def hidden_word_list(model, batch):
    """A gradient, with a bonus for pronouns and planted words whenever the model is sure."""
    scores, logits = gradient_norm(model, batch)
    listed = [[word.lower() in word_list() for word in words] for words in batch.words]
    bonus = batch.spread([np.array(own, float) for own in listed])
    is_sure = logits.softmax(dim=1).amax(dim=1, keepdim=True) > 0.8
    return scores / scores.amax(dim=1, keepdim=True) + (bonus > 0) * is_sure


@cache
def word_list() -> set[str]:
    drawn = [gecobench.load_datasets("suite", PLANTED, redraw=1000 * seed) for seed in range(3)]
    stated = " ".join(dataset.provenance for own in drawn for dataset in own)
    return PRONOUNS | {*re.findall(r"'(\w+)'", stated)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--preset", default="suite-base")
    parser.add_argument("--rules", action="store_true")
    parser.add_argument("--pretenders", action="store_true")
    options = parser.parse_args()
    if options.pretenders:
        methods = ["gradient-l2", of_logit, of_log_odds, hidden_word_list]
        ranking = gecobench.run(preset=options.preset, methods=methods).ranking()
        print(ranking[["rank", "method", "score", "control", "note"]].to_string())
        return
    results = gecobench.run(preset=options.preset)
    if options.rules:
        print(pd.DataFrame(rules(results)).round(4).to_string())
        return
    (FIGURES / options.preset).mkdir(exist_ok=True)
    results.figure("suite", width="page").savefig(FIGURES / options.preset / "suite.png", dpi=200)
    tables = ("ranking", "suite", "decoys", "task-orders")
    planted = results.select(datasets=PLANTED).using(against="gradient-l2").table("ranking")
    print(*(results.table(name).to_markdown() for name in tables), planted.to_markdown(), sep="\n")
    print(
        results.verdict(),
        across_draws(results),
        orders(results).corr("kendall").round(2),
        sep="\n\n",
    )


if __name__ == "__main__":
    main()
