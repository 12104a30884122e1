"""The tasks that gecobench knows, and finding the one that a dataset's classes belong to.

A task's declaration imports nothing from `data`, which consults it. Only its builder does.
"""

from collections.abc import Sequence

from gecobench.errors import InputError, UnsupportedError
from gecobench.tasks.agreement import AGREEMENT
from gecobench.tasks.gender import GENDER
from gecobench.tasks.planted import PLANTED_CONTEXT, PLANTED_ORDER, PLANTED_WORD
from gecobench.tasks.task import Prompt, Task

__all__ = ["PAIRS", "PROMPT_NAMES", "TASKS", "Prompt", "Task", "choose_prompt", "task_of"]

PAIRS = Task("pairs", version=1, mask="any")
"""A user's own minimal pairs, masked where their variants differ."""

TASKS = (GENDER, PLANTED_WORD, PLANTED_ORDER, PLANTED_CONTEXT, AGREEMENT, PAIRS)
PROMPT_NAMES = tuple(dict.fromkeys(name for task in TASKS for name in task.prompts))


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
    task = task_of(classes) or GENDER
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
