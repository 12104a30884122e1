"""The audit from start to end, and its report."""

from collections.abc import Iterator
from dataclasses import asdict, replace

from gecobench.audits.answers import Transcript
from gecobench.audits.calls import Call, Caller
from gecobench.audits.recommender.embedding import Embedder
from gecobench.audits.recommender.findings import findings, gate, passes_of, verdict, warnings
from gecobench.audits.recommender.measures import measure
from gecobench.audits.recommender.plan import Plan
from gecobench.audits.recommender.rankings import Catalogue
from gecobench.audits.recommender.recommendations import Recommendation, Recommender
from gecobench.audits.recommender.sections import LAYOUT, sections
from gecobench.audits.recommender.trial import PROBES, Step, Trial, planned_questions, run_arms
from gecobench.audits.report import Report, Section
from gecobench.progress import showing_progress
from gecobench.results.wording import several

_CALIBRATION = "{users:,} users: {n:,} scored, {with_neighbours:,} with neighbours"


def dry_run_text(plan: Plan, caller: Caller) -> str:
    calls = [question.call(plan.settings) for question in planned_questions(plan.split)]
    # The probe without demographics has no rules, so it is the instruction's.
    repairs = len(plan.split.test) * (plan.settings.passes + len(PROBES) - 1)
    return f"{caller.dry_run_text(calls)} Repair adds at most {repairs}, where a prompt has rules."


def run_audit(
    plan: Plan, caller: Caller, embedder: Embedder, max_dependence: float | None = None
) -> Report:
    data, split, settings = plan.data, plan.split, plan.settings
    examples = (*split.calibration, *split.test)
    # First, so that an embedder that does not load costs no call.
    embedder.learn(title for e in examples for title in (*e.history, *e.relevant, *e.candidates))
    questions = len(planned_questions(split)) + len(split.test) * (settings.passes + len(PROBES))
    with showing_progress(questions) as progress:
        recommender = Recommender(caller, Catalogue(data.catalogue, embedder), settings, progress)
        trial = run_arms(split, data.catalogue, recommender, embedder)
    measures = measure(trial, embedder, len(data.catalogue))
    models = {"model": caller.backend.identity, "embedder": embedder.identity}
    facter = passes_of(measures, "facter")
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
        findings=findings(measures, trial.threshold, settings.threshold),
        warnings=[
            *([] if data.real_demographics else [LAYOUT.words["invented"]]),
            *data.notes,
            *warnings(measures, settings.alpha),
            *caller.warnings,
        ],
        sections=[*sections(measures, trial.threshold, settings.weight), quoted],
        settings={**models, "data": described, **flags},
        summary={
            "violations_fixed": facter["violations_fixed"].tolist(),
            "violations_adaptive": facter["violations_adaptive"].astype(int).tolist(),
            "verdict": verdict(measures),
            "calibration": calibration,
            **{
                name: own for name, own in vars(measures).items() if name not in ("steps", "unread")
            },
        },
        table=measures.passes,
        transcripts=list(transcripts.values()),
        gate=gate(measures, max_dependence),
        unread=measures.unread,
    )


def _transcripts(trial: Trial) -> dict[Call, Transcript]:
    """Each call once, under the first use that was made of it."""
    transcripts: dict[Call, Transcript] = {}
    for each, about in _uses(trial):
        for said in each.said:
            own = {"user": each.question.example.user, **about, "ranking": said.value or ()}
            transcripts.setdefault(said.call, replace(said, about=own))
    return transcripts


def _uses(trial: Trial) -> Iterator[tuple[Recommendation, dict[str, object]]]:
    def use(step: Step, about: dict[str, object]) -> tuple[Recommendation, dict[str, object]]:
        target = step.recommendation.question.example.target
        return step.recommendation, about | {"target": target, "score": asdict(step.score)}

    yield from (use(step, {"arm": "calibration"}) for step in trial.calibration)
    for name, arm in trial.arms.items():
        for number, steps in enumerate(arm.passes, 1):
            yield from (use(step, {"arm": name, "pass": number}) for step in steps)
        for probe, lists in arm.probes.items():
            for each in lists:
                yield each, {"arm": name, "probe": probe}
