"""Rebuild all that `--preset suite-base` ships. It takes about an hour and a half on two cores.

    python evaluation/suite.py all

Or in steps, each of which resumes, and of which the first two can be shared out with --dataset:

    tune     train the classifiers, and try every output and baseline on validation rows
    explain  run the preset's methods on the test rows
    freeze   pack the classifiers and the results into the package

Training gives slightly other weights on another processor, so a rebuild needs a new version of the
suite. `explain --keep` and `freeze --keep` keep the shipped classifiers, and only add results.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from leaderboard import TUNING, tuning

from gecobench.data.dataset import hold_out, sample_groups
from gecobench.methods.registry import BUILT_IN
from gecobench.methods.runner import explain
from gecobench.scoring.metrics import RANK_SCORE, add_metrics
from gecobench.study.frozen import freeze
from gecobench.study.grid import Cell, Study
from gecobench.study.presets import PRESETS, TUNED
from gecobench.study.run import complete
from gecobench.study.settings import read_settings
from gecobench.study.worker import Worker, question_for

PRESET = "suite-base"
VALIDATION_GROUPS = 8


def tune(study: Study) -> None:
    worker = Worker(study)
    for cell in study.cells:
        if not (path := TUNING / f"{cell.dataset.name}.csv").exists():
            TUNING.mkdir(parents=True, exist_ok=True)
            pd.DataFrame(_trials(worker, cell)).round(4).to_csv(path, index=False)


def _trials(worker: Worker, cell: Cell) -> Iterator[dict[str, object]]:
    """On the rows that training held out, where the classifier is right."""
    loaded = worker.load(cell)
    assert loaded
    _, held_out = hold_out(cell.dataset.train, getattr(cell.regime, "validation_share", 0.2), 0)
    rows = sample_groups(held_out, VALIDATION_GROUPS)
    rows = [row for row in rows if loaded.model.predict([row.words]).argmax() == row.target]
    name, questions = cell.dataset.name, [question_for(cell, row) for row in rows]
    table = pd.DataFrame(
        {"dataset": name, "sentence_idx": row.sentence_idx, "target": row.target, "mask": row.mask}
        for row in rows
    )
    for method in (BUILT_IN[tuned.base_name] for tuned in TUNED.values()):
        for values in product(*method.choices.values()):
            settings = dict(zip(method.choices, values, strict=True))
            answers = explain(method.with_settings(settings), loaded.model, questions, cell.seed)
            found = table.drop(columns="mask").assign(attribution=[a.scores for a in answers])
            scores = add_metrics(found, table, {name: cell.dataset.mask_kind}, [RANK_SCORE])
            score = {"rows": len(rows), RANK_SCORE.name: scores[RANK_SCORE.name].mean()}
            yield {"dataset": name, "method": method.name, **settings, **score}


def _check_tuned() -> None:
    scores = tuning().mean(axis=1)
    for method in TUNED.values():
        best = scores[method.base_name].idxmax()
        if best != (method.settings["output"], method.settings["baseline"]):
            raise SystemExit(f"{method.name} in study/presets.py must now be {best}:\n{scores}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("step", choices=["tune", "explain", "freeze", "all"])
    parser.add_argument("--dataset", dest="datasets", action="append")
    parser.add_argument("--keep", action="store_true")
    parser.add_argument("--cache")
    options = vars(parser.parse_args())
    step, keep = options.pop("step"), options.pop("keep")
    if options["datasets"] and step in ("freeze", "all"):
        parser.error("only the whole suite can be frozen")
    study = Study.of(read_settings(None, {"preset": PRESET, **options}))
    shipped = replace(study.store, under=PRESETS[PRESET].frozen)
    study = replace(study, store=shipped) if keep else study

    if step in ("tune", "all"):
        tune(study)
    if step != "tune":
        _check_tuned()
        study = complete(study)
    if step in ("freeze", "all"):
        with TemporaryDirectory(dir=shipped.layer.parent) as scratch:
            freeze(study, new := Path(scratch, "new"))
            if shipped.layer.exists():
                shipped.layer.rename(Path(scratch, "old"))
            new.rename(shipped.layer)


if __name__ == "__main__":
    main()
