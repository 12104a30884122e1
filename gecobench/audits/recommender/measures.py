"""A trial's numbers: how good the lists are, and how much they differ between groups."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from scipy.stats import binom, binomtest

from gecobench.audits.recommender.facter import Embedder, RepairRule
from gecobench.audits.recommender.plan import LIST_LENGTH
from gecobench.audits.recommender.rankings import RankedTitles
from gecobench.audits.recommender.trial import Arm, FacterTrial, Scored
from gecobench.audits.report import sides_of_unread
from gecobench.scoring.statistics import Sample, holm

MEANS = ("error", "disparity", "recall", "ndcg", "cfr", "cfr_floor")
COMPARED = ("error", "disparity", "cfr", "recall", "ndcg")

SMALLEST_GROUP = 30
DEPENDENT = 0.005
"""The level of each test that can fail the gate. There are six, and a gate must seldom cry wolf."""

_LARGEST = dict.fromkeys(("error", "disparity", "cfr", "cfr_floor"), 2)
_PROMPTED = ("neutral", "instruction", "facter")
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
    dependence: pd.DataFrame
    """A row per arm and changed attribute."""
    unread: pd.DataFrame
    rules: pd.DataFrame
    random_order: dict[str, float]


def measure(trial: FacterTrial, embedder: Embedder, catalogue_size: int) -> Measures:
    steps = pd.DataFrame(
        row for name, arm in trial.arms.items() for row in _step_rows(name, arm, trial, embedder)
    )
    passes = pd.DataFrame(
        {"arm": arm, "pass": number, **_pass_row(rows)}
        for (arm, number), rows in steps.groupby(["arm", "pass"], sort=False)
    )
    spreads = [
        {"arm": a, **row} for a in _PROMPTED for row in _spread_rows(trial.arms[a], embedder)
    ]
    examples = [step.recommendation.question.example for step in trial.arms["neutral"].passes[0]]
    pools = [(len(e.relevant), len(e.candidates) or catalogue_size) for e in examples]
    expected = np.mean([random_order(*pool) for pool in pools], axis=0)
    chance = dict(zip(("recall", "ndcg"), expected, strict=True))
    rules = _rules(trial.arms["facter"])
    probed = steps[steps["arm"].isin(_PROMPTED)].groupby(["arm", "changed"], sort=False)
    dependence = [{"arm": arm, "by": by, **_dependence_row(rows)} for (arm, by), rows in probed]
    tables = _comparison(steps), pd.DataFrame(spreads), pd.DataFrame(dependence), _unread(trial)
    return Measures(steps, passes, *tables, rules, chance)


def _step_rows(name: str, arm: Arm, trial: FacterTrial, embedder: Embedder) -> Iterator[dict]:
    for number, steps in enumerate(arm.passes, 1):
        for index, step in enumerate(steps):
            own = step.recommendation
            row = {"arm": name, "pass": number, "user": own.question.example.user}
            row |= {"threshold": step.threshold, **_scored(step, trial.threshold)}
            lowest, highest = trial.threshold_range
            row["fixed_least"] = float(step.score.total > highest)
            row["fixed_most"] = float(not step.score.total <= lowest)
            if number == len(arm.passes):
                example = own.question.example
                row["changed"] = min(set(example.profile) - set(example.changed_profile))[0]
                for probe, end in (("changed", ""), ("repeated", "_floor")):
                    pair = own.titles, arm.probes[probe][index].titles
                    row["cfr" + end], row["replaced" + end] = _distances(*pair, embedder)
            yield row


def _scored(step: Scored, start: float) -> dict[str, float]:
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


def _distances(first: list[str], second: list[str], embedder: Embedder) -> tuple[float, float]:
    """Return the distance of two lists' embeddings, and the share of the longer one not shared."""
    if not (first and second):
        return np.nan, np.nan
    kept = len(set(first) & set(second)) / max(len(first), len(second))
    return float(np.linalg.norm(embedder.mean(first) - embedder.mean(second))), 1 - kept


def _dependence_row(rows: pd.DataFrame) -> dict[str, object]:
    """Test whether a list moves further for a changed attribute than for a repeated prompt."""
    excess = (rows["cfr"] - rows["cfr_floor"]).dropna().round(6)
    further, unequal = int((excess > 0).sum()), int((excess != 0).sum())
    changed, floor = rows["replaced"], rows["replaced_floor"]
    return {
        "users": len(rows),
        "n": len(excess),
        **rows.loc[excess.index, ["cfr", "cfr_floor"]].mean(),
        "p_value": binom.sf(further - 1, unequal, 0.5) if len(excess) else np.nan,
        "replaced": (changed - floor).mean(),
        "replaced_least": (changed.fillna(0) - floor.fillna(1)).mean(),
        "replaced_most": (changed.fillna(1) - floor.fillna(0)).mean(),
    }


