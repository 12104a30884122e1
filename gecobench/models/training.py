"""Training with early stopping, in a way that can be interrupted after any epoch."""

import math
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gecobench.data.dataset import Row, is_original
from gecobench.errors import InputError
from gecobench.hashing import seed_from
from gecobench.models.classifier import Classifier
from gecobench.models.devices import within_memory
from gecobench.models.encoding import Ids
from gecobench.models.regimes import Trained
from gecobench.models.shortcuts import fast_linear_layers
from gecobench.models.transformer import TransformerClassifier
from gecobench.models.weights import ROWS, copy_of, only_rows, restore, trainable, weights_in

_HALVINGS = 8


class Example(NamedTuple):
    ids: Ids
    target: int
    view: Classifier
    """The model as it reads this row, which differs where rows have answers of their own."""


@dataclass(frozen=True)
class Epoch:
    epoch: int
    train_loss: float
    validation_loss: float
    validation_accuracy: float
    seconds: float
    steps: int | None = None
    """How many were taken by its end."""


@dataclass
class TrainingState:
    """All that the next epoch depends on."""

    history: list[Epoch] = field(default_factory=list)
    best: dict[str, Tensor] = field(default_factory=dict)
    latest: dict[str, Tensor] = field(default_factory=dict)
    optimiser: dict[str, Tensor] = field(default_factory=dict)
    reached_goal: bool = False
    by_accuracy: bool = False
    """Whether the best epoch is the most accurate one, and not that with the lowest loss."""

    @property
    def best_epoch(self) -> int:
        if self.reached_goal:
            return len(self.history)
        if self.by_accuracy:
            return max(reversed(self.history), key=lambda epoch: epoch.validation_accuracy).epoch
        return min(self.history, key=lambda epoch: epoch.validation_loss).epoch

    def is_finished(self, regime: Trained) -> bool:
        done = len(self.history)
        stalled = done and regime.patience and done - self.best_epoch >= regime.patience
        return done >= regime.epochs or bool(stalled) or self.reached_goal


@torch.enable_grad()
def train(
    model: Classifier,
    regime: Trained,
    rows: Sequence[Row],
    seed: int,
    *,
    goal: float | None = None,
    resume: TrainingState | None = None,
    after_epoch: Callable[[TrainingState], None] = lambda _: None,
    snapshots: Collection[int] = (),
    keep: Callable[[int, dict[str, Tensor]], None] = lambda step, weights: None,
) -> TrainingState:
    """Leave `model` with the weights of the epoch that validates best.

    With a `goal`, validate after every step, and stop where that accuracy is first reached.
    `keep` is given the weights after each number of steps in `snapshots`.
    """
    splits = regime.split(rows, seed)
    training, validation = (_examples(model, split) for split in splits)
    units: dict[object, list[Example]] = {}
    for place, (row, example) in enumerate(zip(splits[0], training, strict=True)):
        units.setdefault(row.sentence_idx if regime.whole_groups else place, []).append(example)
    state = resume or TrainingState()
    # The loss on real labels turns up while a planted shortcut is still being learnt.
    state.by_accuracy = any(is_original(row.sentence_idx) for row in rows)
    with _occurring_rows(model, regime, training + validation) as row_numbers:
        last = math.ceil(len(training) / regime.batch_size) * regime.epochs

        def after_step(done: int) -> None:
            # Another seed's split may be a batch longer, and its last step is then ours.
            for step in snapshots:
                if min(step, last) == done:
                    keep(step, copy_of(model) | row_numbers)

        trainer = _Trainer(model, regime, list(units.values()), validation, seed, after_step)
        if state.history:
            trainer.load(state)
        else:
            after_step(0)
        while not state.is_finished(regime):
            state.history.append(trainer.run_epoch(len(state.history) + 1, goal))
            state.reached_goal = goal is not None and state.history[-1].validation_accuracy >= goal
            if state.best_epoch == len(state.history):
                state.best = copy_of(model)
            trainer.save(state)
            after_epoch(state)
    model.zero_grad()
    state.best |= row_numbers
    restore(model, state.best)
    return state


def _examples(model: Classifier, rows: Sequence[Row]) -> list[Example]:
    views = {at: view for view, own in model.views(rows) for at in own}
    return [
        Example(views[at].encoding.ids(row.words), row.target, views[at])
        for at, row in enumerate(rows)
    ]


