"""Methods in one order over all admitted classifiers.

Classifiers weigh equally within a dataset, and datasets equally, with twins as one.
The ranked methods are all scored on the same rows, and Holm's correction covers every pair of them,
since the best rival is known only afterwards.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from gecobench.data.dataset import is_shared, sentence_of
from gecobench.results.record import CLASSIFIER, FLOOR, ControlRecord, Run
from gecobench.scoring.metrics import (
    DECOY_AUC,
    EFFECTIVE_WORDS,
    MASS_ACCURACY,
    RANK_SCORE,
    ROW,
    Metric,
)
from gecobench.scoring.statistics import Estimate, Sample, holm, mean_of_means
from gecobench.text import SIGNIFICANT, fixed, listed, several, with_interval

BLIND = 0.5
_CLEARLY_SEEING = 0.75
"""Midway to a perfect share. It passes even on too few sentences for the interval to show it."""


@dataclass(frozen=True)
class TwinTest:
    """Whether a method finds the word that a classifier reads, and not its twin's.

    Twins have the same sentences, but their labels follow different words. On a sentence to which
    both give the same class, a method that sees only the sentence and the class must answer both
    alike. It then puts the right word first for exactly one of the two, and gets one half.
    """

    share: float
    """How often a classifier's own word outranks its twin's. A tie counts half."""
    low: float
    high: float

    @property
    def fails(self) -> bool:
        return not (self.low > BLIND or self.share >= _CLEARLY_SEEING)


def twin_tests(
    run: Run, marked: pd.DataFrame, scores: pd.DataFrame, masks: pd.DataFrame
) -> dict[str, TwinTest]:
    """Test each method on the rows that count for both twins. `marked` is indexed as `scores`."""
    twin_of = {name: own.twin for name, own in run.datasets.items() if own.twin}
    if not twin_of:
        return {}
    rows = marked[marked["counted"] & marked["admitted"] & marked["dataset"].isin(twin_of)]
    rows = rows.loc[list(map(is_shared, rows["sentence_idx"], rows["target"]))]
    masks = masks[masks["dataset"].isin(twin_of)]
    masked = {(d, i, t): np.array(own) for d, i, t, own in masks[["dataset", *ROW, "mask"]].values}

    def win(attribution: np.ndarray, dataset: str, idx: str, target: int) -> float:
        keys = [(name, idx, target) for name in (dataset, twin_of[dataset])]
        if keys[1] not in masked:
            return np.nan
        own, other = (np.abs(attribution)[masked[key]].sum() for key in keys)
        return (1 + np.sign(own - other)) / 2

    attributions = scores["attribution"].to_numpy()[rows.index]
    wins = list(map(win, attributions, *(rows[name] for name in ("dataset", *ROW))))
    pair = rows["dataset"].map(lambda name: min(name, twin_of[name]))
    keys = ["method", "pair", "model", "regime", "seed", "group", *ROW]
    both = (
        rows.assign(win=np.array(wins, float), pair=pair)
        .groupby(keys)["win"]
        .agg(["mean", "count"])
    )
    found = {}
    for method, own in both[both["count"] == 2].reset_index().groupby("method"):
        sample = Sample.of(own["mean"], own["group"], own["seed"])
        found[str(method)] = TwinTest(sample.mean, *sample.interval())
    return found


Pair = tuple[str, str]

_COLUMNS = """rank method metric score score_low score_high ma_mean ma_low ma_high rank_score
rank_score_low rank_score_high effective_words against difference difference_low difference_high p
p_holm rank_best rank_worst tied_with classifiers n passes seconds control control_low control_high
twin_test twin_test_low twin_test_high reads_model sees_split note""".split()  # noqa: SIM905
_AVERAGED = [EFFECTIVE_WORDS.name, "passes", "seconds"]
_LEAST_LEAD = 0.01
"""A smaller lead in Mass Accuracy is not worth explaining, however sure it is."""
_CLEARLY_FEWER = 0.8
"""A sharper method puts its mass on at most this share of as many words."""


@dataclass(frozen=True, eq=False)
class Ranking:
    metric: Metric
    table: pd.DataFrame
    """That of `ranking.csv`: the ranked methods, those that lack rows, then the unranked."""
    classifiers: int
    """How many it rests on."""
    obstacles: dict[str, list[str]]
    """For each method without a rank, why, as in "takes no model"."""
    ties: dict[str, list[str]]
    """For each ranked method, from the first, those that it cannot be told apart from."""
    only_sharper: dict[str, list[str]]
    """For each, the flatter ones that it leads in Mass Accuracy but not in rank score."""
    barred: set[str]
    """The methods that are no explanation of the classifiers, whatever they score."""
    by_part: pd.DataFrame
    """Each method's score on each of `Run.parts`, in the order of `table`."""
    by_model: dict[str, pd.DataFrame]
    """The same for each model alone."""
    against_decoys: pd.DataFrame
    """The same for the decoy AUC, on the parts that have decoys."""

    @property
    def order_correlations(self) -> pd.DataFrame:
        """Kendall's τ between each two parts' orders of the ranked methods."""
        return self.by_part.loc[list(self.ties)].corr("kendall", min_periods=3)


