"""The ranking: one order of the methods, over all the admitted classifiers of a run.

Classifiers weigh equally within a dataset, and datasets equally, with twins as one. The ranked
methods are all scored on the same rows, and Holm's correction covers every pair of them, since the
best rival is known only afterwards.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from gecobench.data.dataset import sentence_of
from gecobench.results.record import CLASSIFIER, ControlRecord, Run
from gecobench.results.twins import TwinTest
from gecobench.results.wording import SIGNIFICANT, fixed, place, several, with_interval
from gecobench.scoring.metrics import EFFECTIVE_WORDS, MASS_ACCURACY, RANK_SCORE, ROW, Metric
from gecobench.scoring.statistics import Sample, holm

Pair = tuple[str, str]

_COLUMNS = """rank method metric score score_low score_high ma_mean ma_low ma_high rank_score
rank_score_low rank_score_high effective_words against difference difference_low difference_high p
p_holm rank_best rank_worst tied_with classifiers n passes seconds control control_low control_high
twin_test twin_test_low twin_test_high reads_model sees_split note""".split()  # noqa: SIM905
_AVERAGED = [EFFECTIVE_WORDS.name, "passes", "seconds"]
_LEAST_LEAD = 0.01
"""A smaller lead in Mass Accuracy is not worth explaining, however sure it is."""


@dataclass(frozen=True, eq=False)
class Ranking:
    metric: Metric
    table: pd.DataFrame
    """That of `ranking.csv`: the ranked methods, those that lack rows, then the unranked."""
    classifiers: int
    """How many it rests on."""
    obstacles: dict[str, list[str]]
    """For each method without a rank, why: to follow "it"."""
    ties: dict[str, list[str]]
    """For each ranked method, from the first, those that it cannot be told apart from."""
    only_sharper: dict[str, list[str]]
    """Likewise, the flatter ones that it leads in Mass Accuracy but not in rank score."""
    barred: set[str]
    """The methods that are no explanation of the classifiers, whatever they score."""
    by_part: pd.DataFrame
    """Each method's score on each of `Run.parts`, in the order of `table`."""

    @property
    def agreement(self) -> pd.DataFrame:
        """Kendall's τ between each two parts' orders of the ranked methods."""
        return self.by_part.loc[list(self.ties)].corr("kendall", min_periods=3)


def rank(
    run: Run,
    marked: pd.DataFrame,
    words: pd.DataFrame | None,
    twin_tests: Mapping[str, TwinTest],
    against: str | None,
) -> Ranking:
    """Without `against`, each method is compared with the best ranked one other than itself."""
    metric = run.rank_by
    present = {*marked.loc[~marked["other_task"], "method"].unique()} - {*run.sweep_methods}
    methods = [name for name in run.methods if name in present]
    counted = marked[marked["counted"] & marked["admitted"] & marked["method"].isin(methods)]
    used = set(counted[CLASSIFIER].drop_duplicates().itertuples(index=False, name=None))
    barred = {name: list(_bars(run, name, used, twin_tests.get(name))) for name in methods}
    contenders = [name for name in methods if not barred[name]]
    rows = _Rows.of(run, counted, words, methods, contenders)
    gaps = {name: list(_gaps(rows, metric, name)) for name in methods}
    obstacles = {name: found for name in methods if (found := barred[name] + gaps[name])}

    scores = {name: rows.sample(metric.name, name) for name in methods}
    # Rounding lets a method and its copy share a rank.
    merit = {
        name: np.nan_to_num(round(metric.sign * scores[name].mean, 12), nan=-np.inf)
        for name in methods
    }
    order = sorted(methods, key=lambda name: (bool(barred[name]), name in obstacles, -merit[name]))
    ranked = [name for name in order if name not in obstacles]
    rivals = {name: against or next((m for m in ranked if m != name), None) for name in order}
    shown = [(name, rival) for name, rival in rivals.items() if rival and rival != name]
    tests = _Tests.of(rows, metric, [*combinations(ranked, 2), *shown])
    ties = {a: [b for b in ranked if b != a and not tests.differ(a, b)] for a in ranked}

    def line(name: str) -> dict[str, Any]:
        found: dict[str, Any] = {"method": name, "metric": metric.name, "against": rivals[name]}
        found |= _estimate("score", scores[name]) | _scores(rows, metric, name)
        found |= _checks(run, name) | {"note": _note(run, name, obstacles.get(name, []))}
        if twin := twin_tests.get(name):
            found |= {
                "twin_test": twin.share,
                "twin_test_low": twin.low,
                "twin_test_high": twin.high,
            }
        if (rival := rivals[name]) and rival != name:
            difference = rows.sample(metric.name, name, rival)
            found |= _estimate("difference", difference)
            found |= {"p": difference.p_value(), "p_holm": tests.p_holm[name, rival]}
        if name in ranked:
            found["rank"] = 1 + sum(merit[other] > merit[name] for other in ranked)
            found["rank_best"] = 1 + sum(tests.ahead(other, name) for other in ranked)
            found["rank_worst"] = len(ranked) - sum(tests.ahead(name, other) for other in ranked)
            found["tied_with"] = "; ".join(ties[name])
        return found

    table = pd.DataFrame(map(line, order), columns=_COLUMNS)
    table = table.astype(dict.fromkeys(["rank", "rank_best", "rank_worst"], "Int64"))
    by_part = rows.by_part(metric).reindex(order, columns=dict.fromkeys(run.parts.values()))
    by_part = by_part.dropna(axis=1, how="all")
    if run.has_several_tasks:
        table = table.join(by_part.add_prefix("task_"), on="method")
    sharper = _only_sharper(rows, ranked)
    unfit = {*methods} - {*contenders}
    return Ranking(metric, table, rows.classifiers(), obstacles, ties, sharper, unfit, by_part)


