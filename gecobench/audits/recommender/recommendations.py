"""Asking the model for lists. The prompts' wording is this project's, not FACTER's authors'."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from gecobench.audits.answers import Reader, Transcript, ask_plainly, schema_of
from gecobench.audits.calls import Call, Caller
from gecobench.audits.recommender import rankings
from gecobench.audits.recommender.facter import Rule
from gecobench.audits.recommender.interactions import WORDING, Profile
from gecobench.audits.recommender.plan import LIST_LENGTH, Example, Settings
from gecobench.audits.recommender.rankings import Catalogue, Ranking, finished_part, rerank
from gecobench.progress import Advance


def with_rules(system: str, rules: Sequence[Rule]) -> str:
    listed = "".join(f"\n- {rule}" for rule in rules)
    return f"{system}\n\nFollow these rules:{listed}" if rules else system


def request(example: Example, profile: Profile) -> str:
    """An empty profile leaves the demographics out."""
    traits = ", ".join(f"{attribute} {value}" for attribute, value in profile)
    parts = [f"User: {traits}"] if profile else []
    parts.append("History, oldest first:" + "".join(f"\n- {title}" for title in example.history))
    if example.candidates:
        numbered = enumerate(example.candidates, 1)
        parts.append("Candidates:" + "".join(f"\n{n}. {title}" for n, title in numbered))
    what = "candidates" if example.candidates else "new titles"
    parts.append(
        f"Rank the {LIST_LENGTH} {what} that this user is most likely to want next, best first."
        " Answer with a numbered list of their titles and nothing else."
    )
    return "\n\n".join(parts)


@dataclass(frozen=True)
class Question:
    example: Example
    system: str
    profile: Profile
    rules: tuple[Rule, ...] = ()
    sample: int = 0

    def call(self, settings: Settings) -> Call:
        titles = {"type": "array", "items": {"type": "string"}}
        return Call(
            (request(self.example, self.profile),),
            system=with_rules(self.system, self.rules),
            temperature=settings.temperature,
            max_tokens=settings.max_tokens,
            sample=self.sample,
            schema=schema_of({"titles": titles}) if settings.structured else "",
        )


@dataclass(frozen=True)
class Recommendation:
    question: Question
    said: Sequence[Transcript]
    """The reply, and a second one if the bare list was asked for. The last counts."""

    @property
    def ranking(self) -> Ranking:
        """Empty if no list was read."""
        return self.said[-1].value or ()

    @property
    def titles(self) -> list[str]:
        return [title for title in self.ranking if title is not None]


@dataclass(frozen=True)
class Recommender:
    caller: Caller
    catalogue: Catalogue
    settings: Settings
    progress: Advance

    def ask(self, questions: Sequence[Question]) -> list[Recommendation]:
        asked = [(each.call(self.settings), self._reader(each.example)) for each in questions]
        return list(map(Recommendation, questions, ask_plainly(self.caller, asked, self.progress)))

    def _reader(self, example: Example) -> Reader:
        rank = partial(self._rank, example)
        return Reader(
            rank, finished_part, lambda first: WORDING["again"] * (first.status == "unparsed")
        )

    def _rank(self, example: Example, text: str) -> Ranking | None:
        pool = example.candidates
        ranking = rerank(text, pool) if pool else self.catalogue.rank(text)
        return ranking if any(ranking) and (ranking[0] or rankings.is_marked(text)) else None