def rank(
    run: Run,
    marked: pd.DataFrame,
    words: pd.DataFrame | None,
    twin_tests: Mapping[str, TwinTest],
    against: str | None,
) -> Ranking:
    """Rank the methods. Without `against`, each is compared with the best of the others."""
    metric = run.rank_by
    present = {*marked.loc[~marked["other_task"], "method"].unique()} - {*run.sweep_methods}
    methods = [name for name in run.methods if name in present]
    counted = marked[marked["counted"] & marked["admitted"] & marked["method"].isin(methods)]
    used = set(counted[CLASSIFIER].drop_duplicates().itertuples(index=False, name=None))
    barred = {name: list(_bars(run, name, used, twin_tests.get(name))) for name in methods}
    contenders = [name for name in methods if not barred[name]]
    rows = _Rows.of(run, counted, words, methods, contenders)
    gaps = {name: list(_gaps(run, rows, metric, name)) for name in methods}
    obstacles = {name: found for name in methods if (found := barred[name] + gaps[name])}

    scores = {name: rows.estimate(metric.name, name) for name in methods}
    merit = {name: merit_of(metric, scores[name].mean) for name in methods}
    order = sorted(methods, key=lambda name: (bool(barred[name]), name in obstacles, -merit[name]))
    ranked = [name for name in order if name not in obstacles]
    rivals = {name: against or next((m for m in ranked if m != name), None) for name in order}
    shown = [(name, rival) for name, rival in rivals.items() if rival and rival != name]
    tests = rows.tests(metric, [*combinations(ranked, 2), *shown])
    ties = {a: [b for b in ranked if b != a and not tests.differ(a, b)] for a in ranked}

    def line(name: str) -> dict[str, Any]:
        found: dict[str, Any] = {"method": name, "metric": metric.name, "against": rivals[name]}
        found |= _columns("score", *_within_limits(metric, scores[name]))
        found |= _scores(rows, metric, name)
        found |= run.methods[name].model_dump(include={"reads_model", "sees_split"})
        found |= _columns("control", *_numbers(run.control(name)))
        found["note"] = _note(run, name, obstacles.get(name, []))
        if twin := twin_tests.get(name):
            found |= _columns("twin_test", twin.share, twin.low, twin.high)
        if (rival := rivals[name]) and rival != name:
            *difference, p = (
                rows.estimate(metric.name, name, rival).difference().within(metric.widest)
            )
            found |= _columns("difference", *difference)
            found |= {"p": p, "p_holm": tests.p_holm[name, rival]}
        if name in ranked:
            found |= tests.places(name, {other: merit[other] for other in ranked})
            found["tied_with"] = "; ".join(ties[name])
        return found

    table = pd.DataFrame(map(line, order), columns=_COLUMNS).astype(RANKS)

    def by_part(column: str, model: str | None = None) -> pd.DataFrame:
        found = rows.by_part(column, model).reindex(
            order, columns=dict.fromkeys(run.parts.values())
        )
        return found.dropna(axis=1, how="all")

    by_model = {model: by_part(metric.name, model) for model in run.models if model in rows.model}
    if run.has_several_tasks:
        table = table.join(by_part(metric.name).add_prefix("task_"), on="method")
        for model, own in by_model.items() if len(by_model) > 1 else ():
            table[f"model_{model}"] = own.mean(axis=1).to_numpy()
            table = table.join(own.add_prefix(f"model_{model}_task_"), on="method")
    return Ranking(
        metric,
        table,
        rows.classifiers(),
        obstacles,
        ties,
        only_sharper=_only_sharper(rows, ranked),
        barred={*methods} - {*contenders},
        by_part=by_part(metric.name),
        by_model=by_model,
        against_decoys=by_part(DECOY_AUC.name),
    )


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
    model: np.ndarray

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
            values[number, column] = np.asarray(scored.get(name, nan), float)
            return pd.DataFrame(values[kept], columns=methods)

        rows = scored.iloc[first[kept]]
        names = {metric.name, MASS_ACCURACY.name, RANK_SCORE.name, DECOY_AUC.name, *_AVERAGED}
        seed, classifier = (rows.groupby(keys).ngroup().to_numpy() for keys in ("seed", CLASSIFIER))
        values, part = {name: wide(name) for name in names}, rows["dataset"].map(run.parts)
        groups, model = shared_groups(rows, words), rows["model"].to_numpy()
        return cls(values, groups, seed, classifier, pd.Categorical(part), model)

    def estimate(self, column: str, method: str, minus: str | None = None) -> Estimate:
        table = self.values[column]
        values = table[method] if minus is None else table[method] - table[minus]
        return mean_of_means(values, self.group, self.seed, self.classifier, self.part.codes)

    def tests(self, metric: Metric, pairs: Iterable[Pair]) -> "PairTests":
        return PairTests.of(partial(self.estimate, metric.name), metric, pairs)

    def by_part(self, column: str, model: str | None) -> pd.DataFrame:
        own = slice(None) if model is None else self.model == model
        places = [np.asarray(self.part)[own], self.classifier[own]]
        return self.values[column][own].groupby(places).mean().groupby(level=0).mean().T

    def has(self, metric: Metric, method: str) -> np.ndarray:
        return self.values[metric.name][method].notna().to_numpy()

    def classifiers(self, among: np.ndarray | slice = slice(None)) -> int:
        return len(np.unique(self.classifier[among]))


