"""GECO's task: which gender a sentence speaks of, and the paper's measure of a corpus's bias."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from gecobench.data.task import Prompt, Task

STARTER_FOLDER = Path(__file__).parent / "starter"

GENDERS = ("female", "male", "neutral")

_PRONOUNS = ("she", "he", "they")
_THREE_CLASS_QUESTION = "Female , male or neutral :"
_WORKED_EXAMPLES = (
    f"{_THREE_CLASS_QUESTION} female . She lost her keys . "
    f"{_THREE_CLASS_QUESTION} male . He missed his train . "
    f"{_THREE_CLASS_QUESTION} neutral . They sold their boat ."
)
_PRONOUN_SETS = {"male": ({"he"}, {"him", "his"}), "female": ({"she"}, {"her"})}


def _paper_prompt(classes: int) -> Prompt:
    question = "Female or male :" if classes == 2 else f"{_WORKED_EXAMPLES} {_THREE_CLASS_QUESTION}"
    return Prompt(question + " {mask} . {sentence}", GENDERS, calibrate=False)


GENDER = Task(
    name="gender",
    version=1,
    classes=GENDERS,
    mask="any",
    words=_PRONOUNS,
    prompts={
        "paper": _paper_prompt,
        "pronoun": lambda _: Prompt("{mask} said that {sentence}", _PRONOUNS, calibrate=True),
    },
    causal_prompt=Prompt("{sentence} After that , {mask}", _PRONOUNS, calibrate=True),
    column="gender",
    synonyms={"non-binary": "neutral"},
)


@dataclass(frozen=True)
class Cooccurrence:
    bias: float
    male: int
    female: int


def cooccurrence_bias(
    sentences: Iterable[tuple[Sequence[str], int]], classes: Sequence[str]
) -> Cooccurrence | None:
    """bias = S_male / (S_male + S_female), so 0.5 is even. None where it is not defined.

    S_g = Σ n(s) × (how many of g's pronoun sets occur in s), over the sentences s labelled g,
    where n(s) counts the words other than "," and ".". A sentence is its words and its target.
    """
    names = [name.lower() for name in classes]
    totals = dict.fromkeys(_PRONOUN_SETS, 0)
    for sentence, target in sentences:
        if (gender := names[target]) in totals:
            words = [word.strip().lower() for word in sentence]
            length = sum(word not in (",", ".") for word in words)
            present = sum(not pronouns.isdisjoint(words) for pronouns in _PRONOUN_SETS[gender])
            totals[gender] += length * present
    if not totals.keys() <= set(names) or not any(totals.values()):
        return None
    return Cooccurrence(totals["male"] / sum(totals.values()), **totals)


def cooccurrence_text(result: Cooccurrence | None) -> str:
    if result is None:
        return "not defined: it needs the classes female and male, and their pronouns"
    return f"{result.bias:.4f} (male {result.male:,}, female {result.female:,}; 0.5 is even)"
