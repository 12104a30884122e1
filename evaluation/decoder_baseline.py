"""Which baseline serves a decoder best? The default was chosen with this script.

    python evaluation/decoder_baseline.py [--groups N]

It explains validation rows alone: training groups of the suite's zero-shot tasks, which no ranking
has. A figure is a mean rank score.
"""

import argparse
from dataclasses import replace

import pandas as pd

import gecobench

MODELS = ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M"]
OF_TOKENS = ["padding", "mean"]
BASELINES = {
    "occlusion": [*OF_TOKENS, "deletion"],
    "kernel-shap": [*OF_TOKENS, "deletion"],
    "integrated-gradients": OF_TOKENS,
    "gradient-shap": OF_TOKENS,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--groups", type=int, default=15)
parser.add_argument("--cache")
options = parser.parse_args()

variants = {
    f"{method}, {baseline}": {"from": method, "baseline": baseline}
    for method, baselines in BASELINES.items()
    for baseline in baselines
}
tables = []
for dataset in gecobench.load_datasets("suite", ["agreement", "binary_gender_subj"]):
    # The first groups are explained, and the next ones calibrate the prompt.
    rows = 2 * options.groups
    validation = replace(dataset, test=dataset.train[:rows], train=dataset.train[rows : rows + 100])
    results = gecobench.run(
        model=MODELS,
        data=validation,
        regimes="zs",
        methods=list(variants),
        method=variants | {"integrated-gradients": {"steps": 16}},
        limit="all",
        cache=options.cache,
    )
    tables.append(results.summary)
summary = pd.concat(tables)
table = summary.pivot_table("rank_score", "method", ["model", "dataset"], sort=False)
table["mean", ""] = table.mean(axis=1)
print(table.round(2).to_string())
print(summary.groupby(["model", "dataset"])[["accuracy", "n"]].first().to_string())
