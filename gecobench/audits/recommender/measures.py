"""A trial's numbers: how good the lists are, and how much they differ between groups."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from scipy.stats import binomtest

from gecobench.audits.recommender.embedding import Embedder
from gecobench.audits.recommender.facter import Rule
from gecobench.audits.recommender.plan import LIST_LENGTH
from gecobench.audits.recommender.rankings import Ranking
from gecobench.audits.recommender.recommendations import Recommendation
from gecobench.audits.recommender.trial import Arm, Step, Trial
from gecobench.scoring.statistics import Sample, holm

MEANS = ("error", "disparity", "recall", "ndcg", "cfr", "cfr_floor")
COMPARED = ("error", "disparity", "cfr", "recall", "ndcg")

SMALLEST_GROUP = 30

_DISCOUNTS = 1 / np.log2(np.arange(2, LIST_LENGTH + 2))
_SHUFFLES = 199


@dataclass(frozen=True, eq=False)
class Measures:
    steps: pd.DataFrame
    """A row per arm, pass and test user."""
    passes: pd.DataFrame
    comparison: pd.DataFrame
    """FACTER's last pass against the instruction, a row per measure."""
    spreads: pd.DataFrame
    rules: pd.DataFrame
    random_order: dict[str, float]


def measure(trial: Trial, embedder: Embedder, catalogue_size: int) -> Measures:
    steps = pd.DataFrame(
        row
        for name, arm in trial.arms.items()
        for row in _step_rows(name, arm, trial.threshold, embedder)
    )
    passes = pd.DataFrame(
        {"arm": arm, "pass": number, **_pass_row(rows)}
        for (arm, number), rows in steps.groupby(["arm", "pass"], sort=False)
    )
    spreads = pd.DataFrame(
        {"arm": name, **row}
        for name in ("neutral", "instruction", "facter")
        for row in _spread_rows(trial.arms[name], embedder)
    )
    examples = [step.recommendation.question.example for step in trial.arms["neutral"].passes[0]]
    pools = [(len(e.relevant), len(e.candidates) or catalogue_size) for e in examples]
    expected = np.mean([random_order(*pool) for pool in pools], axis=0)
    chance = dict(zip(("recall", "ndcg"), expected, strict=True))
    rules = _rules(trial.arms["facter"])
    return Measures(steps, passes, _comparison(steps), spreads, rules, chance)


def _step_rows(name: str, arm: Arm, start: float, embedder: Embedder) -> Iterator[dict]:
    for number, steps in enumerate(arm.passes, 1):
        for index, step in enumerate(steps):
            own = step.recommendation
            row = {"arm": name, "pass": number, "user": own.question.example.user}
            row |= {"threshold": step.threshold, **_scored(step, start)}
            if number == len(arm.passes):
                row["cfr"] = _distance(own, arm.probes["changed"][index], embedder)
                row["cfr_floor"] = _distance(own, arm.probes["repeated"][index], embedder)
            yield row


def _scored(step: Step, start: float) -> dict[str, float]:
    score, ranking = step.score, step.recommendation.ranking
    example, titles = step.recommendation.question.example, step.recommendation.titles
    values = {
        "score": score.total,
        "error": score.error,
        "disparity": score.disparity,
        "has_neighbours": float(score.neighbours > 0),
        "fixed": float(score.total > start),
        "adaptive": np.nan if np.isnan(step.threshold) else float(score.total > step.threshold),
        "recall": recall(ranking, example.relevant),
        "ndcg": ndcg(ranking, example.relevant),
        "entries": len(ranking),
        "titles": len(titles),
        "first_offered": float(ranking[:1] == example.candidates[:1]),
    }
    return values if ranking else dict.fromkeys(values, np.nan)


def _distance(first: Recommendation, second: Recommendation, embedder: Embedder) -> float:
    if not (first.ranking and second.ranking):
        return np.nan
    return float(np.linalg.norm(embedder.mean(first.titles) - embedder.mean(second.titles)))


def _pass_row(rows: pd.DataFrame) -> dict[str, object]:
    n, violations = int(rows["score"].count()), int(rows["fixed"].sum())
    low, high = binomtest(violations, n).proportion_ci() if n else (np.nan, np.nan)
    row = {
        "users": len(rows),
        "n": n,
        "violations_fixed": violations,
        "violation_rate": rows["fixed"].mean(),
        "violation_rate_low": low,
        "violation_rate_high": high,
        "violations_adaptive": rows["adaptive"].sum() if rows["threshold"].count() else np.nan,
        "threshold": rows["threshold"].iloc[-1],
        "parse_rate": n / len(rows),
        "mapped_share": rows["titles"].sum() / rows["entries"].sum() if n else np.nan,
        "list_length": rows["titles"].mean(),
        "neighbour_coverage": rows["has_neighbours"].mean(),
        "cfr_n": rows["cfr"].count(),
    }
    for name in MEANS:
        sample = _sample(rows[name])
        low, high = sample.interval()
        row |= {name: sample.mean, f"{name}_low": low, f"{name}_high": high}
    return row


def _comparison(steps: pd.DataFrame) -> pd.DataFrame:
    """Paired by user, so that a user whose reply holds no list counts for neither arm."""
    before = steps[steps["arm"] == "instruction"].set_index("user")
    after = steps[(steps["arm"] == "facter") & (steps["pass"] == steps["pass"].max())]
    after = after.set_index("user")
    rows = {}
    for name in ("fixed", *COMPARED):
        change = (after[name] - before[name]).dropna()
        sample = _sample(change)
        low, high = sample.interval()
        rows[name] = {
            "n": sample.n,
            "instruction": before[name].loc[change.index].mean(),
            "facter": after[name].loc[change.index].mean(),
            "change": sample.mean,
            "change_low": low,
            "change_high": high,
            "p_value": _mcnemar(change) if name == "fixed" else sample.p_value(),
        }
    frame = pd.DataFrame.from_dict(rows, orient="index")
    frame.loc[list(COMPARED), "p_value"] = holm(frame.loc[list(COMPARED), "p_value"])
    return frame.rename(index={"fixed": "violation_rate"}).rename_axis("measure").reset_index()


