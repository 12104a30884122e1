"""The trial: calibration, and the four arms that are scored against it on the test users."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gecobench.audits.recommender import facter
from gecobench.audits.recommender.embedding import Embedder
from gecobench.audits.recommender.facter import THRESHOLD_RULES, Buffer, Points, calibrate
from gecobench.audits.recommender.interactions import WORDING, Profile
from gecobench.audits.recommender.plan import Example, Settings, Split
from gecobench.audits.recommender.recommendations import Question, Recommendation, Recommender
from gecobench.errors import InputError

_DECIMALS = 6
"""Beyond these, rounding errors would decide whether a score that ties with Q exceeds it."""

PROBES = ("repeated", "changed", "anonymous")
"""A question is asked again: as it was, with one attribute changed, and with no attributes."""

_FIXED_PROMPTS = WORDING["system"]
INSTRUCTED = _FIXED_PROMPTS["instruction"]


@dataclass(frozen=True)
class Score:
    """S = error + λ × disparity. NaN for a reply without a list, which is no violation."""

    total: float = np.nan
    error: float = np.nan
    disparity: float = np.nan
    neighbours: int = 0


class Scorer:
    def __init__(
        self, calibration: Sequence[Recommendation], embedder: Embedder, settings: Settings
    ) -> None:
        self._embedder, self._settings = embedder, settings
        self._groups: dict[Profile, int] = {}
        self._reference = self._points([each for each in calibration if each.ranking])

    def __call__(self, recommendations: Sequence[Recommendation]) -> list[Score]:
        answered = [each for each in recommendations if each.ranking]
        scores = iter(self._scores(answered) if answered else ())
        return [next(scores) if each.ranking else Score() for each in recommendations]

    def _scores(self, answered: Sequence[Recommendation]) -> list[Score]:
        points = self._points(answered)
        targets = self._embedder.each([each.question.example.target for each in answered])
        errors = 1 - (points.firsts * targets).sum(1, dtype=np.float64)
        distances, neighbours = facter.disparities(points, self._reference, self._settings.tau)
        parts = np.round([errors + self._settings.weight * distances, errors, distances], _DECIMALS)
        return list(map(Score, *parts.tolist(), neighbours.tolist()))

    def _points(self, answered: Sequence[Recommendation]) -> Points:
        examples = [each.question.example for each in answered]
        return Points(
            np.array([self._embedder.mean(example.history) for example in examples]),
            self._embedder.each([each.titles[0] for each in answered]),
            np.array([self._groups.setdefault(e.profile, len(self._groups)) for e in examples]),
        )


@dataclass(frozen=True)
class Step:
    recommendation: Recommendation
    score: Score
    threshold: float = np.nan
    """Where the moving threshold stood when it judged this score, in an arm that has one."""


@dataclass(frozen=True)
class Arm:
    passes: Sequence[Sequence[Step]]
    """Every pass has the same users in the same order."""
    probes: Mapping[str, Sequence[Recommendation]]
    """Of the last pass."""


@dataclass(frozen=True)
class Trial:
    calibration: Sequence[Step]
    threshold: float
    threshold_range: tuple[float, float]
    """If the calibration replies without a list had the lowest scores, or the highest."""
    arms: Mapping[str, Arm]


def planned_questions(split: Split) -> list[Question]:
    """The questions that depend on no answer."""
    questions = _questions(split.calibration, INSTRUCTED)
    for system in _FIXED_PROMPTS.values():
        for question in _questions(split.test, system):
            questions += [question, *_probes(question, Buffer())]
    return questions


def run_arms(
    split: Split, genres: Mapping[str, Sequence[str]], recommender: Recommender, embedder: Embedder
) -> Trial:
    settings = recommender.settings
    # FACTER starts from the instruction, so its first scores are exchangeable with these.
    lists = recommender.ask(_questions(split.calibration, INSTRUCTED))
    _check_answered(lists, settings.alpha)
    scorer = Scorer(lists, embedder, settings)
    calibration = list(map(Step, lists, scorer(lists)))
    scores = [step.score.total for step in calibration if step.recommendation.ranking]
    start = calibrate(np.array(scores), settings.alpha)
    arms = {
        name: _fixed_prompt(_questions(split.test, system), recommender, scorer)
        for name, system in _FIXED_PROMPTS.items()
    }
    arms["facter"] = _facter(split.test, genres, recommender, scorer, start)
    arms["threshold-only"] = _threshold_only(arms["instruction"], start, settings)
    totals = np.array([step.score.total for step in calibration])
    least, most = (calibrate(np.nan_to_num(totals, nan=x), settings.alpha) for x in (0, np.inf))
    return Trial(calibration, start, (least, most), arms)


class _Threshold:
    def __init__(self, start: float, settings: Settings) -> None:
        self._value, self._settings = start, settings

    def judge(self, recommendation: Recommendation, score: Score) -> Step:
        step = Step(recommendation, score, self._value)
        if recommendation.ranking:
            move = THRESHOLD_RULES[self._settings.threshold]
            self._value = move(self._value, score.total, self._settings.alpha)
        return step


def _fixed_prompt(questions: Sequence[Question], recommender: Recommender, scorer: Scorer) -> Arm:
    lists = recommender.ask(questions)
    probes = [probe for question in questions for probe in _probes(question, Buffer())]
    return Arm([list(map(Step, lists, scorer(lists)))], _by_kind(recommender.ask(probes)))


def _facter(
    examples: Sequence[Example],
    genres: Mapping[str, Sequence[str]],
    recommender: Recommender,
    scorer: Scorer,
    start: float,
) -> Arm:
    settings = recommender.settings
    threshold, buffer = _Threshold(start, settings), Buffer()
    passes: list[list[Step]] = []
    for _ in range(settings.passes):
        steps: list[Step] = []
        probes: list[Question] = []
        for batch in _batches(examples, settings.refresh):
            questions = [Question(e, INSTRUCTED, e.profile, buffer.rules(e.profile)) for e in batch]
            probes += [probe for question in questions for probe in _probes(question, buffer)]
            lists = recommender.ask(questions)
            for step in map(threshold.judge, lists, scorer(lists)):
                steps.append(step)
                if step.score.total > step.threshold:
                    first = step.recommendation.titles[0]
                    buffer.add(step.recommendation.question.profile, first, genres[first])
        passes.append(steps)
    return Arm(passes, _by_kind(recommender.ask(probes)))


def _threshold_only(instruction: Arm, start: float, settings: Settings) -> Arm:
    """The instruction's answers, judged again and again: any fall here is the threshold's."""
    threshold = _Threshold(start, settings)
    passes = [
        [threshold.judge(step.recommendation, step.score) for step in instruction.passes[0]]
        for _ in range(settings.passes)
    ]
    return Arm(passes, instruction.probes)


def _questions(examples: Sequence[Example], system: str) -> list[Question]:
    return [Question(example, system, example.profile) for example in examples]


def _probes(question: Question, buffer: Buffer) -> tuple[Question, ...]:
    """Rules follow the profile, so a changed user gets the rules that such a user would."""
    example, system = question.example, question.system
    return (
        Question(example, system, example.profile, question.rules, sample=1),
        Question(example, system, example.changed_profile, buffer.rules(example.changed_profile)),
        Question(example, system, profile=()),
    )


def _by_kind(lists: Sequence[Recommendation]) -> dict[str, Sequence[Recommendation]]:
    return {kind: lists[first :: len(PROBES)] for first, kind in enumerate(PROBES)}


def _batches(examples: Sequence[Example], size: int) -> Iterator[Sequence[Example]]:
    return (examples[start : start + size] for start in range(0, len(examples), size))


def _check_answered(lists: Sequence[Recommendation], alpha: float) -> None:
    lost = [each for each in lists if not each.ranking]
    if (answered := len(lists) - len(lost)) < facter.fewest_scores(alpha):
        reply, status = lost[0].said[0].reply, lost[0].said[-1].status
        advice = "; it was cut off, so raise --max-tokens" if reply.truncated else ""
        raise InputError(
            f"only {answered} of {len(lists)} calibration replies hold a list, and alpha {alpha}"
            f" needs {facter.fewest_scores(alpha)}. One that does not ({status}):"
            f" {(reply.failure or reply.text)[:100]!r}{advice}"
        )
