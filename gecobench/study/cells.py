"""A cell of a study's grid: one classifier, and all that its weights depend on."""

from dataclasses import astuple, dataclass, field
from functools import cached_property
from typing import Any

from gecobench.data.dataset import (
    ANSWER_AND_FOIL,
    Dataset,
    Row,
    sample_groups,
    without_originals,
)
from gecobench.data.task import TASKS, task_of
from gecobench.hashing import digest
from gecobench.methods.registry import Method
from gecobench.models.pretrained import Pretrained
from gecobench.models.regimes import CHAT, AsIs, FineTuned, Lora, Regime, Trained, ZeroShot
from gecobench.suite import Tuned

FITTING_VERSION = 1
"""Raise it with any change to weights or predictions; tests/golden.py holds that."""

Skip = tuple[str, str | None]
"""What a reason to skip is kept under: a classifier or a dataset, and perhaps a method."""


@dataclass(frozen=True, eq=False)
class Cell:
    dataset: Dataset
    pretrained: Pretrained
    regime_name: str
    regime: Regime
    seed: int
    rows: list[Row]
    """The test rows that it explains, short sentences first."""
    place: str
    """How messages name its dataset, model and regime."""
    reference: "Cell | None" = None
    """The classifier whose accuracy it is trained up to, or whose confidence a control has."""
    is_control: bool = False
    """Its weights are random, and `seed` is their draw."""
    step: int | None = None
    """For a snapshot, how many steps of training it has had."""
    budgets_grow: bool = False
    """Whether its long texts get more samples than a method's default."""
    tuned: Tuned = field(default_factory=dict)
    """The settings that the suite has chosen for its model."""
    is_centred: bool = False
    """Whether methods get logits with a mean of 0 over the classes."""

    @cached_property
    def inputs(self) -> dict[str, Any]:
        """All that the weights depend on. A snapshot shares it with the finished classifier."""
        # Stored keys lack this setting, so it enters a key only where it is used.
        unused = None if getattr(self.regime, "training_groups", None) else {"training_groups"}
        if self.is_control:
            return {
                "dataset": self.dataset.fingerprint,
                "model": self.pretrained.fingerprint,
                "regime": self.regime.model_dump_json(exclude=unused),
                "draw": self.seed,
            }
        has_head = isinstance(self.regime, FineTuned | Lora)
        order = self.pretrained.reordering(self.dataset.classes) if has_head else []
        return {
            "fitting": FITTING_VERSION,
            "dataset": self.dataset.fingerprint,
            "model": self.pretrained.fingerprint,
            "regime": self.regime.model_dump(mode="json", exclude=unused),
            "prompts": self._prompts(self.regime) if isinstance(self.regime, ZeroShot) else None,
            "seed": self.seed if isinstance(self.regime, Trained) else None,
            "reference": self.reference.inputs if self.reference else None,
        } | ({"outputs": order} if order else {})

    @cached_property
    def training_key(self) -> str:
        return digest(self.inputs)

    @cached_property
    def key(self) -> str:
        return key_at(self.training_key, self.step)

    @cached_property
    def snapshots(self) -> list[int]:
        """The steps of its training that are kept. They are the same for every seed."""
        if not (isinstance(self.regime, Trained) and self.regime.snapshots):
            return []
        training, _ = self.regime.split(self.dataset.train, 0)
        return self.regime.snapshot_steps(len(training))

    @property
    def kind(self) -> tuple[str, ...]:
        """Classifiers of one kind have the same architecture."""
        return self.pretrained.name, self.regime.kind, self.dataset.form

    @property
    def users_model(self) -> str | None:
        """Its model's name, if that is the user's code, which shares no process with another."""
        return self.pretrained.name if self.pretrained.pickled else None

    @cached_property
    def other_labels(self) -> tuple[str, ...] | None:
        """What it predicts, if it was trained on another task."""
        if not isinstance(self.regime, AsIs):
            return None
        is_pair = self.dataset.form == "two texts"
        order = self.pretrained.output_order(self.regime, self.dataset.classes, is_pair=is_pair)
        return self.pretrained.labels if order is None else None

    @property
    def reads_answers(self) -> bool:
        regime, data = self.regime, self.dataset
        if data.needs_prompts or not (isinstance(regime, ZeroShot) and data.form == "answers"):
            return data.needs_prompts
        return self.pretrained.is_decoder and not regime.has_label_words

    @property
    def classes(self) -> tuple[str, ...]:
        """What its two or more logits stand for."""
        return ANSWER_AND_FOIL if self.reads_answers else self.dataset.classes

    def settled(self, method: Method) -> Method:
        """Return the method with the defaults that follow this model and this dataset."""
        return method.tuned_by(self.tuned).on(self.pretrained.baseline, may_grow=self.budgets_grow)

    def runs(self, method: Method) -> bool:
        if self.is_control:
            return method.needs_control
        return self.step is None or method.sweep_of is None

    def runs_users_code(self, method: Method | None = None) -> bool:
        """Whether its predictions, or a method's scores on it, depend on a user's code."""
        if method is None:
            return self.users_model is not None
        return not method.built_in or (method.uses_model and self.users_model is not None)

    def skip(self, method: Method | None = None) -> Skip:
        if method is None:
            return self.training_key, None
        return self.key if method.uses_model else self.dataset.fingerprint, method.name

    def __str__(self) -> str:
        step = "" if self.step is None else f", step {self.step}"
        return f"{self.place}, seed {self.seed}{step}"

    def _prompts(self, regime: ZeroShot) -> object:
        """Return the texts and label words that the task fills in, for either kind of model."""
        task, classes = task_of(self.dataset.classes) or TASKS[0], len(self.dataset.classes)
        if regime.prompt == CHAT:
            return task.words, self.pretrained.chat_template
        if regime.prompt not in task.prompts:
            return task.words
        return [astuple(task.prompt(regime.prompt, classes, causal=own)) for own in (False, True)]


def key_at(training_key: str, step: int | None) -> str:
    """Return the key of a snapshot, or of the finished classifier if `step` is None."""
    return training_key if step is None else digest(training_key, step)


def explained_rows(dataset: Dataset, limit: int | None) -> list[Row]:
    """Return a fixed sample of `limit` test groups, in an order that makes good batches."""

    def place(row: Row) -> tuple[object, int]:
        return astuple(row.continuation) if row.continuation else (), len(row.words)

    return sorted(sample_groups(without_originals(dataset.test), limit), key=place)
