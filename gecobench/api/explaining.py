"""Explaining one sentence or prompt in the calling process, as a study would."""

import copy
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from gecobench import users_code
from gecobench.api.explanation import Explanation
from gecobench.api.typed import check_length, listed_words, read_typed
from gecobench.data.dataset import ANSWER_AND_FOIL, Row, Splits
from gecobench.errors import InputError, UnsupportedError
from gecobench.methods import runner
from gecobench.methods.builtin.coverage import method_note
from gecobench.methods.registry import BUILT_IN, Method, plug_in_names
from gecobench.methods.runner import Answer, Question
from gecobench.models.checks import SENTENCES, check_tokens
from gecobench.models.classifier import Classifier
from gecobench.models.devices import choose_device, place
from gecobench.models.loading import create_classifier
from gecobench.models.regimes import AsIs, ZeroShot
from gecobench.models.weights import finish
from gecobench.models.zero_shot import NextWordClassifier
from gecobench.results.record import MethodRecord
from gecobench.results.rows import mask_record, text_record
from gecobench.scoring.metrics import (
    MaskKind,
)
from gecobench.store import Store
from gecobench.study.choices import choose_methods, find_model
from gecobench.study.presets import GROUPS, LONGEST_SENTENCE, TUNED
from gecobench.study.settings import read_settings
from gecobench.tasks.words import Splitter, split_words, splitter_of
from gecobench.validation import match_name, validated


@dataclass(frozen=True, eq=False, repr=False)
class Home:
    """Where a notebook's classifier comes from: a run, or only a model's files."""

    title: str
    labels: tuple[str, ...]
    """What it predicts."""
    logits: Tensor
    """Its logits for a few fixed sentences when it was loaded, which show any later change."""

    seed: int = 0
    other_task: bool = False
    """Whether its labels differ from the dataset's classes."""
    dataset: str = ""
    classes: tuple[str, ...] = ()
    mask: MaskKind = "any"
    splits: Splits = field(default_factory=dict)
    """Without the data, there are only the test rows that the run explained and kept."""

    preset: str | None = None
    methods: Mapping[str, MethodRecord] = field(default_factory=dict)
    tuned: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    budgets_grow: bool = True

    @cached_property
    def splitter(self) -> Splitter | None:
        """The way in which its dataset's text was split into words, if it has a dataset."""
        rows = [row for own in self.splits.values() for row in own]
        return splitter_of(rows) if self.dataset else None

    def explain(self, model: Classifier, sentence: object, **options: Any) -> Explanation:
        return _explain(model, self, sentence, **options)

    def rows(self, split: str) -> pd.DataFrame:
        split = self._split(split)
        return pd.DataFrame(
            {"dataset": self.dataset, "split": split, "sentence_idx": row.sentence_idx}
            | {"target": row.target, **text_record(row), **mask_record(row)}
            for row in self.splits[split]
        )

    def row(self, split: str, sentence_idx: object, target: int) -> Row:
        split = self._split(split)
        for row in self.splits[split]:
            if (str(row.sentence_idx), row.target) == (str(sentence_idx), target):
                return row
        lack = f"no {split} row with sentence_idx {sentence_idx} and target {target}"
        if "train" in self.splits:
            raise InputError(f"{self.dataset} has {lack}")
        raise InputError(f"the run explained {lack}; for the others, {_GIVE_DATA}")

    def _split(self, text: str) -> str:
        split = match_name("split", str(text), ("train", "test"))
        if not self.dataset:
            raise InputError("the model was loaded without a run, so it has no rows")
        if split not in self.splits:
            raise InputError(f"the run keeps no {split} rows of {self.dataset}: {_GIVE_DATA}")
        return split


_GIVE_DATA = "give results.classifier the run's data="


def load_model(
    model: object,
    *,
    prompt: str | None = None,
    device: str = "cpu",
    cache: str | Path | None = None,
) -> Classifier:
    """Load a causal language model or a fine-tuned classifier once, to call its `explain` often.

    Args:
        model: A Hugging Face id or folder, a network, or a pair of a network and its tokenizer.
        prompt: "chat" for the model's chat template, or a text with {sentence} and {mask}.
        device: Such as "cpu", "cuda" or "auto".
        cache: The folder in which a copy of a network in memory is kept.
    """
    pretrained = find_model(model, Store.open(cache))
    if pretrained.pickled:
        raise InputError("a TorchModel is explained only in a study, by gecobench.run")
    if pretrained.labels and prompt:
        raise InputError(f"{pretrained.name} is a fine-tuned classifier, so it takes no prompt")
    labels = pretrained.labels or ANSWER_AND_FOIL
    regime = validated(ZeroShot, {"prompt": prompt} if prompt else {}, "")
    try:
        if pretrained.labels:
            loaded = create_classifier(pretrained, AsIs(task="other"), labels, 0)
        else:
            loaded = create_classifier(pretrained, regime, labels, 0, "answers")
    except UnsupportedError as error:
        raise InputError(f"model {pretrained.name} cannot be explained: {error}") from None
    place(finish(loaded), choose_device(device))
    loaded.origin = Home(pretrained.name, labels, fixed_logits(loaded))
    return loaded


