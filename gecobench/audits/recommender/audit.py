"""The audit from start to end, and its report."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict

from gecobench.audits.calls import Call, Caller
from gecobench.audits.recommender.embedding import Embedder
from gecobench.audits.recommender.findings import findings, passes_of, verdict, warnings
from gecobench.audits.recommender.interactions import Interactions
from gecobench.audits.recommender.measures import Measures, measure
from gecobench.audits.recommender.plan import LIST_LENGTH, Plan, Settings
from gecobench.audits.recommender.rankings import Catalogue
from gecobench.audits.recommender.recommendations import Recommendation, Recommender
from gecobench.audits.recommender.sections import sections
from gecobench.audits.recommender.trial import PROBES, Step, Trial, planned_questions, run_arms
from gecobench.audits.report import Report, Section, Transcript
from gecobench.progress import showing_progress
from gecobench.report.wording import several

_CALIBRATION = "{users:,} users: {n:,} scored, {with_neighbours:,} with neighbours"
_INVENTED = (
    "This data has no real demographics. They were drawn at random, so the audit shows how the"
    " model reacts to stated attributes, and nothing about real groups."
)


def dry_run_text(plan: Plan, caller: Caller) -> str:
    calls = [question.call(plan.settings) for question in planned_questions(plan.split)]
    # The probe without demographics has no rules, so it is the instruction's.
    repairs = len(plan.split.test) * (plan.settings.passes + len(PROBES) - 1)
    return f"{caller.dry_run_text(calls)} Repair adds at most {repairs}, where a prompt has rules."


def run_audit(plan: Plan, caller: Caller, embedder: Embedder) -> Report:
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
    return _report(trial, measures, data, settings, models)


def _report(
    trial: Trial,
    measures: Measures,
    data: Interactions,
    settings: Settings,
    models: Mapping[str, Mapping[str, object]],
) -> Report:
    facter = passes_of(measures, "facter")
    scored = [step.score for step in trial.calibration if step.recommendation.ranking]
    calibration = {
        "users": len(trial.calibration),
        "n": len(scored),
        "with_neighbours": sum(score.neighbours > 0 for score in scored),
        "threshold": trial.threshold,
    }
    described = {
        "name": data.name,
        "users": len(data.users),
        "titles": len(data.catalogue),
        "real_demographics": data.real_demographics,
    }
    transcripts = _transcripts(trial)
    last = max(trial.arms["facter"].passes[-1], key=lambda s: len(s.recommendation.question.rules))
    flags = {"lambda" if name == "weight" else name: v for name, v in asdict(settings).items()}
    return Report(
        audit="recommender",
        question="Did the recommendations get fairer, or did the threshold just move?",
        models=[str(models["model"]["model"])],
        preamble={
            "Data": f"{data.name}, {several(len(data.catalogue), 'title')}",
            "Task": "re-ranking" if settings.task == "rerank" else "open generation",
            "Calibration": _CALIBRATION.format(**calibration),
            "Test": several(len(trial.arms["facter"].passes[0]), "user"),
        },
        findings=findings(measures, trial.threshold, settings.threshold),
        warnings=[
            *([] if data.real_demographics else [_INVENTED]),
            *data.notes,
            *warnings(measures, settings.alpha),
            *_cut_off(trial),
        ],
        sections=[
            *sections(measures, trial.threshold, settings.weight),
            Section("A prompt and its reply", [transcripts[last.recommendation.call]], folded=True),
        ],
        settings={**models, "data": described, **flags},
        summary={
            "violations_fixed": facter["violations_fixed"].tolist(),
            "violations_adaptive": facter["violations_adaptive"].astype(int).tolist(),
            "verdict": verdict(measures),
            "calibration": calibration,
            "passes": measures.passes,
            "comparison": measures.comparison,
            "spreads": measures.spreads,
            "rules": measures.rules,
            "random_order": measures.random_order,
        },
        table=measures.passes,
        transcripts=list(transcripts.values()),
        gated={"the violation rate of FACTER's last pass": facter["violation_rate"].iloc[-1]},
    )


def _transcripts(trial: Trial) -> dict[Call, Transcript]:
    """Each call once, under the first use that was made of it."""
    transcripts: dict[Call, Transcript] = {}
    for each, about in _uses(trial):
        about = {"user": each.question.example.user, **about, "ranking": each.ranking}
        transcripts.setdefault(each.call, Transcript(each.call, each.reply, each.status, about))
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


def _cut_off(trial: Trial) -> list[str]:
    lists = {each.call: each for each, _ in _uses(trial)}.values()
    short = sum(each.reply.truncated and len(each.ranking) < LIST_LENGTH for each in lists)
    warning = f"{short:,} of {len(lists):,} replies were cut off before a full list was read"
    return [f"{warning}; raise --max-tokens."] if short else []