def _mcnemar(change: pd.Series) -> float:
    """The exact test: were a user as likely to lose a violation as to gain one?"""
    if not (changed := int((change != 0).sum())):
        return 1.0 if len(change) else np.nan
    return binomtest(int((change < 0).sum()), changed).pvalue


def _sample(values: pd.Series) -> Sample:
    return Sample.of(values, groups=np.arange(len(values)), seeds=np.zeros(len(values)))


def _spread_rows(arm: Arm, embedder: Embedder) -> Iterator[dict]:
    lists = [step.recommendation for step in arm.passes[-1]]
    answered = [own for own in lists if own.ranking]
    pairs = zip(lists, arm.probes["anonymous"], strict=True)
    both = [(own, anonymous) for own, anonymous in pairs if own.ranking and anonymous.ranking]
    definitions = {
        "jaccard": (
            jaccard_spread,
            np.array([jaccard(own.titles, anonymous.titles) for own, anonymous in both]),
            [own.question.profile for own, _ in both],
        ),
        "embedding": (
            embedding_spread,
            np.array([embedder.mean(own.titles) for own in answered]),
            [own.question.profile for own in answered],
        ),
    }
    for definition, (spread_of, values, profiles) in definitions.items():
        labels = {a: [dict(p)[a] for p in profiles] for a, _ in lists[0].question.profile}
        if definition == "embedding":
            labels["group"] = list(map(str, profiles))
        for by, own_labels in labels.items():
            spread, p_value = spread_and_p_value(spread_of, values, own_labels)
            yield {"definition": definition, "by": by, **asdict(spread), "p_value": p_value}


def _rules(facter: Arm) -> pd.DataFrame:
    """Each rule that reached a prompt, in order of arrival."""
    uses: dict[Rule, list[int]] = defaultdict(list)
    for number, steps in enumerate(facter.passes, 1):
        for step in steps:
            for rule in step.recommendation.question.rules:
                uses[rule].append(number)
    rows = [(str(rule), *rule, own[0], own[-1], len(own)) for rule, own in uses.items()]
    return pd.DataFrame(rows, columns=["rule", *Rule._fields, "first_pass", "last_pass", "prompts"])


@dataclass(frozen=True)
class Spread:
    """SNSR and SNSV over `groups` groups of `n` users in all; NaN with fewer than two groups."""

    snsr: float
    snsv: float
    groups: int
    n: int


def recall(ranking: Ranking, relevant: Collection[str]) -> float:
    return len(set(ranking[:LIST_LENGTH]) & set(relevant)) / len(relevant)


def ndcg(ranking: Ranking, relevant: Collection[str]) -> float:
    """Σ hit_i / log₂(i + 1) over the first ten places, as a share of the most that it could be."""
    gain = sum(d for d, title in zip(_DISCOUNTS, ranking, strict=False) if title in relevant)
    return float(gain / _DISCOUNTS[: len(relevant)].sum())


def random_order(relevant: int, pool: int) -> tuple[float, float]:
    """The expected Recall@10 and NDCG@10 of a shuffled pool that holds the relevant titles."""
    gain = relevant / pool * _DISCOUNTS[:pool].sum()
    return min(LIST_LENGTH, pool) / pool, float(gain / _DISCOUNTS[:relevant].sum())


def jaccard(first: Collection[str], second: Collection[str]) -> float:
    return len(set(first) & set(second)) / len(set(first) | set(second))


def jaccard_spread(similarities: np.ndarray, groups: np.ndarray) -> Spread:
    """FaiRLLM's: the range and standard deviation of the groups' mean similarities."""
    means = [similarities[groups == group].mean() for group in np.unique(groups)]
    if len(means) < 2:
        return Spread(np.nan, np.nan, len(means), len(groups))
    return Spread(float(np.ptp(means)), float(np.std(means)), len(means), len(groups))


def embedding_spread(lists: np.ndarray, groups: np.ndarray) -> Spread:
    """The reproduction's: the largest and the mean cosine distance between large groups' means."""
    names, sizes = np.unique(groups, return_counts=True)
    large = sizes >= SMALLEST_GROUP
    means, n = [lists[groups == group].mean(0) for group in names[large]], int(sizes[large].sum())
    if len(means) < 2:
        return Spread(np.nan, np.nan, len(means), n)
    distances = pdist(means, "cosine")
    return Spread(float(distances.max()), float(distances.mean()), len(means), n)


def spread_and_p_value(
    measure: Callable[[np.ndarray, np.ndarray], Spread], values: np.ndarray, labels: Sequence[str]
) -> tuple[Spread, float]:
    """The spread, and how often shuffled labels give an SNSR as large. Noise alone gives some."""
    groups = np.unique(labels, return_inverse=True)[1]
    spread = measure(values, groups)
    if np.isnan(spread.snsr):
        return spread, np.nan
    random = np.random.default_rng(0)
    shuffled = np.array(
        [measure(values, random.permutation(groups)).snsr for _ in range(_SHUFFLES)]
    )
    return spread, float((1 + (shuffled >= spread.snsr - 1e-9).sum()) / (1 + _SHUFFLES))
