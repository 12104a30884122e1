"""Made-up results whose right summaries are known, in the shape that a study returns."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gecobench.api.results import Results, combine
from gecobench.data.dataset import Dataset, Row
from gecobench.hashing import seed_from
from gecobench.methods.registry import BUILT_IN
from gecobench.results.folder import write_run
from gecobench.scoring.metrics import METRICS, add_metrics

REGIMES = {
    "zs": ("BERT-ZS", "zero-shot", 0.5),
    "c": ("BERT-C", "fine-tuned", 0.4),
    "ce": ("BERT-CE", "fine-tuned", 2.0),
    "cef": ("BERT-CEf", "fine-tuned", 2.0),
    "cefaf": ("BERT-CEfAf", "fine-tuned", 0.6),
    "ola": ("OLA-CEA", "one-layer", 3.0),
    "as-is": ("As is", "as-is", 1.0),
}
METHODS = {
    "saliency": ("Saliency", 1.5, 1),
    "integrated-gradients": ("Integrated Gradients", 8.0, 32),
    "lime": ("LIME", 4.0, 100),
    "random": ("Uniform random", 0.0, 0),
    "pattern": ("Pattern Variant", 200.0, 0),
}
"""Each method's title, how much it favours masked words, and its passes."""

FILLER = ["walks", "the", "garden", "slowly", "and", "reads", "a", "letter", "at", "dusk", ","]


def make_dataset(name="toy", groups=12, classes=2, word="today", ids=int):
    """Sentences whose first word gives the class away. Test group 0 has an empty mask."""

    def split(indices):
        rows = []
        for i in indices:
            rest = [*np.random.default_rng(i).choice(FILLER, 3 + i % 14).tolist(), word]
            for target, pronoun in enumerate(["She", "He", "They"][:classes]):
                mask = (i != 0, *[False] * len(rest))
                rows.append(Row((pronoun, *rest), mask, target, ids(i)))
        return tuple(rows)

    train = split(range(groups, groups + 20))
    return Dataset(name, ("female", "male", "neutral")[:classes], train, split(range(groups)))


def make_results(
    datasets=None, regimes=("zs", "c", "ce"), methods=tuple(METHODS), seeds=1, faithfulness=False
):
    """A row's values depend on its own keys alone, as in a real study."""
    datasets = datasets or [make_dataset()]
    cells = [(d, regime, seed) for d in datasets for regime in regimes for seed in range(seeds)]
    predictions = [_predictions(*cell) for cell in cells]
    attributions = [
        _attributions(cell, predicted, method, faithfulness)
        for cell, predicted in zip(cells, predictions, strict=True)
        for method in methods
    ]
    rows = pd.DataFrame(
        [
            (d.name, row.sentence_idx, row.target, list(row.words), list(row.mask))
            for d in datasets
            for row in d.test
        ],
        columns=["dataset", "sentence_idx", "target", "words", "mask"],
    )
    masks = rows.drop(columns="words")
    return Results(
        run=_description(datasets, regimes, methods, cells),
        scores=add_metrics(pd.concat(attributions, ignore_index=True), masks),
        words=rows.drop(columns="mask"),
        masks=masks,
        predictions=pd.concat(predictions, ignore_index=True),
        training=_training(cells),
    )


def as_model(results, name, noise=0.5):
    """The same study on another model, whose attributions are noisier."""
    run, rng = results.run, np.random.default_rng(seed_from(name))
    raw = [a + noise * rng.random(len(a)) / len(a) for a in results.scores["attribution"]]
    scores = add_metrics(
        results.scores.assign(attribution=[a / a.sum() for a in raw]), results.masks
    )
    tables = {"scores": scores, "predictions": results.predictions, "training": results.training}
    if results.snapshots is not None:
        tables["snapshots"] = results.snapshots
    cells = {k: [c | {"model": name} for c in run[k]] for k in ("cells", "snapshots") if k in run}
    (model,) = run["models"].values()
    run = (
        run
        | cells
        | {"models": {name: model | {"fingerprint": name, "title": name.split("/")[-1]}}}
    )
    return replace(results, run=run, **{k: t.assign(model=name) for k, t in tables.items()})


def with_snapshots(results, steps=(0, 3, 30, 300), stopped=()):
    """Snapshots of the trained regimes, from even scores and one answer to the final ones.

    The seeds in `stopped` lack the last.
    """
    final = results.scores[results.scores["regime"].isin(results.training["regime"])]
    tables, records = [], []
    for index, step in enumerate(steps):
        done = index / (len(steps) - 1)
        own = final if done < 1 else final[~final["seed"].isin(stopped)]
        blended = [done * a + (1 - done) / len(a) for a in own["attribution"]]
        tables.append(
            own.assign(step=step, attribution=blended, prediction=own["prediction"] * (step > 0))
        )
        cells = own[["dataset", "model", "regime", "seed"]].drop_duplicates().to_dict("records")
        accuracy = 0.5 + 0.4 * done**0.3
        records += [c | {"step": step, "accuracy": accuracy + c["seed"] / 100} for c in cells]
    snapshots = add_metrics(pd.concat(tables, ignore_index=True), results.masks)
    return replace(results, run=results.run | {"snapshots": records}, snapshots=snapshots)


