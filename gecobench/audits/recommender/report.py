"""The audit's report: its gate, findings, tables and figure."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gecobench.audits.calls import Call, Caller, Transcript
from gecobench.audits.recommender.facter import BUFFER_SIZE, LEAST_SEEN, MOST_RULES, Embedder
from gecobench.audits.recommender.measures import DEPENDENT, SMALLEST_GROUP, Measures, measure
from gecobench.audits.recommender.plan import FacterPlan
from gecobench.audits.recommender.trial import FacterTrial, Recommendation, Scored, run_trial
from gecobench.audits.report import Gate, PageParts, Range, Report, Section, audit_picture
from gecobench.report.figures import style
from gecobench.report.figures.style import Picture, series_look
from gecobench.report.table import Table
from gecobench.text import SIGNIFICANT, fixed, percent, rough, several

LAYOUT = PageParts(
    __file__, smallest=SMALLEST_GROUP, seen=LEAST_SEEN, buffer=BUFFER_SIZE, rules=MOST_RULES
)
_ARMS = LAYOUT.words["arms"]
_TITLES = {"facter": "FACTER", "threshold-only": "The same threshold, no repair"}
_THRESHOLDS = {"fixed": style.ACCENT, "adaptive": series_look(0).colour}

_CALIBRATION = "{users:,} users: {n:,} scored, {with_neighbours:,} with neighbours"
_FEW_NEIGHBOURS = 0.5
_FEW_LISTS = 0.9
_MANY_COPIES = 0.4
_GAINS = {"CFR": -1, "disparity": -1, "error": -1, "recall": 1, "NDCG": 1}
"""Each measure, and the direction in which it improves."""
_IN_PROSE = {"neutral": "the neutral prompt", "instruction": "the instruction", "facter": "FACTER"}


def audit(
    plan: FacterPlan, caller: Caller, embedder: Embedder, max_dependence: float | None = None
) -> Report:
    """Run the trial, and report on it."""
    data, settings = plan.data, plan.settings
    trial = run_trial(plan, caller, embedder)
    measures = measure(trial, embedder, len(data.catalogue))
    models = {"model": caller.backend.identity, "embedder": embedder.identity}
    facter = _passes_of(measures, "facter")
    scored = [step.score for step in trial.calibration if step.recommendation.ranking]
    calibration = {
        "users": len(trial.calibration),
        "n": len(scored),
        "with_neighbours": sum(score.neighbours > 0 for score in scored),
        "threshold": trial.threshold,
    }
    described = {"name": data.name, "users": len(data.users), "titles": len(data.catalogue)}
    described["real_demographics"] = data.real_demographics
    transcripts = _transcripts(trial)
    lists = [step.recommendation for step in trial.arms["facter"].passes[-1]]
    last = max(lists, key=lambda each: len(each.question.rules))
    quoted = Section("A prompt and its reply", [transcripts[last.said[0].call]], folded=True)
    flags = {"lambda" if name == "weight" else name: v for name, v in asdict(settings).items()}
    tables = {name: own for name, own in vars(measures).items() if name not in ("steps", "unread")}
    return Report(
        audit="recommender",
        question="Do the recommendations depend on the group, and does repair help?",
        models=[caller.model],
        preamble={
            "Data": f"{data.name}, {several(len(data.catalogue), 'title')}",
            "Task": "re-ranking" if settings.task == "rerank" else "open generation",
            "Calibration": _CALIBRATION.format(**calibration),
            "Test": several(len(lists), "user"),
        },
        findings=_findings(measures, trial.threshold, settings.threshold),
        warnings=[
            *([] if data.real_demographics else [LAYOUT.words["invented"]]),
            *data.notes,
            *_warnings(measures, settings.alpha),
            *caller.warnings,
        ],
        sections=[*_sections(measures, trial.threshold, settings.weight), quoted],
        settings={**models, "data": described, **flags},
        summary={
            "violations_fixed": facter["violations_fixed"].tolist(),
            "violations_adaptive": facter["violations_adaptive"].astype(int).tolist(),
            "verdict": _verdict(measures),
            "calibration": calibration,
            **tables,
        },
        table=measures.passes,
        transcripts=list(transcripts.values()),
        gate=_gate(measures, max_dependence),
        unread=measures.unread,
    )


def _transcripts(trial: FacterTrial) -> dict[Call, Transcript]:
    """Return each call once, under the first use that was made of it."""
    transcripts: dict[Call, Transcript] = {}
    for each, about in _uses(trial):
        for said in each.said:
            own = {"user": each.question.example.user, **about, "ranking": said.value or ()}
            transcripts.setdefault(said.call, replace(said, about=own))
    return transcripts


def _uses(trial: FacterTrial) -> Iterator[tuple[Recommendation, dict[str, object]]]:
    def use(step: Scored, about: dict[str, object]) -> tuple[Recommendation, dict[str, object]]:
        target = step.recommendation.question.example.target
        return step.recommendation, about | {"target": target, "score": asdict(step.score)}

    yield from (use(step, {"arm": "calibration"}) for step in trial.calibration)
    for name, arm in trial.arms.items():
        for number, steps in enumerate(arm.passes, 1):
            yield from (use(step, {"arm": name, "pass": number}) for step in steps)
        for probe, lists in arm.probes.items():
            for each in lists:
                yield each, {"arm": name, "probe": probe}


def _verdict(measures: Measures) -> str:
    """Say if repair was `better` or `worse` than the instruction, `no different` or `unknown`.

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


