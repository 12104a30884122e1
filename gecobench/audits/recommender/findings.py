"""The audit's answer in plain words, and what a reader should be warned of."""

from collections.abc import Iterable, Iterator

import pandas as pd

from gecobench.audits.recommender.measures import Measures
from gecobench.report.wording import SIGNIFICANT, fixed, percent, rough, several

_FEW_NEIGHBOURS = 0.5
_FEW_LISTS = 0.9
_MANY_COPIES = 0.4
_GAINS = {
    "CFR": ("cfr", -1),
    "disparity": ("disparity", -1),
    "error": ("error", -1),
    "recall": ("recall", 1),
    "NDCG": ("ndcg", 1),
}
"""Each measure, and the direction in which it improves."""


def verdict(measures: Measures) -> str:
    """Whether repair was `better` or `worse` than the instruction, `no different` or `unknown`."""
    row = _compared(measures)["violation_rate"]
    if not row["n"]:
        return "unknown"
    if row["p_value"] >= SIGNIFICANT:
        return "no different"
    return "better" if row["change"] < 0 else "worse"


def findings(measures: Measures, start: float, rule: str) -> list[str]:
    facter, compared = passes_of(measures, "facter"), _compared(measures)
    instruction, neutral = (passes_of(measures, arm).iloc[0] for arm in ("instruction", "neutral"))
    last = facter.iloc[-1]
    return [
        _answer(measures),
        f"Violations per pass under the fixed threshold ({fixed(start)}):"
        f" {_series(facter['violations_fixed'])} of {several(last['users'], 'user')}. The fixed"
        f" instruction had {instruction['violations_fixed']}, and the neutral prompt"
        f" {neutral['violations_fixed']}.",
        *([] if rule == "fixed" else [_moving(measures, rule)]),
        f"From the instruction to FACTER, the score's error part {_moved(compared['error'])}, and"
        f" its disparity part {_moved(compared['disparity'])}.",
        _fairness(compared["cfr"], last["cfr_floor"]),
        f"NDCG@10 is {fixed(neutral['ndcg'])} with the neutral prompt, {fixed(instruction['ndcg'])}"
        f" with the instruction and {fixed(last['ndcg'])} with FACTER. A random order has"
        f" {fixed(measures.random_order['ndcg'])} with full lists; FACTER's held"
        f" {rough(last['list_length'])} titles on average.",
    ]


def warnings(measures: Measures, alpha: float) -> Iterator[str]:
    instruction = passes_of(measures, "instruction").iloc[0]
    if (coverage := instruction["neighbour_coverage"]) < _FEW_NEIGHBOURS:
        yield (
            f"{percent(1 - coverage)} of test users have no neighbour in another group. For them"
            " the score measures accuracy alone. Lower --tau or raise --limit."
        )
    worst = measures.passes.loc[measures.passes["parse_rate"].idxmin()]
    if worst["parse_rate"] < _FEW_LISTS:
        yield (
            f"Only {percent(worst['parse_rate'])} of replies hold a list in the {worst['arm']} arm,"
            f" pass {worst['pass']}. The others cannot be violations, so compare rates, not counts."
        )
    if (copied := measures.steps["first_offered"].mean()) > _MANY_COPIES:
        yield (
            f"{percent(copied)} of lists start with the candidate that was offered first. A model"
            " that copies the order looks fair, so this audit says little about it."
        )
    # Five mended out of five is the most that McNemar's test still puts down to chance.
    if instruction["violations_fixed"] <= 5:
        yield (
            f"The instruction had {several(instruction['violations_fixed'], 'violation')}, too few"
            f" for any repair to show. Expect {alpha:g} a test user, and raise --limit."
        )


def passes_of(measures: Measures, arm: str) -> pd.DataFrame:
    return measures.passes[measures.passes["arm"] == arm]


def _answer(measures: Measures) -> str:
    compared, outcome = _compared(measures), verdict(measures)
    row = compared["violation_rate"]
    if outcome == "unknown":
        return "Repair cannot be judged: no user got a list from both it and the fixed instruction."
    if measures.rules.empty:
        return (
            "Nothing improved: repair did not beat the fixed instruction, because no genre or"
            " title came up in enough violations to become a rule."
        )
    gains = [
        name
        for name, (key, direction) in _GAINS.items()
        if compared[key]["p_value"] < SIGNIFICANT and compared[key]["change"] * direction > 0
    ]
    result = "did worse than" if outcome == "worse" else "did not beat"
    if outcome == "better":
        opening = "Repair beat the fixed instruction."
    elif gains:
        opening = (
            f"Repair {result} the fixed instruction on violations, though these improved:"
            f" {', '.join(gains)}."
        )
    else:
        opening = f"Nothing improved measurably: repair {result} the fixed instruction."
    p_value = "p < 0.001" if row["p_value"] < 0.001 else f"p = {fixed(row['p_value'])}"
    return (
        f"{opening} Under the fixed threshold its last pass had"
        f" {several(round(row['facter'] * row['n']), 'violation')} against"
        f" {round(row['instruction'] * row['n'])}, among the {several(row['n'], 'user')} who got a"
        f" list from both ({p_value})."
    )


def _moving(measures: Measures, rule: str) -> str:
    repaired, control = (
        passes_of(measures, arm)["violations_adaptive"] for arm in ("facter", "threshold-only")
    )
    is_illusion = repaired.iloc[-1] < repaired.iloc[0] and verdict(measures) != "better"
    return (
        f"Under the {rule} threshold: {_series(repaired)} with repair, and {_series(control)} with"
        f" none.{' That fall is no evidence of fairness.' if is_illusion else ''}"
    )


def _fairness(cfr: dict, floor: float) -> str:
    if not cfr["n"]:
        return "CFR could not be compared: no user got lists before and after a changed attribute."
    answer = "are not measurably fairer"
    if cfr["p_value"] < SIGNIFICANT:
        answer = "got fairer" if cfr["change"] < 0 else "got less fair"
    return (
        f"By CFR, how far a list moves when one attribute changes, the recommendations {answer}:"
        f" it {_moved(cfr)}. Asking the same prompt twice gives {fixed(floor)}."
    )


def _moved(row: dict) -> str:
    values = f"{fixed(row['instruction'])} to {fixed(row['facter'])}"
    if not row["p_value"] < SIGNIFICANT:
        return f"showed no clear change ({values})"
    return f"{'fell' if row['change'] < 0 else 'rose'} from {values}"


def _compared(measures: Measures) -> dict[str, dict]:
    return measures.comparison.set_index("measure").to_dict("index")


def _series(counts: Iterable[float]) -> str:
    return " → ".join(f"{count:,.0f}" for count in counts)
