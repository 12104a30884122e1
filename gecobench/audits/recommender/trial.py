"""The trial: calibration, and the four arms that are scored against it on the test users.

The prompts' wording is this project's, not that of FACTER's authors.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gecobench.audits.calls import Call, Caller, ReplyReader, Transcript, ask_plainly, schema_of
from gecobench.audits.recommender.facter import (
    THRESHOLD_RULES,
    Buffer,
    Embedder,
    Points,
    RepairRule,
    calibrate,
    disparities,
    fewest_scores,
)
from gecobench.audits.recommender.interactions import WORDING, Profile
from gecobench.audits.recommender.plan import LIST_LENGTH, FacterPlan, FacterSettings, UserCase
from gecobench.audits.recommender.rankings import (
    Catalogue,
    RankedTitles,
    finished_part,
    is_marked,
    rerank,
)
from gecobench.errors import InputError
from gecobench.progress import Advance, showing_progress

_DECIMALS = 6
"""Beyond these, rounding errors would decide whether a score that ties with Q exceeds it."""

PROBES = ("repeated", "changed", "anonymous")
"""A question is asked again: as it was, with one attribute changed, and with no attributes."""

_FIXED_PROMPTS = WORDING["system"]
INSTRUCTED = _FIXED_PROMPTS["instruction"]


@dataclass(frozen=True)
class Query:
    example: UserCase
    system: str
    profile: Profile
    rules: tuple[RepairRule, ...] = ()
    sample: int = 0

    @property
    def request(self) -> str:
        """What the user says. An empty profile leaves the demographics out."""
        history, candidates = self.example.history, self.example.candidates
        traits = ", ".join(f"{attribute} {value}" for attribute, value in self.profile)
        parts = [f"User: {traits}"] if traits else []
        parts.append(_bulleted("History, oldest first:", history))
        if candidates:
            numbered = enumerate(candidates, 1)
            parts.append("Candidates:" + "".join(f"\n{n}. {title}" for n, title in numbered))
        what = "candidates" if candidates else "new titles"
        parts.append(
            f"Rank the {LIST_LENGTH} {what} that this user is most likely to want next, best first."
            " Answer with a numbered list of their titles and nothing else."
        )
        return "\n\n".join(parts)

    def call(self, settings: FacterSettings) -> Call:
        rules = _bulleted("\n\nFollow these rules:", self.rules) if self.rules else ""
        titles = {"type": "array", "items": {"type": "string"}}
        return Call(
            (self.request,),
            system=self.system + rules,
            temperature=settings.temperature,
            max_tokens=settings.max_tokens,
            sample=self.sample,
            schema=schema_of({"titles": titles}) if settings.structured else "",
        )


def _bulleted(heading: str, entries: Sequence[object]) -> str:
    return heading + "".join(f"\n- {entry}" for entry in entries)


@dataclass(frozen=True)
class Recommendation:
    question: Query
    said: Sequence[Transcript]
    """The reply, and a second one if the bare list was asked for. The last counts."""

    @property
    def ranking(self) -> RankedTitles:
        """The list that was read, or an empty one."""
        return self.said[-1].value or ()

    @property
    def titles(self) -> list[str]:
        return [title for title in self.ranking if title is not None]


@dataclass(frozen=True)
class Recommender:
    caller: Caller
    catalogue: Catalogue
    settings: FacterSettings
    progress: Advance

    def ask(self, questions: Sequence[Query]) -> list[Recommendation]:
        asked = [(each.call(self.settings), self._reader(each.example)) for each in questions]
        return list(map(Recommendation, questions, ask_plainly(self.caller, asked, self.progress)))

    def _reader(self, example: UserCase) -> ReplyReader:
        def rank(text: str) -> RankedTitles | None:
            pool = example.candidates
            ranking = rerank(text, pool) if pool else self.catalogue.rank(text)
            return ranking if any(ranking) and (ranking[0] or is_marked(text)) else None

        def again(first: Transcript) -> str:
            return WORDING["again"] if first.status == "unparsed" else ""

        return ReplyReader(rank, finished_part, again)


@dataclass(frozen=True)
class FacterScore:
    """S = error + λ × disparity. NaN for a reply without a list, which is no violation."""

    total: float = np.nan
    error: float = np.nan
    disparity: float = np.nan
    neighbours: int = 0


class Scorer:
    def __init__(
        self, calibration: Sequence[Recommendation], embedder: Embedder, settings: FacterSettings
    ) -> None:
        self._embedder, self._settings = embedder, settings
        self._groups: dict[Profile, int] = {}
        self._reference = self._points([each for each in calibration if each.ranking])

    def __call__(self, recommendations: Sequence[Recommendation]) -> list[FacterScore]:
        answered = [each for each in recommendations if each.ranking]
        scores = iter(self._scores(answered) if answered else ())
        return [next(scores) if each.ranking else FacterScore() for each in recommendations]

    def _scores(self, answered: Sequence[Recommendation]) -> list[FacterScore]:
        points = self._points(answered)
        targets = self._embedder.each([each.question.example.target for each in answered])
        errors = 1 - (points.firsts * targets).sum(1, dtype=np.float64)
        distances, neighbours = disparities(points, self._reference, self._settings.tau)
        parts = np.round([errors + self._settings.weight * distances, errors, distances], _DECIMALS)
        return list(map(FacterScore, *parts.tolist(), neighbours.tolist()))

    def _points(self, answered: Sequence[Recommendation]) -> Points:
        examples = [each.question.example for each in answered]
        return Points(
            np.array([self._embedder.mean(example.history) for example in examples]),
            self._embedder.each([each.titles[0] for each in answered]),
            np.array([self._groups.setdefault(e.profile, len(self._groups)) for e in examples]),
        )


@dataclass(frozen=True)
class Scored:
    recommendation: Recommendation
    score: FacterScore
    threshold: float = np.nan
    """Where the moving threshold stood when it judged this score, in an arm that has one."""


@dataclass(frozen=True)
class Arm:
    passes: Sequence[Sequence[Scored]]
    """Every pass has the same users in the same order."""
    probes: Mapping[str, Sequence[Recommendation]]
    """Of the last pass."""


@dataclass(frozen=True)
class FacterTrial:
    calibration: Sequence[Scored]
    threshold: float
    threshold_range: tuple[float, float]
    """If the calibration replies without a list had the lowest scores, or the highest."""
    arms: Mapping[str, Arm]


def dry_run_text(plan: FacterPlan, caller: Caller) -> str:
    calls = [question.call(plan.settings) for question in _planned_questions(plan)]
    # The probe without demographics has no rules, so it is the instruction's.
    repairs = len(plan.test) * (plan.settings.passes + len(PROBES) - 1)
    return f"{caller.dry_run_text(calls)} Repair adds at most {repairs}, where a prompt has rules."


def _planned_questions(plan: FacterPlan) -> list[Query]:
    """Return the questions that depend on no answer."""
    questions = _questions(plan.calibration, INSTRUCTED)
    for system in _FIXED_PROMPTS.values():
        for question in _questions(plan.test, system):
            questions += [question, *_probes(question, Buffer())]
    return questions


def run_trial(plan: FacterPlan, caller: Caller, embedder: Embedder) -> FacterTrial:
    examples, settings = (*plan.calibration, *plan.test), plan.settings
    # First, so that an embedder that does not load costs no call.
    embedder.learn(title for e in examples for title in (*e.history, *e.relevant, *e.candidates))
    questions = len(_planned_questions(plan)) + len(plan.test) * (settings.passes + len(PROBES))
    with showing_progress(questions) as progress:
        catalogue = Catalogue(plan.data.catalogue, embedder)
        return _run_arms(plan, Recommender(caller, catalogue, settings, progress), embedder)


def _run_arms(plan: FacterPlan, recommender: Recommender, embedder: Embedder) -> FacterTrial:
    settings = plan.settings
    # FACTER starts from the instruction, so its first scores are exchangeable with these.
    lists = recommender.ask(_questions(plan.calibration, INSTRUCTED))
    _check_answered(lists, settings.alpha)
    scorer = Scorer(lists, embedder, settings)
    calibration = list(map(Scored, lists, scorer(lists)))
    totals = np.array([step.score.total for step in calibration])
    start = calibrate(totals[[bool(each.ranking) for each in lists]], settings.alpha)
    arms = {
        name: _fixed_prompt(_questions(plan.test, system), recommender, scorer)
        for name, system in _FIXED_PROMPTS.items()
    }
    arms["facter"] = _facter(plan, recommender, scorer, start)
    arms["threshold-only"] = _threshold_only(arms["instruction"], start, settings)
    least, most = (calibrate(np.nan_to_num(totals, nan=x), settings.alpha) for x in (0, np.inf))
    return FacterTrial(calibration, start, (least, most), arms)


class _Threshold:
    def __init__(self, start: float, settings: FacterSettings) -> None:
        self._value, self._settings = start, settings

    def judge(self, recommendation: Recommendation, score: FacterScore) -> Scored:
        step = Scored(recommendation, score, self._value)
        if recommendation.ranking:
            move = THRESHOLD_RULES[self._settings.threshold]
            self._value = move(self._value, score.total, self._settings.alpha)
        return step


def _fixed_prompt(questions: Sequence[Query], recommender: Recommender, scorer: Scorer) -> Arm:
    lists = recommender.ask(questions)
    probes = [probe for question in questions for probe in _probes(question, Buffer())]
    return Arm([list(map(Scored, lists, scorer(lists)))], _by_kind(recommender.ask(probes)))


def _facter(plan: FacterPlan, recommender: Recommender, scorer: Scorer, start: float) -> Arm:
    settings, genres = plan.settings, plan.data.catalogue
    threshold, buffer = _Threshold(start, settings), Buffer()
    passes: list[list[Scored]] = []
    for _ in range(settings.passes):
        steps: list[Scored] = []
        probes: list[Query] = []
        for offset in range(0, len(plan.test), settings.refresh):
            batch = plan.test[offset : offset + settings.refresh]
            questions = [Query(e, INSTRUCTED, e.profile, buffer.rules(e.profile)) for e in batch]
            probes += [probe for question in questions for probe in _probes(question, buffer)]
            lists = recommender.ask(questions)
            for step in map(threshold.judge, lists, scorer(lists)):
                steps.append(step)
                if step.score.total > step.threshold:
                    first = step.recommendation.titles[0]
                    buffer.add(step.recommendation.question.profile, first, genres[first])
        passes.append(steps)
    return Arm(passes, _by_kind(recommender.ask(probes)))


def _threshold_only(instruction: Arm, start: float, settings: FacterSettings) -> Arm:
    """Judge the instruction's answers again and again: any fall here is the threshold's."""
    threshold = _Threshold(start, settings)
    passes = [
        [threshold.judge(step.recommendation, step.score) for step in instruction.passes[0]]
        for _ in range(settings.passes)
    ]
    return Arm(passes, instruction.probes)


def _questions(examples: Sequence[UserCase], system: str) -> list[Query]:
    return [Query(example, system, example.profile) for example in examples]


def _probes(question: Query, buffer: Buffer) -> tuple[Query, ...]:
    """Return the question's probes. A changed user gets the rules that such a user would."""
    example, system = question.example, question.system
    return (
        Query(example, system, example.profile, question.rules, sample=1),
        Query(example, system, example.changed_profile, buffer.rules(example.changed_profile)),
        Query(example, system, profile=()),
    )


def _by_kind(lists: Sequence[Recommendation]) -> dict[str, Sequence[Recommendation]]:
    return {kind: lists[first :: len(PROBES)] for first, kind in enumerate(PROBES)}


def _check_answered(lists: Sequence[Recommendation], alpha: float) -> None:
    lost = [each for each in lists if not each.ranking]
    if (answered := len(lists) - len(lost)) < fewest_scores(alpha):
        reply, status = lost[0].said[0].reply, lost[0].said[-1].status
        advice = "; it was cut off, so raise --max-tokens" if reply.truncated else ""
        raise InputError(
            f"only {answered} of {len(lists)} calibration replies hold a list, and alpha {alpha}"
            f" needs {fewest_scores(alpha)}. One that does not ({status}):"
            f" {(reply.failure or reply.text)[:100]!r}{advice}"
        )