def shared_groups(rows: pd.DataFrame, words: pd.DataFrame | None) -> np.ndarray:
    """A number for each row's sentence, which is the same in all the datasets that have it.

    A group is the same as an earlier dataset's with which it shares a variant's text, or else its
    `sentence_idx`. Joining two that are unrelated costs a little power, but keeps tests valid.
    """
    renamed: dict[Pair, str] = {}
    earlier: dict[str, list[str]] = {}
    for dataset, own in () if words is None else words.groupby("dataset"):
        texts = own["words"].map(" ".join).str.lower().groupby(own["sentence_idx"].map(sentence_of))
        groups = texts.agg(list).to_dict()
        for idx, variants in groups.items():
            same = [name for text in variants for name in earlier.get(text, ())]
            renamed[str(dataset), idx] = same[0] if same and idx not in same else idx
        for idx, variants in groups.items():
            for text in variants:
                earlier.setdefault(text, []).append(renamed[str(dataset), idx])
    ids = zip(
        rows["dataset"].tolist(), map(sentence_of, rows["sentence_idx"].tolist()), strict=True
    )
    return np.unique([renamed.get(key, key[1]) for key in ids], return_inverse=True)[1]


@dataclass(frozen=True, eq=False)
class _Rows:
    """The rows that the ranking rests on, and each method's values there: NaN where it has none."""

    values: dict[str, pd.DataFrame]
    """By column of the scores, a table of rows by methods."""
    group: np.ndarray
    seed: np.ndarray
    classifier: np.ndarray
    part: pd.Categorical

    @classmethod
    def of(
        cls,
        run: Run,
        counted: pd.DataFrame,
        words: pd.DataFrame | None,
        methods: list[str],
        contenders: list[str],
    ) -> "_Rows":
        """The rows that any of the `contenders` has or, if they have none, any method."""
        metric = run.rank_by
        scored = counted[counted[metric.name].notna()]
        number = scored.groupby([*CLASSIFIER, "seed", "group", *ROW]).ngroup().to_numpy()
        contending = scored["method"].isin(contenders).to_numpy()
        kept = np.unique(number[contending] if contending.any() else number)
        first = np.unique(number, return_index=True)[1]
        column = pd.Index(methods).get_indexer(scored["method"])

        def wide(name: str) -> pd.DataFrame:
            values = np.full((len(first), len(methods)), nan)
            values[number, column] = scored[name].to_numpy(float)
            return pd.DataFrame(values[kept], columns=methods)

        rows = scored.iloc[first[kept]]
        names = {metric.name, MASS_ACCURACY.name, RANK_SCORE.name, *_AVERAGED}
        seed, classifier = (rows.groupby(keys).ngroup().to_numpy() for keys in ("seed", CLASSIFIER))
        values, part = {name: wide(name) for name in names}, rows["dataset"].map(run.parts)
        return cls(values, shared_groups(rows, words), seed, classifier, pd.Categorical(part))

    def sample(self, column: str, method: str, minus: str | None = None) -> Sample:
        table = self.values[column]
        values = table[method] if minus is None else table[method] - table[minus]
        return Sample.of_means(values, self.group, self.seed, self.classifier, self.part.codes)

    def by_part(self, metric: Metric) -> pd.DataFrame:
        of_classifiers = self.values[metric.name].groupby([np.asarray(self.part), self.classifier])
        return of_classifiers.mean().groupby(level=0).mean().T

    def has(self, metric: Metric, method: str) -> np.ndarray:
        return self.values[metric.name][method].notna().to_numpy()

    def classifiers(self, among: np.ndarray | slice = slice(None)) -> int:
        return len(np.unique(self.classifier[among]))