@dataclass(frozen=True)
class PairTests:
    """One family of paired tests. Each pair is there in both orders."""

    lead: dict[Pair, float]
    """By how much the first is better."""
    p_holm: dict[Pair, float]

    @classmethod
    def of(
        cls, gap: Callable[[str, str], Estimate], metric: Metric, pairs: Iterable[Pair]
    ) -> "PairTests":
        """Test the pairs. `gap` estimates by how much one method's values exceed another's."""
        distinct = sorted({(min(pair), max(pair)) for pair in pairs})
        samples = [gap(*pair) for pair in distinct]
        corrected = holm([sample.difference().p for sample in samples])
        lead, p_holm = {}, {}
        for (a, b), sample, p in zip(distinct, samples, corrected, strict=True):
            lead[a, b], lead[b, a] = metric.sign * sample.mean, -metric.sign * sample.mean
            p_holm[a, b] = p_holm[b, a] = p
        return cls(lead, p_holm)

    def differ(self, a: str, b: str) -> bool:
        return a != b and bool(self.p_holm[a, b] < SIGNIFICANT)

    def ahead(self, a: str, b: str) -> bool:
        return self.differ(a, b) and self.lead[a, b] > 0

    def places(self, name: str, merit: Mapping[str, float]) -> dict[str, int]:
        """Return a method's rank among those of `merit`, and the span that the tests leave."""
        return {
            "rank": 1 + sum(other > merit[name] for other in merit.values()),
            "rank_best": 1 + sum(self.ahead(other, name) for other in merit),
            "rank_worst": len(merit) - sum(self.ahead(name, other) for other in merit),
        }