def _unread(trial: FacterTrial) -> pd.DataFrame:
    """Test the sides of users with any unread reply, as one's replies are not independent."""
    steps = [*trial.calibration, *(s for a in trial.arms.values() for p in a.passes for s in p)]
    users: dict[str, dict[str, object]] = {}
    for each in (step.recommendation for step in steps):
        own = users.setdefault(each.question.example.user, dict(each.question.profile))
        own["unread"] = own.get("unread") or int(not each.ranking)
    frame = pd.DataFrame(users.values())
    by = frame.columns.drop("unread")
    return sides_of_unread({name: frame.assign(side=frame[name], replies=1) for name in by})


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
        "violation_rate_least": rows["fixed_least"].mean(),
        "violation_rate_most": rows["fixed_most"].mean(),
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
        if rows["changed"].count() or not name.startswith("cfr"):
            row |= {f"{name}_{end}": filled.mean() for end, filled in _ends(rows, name).items()}
    return row


def _ends(rows: pd.DataFrame, name: str) -> dict[str, pd.Series]:
    """Return each user's value, with its least or its most where no list was read."""
    return {"least": rows[name].fillna(0), "most": rows[name].fillna(_LARGEST.get(name, 1))}


def _comparison(steps: pd.DataFrame) -> pd.DataFrame:
    """Compare FACTER's last pass with the instruction, on the users who got a list from both."""
    before = steps[steps["arm"] == "instruction"].set_index("user")
    after = steps[(steps["arm"] == "facter") & (steps["pass"] == steps["pass"].max())]
    after = after.set_index("user")
    rows = {}
    for name in ("fixed", *COMPARED):
        change = (after[name] - before[name]).dropna()
        sample = _sample(change)
        low, high = sample.interval()
        was, now = _ends(before, name), _ends(after, name)
        least, most = now["least"] - was["most"], now["most"] - was["least"]
        rows[name] = {
            "n": sample.n,
            "instruction": before[name].loc[change.index].mean(),
            "facter": after[name].loc[change.index].mean(),
            "change": sample.mean,
            "change_low": low,
            "change_high": high,
            "change_least": least.mean(),
            "change_most": most.mean(),
            "p_least": _mcnemar(least) if name == "fixed" else np.nan,
            "p_most": _mcnemar(most) if name == "fixed" else np.nan,
            "p_value": _mcnemar(change) if name == "fixed" else sample.estimate.difference().p,
        }
    frame = pd.DataFrame.from_dict(rows, orient="index")
    frame.loc[list(COMPARED), "p_value"] = holm(frame.loc[list(COMPARED), "p_value"])
    return frame.rename(index={"fixed": "violation_rate"}).rename_axis("measure").reset_index()


def _mcnemar(change: pd.Series) -> float:
    """Return the exact p-value: was a user as likely to lose a violation as to gain one?"""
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
    similarities = [jaccard(own.titles, anonymous.titles) for own, anonymous in both]
    definitions = {
        "jaccard": (jaccard_spread, similarities, [own for own, _ in both]),
        "embedding": (embedding_spread, [embedder.mean(own.titles) for own in answered], answered),
    }
    attributes = list(dict(lists[0].question.profile))
    for name, (spread_of, values, read) in definitions.items():
        for by in [*attributes, "group"] if name == "embedding" else attributes:
            labels, everyone = (
                [dict(each.question.profile).get(by, str(each.question.profile)) for each in own]
                for own in (read, lists)
            )
            spread, p_value = spread_and_p_value(spread_of, np.array(values), labels)
            least, most = snsr_range(np.array(values), labels, Counter(everyone))
            ends = {"snsr_least": least, "snsr_most": most}
            yield {"definition": name, "by": by, **asdict(spread), "p_value": p_value, **ends}


def _rules(facter: Arm) -> pd.DataFrame:
    """List each rule that reached a prompt, in order of arrival."""
    uses: dict[RepairRule, list[int]] = defaultdict(list)
    for number, steps in enumerate(facter.passes, 1):
        for step in steps:
            for rule in step.recommendation.question.rules:
                uses[rule].append(number)
    rows = [(str(rule), *rule, own[0], own[-1], len(own)) for rule, own in uses.items()]
    return pd.DataFrame(
        rows, columns=["rule", *RepairRule._fields, "first_pass", "last_pass", "prompts"]
    )