class _Trainer:
    def __init__(
        self,
        model: Classifier,
        regime: Trained,
        units: list[list[Example]],
        validation: list[Example],
        seed: int,
        after_step: Callable[[int], None],
    ) -> None:
        self.model, self.regime, self.seed, self.after_step = model, regime, seed, after_step
        self.units = units  # The training rows, in lists that shuffling keeps together.
        self.validation = sorted(validation, key=lambda example: len(example.ids))
        self.weights = trainable(model)
        self.optimiser = torch.optim.Adam(
            self.weights.values(), weight_decay=regime.weight_decay, fused=True
        )
        self.keeps_features = (
            isinstance(model, TransformerClassifier)
            and set(self.weights) <= set(weights_in(model, ["head"]))
            and not regime.dropout
        )
        self.features: dict[tuple[Ids, ...], tuple[object, Tensor]] = {}

    def run_epoch(self, epoch: int, goal: float | None) -> Epoch:
        started = time.perf_counter()
        batches = self._batches(epoch)
        total_steps = len(batches) * self.regime.epochs
        loss, seen = 0.0, 0
        accelerators = [] if self.model.device.type != "cuda" else [self.model.device]
        with torch.random.fork_rng(devices=accelerators):
            torch.manual_seed(seed_from(self.seed, epoch))
            for step, batch in enumerate(batches, start=(epoch - 1) * len(batches)):
                share = _schedule(step, total_steps, self.regime.warmup)
                self.optimiser.param_groups[0]["lr"] = self.regime.learning_rate * share
                loss += within_memory(self.model, partial(self._backpropagate, batch))
                seen += len(batch)
                if goal is None:
                    self.optimiser.step()
                elif self._step_reaches(goal):
                    break
                self.after_step(step + 1)
        validation_loss, accuracy = within_memory(self.model, self._validate)
        if not math.isfinite(validation_loss):
            raise InputError(
                f"training diverged in epoch {epoch}: lower the learning rate"
                f" from {self.regime.learning_rate:g}"
            )
        seconds = time.perf_counter() - started
        return Epoch(epoch, loss / seen, validation_loss, accuracy, seconds, step + 1)

    def save(self, state: TrainingState) -> None:
        state.latest = {name: weight.detach() for name, weight in self.weights.items()}
        state.optimiser = {
            f"{index}.{name}": value
            for index, moments in self.optimiser.state_dict()["state"].items()
            for name, value in moments.items()
        }

    def load(self, state: TrainingState) -> None:
        restore(self.model, state.latest)
        saved = self.optimiser.state_dict()
        for key, value in state.optimiser.items():
            index, name = key.split(".")
            saved["state"].setdefault(int(index), {})[name] = value.clone()
        self.optimiser.load_state_dict(saved)

    def _step_reaches(self, goal: float) -> bool:
        """Take a step, or only as much of it as `goal` needs: a whole one can gain 15 points."""
        start = copy_of(self.model)
        self.optimiser.step()
        end = copy_of(self.model)

        def reaches(share: float) -> bool:
            restore(self.model, {name: start[name].lerp(end[name], share) for name in start})
            return within_memory(self.model, self._validate)[1] >= goal

        if not reaches(1):
            return False
        short, enough = 0.0, 1.0
        for _ in range(_HALVINGS):
            middle = (short + enough) / 2
            short, enough = (short, middle) if reaches(middle) else (middle, enough)
        return reaches(enough)

    def _batches(self, epoch: int) -> list[list[Example]]:
        """Return batches of sentences of similar length, in random order.

        Frozen features are kept per batch, so there only the order changes between epochs.
        """
        mixing = np.random.default_rng([self.seed, 0 if self.keeps_features else epoch])
        units = [self.units[index] for index in mixing.permutation(len(self.units))]
        units.sort(key=lambda unit: max(len(example.ids) for example in unit))
        mixed = [example for unit in units for example in unit]
        size = self.regime.batch_size
        starts = np.random.default_rng([self.seed, epoch]).permutation(range(0, len(mixed), size))
        return [mixed[start : start + size] for start in starts]

    def _backpropagate(self, batch: list[Example]) -> float:
        self.model.train(self.regime.dropout)
        self.optimiser.zero_grad()
        total = 0.0
        for logits, targets in self._passes(batch):
            loss = functional.cross_entropy(logits, targets, reduction="sum")
            (loss / len(batch)).backward()
            total += loss.item()
        return total

    @torch.no_grad()
    def _validate(self) -> tuple[float, float]:
        self.model.eval()
        logits, targets = map(torch.cat, zip(*self._passes(self.validation), strict=True))
        correct = logits.argmax(dim=1) == targets
        return functional.cross_entropy(logits, targets).item(), int(correct.sum()) / len(correct)

    def _passes(self, examples: list[Example]) -> Iterator[tuple[Tensor, Tensor]]:
        for _, run in groupby(examples, key=lambda example: id(example.view)):
            alike = list(run)
            for part in self.model.parts([len(example.ids) for example in alike]):
                sequences, targets, (view, *_) = zip(*alike[part], strict=True)
                yield self._logits(view, sequences), torch.tensor(targets, device=view.device)

    def _logits(self, model: Classifier, sequences: tuple[Ids, ...]) -> Tensor:
        if not (self.keeps_features and isinstance(model, TransformerClassifier)):
            input_ids, attention_mask = model.encoding.pad(sequences, model.device)
            return model.fast_forward(model.embed(input_ids), attention_mask)
        if sequences not in self.features:
            input_ids, attention_mask = model.encoding.pad(sequences, model.device)
            with fast_linear_layers(model.device):
                features = model.features(model.embed(input_ids), attention_mask)
            self.features[sequences] = features, attention_mask
        return model.head(*self.features[sequences])


def _schedule(step: int, total: int, warmup: float) -> float:
    """Return the share of the learning rate: up to 1 during the warm-up, then down to 0."""
    rising = int(warmup * total)
    return (step + 1) / rising if step < rising else (total - step) / (total - rising)


@contextmanager
def _occurring_rows(
    model: Classifier, regime: Trained, examples: list[Example]
) -> Iterator[dict[str, Tensor]]:
    """Train only the word embeddings that occur, and give their row numbers for the store."""
    if isinstance(model, TransformerClassifier) and not regime.weight_decay:
        table = model.network.get_input_embeddings()
        names = [name for name, weight in trainable(model).items() if weight is table.weight]
        if names:
            ids = {model.encoding.pad_id, table.padding_idx or 0}
            rows = torch.tensor(sorted(ids.union(*(example.ids for example in examples))))
            with only_rows(table, rows):
                yield {names[0] + ROWS: rows}
            return
    yield {}