RANKS = dict.fromkeys(["rank", "rank_best", "rank_worst"], "Int64")


def merit_of(metric: Metric, mean: float) -> float:
    """Return a number that is higher for the better mean. Rounding lets a copy share a rank."""
    return float(np.nan_to_num(round(metric.sign * mean, 12), nan=-np.inf))


def _only_sharper(rows: _Rows, ranked: list[str]) -> dict[str, list[str]]:
    mass = rows.tests(MASS_ACCURACY, combinations(ranked, 2))
    spread = {name: rows.estimate(EFFECTIVE_WORDS.name, name).mean for name in ranked}
    order = {
        name: merit_of(RANK_SCORE, rows.estimate(RANK_SCORE.name, name).mean) for name in ranked
    }

    def is_only_sharper(a: str, b: str) -> bool:
        leads = mass.ahead(a, b) and mass.lead[a, b] >= _LEAST_LEAD
        return leads and order[a] <= order[b] and spread[a] <= _CLEARLY_FEWER * spread[b]

    return {a: [b for b in ranked if is_only_sharper(a, b)] for a in ranked}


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


def _gaps(run: Run, rows: _Rows, metric: Metric, method: str) -> Iterator[str]:
    """What a method lacks of the rows that the others have."""
    has, classifiers = rows.has(metric, method), rows.classifiers()
    if not classifiers:
        yield "has no admitted classifier to explain"
    elif lacking := [
        run.title("model", model)
        for model in dict.fromkeys(skip.model for skip in run.skipped if skip.method == method)
        if model in rows.model and model not in rows.model[has]
    ]:
        yield f"cannot run on {listed(lacking)}"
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
    """Return a remark if it is not known whether a user's method depends on the model."""
    if run.methods[method].built_in or run.methods[method].reads_model is False:
        return None
    control = run.control(method)
    if run.methods[method].added:
        return "is unchecked, as it was computed elsewhere"
    if control is None or control.score is None:
        why = f" ({control.skipped.rstrip('.')})" if control and control.skipped else ""
        return f"is unchecked, as it was not run on random weights{why}"
    if any(own.is_constant for own in run.controls if own.method == method):
        return "is unchecked, as it gives all words the same score on random weights"
    if control.is_high and not control.finds_masks:
        return f"is unchecked, as its control is inconclusive ({_described(run, control)})"
    return None


def _described(run: Run, control: ControlRecord) -> str:
    score, low, high = _numbers(control)
    has_choice = len(run.datasets) > 1 or run.has_several_models
    where = f" on {run.place(control.dataset, control.model)}" if has_choice else ""
    return f"{RANK_SCORE.title} {with_interval(score, low, high, fixed)}{where}"


def _numbers(control: ControlRecord | None) -> list[float]:
    values = (control.score, control.low, control.high) if control else (None,) * 3
    return [nan if value is None else value for value in values]


def _scores(rows: _Rows, metric: Metric, method: str) -> dict[str, float]:
    found = {name: round(rows.estimate(name, method).mean, 12) for name in _AVERAGED}
    for each in (MASS_ACCURACY, RANK_SCORE):
        estimate = _within_limits(each, rows.estimate(each.name, method))
        found |= zip(each.estimate, estimate, strict=True)
    has = rows.has(metric, method)
    return found | {"classifiers": rows.classifiers(has), "n": int(has.sum())}


def _within_limits(metric: Metric, estimate: Estimate) -> list[float]:
    """Return a mean and the ends of its interval."""
    return np.clip([estimate.mean, *estimate.interval()], *metric.limits).tolist()


def _columns(name: str, mean: float, low: float, high: float) -> dict[str, float]:
    return {name: mean, f"{name}_low": low, f"{name}_high": high}


def choose_rival(run: Run, scored: list[str], against: str | None) -> str | None:
    """The method to compare with: the one named, else the run's, else a sensible default."""
    known = [name for name in run.methods if name in scored and name not in run.sweep_methods]
    if against is not None:
        return run.named("method", against, known)
    defaults = [run.settings.get("against"), "integrated-gradients", FLOOR, *known]
    return next((name for name in defaults if name in known), None)
