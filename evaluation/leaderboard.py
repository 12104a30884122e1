"""Print the tables of docs/suite.md, and draw the README's figure.

python evaluation/leaderboard.py
python evaluation/leaderboard.py --blimp blimp       first run BLiMP's rows again, in minutes
python evaluation/leaderboard.py --rules suite-base  only test what a preset's classifiers read
"""

import argparse
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import gecobench

HERE = Path(__file__).parent
BLIMP, TUNING = HERE / "leaderboard" / "blimp", HERE / "leaderboard" / "tuning"
FIGURE = HERE.parent / "figures" / "suite-base" / "suite.png"
PLANTED = ["planted_word_a", "planted_word_b", "planted_order", "planted_context"]


def tuning() -> pd.DataFrame:
    """Each method, output and baseline's validation rank score, with a column for each task."""
    trials = pd.concat(map(pd.read_csv, sorted(TUNING.glob("*.csv"))))
    trials["task"] = trials["dataset"].str.replace("_[ab]$", "", regex=True)
    return trials.pivot_table("rank_score", ["method", "output", "baseline"], "task")


def orders(suite: gecobench.Results) -> pd.DataFrame:
    """The ranked methods' scores on GECO, on BLiMP, and on the suite and its parts."""
    runs = {
        "GECO": gecobench.load_results(HERE / "results" / "cpu"),
        "BLiMP": gecobench.load_results(BLIMP),
        "suite": suite,
        "planted": suite.select(datasets=PLANTED),
        "agreement": suite.select(datasets="agreement"),
    }
    tables = {name: run.ranking().dropna(subset="rank") for name, run in runs.items()}
    return pd.DataFrame({name: own.set_index("method")["score"] for name, own in tables.items()})


def rules(results: gecobench.Results) -> pd.DataFrame:
    """The share of test predictions that change with the masked words, and with all the decoys."""
    found = {}
    for dataset in gecobench.load_datasets("suite", PLANTED):
        pairs = re.findall(r"'(\w+)' or '(\w+)'", dataset.provenance)
        other = {word: pair[1 - side] for pair in pairs for side, word in enumerate(pair)}
        classifier = results.classifier(dataset=dataset.name)
        usual, redecoyed = (
            classifier.predict(sentences).argmax(1)
            for sentences in (
                [row.words for row in dataset.test],
                [
                    [
                        w if masked else other.get(w, w)
                        for w, masked in zip(r.words, r.mask, strict=True)
                    ]
                    for r in dataset.test
                ],
            )
        )
        masked, decoys = np.mean(usual[::2] != usual[1::2]), np.mean(usual != redecoyed)
        found[dataset.name] = {"masked words": masked, "decoys": decoys}
    return pd.DataFrame(found).T


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--blimp", metavar="DATA")
    parser.add_argument("--rules", metavar="PRESET")
    options = parser.parse_args()
    if options.rules:
        print(rules(gecobench.run(preset=options.rules, methods="random")).round(4))
        return
    if options.blimp:
        with TemporaryDirectory() as scratch:
            gecobench.run(preset="suite-base", data=options.blimp, limit=120, out=scratch)
            gecobench.publish(scratch, BLIMP)

    suite = gecobench.run(preset="suite-base")
    FIGURE.parent.mkdir(exist_ok=True)
    suite.figure("suite", width="page").savefig(FIGURE, dpi=200)
    tables = (suite.table(name).to_markdown() for name in ("ranking", "suite", "task-orders"))
    planted = suite.select(datasets=PLANTED).using(against="gradient-l2").table("ranking")
    scores, trials = orders(suite), tuning()
    print(*tables, planted.to_markdown(), sep="\n")
    print(scores.round(2), scores.corr("kendall").round(2), sep="\n\n")
    print(trials.assign(mean=trials.mean(axis=1)).round(2).to_string())


if __name__ == "__main__":
    main()