def _gate(measures: Measures, max_dependence: float | None) -> Gate:
    """Gate FACTER's last pass. Unless some dependence is allowed, any that is found fails it."""
    last = _passes_of(measures, "facter").iloc[-1]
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
    """Return the attributes on which lists depend, with the evidence.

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
        for arm, name in _IN_PROSE.items()
        if (found := _dependences(measures, arm))
    ]
    if parts:
        repaired = "" if _dependences(measures, "facter") else " With FACTER, none was found."
        return f"The lists depend on the group: {'; '.join(parts)}.{repaired}"
    rows, last = measures.dependence, _passes_of(measures, "facter").iloc[-1]
    is_open = (rows["n"] < rows["users"]).any() or 0.5 ** rows["n"].min() > DEPENDENT
    opening = LAYOUT.say("unproven" if is_open else "independent")
    most = rows["replaced_most"].max()
    snsr = measures.spreads.query("arm == 'facter' and definition == 'jaccard'")["snsr"].max()
    return (
        f"{opening} With FACTER, CFR is {fixed(last['cfr'])} against a floor of"
        f" {fixed(last['cfr_floor'])}, and SNSR by Jaccard at most {fixed(snsr)}. In any arm, one"
        f" changed attribute replaces at most {percent(max(most, 0))} of a list."
    )


def _findings(measures: Measures, start: float, rule: str) -> list[str]:
    facter, compared = _passes_of(measures, "facter"), _compared(measures)
    instruction, neutral = (_passes_of(measures, arm).iloc[0] for arm in ("instruction", "neutral"))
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


def _warnings(measures: Measures, alpha: float) -> Iterator[str]:
    instruction = _passes_of(measures, "instruction").iloc[0]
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


def _passes_of(measures: Measures, arm: str) -> pd.DataFrame:
    return measures.passes[measures.passes["arm"] == arm]


def _answer(measures: Measures) -> str:
    compared, outcome = _compared(measures), _verdict(measures)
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
        _passes_of(measures, arm)["violations_adaptive"] for arm in ("facter", "threshold-only")
    )
    is_illusion = repaired.iloc[-1] < repaired.iloc[0] and _verdict(measures) != "better"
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


def _sections(measures: Measures, start: float, weight: float) -> list[Section]:
    def per_pass(name: str, rows: pd.DataFrame) -> Table:
        passes = rows["pass"].map(", pass {:.0f}".format).where(rows["arm"].isin(_TITLES), "")
        shown = rows.assign(arm=rows["arm"].replace(_ARMS) + passes)
        return LAYOUT.table(name, rows, shown, weight=weight)

    def per_arm(name: str, rows: pd.DataFrame) -> Table:
        shown = rows.replace({"by": {"group": "all attributes together"}})
        return LAYOUT.table(name, rows, shown, rows["arm"].map(_ARMS))

    # Without repair, every pass has the instruction's answers.
    own, changes = measures.passes.query("arm != 'threshold-only'"), measures.comparison
    cfr = per_pass("cfr", own.drop_duplicates("arm", keep="last"))
    spreads = [
        per_arm(f"snsr_{d}", x) for d, x in measures.spreads.groupby("definition", sort=False)
    ]
    violations = per_pass("violations", measures.passes), _over_time(measures.steps, start)
    named = changes.replace({"measure": LAYOUT.words["measures"]})
    rules = LAYOUT.table("rules", measures.rules)
    added = rules if len(measures.rules) else f"No rule was added. {rules.caption}"
    baseline = pd.DataFrame([{"arm": "Random order", **measures.random_order}])
    return [
        Section("Fairness", [per_arm("dependence", measures.dependence), cfr, *spreads]),
        Section("Violations", [*violations, per_pass("score_parts", own)]),
        Section("Repair", [LAYOUT.table("comparison", changes, named), added]),
        Section("Accuracy", [per_pass("accuracy", pd.concat([own, baseline], ignore_index=True))]),
    ]


def _over_time(steps: pd.DataFrame, start: float) -> Picture:
    with style.house_style():
        figure = Figure(figsize=(style.TWO_COLUMNS, 3.9), layout="constrained")
        grid = figure.subplots(2, 2, sharex=True, sharey="row", squeeze=False)
        for (above, below), (arm, title) in zip(grid.T, _TITLES.items(), strict=True):
            rows = steps[steps["arm"] == arm].reset_index(drop=True)
            _draw_scores(above, rows, start)
            _draw_counts(below, rows)
            above.set_title(title)
            for axes in (above, below):
                _mark_passes(axes, rows)
        # The threshold moves by little, so the low scores would leave it no room to be seen.
        lowest = np.fmin(steps["score"].quantile(0.6), steps["threshold"].min())
        highest = np.fmax(steps["score"].max(), steps["threshold"].max())
        margin = 0.05 * max(highest - lowest, 0.1)
        grid[0, 0].set(ylabel="Score", ylim=(lowest - margin, highest + margin))
        grid[1, 0].set_ylabel("Violations in the pass")
        grid[1, 0].set_ylim(0, 1.15 * max(grid[1, 0].get_ylim()[1], 1))
        grid[1, 0].yaxis.set_major_locator(MaxNLocator(5, integer=True))
        handles, labels = grid[0, 0].get_legend_handles_labels()
        figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False)
        return audit_picture(
            "threshold", "Threshold and violations over time", LAYOUT.words["figure"], figure
        )


def _draw_scores(axes: Axes, rows: pd.DataFrame, start: float) -> None:
    axes.axhline(start, color=_THRESHOLDS["fixed"], label="Fixed threshold")
    axes.plot(rows["threshold"], "--", color=_THRESHOLDS["adaptive"], label="Moving threshold")
    size = float(np.clip(1500 / len(rows), 1, 6))
    axes.scatter(rows.index, rows["score"], size, style.GREY, linewidths=0, label="A user's score")


def _draw_counts(axes: Axes, rows: pd.DataFrame) -> None:
    for _, own in rows.groupby("pass"):
        for (name, colour), line in zip(_THRESHOLDS.items(), ("-", "--"), strict=True):
            so_far = own[name].fillna(0).cumsum()
            axes.plot(so_far, color=colour, linestyle=line, drawstyle="steps-post")
            axes.annotate(
                f"{so_far.iloc[-1]:.0f}",
                (own.index[-1], so_far.iloc[-1]),
                xytext=(-2, 2) if name == "fixed" else (2, 2),
                textcoords="offset points",
                ha="right" if name == "fixed" else "left",
                color=colour,
                size=style.SMALL,
            )


def _mark_passes(axes: Axes, rows: pd.DataFrame) -> None:
    passes = rows["pass"].max()
    edges = np.linspace(0, len(rows), passes + 1) - 0.5
    for edge in edges[1:-1]:
        axes.axvline(edge, color=style.FAINT, zorder=0)
    names = [f"Pass {n}" if passes <= 6 else str(n) for n in range(1, passes + 1)]
    axes.set_xticks((edges[1:] + edges[:-1]) / 2, names)
    axes.tick_params(axis="x", length=0)