def as_sweep(results, points):
    """With the regimes in `points` described as the points of the sweep "cef"."""
    regimes = results.run["regimes"]
    swept = {name: regimes[name] | {"sweep_of": "cef", "point": p} for name, p in points.items()}
    return replace(results, run=results.run | {"regimes": regimes | swept})


def combined(folder, *runs):
    for number, results in enumerate(runs):
        write_run(results, folder / str(number))
    return combine(*(folder / str(number) for number in range(len(runs))), out=folder / "all")


def _keys(dataset, regime, seed):
    return {"dataset": dataset.name, "model": "tiny", "regime": regime, "seed": seed}


def _method(name):
    family, _, budget = name.partition("@")
    title, skill, passes = METHODS.get(family, (family, seed_from(family) % 9, 1 + len(family)))
    if budget:
        return f"{title} ({budget})", skill * int(budget) / passes, int(budget)
    return title, skill, passes


def _built_in(name):
    """The fields that only a built-in method's record has."""
    if (method := BUILT_IN.get(name.partition("@")[0])) is None:
        return {}
    given = {"reads_model": method.uses_model, "sees_split": "sentences" in method.form}
    return {"built_in": True, "original": method.name, "version": 1} | given


def _predictions(dataset, regime, seed):
    rng = np.random.default_rng(seed_from(dataset.name, regime, 0 if regime == "zs" else seed))
    targets = np.array([row.target for row in dataset.test])
    logits = rng.normal(size=(len(targets), 2 if regime == "as-is" else len(dataset.classes)))
    if regime != "as-is":
        logits[np.arange(len(targets)), targets] += 1.5 + REGIMES[regime][2] / 2
    probabilities = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    return pd.DataFrame(
        _keys(dataset, regime, seed)
        | {
            "sentence_idx": [row.sentence_idx for row in dataset.test],
            "target": targets,
            "prediction": logits.argmax(1),
            "probabilities": list(probabilities),
        }
    )


def _attributions(cell, predicted, method, faithfulness):
    dataset, regime, seed = cell
    _, skill, passes = _method(method)
    salt = [] if not passes else [regime, 0 if regime == "zs" else seed]
    rng = np.random.default_rng(seed_from(dataset.name, method, salt))
    skill *= REGIMES[regime][2] if passes else 1
    raw = [rng.random(len(row.mask)) * (1 + skill * np.array(row.mask)) for row in dataset.test]
    extras = {"comprehensiveness": skill / (skill + 9) - 0.02, "sufficiency": 1 / (skill + 2)}
    extras = extras if faithfulness else {}
    if method.startswith("kernel-shap"):
        extras["underdetermined"] = [len(row.mask) > passes for row in dataset.test]
    return predicted.drop(columns="probabilities").assign(
        **extras,
        method=method,
        attribution=[scores / scores.sum() for scores in raw],
        seconds=1e-4 + passes / 1000,
        passes=passes,
    )


def _training(cells):
    columns = ["epoch", "train_loss", "validation_loss", "validation_accuracy", "seconds", "kept"]
    return pd.DataFrame(
        [
            (
                *_keys(*cell).values(),
                e,
                0.7 / e,
                0.7 / e + 0.02 * (e + cell[2]),
                1 - 0.4 / e,
                1.0,
                e == 6,
            )
            for cell in cells
            if cell[1] not in ("zs", "as-is")
            for e in range(1, 9)
        ],
        columns=["dataset", "model", "regime", "seed", *columns],
    )


def _description(datasets, regimes, methods, cells):
    return {
        "settings": {"preset": "made-up", "rows": "correct", "against": None},
        "versions": {"gecobench": "0.1.0"},
        "datasets": {
            d.name: {
                "fingerprint": d.fingerprint,
                "classes": list(d.classes),
                "provenance": "",
                "train_rows": len(d.train),
                "test_rows": len(d.test),
                "flaws": [
                    {"kind": "empty mask", "treatment": "not scored", "rows": [["test", 0, 0]]}
                ],
            }
            for d in datasets
        },
        "models": {
            "tiny": {
                "fingerprint": "f",
                "title": "BERT-base",
                "regimes": {r: {"title": REGIMES[r][0], "settings": {}} for r in regimes},
                "earliest_versions": {m: 1 for m in methods if _built_in(m)},
            }
        },
        "regimes": {
            r: {"title": REGIMES[r][0].removeprefix("BERT-"), "kind": REGIMES[r][1]}
            for r in regimes
        },
        "metrics": {name: own.version for name, own in METRICS.items()},
        "methods": {
            m: {
                "title": _method(m)[0],
                "family": m.partition("@")[0],
                "budget": _method(m)[2] if _method(m)[2] > 1 else None,
                "sweep": "@" in m,
                "settings": {},
                **(_built_in(m) or {"code": "c"}),
                "note": "Takes the gradient's size." if m == "saliency" else "",
            }
            for m in methods
        },
        "cells": [
            _keys(*cell)
            | {
                "key": "k",
                "weights": "w",
                "labels": ["bad", "good"] if cell[1] == "as-is" else None,
            }
            for cell in cells
        ],
        "skipped": [],
        "notes": ["These results are made up."],
    }


def select(frame, **values):
    """The rows of `frame` that have these values."""
    return frame[(frame[list(values)] == list(values.values())).all(axis=1)]


def contents(folder):
    """The bytes of each file under `folder` that is not hidden."""
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
