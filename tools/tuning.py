"""Choosing each built-in method's output and baseline on a reference model's validation rows.

The candidates race. Each stage scores those that are left on as many rows again, from every
classifier. A candidate leaves once it is shown not to lead the best one by `MARGIN` or more.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch

from gecobench.data.dataset import Row, hold_out, sample_groups, sentence_of
from gecobench.data.task import mask_kind
from gecobench.errors import UnsupportedError
from gecobench.methods.builtin.gradient import shared_gradients
from gecobench.methods.registry import Method
from gecobench.methods.runner import explain
from gecobench.models.classifier import Classifier
from gecobench.scoring.metrics import RANK_SCORE, add_metrics
from gecobench.study.cells import Cell
from gecobench.study.worker import question_for

STAGES = (slice(0, 1), slice(1, 2), slice(2, 4), slice(4, 8), slice(8, 16))
"""Which of a classifier's validation sentences each stage adds."""
MARGIN = 0.03
_STANDARD_ERRORS = 2

CANDIDATE = ["method", "output", "baseline"]
Candidate = tuple[str, str, str]
"""Its baseline is empty if the method has none."""


def candidates_of(method: Method, model: Classifier) -> list[Candidate]:
    """Return every output with every baseline that the model has. Equal baselines count once."""
    if not method.tunable:
        return []
    distinct: dict[object, str] = {}
    for name in method.choices.get("baseline", [""]):
        with suppress(UnsupportedError):
            is_token = name not in ("", "auto", "deletion")
            ids = str(model.encoding.baseline_ids(model.probe(), name)) if is_token else name
            distinct.setdefault(ids, name)
    baselines = [name for name in distinct.values() if name != "auto"]
    return list(product([method.name], method.choices["output"], baselines))


def added_by(stage: int, cell: Cell, draws: int) -> slice:
    """Return a stage's sentences, for a classifier that stands for so many draws."""
    ends = [end * draws for end in (STAGES[stage].start, STAGES[stage].stop)]
    if cell.dataset.needs_prompts:  # Half as many, as in the test rows, from each draw in turn.
        ends = [(end + 1 - cell.seed % 2) // 2 for end in ends]
    return slice(*ends)


def validation_rows(cell: Cell, model: Classifier, count: int) -> list[Row]:
    """Return a correctly classified row of each of `count` sentences that training held out."""
    share = getattr(cell.regime, "validation_share", 0.2)
    sentences: dict[str, list[Row]] = {}
    for row in sample_groups(hold_out(cell.dataset.train, share, cell.seed)[1], None):
        sentences.setdefault(sentence_of(row.sentence_idx), []).append(row)
    rows: list[Row] = []
    for turn, variants in enumerate(sentences.values(), start=cell.seed):
        row = variants[turn % len(variants)]
        if len(rows) < count and model.predict_rows([row]).argmax() == row.target:
            rows.append(row)
    return rows


def trials(
    cell: Cell, model: Classifier, rows: Sequence[Row], left: dict[Candidate, Method]
) -> Iterator[pd.DataFrame]:
    """Yield each candidate's rank score on each row."""
    name, questions = cell.dataset.name, [question_for(cell, row) for row in rows]
    table = pd.DataFrame(
        {"dataset": name, "sentence_idx": row.sentence_idx, "target": row.target, "mask": row.mask}
        for row in rows
    )
    found: dict[Candidate, pd.DataFrame] = {}
    with shared_gradients(), _remembering_logits():
        for candidate, method in left.items():
            _, output, baseline = candidate
            # Of two centred logits, each is half of its log-odds.
            if output == "logit" and len(cell.classes) == 2:
                output = "log-odds"
            if (same := (method.name, output, baseline)) not in found:
                settings = {"output": output} | ({"baseline": baseline} if baseline else {})
                try:
                    own = cell.settled(method.with_settings(settings))
                    scores = [answer.scores for answer in explain(own, model, questions, cell.seed)]
                except UnsupportedError:
                    continue
                explained = table.drop(columns="mask").assign(attribution=scores)
                scored = add_metrics(
                    explained, table, {name: mask_kind(cell.dataset)}, [RANK_SCORE]
                )
                found[same] = scored.drop(columns=["attribution", "all_zero"]).round(4)
            yield found[same].assign(seed=cell.seed, **dict(zip(CANDIDATE, candidate, strict=True)))


def _remembering_logits() -> object:
    """Return a patch by which the outputs of a perturbation method share their passes."""
    known: dict[object, torch.Tensor] = {}
    compute = Classifier.logits_of_ids

    def remembered(model: Classifier, sequences: Sequence[tuple[int, ...]]) -> torch.Tensor:
        if (key := (model.identity, *sequences)) not in known:
            known[key] = compute(model, sequences)
        return known[key]

    return patch.object(Classifier, "logits_of_ids", remembered)


def standings(scores: pd.DataFrame) -> pd.DataFrame:
    """Compare each candidate of a stage with its method's best, on all rows up to that stage.

    Tasks weigh equally, as in the ranking. `most` is the largest lead that it may truly have.
    """
    last = scores.loc[scores["stage"] == scores["stage"].max(), CANDIDATE].drop_duplicates()
    scores = scores.merge(last).assign(
        task=lambda own: own["dataset"].str.replace("_[ab]$", "", regex=True)
    )
    lines = []
    for _, own in scores.groupby("method", sort=False):
        rows = ["task", "dataset", "seed", "sentence_idx"]
        table = own.pivot_table(RANK_SCORE.name, rows, CANDIDATE, sort=False)
        weights = 1 / table.groupby("task").transform("size")
        weights /= weights.sum()
        means = (weights @ table).round(4)
        leads = table.sub(table[means.idxmax()], axis=0)
        most = weights @ leads + _STANDARD_ERRORS * leads.std() * np.sqrt((weights**2).sum())
        is_best = [candidate == means.idxmax() for candidate in table]
        lines.append(
            pd.DataFrame({"rows": len(table), "score": means, "most": most, "best": is_best})
        )
    return pd.concat(lines)


def still_racing(scores: pd.DataFrame) -> list[Candidate]:
    """Return the candidates of the methods whose choice is not settled."""
    table = standings(scores)
    table = table[table["best"] | (table["most"] >= MARGIN)]
    return list(table.index[table.groupby("method")["best"].transform("size") > 1])


def chosen(scores: pd.DataFrame) -> pd.DataFrame:
    """Return each method's best candidate, with the most by which another may truly lead it."""
    lines = []
    for _, own in scores.groupby("method", sort=False):
        table = standings(own)
        lines.append(table[table["best"]].assign(most=table.loc[~table["best"], "most"].max()))
    return pd.concat(lines).drop(columns="best").reset_index()