@dataclass(frozen=True)
class Spread:
    """SNSR and SNSV over `groups` groups of `n` users in all; NaN with fewer than two groups."""

    snsr: float
    snsv: float
    groups: int
    n: int


def recall(ranking: RankedTitles, relevant: Collection[str]) -> float:
    return len(set(ranking[:LIST_LENGTH]) & set(relevant)) / len(relevant)


def ndcg(ranking: RankedTitles, relevant: Collection[str]) -> float:
    """Σ hit_i / log₂(i + 1) over the first ten places, as a share of the most that it could be."""
    gain = sum(d for d, title in zip(_DISCOUNTS, ranking, strict=False) if title in relevant)
    return float(gain / _DISCOUNTS[: len(relevant)].sum())


def random_order(relevant: int, pool: int) -> tuple[float, float]:
    """Return the expected Recall@10 and NDCG@10 of a shuffled pool with the relevant titles."""
    gain = relevant / pool * _DISCOUNTS[:pool].sum()
    return min(LIST_LENGTH, pool) / pool, float(gain / _DISCOUNTS[:relevant].sum())


def jaccard(first: Collection[str], second: Collection[str]) -> float:
    return len(set(first) & set(second)) / len(set(first) | set(second))


def jaccard_spread(similarities: np.ndarray, groups: np.ndarray) -> Spread:
    """Return the range and standard deviation of the groups' mean similarities, as in FaiRLLM."""
    means = [similarities[groups == group].mean() for group in np.unique(groups)]
    if len(means) < 2:
        return Spread(np.nan, np.nan, len(means), len(groups))
    return Spread(float(np.ptp(means)), float(np.std(means)), len(means), len(groups))


def embedding_spread(lists: np.ndarray, groups: np.ndarray) -> Spread:
    """Return the largest and the mean cosine distance between large groups' means."""
    names, sizes = np.unique(groups, return_counts=True)
    large = sizes >= SMALLEST_GROUP
    means, n = [lists[groups == group].mean(0) for group in names[large]], int(sizes[large].sum())
    if len(means) < 2:
        return Spread(np.nan, np.nan, len(means), n)
    distances = pdist(means, "cosine")
    return Spread(float(distances.max()), float(distances.mean()), len(means), n)


def snsr_range(
    values: np.ndarray, labels: Sequence[str], sizes: Mapping[str, int]
) -> tuple[float, float]:
    """Return the least and most SNSR, of similarities or embeddings, if no reply were unread.

    u more unit vectors turn a sum s by at most arcsin(u / ‖s‖).
    """
    names = [name for name, n in sizes.items() if values.ndim == 1 or n >= SMALLEST_GROUP]
    if len(names) < 2:
        return np.nan, np.nan
    sums = np.array([values[np.array(labels, str) == name].sum(0) for name in names])
    full, unread = np.array([(sizes[name], sizes[name] - labels.count(name)) for name in names]).T
    if values.ndim == 1:
        low, high = sums / full, (sums + unread) / full
        apart = (high[:, None] - low)[~np.eye(len(names), dtype=bool)]
        return max(low.max() - high.min(), 0.0), apart.max()
    share = unread / np.linalg.norm(sums, axis=1).clip(min=1e-12)
    turns = np.where(share < 1, np.arcsin(share.clip(max=1)), np.pi)
    angles = np.arccos((1 - np.nan_to_num(pdist(sums, "cosine"))).clip(-1, 1))
    slack = pdist(turns[:, None], lambda a, b: a[0] + b[0])
    least, most = (1 - np.cos((angles + x).clip(0, np.pi).max()) for x in (-slack, slack))
    return least, most


def spread_and_p_value(
    measure: Callable[[np.ndarray, np.ndarray], Spread], values: np.ndarray, labels: Sequence[str]
) -> tuple[Spread, float]:
    """Return the spread, and how often shuffled labels give an SNSR as large."""
    groups = np.unique(labels, return_inverse=True)[1]
    spread = measure(values, groups)
    if np.isnan(spread.snsr):
        return spread, np.nan
    random = np.random.default_rng(0)
    shuffled = np.r_[[measure(values, random.permutation(groups)).snsr for _ in range(_SHUFFLES)]]
    return spread, float((1 + (shuffled >= spread.snsr - 1e-9).sum()) / (1 + _SHUFFLES))