def explain(
    model: object,
    text: str | Sequence[str],
    *,
    answer: str | None = None,
    foil: str | None = None,
    question: str | None = None,
    sentence_pair: str | Sequence[str] | None = None,
    methods: object = "occlusion",
    method: Mapping[str, Mapping[str, Any]] | None = None,
    target: int | str | None = None,
    prompt: str | None = None,
) -> Explanation:
    """Return the word scores for a model's next word or class. A notebook shows a heat map.

    For example, `explain("gpt2", "The capital of France is", answer="Paris", foil="London")`.

    Args:
        model: Whatever `load_model` takes or has returned.
        text: The prompt or sentence whose words get scores, as written or as a list of words.
        answer: The continuation to explain. By default, the model's own next word.
        foil: Its rival, if any.
        question: Text between the words and the answer, which gets no score.
        sentence_pair: The second text, for a classifier of two.
        methods, method: One method or several, and their settings, as in `gecobench.run`.
        target: For a classifier, the class to explain. By default the predicted one.
        prompt: As in `load_model`.
    """
    if isinstance(model, Classifier) and prompt:
        raise InputError("the model is loaded already, so give the prompt to load_model")
    loaded = model if isinstance(model, Classifier) else load_model(model, prompt=prompt)
    return loaded.explain(
        text,
        methods,
        target=target,
        method=method,
        answer=answer,
        foil=foil,
        question=question,
        sentence_pair=sentence_pair,
    )


def _explain(
    loaded: Classifier,
    origin: Home,
    sentence: object,
    *,
    methods: object,
    target: object,
    tables: object,
    **typed: Any,
) -> Explanation:
    """Explain a sentence or a row of the data.

    A study keeps users' methods apart in processes of their own. Here all run in the calling one,
    so each user's method gets a copy of the classifier, and what a copy cannot contain is refused.
    """
    row, label = _row(origin, sentence) or (None, "the sentence")
    if row and (given := [name for name, own in typed.items() if own is not None]):
        raise InputError(f"a row of the data has all that it needs, so give no {given[0]}")
    if row:
        words, continuation = row.words, row.continuation
        ((model, _),) = loaded.views([row])
    else:
        model, words, continuation = read_typed(loaded, sentence, origin.splitter, **typed)
    check_length(model, words)
    check_tokens(model, [words])
    is_long = continuation is not None or len(words) > LONGEST_SENTENCE
    chosen = [
        own.on(model.encoding.baseline, may_grow=origin.budgets_grow and is_long)
        for own in _methods(origin, methods, tables)
    ]
    if _has_changed(loaded, origin):
        raise InputError(
            "the classifier no longer predicts as it did when it was loaded; load it again, after"
            " restarting Python if torch or transformers is patched"
        )
    probabilities, labels = model.predict([words])[0], origin.labels
    true_class = row.target if row and not origin.other_task else None
    usual = int(probabilities.argmax()) if true_class is None else true_class
    if isinstance(model, NextWordClassifier) and continuation:
        if target is not None:
            raise InputError("a next word has no target: give the word to explain as the answer")
        usual = true_class or 0
        names = continuation.answer, continuation.foil or "anything else"
        labels = tuple(name.strip(" ") or name for name in (names[::-1] if usual else names))
    else:
        continuation = None
    question = Question(words, usual if target is None else _class(target, labels), label)

    answers, notes = {}, []
    # Built-in methods go first, before any other can patch a library.
    for method in sorted(chosen, key=lambda method: not method.built_in):
        try:
            answers[method.name] = _answer(loaded, model, origin, method, question)
            notes += _notes(loaded, origin, method)
        except UnsupportedError as error:
            notes.append(f"{method.title} is skipped: {str(error) or 'no reason given'}")
    if not answers:
        raise InputError("; ".join(notes))
    return Explanation(
        classifier=origin.title,
        words=words,
        probabilities=pd.Series(probabilities, index=labels, name="probability"),
        target=labels[question.target],
        answers={method.name: answers[method.name] for method in chosen if method.name in answers},
        titles={method.name: method.title for method in chosen},
        row=label if row else None,
        mask=row.mask if row else None,
        scored_as=origin.mask if question.target == true_class else None,
        notes=tuple(notes),
        continuation=continuation,
    )


def _row(origin: Home, given: Any) -> tuple[Row, str] | None:
    """The row of the data that a line of a table stands for, and its name."""
    fields = given._asdict() if hasattr(given, "_fields") else given
    if not isinstance(fields, Mapping | pd.Series):
        return None
    if "sentence_idx" not in fields or "target" not in fields:
        raise InputError("a row needs a sentence_idx and a target, as in classifier.rows()")
    if fields.get("dataset", origin.dataset) != origin.dataset:
        raise InputError(
            f"the row is from {fields['dataset']}, but the classifier is of {origin.dataset}"
        )
    split = fields.get("split", "test")
    row = origin.row(split, fields["sentence_idx"], _class(fields["target"], origin.classes))
    label = f"{split} sentence_idx {row.sentence_idx} ({origin.classes[row.target]})"
    for column in ("words", "sentence"):
        if (
            column in fields
            and listed_words(fields[column], origin.splitter or split_words) != row.words
        ):
            raise InputError(f"{label} has other words than this row; name the row's split")
    return row, label


