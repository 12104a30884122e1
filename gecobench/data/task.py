"""A task: a classification problem whose right explanation is known, and the register of tasks.

All that is particular to a task reaches the rest of `data` through its `Task`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from gecobench.data.build import Builder
from gecobench.data.dataset import Dataset, Flaw, Splits, find_flaws
from gecobench.data.records import Record
from gecobench.errors import InputError, UnsupportedError


@dataclass(frozen=True)
class Prompt:
    """What turns a language model into a zero-shot classifier."""

    text: str
    words: tuple[str, ...]
    """The word that stands for each class."""
    calibrate: bool


@dataclass(frozen=True)
class Corpus:
    """Datasets that `--data` takes by a keyword."""

    keyword: str
    about: str
    names: tuple[str, ...]
    load: Callable[[Sequence[str], str | Path | None, int], list[Dataset]]
    """Gives the datasets of some of `names`. It also gets the arguments --cache and --redraw."""
    credits: tuple[str, ...] = ()
    """The sentences on where its data comes from. Only these stay in a published run."""
    fingerprints: tuple[str, ...] = ()
    """A user's dataset with one of these is a copy, and gets the credits too."""
    is_downloaded: bool = False


@dataclass(frozen=True)
class FileFormat:
    """A published table with columns of its own, by which it is known wherever it turns up."""

    name: str
    columns: tuple[str, ...]
    read: Callable[[Sequence[Record]], Dataset]
    is_wanted: Callable[[Sequence[Record]], bool]
    """Picks the table among others that have its columns and lie in one folder."""


@dataclass(frozen=True)
class Finding:
    """A task's own section in the check of a dataset."""

    key: str
    value: object
    """What the check's JSON has under `key`."""
    title: str
    lines: Sequence[str]
    """For the terminal. Without any, the section is left out."""
    before_flaws: bool = False


@dataclass(frozen=True, eq=False)
class Task:
    """A problem with its prompts, its data, its builder and its checks."""

    name: str
    version: int
    """Raised whenever the task's results stop being comparable with earlier ones."""
    mask: Literal["any", "all"]
    """Whether any one masked word gives the class away, or the rule needs all of them."""
    about: str = ""
    """Its rule, in a sentence or two for a report."""
    endings: Mapping[str, str] = field(default_factory=dict)
    """A further sentence for a dataset whose name ends so."""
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
    corpora: tuple[Corpus, ...] = ()
    formats: tuple[FileFormat, ...] = ()
    builder: Builder | None = None
    checks: tuple[Callable[[Dataset], Finding], ...] = ()
    """Each is given every dataset, of any task, so that all checks have the same keys."""
    find_flaws: Callable[[Splits, int], tuple[Flaw, ...]] = find_flaws
    """Gives the flaws of a dataset's splits, from those and its number of classes."""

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
CORPORA: list[Corpus] = []


def register(*entries: Task | Corpus) -> None:
    """Make tasks and corpora known. The packages `tasks` and `suite` do so on being imported."""
    for entry in entries:
        if isinstance(entry, Task):
            TASKS.append(entry)
            CORPORA.extend(entry.corpora)
        else:
            CORPORA.append(entry)


def seed_of(draw: int, redraw: int = 0) -> int:
    """Return the seed that a corpus gets for a draw. No small `redraw` gives another draw's."""
    return redraw + 1000 * draw


def prompt_names() -> list[str]:
    return list(dict.fromkeys(name for task in TASKS for name in task.prompts))


def task_of(classes: Sequence[str], name: str = "") -> Task | None:
    """The task so named, or else the one with all these classes. None for a user's own problem."""
    if name:
        return next((task for task in TASKS if task.name == name), None)
    return next((task for task in TASKS if task.targets(classes) is not None), None)


def mask_kind(dataset: Dataset) -> Literal["any", "all"]:
    """Return whether any one masked word gives the class away, or the task needs all of them."""
    task = task_of(dataset.classes, dataset.task)
    return task.mask if task else "any"


def flaws_of(splits: Splits, classes: Sequence[str], task_name: str) -> tuple[Flaw, ...]:
    """Return the flaws of a dataset's rows, by the rules of its task."""
    task = task_of(classes, task_name)
    return (task.find_flaws if task else find_flaws)(splits, len(classes))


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
