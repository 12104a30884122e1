"""What the control makes of honest methods, and of three that only pretend to read the model.

python benchmarks/controls.py [DATA]

Each built-in method is passed off as a user's, so that it too is run on random weights.
"""

import sys

import numpy as np
import pandas as pd

import gecobench
from gecobench.methods.registry import BUILT_IN, Method

PRONOUNS = {"she", "her", "he", "him", "his", "they", "them", "their"}


def word_list(model, words, target):
    return [word.lower() in PRONOUNS for word in words]


def disguised_list(predict, words, target):
    noise = predict([[word] for word in words])[:, target]
    return word_list(None, words, target) + 0.5 * noise


def first_word(model, words, target):
    return np.eye(len(words))[0]


def as_users(method: Method):
    function, settings = method.function, dict(method.settings)

    def of_batch(model, batch):
        scores = function(model, batch, **settings)
        return scores[0] if isinstance(scores, tuple) else scores

    def of_sentence(model, words, target):
        return function(model, words, target, **settings)

    return of_batch if "batch" in method.form else of_sentence


def main(data: str = "geco") -> None:
    honest = {f"copy of {name}": as_users(own) for name, own in BUILT_IN.items() if own.uses_model}
    methods = ["random", honest, word_list, disguised_list, first_word]
    results = gecobench.run(data=data, regimes="c", methods=methods, limit=2)
    controls = pd.DataFrame(results.run["controls"])
    print(controls.pivot(index="method", columns="dataset", values="score").round(2).to_string())
    print(results.ranking()[["method", "control"]].to_string(index=False))


if __name__ == "__main__":
    main(*sys.argv[1:])
