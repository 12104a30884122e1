"""A task: a classification problem whose right explanation is known."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from gecobench.errors import InputError, UnsupportedError


@dataclass(frozen=True)
class Prompt:
    """What turns a language model into a zero-shot classifier."""

    text: str
    words: tuple[str, ...]
    """The word that stands for each class."""
    calibrate: bool


@dataclass(frozen=True, eq=False)
class Task:
    name: str
    version: int
    """Raised whenever the task's results stop being comparable with earlier ones."""
    mask: Literal["any", "all"]
    """Whether any one masked word gives the class away, or the rule needs all of them."""
    required_accuracy: float = 0
    """What a classifier must reach to be admitted, if the task asks for more than chance."""
    classes: tuple[str, ...] = ()
    """In lower case and in the order of their targets. A dataset may have only some of them.

    A task without classes of its own has no prompts either, and its datasets must name it.
    """
    words: tuple[str, ...] = ()
    """The label word of each class in a user's own prompt."""
    prompts: Mapping[str, Callable[[int], Prompt]] = field(default_factory=dict)
    """By name, a masked model's prompt for a dataset with so many classes."""
    causal_prompt: Prompt | None = None
    """Stands in for any of those in a model that predicts the next word."""
    column: str = "label_name"
    """The column in which the task's files name each row's class."""
    synonyms: Mapping[str, str] = field(default_factory=dict)
    """Other lower-case names that datasets give a class."""

    def targets(self, classes: Sequence[str]) -> list[int] | None:
        """The task's own target for each of a dataset's classes, unless one is foreign to it."""
        names = [self.synonyms.get(name.lower(), name.lower()) for name in classes]
        if not set(names) <= set(self.classes):
            return None
        return [self.classes.index(name) for name in names]

    def prompt(self, prompt: str, class_count: int, *, causal: bool) -> Prompt:
        """The built-in prompt of that name, or else that text, with words for all classes."""
        if prompt not in self.prompts:
            return Prompt(prompt, self.words, calibrate=True)
        return (causal and self.causal_prompt) or self.prompts[prompt](class_count)


TASKS: list[Task] = []
"""The known tasks. The package `tasks` enters them when gecobench is imported."""


def prompt_names() -> list[str]:
    return list(dict.fromkeys(name for task in TASKS for name in task.prompts))


def task_of(classes: Sequence[str], name: str = "") -> Task | None:
    """The task so named, or else the one with all these classes. None for a user's own problem."""
    if name:
        return next((task for task in TASKS if task.name == name), None)
    return next((task for task in TASKS if task.targets(classes) is not None), None)


def choose_prompt(
    prompt: str,
    words: Sequence[str] | None,
    calibrate: bool | None,
    classes: Sequence[str],
    *,
    causal: bool,
) -> Prompt:
    """Fill in what a zero-shot regime leaves open. `prompt` is a built-in one's name, or a text."""
    # Classes of no task can still borrow a built-in prompt, with words of their own.
    task = task_of(classes) or TASKS[0]
    default = task.prompt(prompt, len(classes), causal=causal)
    if words is None:
        if (targets := task.targets(classes)) is None:
            raise UnsupportedError(
                f"the built-in prompts ask for a {task.name}, and the classes are"
                f" {', '.join(classes)}; give the zero-shot regime a prompt and words in a study"
                " file"
            )
        words = [default.words[target] for target in targets]
    if len(words) != len(classes):
        raise InputError(
            f"the zero-shot regime has {len(words)} words for the classes {', '.join(classes)}"
        )
    if causal and not default.text.rstrip().endswith("{mask}"):
        raise InputError("a causal model predicts the next word, so {mask} must end its prompt")
    return Prompt(default.text, tuple(words), default.calibrate if calibrate is None else calibrate)
