"""Rebuild all that `--preset suite-base` ships. It takes about an hour and a half on two cores.

    python tools/suite.py all

Or in steps, each of which resumes, and of which the first two can be shared out with --dataset:

    tune     train the classifiers, and try every output and baseline on validation rows
    explain  run the preset's methods on the test rows
    freeze   pack the classifiers and the results into the package

Training gives slightly other weights on another processor, so a rebuild needs a new version of the
suite. `explain --keep` and `freeze --keep` keep the shipped classifiers, and only add results.
"""

import argparse
import json
import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from math import nan
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from gecobench.data.dataset import hold_out, sample_groups
from gecobench.data.task import mask_kind
from gecobench.methods.registry import BUILT_IN
from gecobench.methods.runner import explain
from gecobench.scoring.metrics import RANK_SCORE, add_metrics
from gecobench.store import FORMAT_VERSION, Store, layer_folder
from gecobench.study import entries
from gecobench.study.cells import Cell
from gecobench.study.frozen import MANIFEST
from gecobench.study.grid import Study
from gecobench.study.presets import PRESETS, TUNED
from gecobench.study.run import complete
from gecobench.study.settings import read_settings
from gecobench.study.worker import Worker, question_for
from gecobench.suite import VERSION

PRESET = "suite-base"
VALIDATION_GROUPS = 8
TUNING = Path(__file__).parents[1] / "evaluation" / "leaderboard" / "tuning"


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
            scores = add_metrics(found, table, {name: mask_kind(cell.dataset)}, [RANK_SCORE])
            score = {"rows": len(rows), RANK_SCORE.name: scores[RANK_SCORE.name].mean()}
            yield {"dataset": name, "method": method.name, **settings, **score}


def _check_tuned() -> None:
    trials = pd.concat(map(pd.read_csv, sorted(TUNING.glob("*.csv"))))
    trials["task"] = trials["dataset"].str.replace("_[ab]$", "", regex=True)
    by_task = trials.pivot_table("rank_score", ["method", "output", "baseline"], "task")
    scores = by_task.mean(axis=1)
    for method in TUNED.values():
        best = scores[method.base_name].idxmax()
        if best != (method.settings["output"], method.settings["baseline"]):
            raise SystemExit(f"{method.name} in study/presets.py must now be {best}:\n{scores}")


def freeze(study: Study, model: str, folder: Path) -> None:
    """Make a new layer of one model's classifiers, predictions and attributions."""
    packed = replace(study, store=Store(folder))
    for cell in (cell for cell in study.cells if cell.pretrained.name == model):
        source, target = (entries.classifier_entry(s.store, cell) for s in (study, packed))
        fit, weights = entries.read_fit(source), source.get(entries.WEIGHTS)
        assert fit and weights, "the study is finished"  # noqa: PT018
        target.put(entries.WEIGHTS, partial(shutil.copyfile, weights))
        entries.write_fit(
            target, replace(fit, history=[e | {"seconds": None} for e in fit.history])
        )
        _pack(*(entries.predictions_of(s, cell, fit) for s in (study, packed)))
        for method in study.methods.values():
            _pack(*(entries.attributions_of(s, cell, fit, method) for s in (study, packed)))
    fingerprint = study.models[model].fingerprint
    about = {"format_version": FORMAT_VERSION, "suite": VERSION, "model": fingerprint}
    (folder / MANIFEST).write_text(json.dumps(about, indent=2) + "\n", encoding="utf-8")


def _pack(source: entries.Rows, target: entries.Rows) -> None:
    """One small shard. Times are left out, as another machine's say nothing about this one."""
    records = [
        {"sentence_idx": idx, "target": own_target, **record}
        | ({"seconds": nan} if "seconds" in record else {})
        for (idx, own_target), record in sorted(source.read().items())
    ]
    names = dict.fromkeys(name for record in records for name in record)
    table = pa.table({name: [record.get(name) for record in records] for name in names})
    for name in {"attribution", "signed_attribution"} & set(names):
        if pa.types.is_list(table[name].type):
            single = table[name].cast(pa.list_(pa.float32()))
            table = table.set_column(table.column_names.index(name), name, single)
    small = {"compression": "zstd", "use_dictionary": False, "write_statistics": False}
    target.entry.put("rows.parquet", lambda path: pq.write_table(table, path, **small))
    source.copy_remarks_to(target.entry)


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
    if keep:
        study = replace(study, store=replace(study.store, layers=tuple(PRESETS[PRESET].layers)))

    if step in ("tune", "all"):
        tune(study)
    if step != "tune":
        _check_tuned()
        study = complete(study)
    if step in ("freeze", "all"):
        for reference in PRESETS[PRESET].models:
            shipped = layer_folder(reference.layer)
            with TemporaryDirectory(dir=shipped.parent) as scratch:
                freeze(study, reference.model, new := Path(scratch, "new"))
                if shipped.exists():
                    shipped.rename(Path(scratch, "old"))
                new.rename(shipped)


if __name__ == "__main__":
    main()
