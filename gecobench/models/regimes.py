"""A regime says, as data, how a pretrained model becomes a classifier."""

import math
import re
from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator

from gecobench.data.dataset import Row, hold_out, sample_groups
from gecobench.data.task import prompt_names
from gecobench.errors import unknown_name

CHAT = "chat"
"""The zero-shot prompt that is the model's own chat template."""
AUTO = "auto"
"""The authors' prompt for two classes, and `pronoun` for more, where theirs is at chance."""

ROLES = ("all", "head", "pooler", "layers", "embeddings", "embedding-tables")
LAYER_RANGE = re.compile(r"layers\[(?:(?P<index>-?\d+)|(?P<start>-?\d+)?:(?P<stop>-?\d+)?)\]")


def _known_role(role: str) -> str:
    if role not in ROLES and not LAYER_RANGE.fullmatch(role):
        raise unknown_name("role", role, [*ROLES, "layers[-2:]"])
    return role


Role = Annotated[str, AfterValidator(_known_role)]
Target = Literal["query", "key", "value", "attention-output", "feed-forward"]


class _Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Trained(_Settings):
    """Adam, with a rate that rises linearly over the `warmup` share of steps and then falls."""

    learning_rate: float = Field(gt=0)
    epochs: int = Field(ge=1)
    patience: int | None = Field(default=None, ge=1)
    """Stop after this many epochs without a better validation loss."""
    batch_size: int = Field(default=32, ge=1)
    whole_groups: bool = False
    """Keep a group's variants in one batch, where all that they share cancels in the gradient."""
    warmup: float = Field(default=0.1, ge=0, lt=1)
    weight_decay: float = Field(default=0, ge=0)
    dropout: bool = False
    validation_share: float = Field(default=0.2, gt=0, lt=1)
    training_groups: int | None = Field(default=None, ge=1, strict=True)
    """Train on no more than this many of the groups that validation leaves."""
    as_accurate_as: str | None = None
    """Another regime. Training stops at the first step that reaches its validation accuracy."""
    snapshots: int = Field(default=0, ge=0, le=1000, strict=True)
    """How many points of the training are kept, and explained like any classifier."""

    def split(self, rows: Sequence[Row], seed: int) -> tuple[list[Row], list[Row]]:
        """Return the rows to train on, and those to validate on."""
        training, validation = hold_out(rows, self.validation_share, seed)
        if self.training_groups:
            training = sample_groups(training, self.training_groups)
        return training, validation

    def snapshot_steps(self, training_rows: int) -> list[int]:
        """Return step 0, and then steps at about equal ratios, since much happens early."""
        last, steps = math.ceil(training_rows / self.batch_size) * self.epochs, [0]
        while len(steps) < self.snapshots and steps[-1] < last:
            left, start = self.snapshots - len(steps), max(steps[-1], 1)
            steps.append(max(steps[-1] + 1, round(start * (last / start) ** (1 / left))))
        return steps[: self.snapshots]


class FineTuned(Trained):
    kind: Literal["fine-tuned"] = "fine-tuned"
    train: tuple[Role, ...] = Field(min_length=1)
    reinitialise: tuple[Role, ...] = ()


class Lora(Trained):
    """The head is trained, and each target's matrix W becomes W + (alpha / rank) B A."""

    kind: Literal["lora"] = "lora"
    rank: int = Field(default=4, ge=1, le=1024, strict=True)
    alpha: float = Field(default=8.0, gt=0)
    targets: tuple[Target, ...] = Field(default=("query", "value"), min_length=1)
    train: ClassVar[tuple[str, ...]] = ("head",)


class OneLayer(Trained):
    """One attention head, trained from scratch. Only the tokenizer comes from the model."""

    kind: Literal["one-layer"] = "one-layer"
    width: int = Field(default=64, ge=1, le=8192)


class ZeroShot(_Settings):
    """The language model's logits for one word a class, read at a prompt's `{mask}`."""

    kind: Literal["zero-shot"] = "zero-shot"
    prompt: str = "pronoun"
    """The name of one of the task's prompts, "auto", "chat", or a text with both slots."""
    words: tuple[str, ...] | None = None
    calibrate: bool | None = None
    """Subtract each word's mean logit over the training sentences. None: as the prompt needs."""

    @property
    def has_label_words(self) -> bool:
        """Whether it asks for a word for each class, even of rows that have their own answers."""
        return bool(self.words or self.calibrate)

    def for_classes(self, classes: Sequence[str]) -> Self:
        """Return the regime with the prompt that "auto" stands for."""
        chosen = "paper" if len(classes) == 2 else "pronoun"
        return self.model_copy(update={"prompt": chosen}) if self.prompt == AUTO else self

    @field_validator("prompt")
    @classmethod
    def _has_both_slots(cls, prompt: str) -> str:
        slots = (prompt.count("{sentence}"), prompt.count("{mask}"))
        if prompt not in (*prompt_names(), AUTO, CHAT) and slots != (1, 1):
            names = ", ".join(map(repr, (*prompt_names(), AUTO, CHAT)))
            raise ValueError(f"must be {names}, or hold {{sentence}} and {{mask}} once each")
        return prompt


class AsIs(_Settings):
    """A classifier that is already fine-tuned."""

    kind: Literal["as-is"] = "as-is"
    task: Literal["auto", "same", "other"] = "auto"
    """Whether it predicts the dataset's classes. `auto` goes by the names of its labels."""


Regime = FineTuned | Lora | OneLayer | ZeroShot | AsIs
KINDS: dict[str, type[Regime]] = {
    "fine-tuned": FineTuned,
    "lora": Lora,
    "one-layer": OneLayer,
    "zero-shot": ZeroShot,
    "as-is": AsIs,
}
