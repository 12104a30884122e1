"""Tasks whose rule is planted in ordinary sentences, after Bastings et al. (arXiv:2111.07367).

A mask holds the words that the rule reads. The other planted words are decoys.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files

from gecobench.data.task import Task

CLASSES = ("first", "second")
"""Of every planted dataset. A method sees these names, so they give no planted word away."""

VOCABULARY = tuple(files(__package__).joinpath("words.txt").read_text("ascii").split())
"""Ordinary nouns, each one token to BERT."""

Phrase = tuple[str, ...]


@dataclass(frozen=True)
class Rule:
    """How a task puts its words into a sentence."""

    task: Task
    words: int
    """How many it draws from the vocabulary."""
    phrases: Callable[[Sequence[str], int, Sequence[int]], tuple[list[Phrase], list[Phrase]]]
    """From its words, a class and two coin flips: the phrases that decide, and the decoys.

    The deciding ones enter the sentence in this order.
    """
    statement: str
    """To follow "the class is", with its words in place of {0}, {1}, ..."""


def _word(w: Sequence[str], target: int, coins: Sequence[int]) -> tuple[list[Phrase], list[Phrase]]:
    return [(w[target],)], [(w[2 + coins[0]],), (w[4 + coins[1]],)]


def _order(
    w: Sequence[str], target: int, coins: Sequence[int]
) -> tuple[list[Phrase], list[Phrase]]:
    return [(w[target],), (w[1 - target],)], [(w[2 + coins[0]],)]


def _context(
    w: Sequence[str], target: int, coins: Sequence[int]
) -> tuple[list[Phrase], list[Phrase]]:
    return [(w[2], w[target])], [(w[coins[0]],)]


PLANTED_WORD = Task("planted-word", version=1, mask="any", required_accuracy=0.95)
PLANTED_ORDER = Task("planted-order", version=1, mask="all", required_accuracy=0.95)
PLANTED_CONTEXT = Task("planted-context", version=1, mask="all", required_accuracy=0.95)

_RULES = (
    Rule(
        PLANTED_WORD,
        6,
        _word,
        "whether it has '{0}' or '{1}'; the decoys are '{2}' or '{3}', and '{4}' or '{5}'",
    ),
    Rule(
        PLANTED_ORDER, 4, _order, "whether '{0}' or '{1}' comes first; the decoy is '{2}' or '{3}'"
    ),
    Rule(PLANTED_CONTEXT, 3, _context, "whether '{0}' or '{1}' follows '{2}'; the decoy is either"),
)
RULES: Mapping[str, Rule] = {rule.task.name: rule for rule in _RULES}