@dataclass(frozen=True)
class _Tests:
    """One family of paired tests. Each pair is there in both orders."""

    lead: dict[Pair, float]
    """By how much the first is better."""
    p_holm: dict[Pair, float]

    @classmethod
    def of(cls, rows: _Rows, metric: Metric, pairs: Iterable[Pair]) -> "_Tests":
        distinct = sorted({(min(pair), max(pair)) for pair in pairs})
        samples = [rows.sample(metric.name, *pair) for pair in distinct]
        corrected = holm([sample.p_value() for sample in samples])
        lead, p_holm = {}, {}
        for (a, b), sample, p in zip(distinct, samples, corrected, strict=True):
            lead[a, b], lead[b, a] = metric.sign * sample.mean, -metric.sign * sample.mean
            p_holm[a, b] = p_holm[b, a] = p
        return cls(lead, p_holm)

    def differ(self, a: str, b: str) -> bool:
        return a != b and bool(self.p_holm[a, b] < SIGNIFICANT)

    def ahead(self, a: str, b: str) -> bool:
        return self.differ(a, b) and self.lead[a, b] > 0


def _only_sharper(rows: _Rows, ranked: list[str]) -> dict[str, list[str]]:
    mass, order = (_Tests.of(rows, m, combinations(ranked, 2)) for m in (MASS_ACCURACY, RANK_SCORE))
    spread = {name: rows.sample(EFFECTIVE_WORDS.name, name).mean for name in ranked}
    return {
        a: [
            b
            for b in ranked
            if mass.ahead(a, b) and not order.ahead(a, b) and spread[a] < spread[b]
            if mass.lead[a, b] >= _LEAST_LEAD
        ]
        for a in ranked
    }


def _bars(
    run: Run, method: str, classifiers: set[tuple[str, ...]], twin_test: TwinTest | None
) -> Iterator[str]:
    """Why a method is no explanation of the classifiers, whatever it scores."""
    own = [r for r in run.unreached if r.method == method and r.classifier in classifiers]
    if steps := sorted({step for record in own for step in record.steps}):
        yield f"keeps the plain gradient where its rule does not reach ({', '.join(steps)})"
    elif own:
        yield "was saved without a check that its rule reaches the model's activations"
    if run.methods[method].reads_model is False:
        yield "takes no model"
    elif (control := run.control(method)) and control.finds_masks:
        yield f"finds the masks on random weights too ({_described(run, control)})"
    if twin_test and twin_test.fails:
        share = with_interval(twin_test.share, twin_test.low, twin_test.high)
        yield f"fails the twin test ({share})"


def _gaps(rows: _Rows, metric: Metric, method: str) -> Iterator[str]:
    """What a method lacks of the rows that the others have."""
    has, classifiers = rows.has(metric, method), rows.classifiers()
    if not classifiers:
        yield "has no admitted classifier to explain"
    elif (own := rows.classifiers(has)) < classifiers:
        yield f"covers only {own} of {several(classifiers, 'classifier')}"
    elif not has.all():
        yield f"covers only {has.sum():,} of {several(len(has), 'row')}"


def _note(run: Run, method: str, obstacles: list[str]) -> str:
    remarks = [*obstacles]
    if run.methods[method].sees_split:
        remarks.append("is given the whole split, whose variants give the masks away")
    if doubt := unchecked(run, method):
        remarks.append(doubt)
    return "; ".join(remark.removeprefix("is ") for remark in remarks)


def unchecked(run: Run, method: str) -> str | None:
    """Why it is not known whether a user's method depends on the model: to follow "it"."""
    if run.methods[method].built_in or run.methods[method].reads_model is False:
        return None
    control = run.control(method)
    if run.methods[method].added:
        return "is unchecked, as it was computed elsewhere"
    if control is None or control.score is None:
        why = f" ({control.skipped.rstrip('.')})" if control and control.skipped else ""
        return f"is unchecked, as it was not run on random weights{why}"
    if control.is_high and not control.finds_masks:
        return f"is unchecked, as its control is inconclusive ({_described(run, control)})"
    return None


def _described(run: Run, control: ControlRecord) -> str:
    score, low, high = _numbers(control)
    has_choice = len(run.datasets) > 1 or run.has_several_models
    where = f" on {place(run, control.dataset, control.model)}" if has_choice else ""
    return f"{RANK_SCORE.title} {with_interval(score, low, high, fixed)}{where}"


def _numbers(control: ControlRecord | None) -> list[float]:
    values = (control.score, control.low, control.high) if control else (None,) * 3
    return [nan if value is None else value for value in values]


def _checks(run: Run, method: str) -> dict[str, Any]:
    names = ("control", "control_low", "control_high")
    control = dict(zip(names, _numbers(run.control(method)), strict=True))
    return control | {
        "reads_model": run.methods[method].reads_model,
        "sees_split": run.methods[method].sees_split,
    }


def _scores(rows: _Rows, metric: Metric, method: str) -> dict[str, float]:
    found = {name: round(rows.sample(name, method).mean, 12) for name in _AVERAGED}
    for each in (MASS_ACCURACY, RANK_SCORE):
        sample = rows.sample(each.name, method)
        found |= zip(each.estimate, (sample.mean, *sample.interval()), strict=True)
    has = rows.has(metric, method)
    return found | {"classifiers": rows.classifiers(has), "n": int(has.sum())}


def _estimate(name: str, sample: Sample) -> dict[str, float]:
    low, high = sample.interval()
    return {name: sample.mean, f"{name}_low": low, f"{name}_high": high}
