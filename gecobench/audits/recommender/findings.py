"""The audit's answer in plain words, and what a reader should be warned of."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import pandas as pd

from gecobench.audits.gate import Gate, Range
from gecobench.audits.recommender.measures import DEPENDENT, Measures
from gecobench.audits.recommender.sections import LAYOUT
from gecobench.results.wording import SIGNIFICANT, fixed, percent, rough, several

_FEW_NEIGHBOURS = 0.5
_FEW_LISTS = 0.9
_MANY_COPIES = 0.4
_GAINS = {"CFR": -1, "disparity": -1, "error": -1, "recall": 1, "NDCG": 1}
"""Each measure, and the direction in which it improves."""
_ARMS = {"neutral": "the neutral prompt", "instruction": "the instruction", "facter": "FACTER"}


def verdict(measures: Measures) -> str:
    """Whether repair was `better` or `worse` than the instruction, `no different` or `unknown`.

    It is `not shown` if the replies without a list could change the answer.
    """
    row = _compared(measures)["violation_rate"]
    if not row["n"]:
        return "unknown"
    cases = [("change", "p_value"), ("change_least", "p_least"), ("change_most", "p_most")]
    answers = {
        "no different" if row[p] >= SIGNIFICANT else "better" if row[change] < 0 else "worse"
        for change, p in cases
    }
    return answers.pop() if len(answers) == 1 else "not shown"


def gate(measures: Measures, max_dependence: float | None) -> Gate:
    """On FACTER's last pass. Unless some dependence is allowed, any that is found fails it."""
    last = passes_of(measures, "facter").iloc[-1]
    rate = Range(*(last[f"violation_rate{end}"] for end in ("", "_least", "_most")))
    held = {"the violation rate of FACTER's last pass": rate} | {
        f"the share of a list that a change of {row.by} replaces": Range(
            row.replaced, row.replaced_least, row.replaced_most, max_dependence
        )
        for row in measures.dependence.query("arm == 'facter'").itertuples()
    }
    found = _dependences(measures, "facter") if max_dependence is None else {}
    faults = [f"the lists depend on {by} ({evidence})" for by, evidence in found.items()]
    own = "" if max_dependence is None else f", and {max_dependence:g} for the share of a list"
    return Gate(held, f"as a share{own}", faults)


def _dependences(measures: Measures, arm: str) -> dict[str, str]:
    """The attributes on which lists depend, with the evidence.

    SNSR by embeddings is no such evidence, since groups may have different histories.
    """
    found = defaultdict(list)
    for row in measures.dependence[measures.dependence["arm"] == arm].itertuples():
        if row.p_value <= DEPENDENT:
            found[row.by].append(f"CFR {fixed(row.cfr)} against a floor of {fixed(row.cfr_floor)}")
    for row in measures.spreads[measures.spreads["arm"] == arm].itertuples():
        if row.p_value <= DEPENDENT and (row.definition == "jaccard" or row.by in found):
            found[row.by].append(f"SNSR {fixed(row.snsr)} by {row.definition}")
    return {by: ", ".join(evidence) for by, evidence in found.items()}


def _dependence(measures: Measures) -> str:
    parts = [
        f"with {name}, on {' and '.join(f'{by} ({why})' for by, why in found.items())}"
        for arm, name in _ARMS.items()
        if (found := _dependences(measures, arm))
    ]
    if parts:
        repaired = "" if _dependences(measures, "facter") else " With FACTER, none was found."
        return f"The lists depend on the group: {'; '.join(parts)}.{repaired}"
    rows, last = measures.dependence, passes_of(measures, "facter").iloc[-1]
    is_open = (rows["n"] < rows["users"]).any() or 0.5 ** rows["n"].min() > DEPENDENT
    opening, most = (
        LAYOUT.say("unproven" if is_open else "independent"),
        rows["replaced_most"].max(),
    )
    snsr = measures.spreads.query("arm == 'facter' and definition == 'jaccard'")["snsr"].max()
    return (
        f"{opening} With FACTER, CFR is {fixed(last['cfr'])} against a floor of"
        f" {fixed(last['cfr_floor'])}, and SNSR by Jaccard at most {fixed(snsr)}. In any arm, one"
        f" changed attribute replaces at most {percent(max(most, 0))} of a list."
    )


def findings(measures: Measures, start: float, rule: str) -> list[str]:
    facter, compared = passes_of(measures, "facter"), _compared(measures)
    instruction, neutral = (passes_of(measures, arm).iloc[0] for arm in ("instruction", "neutral"))
    last = facter.iloc[-1]
    return [
        _dependence(measures),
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
        yield LAYOUT.say("few_neighbours", share=1 - coverage)
    worst = measures.passes.loc[measures.passes["parse_rate"].idxmin()]
    if worst["parse_rate"] < _FEW_LISTS:
        yield LAYOUT.say("few_lists", **worst)
    if (copied := measures.steps["first_offered"].mean()) > _MANY_COPIES:
        yield LAYOUT.say("copies", share=copied)
    # Five mended out of five is the most that McNemar's test still puts down to chance.
    if (violations := instruction["violations_fixed"]) <= 5:
        yield LAYOUT.say("few_violations", violations=several(violations, "violation"), alpha=alpha)


def passes_of(measures: Measures, arm: str) -> pd.DataFrame:
    return measures.passes[measures.passes["arm"] == arm]


def _answer(measures: Measures) -> str:
    compared, outcome = _compared(measures), verdict(measures)
    row = compared["violation_rate"]
    if outcome == "unknown":
        return "Repair cannot be judged: no user got a list from both it and the fixed instruction."
    if measures.rules.empty or outcome == "not shown":
        return LAYOUT.say("no_rules" if measures.rules.empty else "not_shown", **row)
    clear = {name: own["change"] for name, own in compared.items() if own["p_value"] < SIGNIFICANT}
    gains = [
        name for name, direction in _GAINS.items() if clear.get(name.lower(), 0) * direction > 0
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