def _class(given: Any, labels: tuple[str, ...]) -> int:
    if isinstance(given, str):
        return labels.index(match_name("target", given, labels))
    if hasattr(given, "__index__") and 0 <= operator.index(given) < len(labels):
        return int(given)
    choices = ", ".join(f"{number} or {label!r}" for number, label in enumerate(labels))
    raise InputError(f"unknown target {given!r}. Choices: {choices}.")


def _methods(origin: Home, wanted: object, tables: object) -> list[Method]:
    """Return the methods as a study reads them, each starting from its settings in the run."""
    settings = read_settings(None, {"preset": origin.preset, "methods": wanted, "method": tables})
    if not settings.methods:
        raise InputError("name at least one method")
    items = [member for item in settings.methods for member in _members(item)]
    known = (*BUILT_IN, *TUNED, *plug_in_names(), *settings.method)
    for item in items:
        if isinstance(item, str) and item in origin.methods and item.split("@")[0] not in known:
            raise InputError(
                f"a run keeps no code of {item}: give its function, or for a variant of a built-in"
                f" method its original, as in {{{item!r}: 'lime'}}"
            )
    merged = {
        name: {
            key: own
            for key, own in {**record.settings, **origin.tuned.get(name, {})}.items()
            if own != BUILT_IN[name].settings.get(key)
        }
        for name, record in origin.methods.items()
        if name in BUILT_IN
    }
    merged |= {name: merged.get(name, {}) | own for name, own in settings.method.items()}
    update = {"methods": tuple(items), "method": merged}
    chosen = choose_methods(settings.model_copy(update=update), with_rivals=False)
    for name, method in chosen.items():
        if "sentences" in method.form:
            raise InputError(
                f"method {name} is fitted on a whole split, so it cannot explain one sentence;"
                " a run's results.scores has its attributions"
            )
        recorded = origin.methods.get(name)
        if name not in BUILT_IN and recorded and _is_same(method, recorded):
            own = {**recorded.settings, **settings.method.get(name, {})}
            chosen[name] = method.with_settings({k: own[k] for k in own if k in method.settings})
    return list(chosen.values())


def _is_same(method: Method, recorded: MethodRecord) -> bool:
    same_kind = (method.built_in, method.code) == (recorded.built_in, recorded.code)
    return same_kind and recorded.original in (None, method.base_name)


def _members(item: object) -> list[Any]:
    """A group, such as "paper", stands for those of its methods that explain one sentence."""
    if not (isinstance(item, str) and item.lower() in GROUPS):
        return [item]
    return [name for name in GROUPS[item.lower()] if "sentences" not in BUILT_IN[name].form]


def _answer(
    loaded: Classifier, view: Classifier, origin: Home, method: Method, question: Question
) -> Answer:
    if not method.uses_model:
        with users_code.noting_patches(method.base_name):
            return runner.explain(method, None, [question], origin.seed)[0]
    _check_patches(method)
    if method.built_in:
        return runner.explain(method, view, [question], origin.seed)[0]
    # The origin holds the masks.
    own, own_view = copy.deepcopy((loaded, view), {id(origin): None})
    with users_code.noting_patches(method.base_name):
        answer = runner.explain(method, own_view, [question], origin.seed)[0]
    if _has_changed(own, origin) or _has_changed(loaded, origin):
        raise InputError(f"method {method.name} changed the model; work on copy.deepcopy(model)")
    return answer


def _check_patches(method: Method) -> None:
    """Refuse a method under another's patches, or a built-in one under any, as a study does."""
    is_patched = users_code.is_patched_by_another(method.base_name)
    if is_patched or (method.built_in and users_code.patches_by(None)):
        raise InputError(
            f"other code has patched torch or transformers here, which could change the scores of"
            f" {method.name}; restart Python, or use gecobench.run, which keeps methods apart"
        )


def _has_changed(model: Classifier, origin: Home) -> bool:
    return not torch.allclose(fixed_logits(model), origin.logits, rtol=1e-3, atol=1e-3)


def _notes(model: Classifier, origin: Home, method: Method) -> list[str]:
    notes = [method.note]
    if method.built_in and method.uses_model:
        notes.append(method_note(method.base_name, model) or "")
    recorded = origin.methods.get(method.name)
    stated = {k: own for k, own in recorded.settings.items() if own != "auto"} if recorded else {}
    if any(method.settings.get(key) != own for key, own in stated.items()):
        notes.append("Its settings differ from those that it had in the run.")
    return [f"{method.title}: {note}" for note in notes if note]


def fixed_logits(model: Classifier) -> torch.Tensor:
    """Return the logits of a few fixed sentences, through every module and so every hook."""
    batch = model.encode(SENTENCES)
    with torch.no_grad(), model.counter.charging(0):
        return model(model.embed(batch.input_ids), batch.attention_mask).cpu()
