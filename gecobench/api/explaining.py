"""`Classifier.explain`: one sentence's attributions, as numbers, as text and as a heat map."""

import copy
import operator
import reprlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from gecobench import users_code
from gecobench.data.dataset import Row, Splits
from gecobench.data.values import MAX_CHARACTERS, MAX_WORDS, visible
from gecobench.errors import InputError, UnsupportedError
from gecobench.methods import runner
from gecobench.methods.builtin.coverage import method_note
from gecobench.methods.registry import BUILT_IN, Method, plug_in_names
from gecobench.methods.runner import Answer, Question
from gecobench.models.checks import SENTENCES, check_tokens
from gecobench.models.classifier import Classifier
from gecobench.pages import template
from gecobench.results.record import MethodRecord
from gecobench.scoring.metrics import (
    MASS_ACCURACY,
    RANK_SCORE,
    MaskKind,
    add_metrics,
    model_free_metrics,
    normalised,
)
from gecobench.study.choices import choose_methods
from gecobench.study.presets import GROUPS, TUNED
from gecobench.study.settings import read_settings
from gecobench.tasks.english import tokenize
from gecobench.text import fixed, percent, printable
from gecobench.validation import match_name


@dataclass(frozen=True, eq=False, repr=False)
class RunOrigin:
    title: str
    """Its dataset, model, regime and seed, as a heading."""
    seed: int
    labels: tuple[str, ...]
    """What it predicts."""
    other_task: bool
    """Whether those differ from the dataset's classes."""
    logits: Tensor
    """Its logits for a few fixed sentences when it was loaded, which show any later change."""

    dataset: str
    classes: tuple[str, ...]
    mask: MaskKind
    splits: Splits
    """Without the data, there are only the test rows that the run explained and kept."""

    preset: str | None
    methods: Mapping[str, MethodRecord]

    def explain(
        self, model: Classifier, sentence: object, methods: object, target: object, tables: object
    ) -> "Explanation":
        return explain(model, self, sentence, methods, target, tables)

    def rows(self, split: str) -> pd.DataFrame:
        split = self._split(split)
        rows = [
            (self.dataset, split, row.sentence_idx, row.target, list(row.words), list(row.mask))
            for row in self.splits[split]
        ]
        columns = ["dataset", "split", "sentence_idx", "target", "words", "mask"]
        return pd.DataFrame(rows, columns=columns)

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
        if split not in self.splits:
            raise InputError(f"the run keeps no {split} rows of {self.dataset}: {_GIVE_DATA}")
        return split


_GIVE_DATA = "give results.classifier the run's data="


_STRONGEST = 0.6
"""The top word's opacity. Above it, the theme's own text colour is hard to read."""


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """What `Classifier.explain` returns. docs/notebook.md describes its members."""

    classifier: str
    words: tuple[str, ...]
    probabilities: pd.Series
    target: str
    """The class that is explained."""
    answers: Mapping[str, Answer]
    titles: Mapping[str, str]
    row: str | None
    """Which row of the data it is, if any."""
    mask: tuple[bool, ...] | None
    scored_as: MaskKind | None
    """None unless the mask is the right answer, as it is for a row's own class."""
    notes: tuple[str, ...]

    @property
    def prediction(self) -> str:
        return str(self.probabilities.idxmax())

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Each word's share of a method's attribution, as a run's `attribution`: never negative."""
        return self._by_word({name: normalised(own.scores) for name, own in self.answers.items()})

    @cached_property
    def signed(self) -> pd.DataFrame:
        """On the same scale, with signs, as a run's `signed_attribution`."""
        kept = {
            name: np.divide(a.signed, a.scores, out=np.zeros(len(a.scores)), where=a.scores > 0)
            for name, a in self.answers.items()
        }
        return self._by_word(kept) * self.scores.to_numpy()

    @cached_property
    def metrics(self) -> pd.DataFrame | None:
        """Each method's scores against the mask, if there is a right answer."""
        if self.scored_as is None:
            return None
        keys = {"dataset": "", "sentence_idx": 0, "target": 0}
        rows = [keys | {"method": m, "attribution": own.scores} for m, own in self.answers.items()]
        masks = pd.DataFrame([keys | {"mask": self.mask}])
        found = add_metrics(pd.DataFrame(rows), masks, {"": self.scored_as})
        return found.set_index("method")[[metric.name for metric in model_free_metrics()]]

    def _by_word(self, columns: Mapping[str, np.ndarray]) -> pd.DataFrame:
        return pd.DataFrame(columns, index=pd.Index(self.words, name="word"))

    def _heading(self) -> str:
        predicted = f"{self.prediction} ({percent(self.probabilities.max())})"
        of = f", {self.row}" if self.row else ""
        return f"{self.classifier}{of}: predicts {predicted}. Explained: {self.target}."

    def _against_mask(self, method: str) -> str:
        if self.metrics is None:
            return ""
        own = self.metrics.loc[method]
        return ", ".join(f"{m.title} {fixed(own[m.name])}" for m in (RANK_SCORE, MASS_ACCURACY))

    def _heat(self, method: str) -> Iterator[dict[str, object]]:
        shares, signed = self.scores[method], self.signed[method]
        strengths = _STRONGEST * shares / (shares.max() or 1)
        mask = self.mask or (False,) * len(self.words)
        for word, *values in zip(self.words, shares, strengths, signed < 0, mask, strict=True):
            names = ("share", "strength", "is_negative", "is_masked")
            yield {"text": printable(word), **dict(zip(names, values, strict=True))}

    def __repr__(self) -> str:
        table = self.scores.rename(index=printable, columns=printable)
        if self.mask:
            table.insert(
                0, "mask", ["*" if masked else "" for masked in self.mask], allow_duplicates=True
            )
        scored = [f"{name}: {line}" for name in self.answers if (line := self._against_mask(name))]
        below = map(printable, [*scored, *self.notes])
        return "\n".join([printable(self._heading()), table.to_string(float_format=fixed), *below])

    def _repr_html_(self) -> str:
        lines = [
            {"title": self.titles[name], "scored": self._against_mask(name), "words": heat}
            for name, heat in zip(self.answers, map(self._heat, self.answers), strict=True)
        ]
        return template(__package__, "explanation.html", printable=printable).render(
            heading=self._heading(), lines=lines, has_mask=bool(self.mask), notes=self.notes
        )


def explain(
    model: Classifier,
    origin: RunOrigin,
    sentence: object,
    methods: object,
    target: object,
    tables: object,
) -> Explanation:
    """Explain a sentence or a row of the data, as a study would.

    A study keeps users' methods apart in processes of their own. Here all run in the calling one,
    so each user's method gets a copy of the classifier, and what a copy cannot contain is refused.
    """
    row, label = _row(origin, sentence) or (None, "the sentence")
    words = row.words if row else _words(sentence)
    # One entry may hold several words, as "parent's sibling" does. If all do, they are sentences.
    if not row and words and all(len(word.split()) > 1 for word in words):
        raise InputError(
            f"explain takes one sentence at a time, and {reprlib.repr(words[0])} is not one word"
        )
    _check_length(model, words)
    check_tokens(model, [words])
    chosen = _methods(origin, methods, tables)
    if _has_changed(model, origin):
        raise InputError(
            "the classifier no longer predicts as it did when it was loaded; load it again, after"
            " restarting Python if torch or transformers is patched"
        )
    probabilities = model.predict([words])[0]
    true_class = row.target if row and not origin.other_task else None
    usual = int(probabilities.argmax()) if true_class is None else true_class
    question = Question(words, usual if target is None else _class(target, origin.labels), label)

    answers, notes = {}, []
    # Built-in methods go first, before any other can patch a library.
    for method in sorted(chosen, key=lambda method: not method.built_in):
        try:
            answers[method.name] = _answer(model, origin, method, question)
            notes += _notes(model, origin, method)
        except UnsupportedError as error:
            notes.append(f"{method.title} is skipped: {str(error) or 'no reason given'}")
    if not answers:
        raise InputError("; ".join(notes))
    return Explanation(
        classifier=origin.title,
        words=words,
        probabilities=pd.Series(probabilities, index=origin.labels, name="probability"),
        target=origin.labels[question.target],
        answers={method.name: answers[method.name] for method in chosen if method.name in answers},
        titles={method.name: method.title for method in chosen},
        row=label if row else None,
        mask=row.mask if row else None,
        scored_as=origin.mask if question.target == true_class else None,
        notes=tuple(notes),
    )


def split_words(text: str) -> Iterator[str]:
    """Split as a built dataset does, except that markup such as <i> is kept, since it was typed."""
    end = 0
    for word in tokenize(text):
        yield from filter(visible, text[end : word.start].split())
        yield text[word.start : (end := word.end)]
    yield from filter(visible, text[end:].split())


def _words(sentence: object) -> tuple[str, ...]:
    if isinstance(sentence, str):
        if len(sentence) > MAX_CHARACTERS:
            raise InputError(f"the sentence has over {MAX_CHARACTERS:,} characters; shorten it")
        return tuple(split_words(sentence))
    if isinstance(sentence, list | tuple | np.ndarray) and all(
        isinstance(word, str) for word in sentence
    ):
        return tuple(map(str, sentence))
    raise InputError(
        "explain takes one sentence: a text, a list of words, or a row such as"
        f" classifier.rows().iloc[0], not {' '.join(reprlib.repr(sentence).split())}"
    )


def _check_length(model: Classifier, words: tuple[str, ...]) -> None:
    if len(words) > MAX_WORDS:
        raise InputError(f"the sentence has over {MAX_WORDS:,} words; shorten it")
    if any("\ud800" <= character <= "\udfff" for word in words for character in word):
        raise InputError("the sentence holds half of a Unicode surrogate pair")
    encoding = model.encoding
    if not any(map(encoding.pieces, words)):
        raise InputError("the sentence is empty: it has no word that the model can read")
    if (length := encoding.length(words)) > encoding.max_tokens:
        raise InputError(
            f"the sentence has {length:,} tokens, special and prompt tokens included, but the"
            f" model takes {encoding.max_tokens:,}; shorten it"
        )


def _row(origin: RunOrigin, given: Any) -> tuple[Row, str] | None:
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
        if column in fields and _words(fields[column]) != row.words:
            raise InputError(f"{label} has other words than this row; name the row's split")
    return row, label


def _class(given: Any, labels: tuple[str, ...]) -> int:
    if isinstance(given, str):
        return labels.index(match_name("target", given, labels))
    if hasattr(given, "__index__") and 0 <= operator.index(given) < len(labels):
        return int(given)
    choices = ", ".join(f"{number} or {label!r}" for number, label in enumerate(labels))
    raise InputError(f"unknown target {given!r}. Choices: {choices}.")


def _methods(origin: RunOrigin, wanted: object, tables: object) -> list[Method]:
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
    merged = {name: own.settings for name, own in origin.methods.items() if name in BUILT_IN}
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


def _answer(model: Classifier, origin: RunOrigin, method: Method, question: Question) -> Answer:
    if not method.uses_model:
        with users_code.noting_patches(method.base_name):
            return runner.explain(method, None, [question], origin.seed)[0]
    _check_patches(method)
    if method.built_in:
        return runner.explain(method, model, [question], origin.seed)[0]
    own = copy.deepcopy(model, {id(origin): None})  # The origin holds the masks.
    with users_code.noting_patches(method.base_name):
        answer = runner.explain(method, own, [question], origin.seed)[0]
    if _has_changed(own, origin) or _has_changed(model, origin):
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


def _has_changed(model: Classifier, origin: RunOrigin) -> bool:
    return not torch.allclose(fixed_logits(model), origin.logits, rtol=1e-3, atol=1e-3)


def _notes(model: Classifier, origin: RunOrigin, method: Method) -> list[str]:
    notes = [method.note]
    if method.built_in and method.uses_model:
        notes.append(method_note(method.base_name, model) or "")
    recorded = origin.methods.get(method.name)
    if recorded and any(method.settings.get(k) != own for k, own in recorded.settings.items()):
        notes.append("Its settings differ from those that it had in the run.")
    return [f"{method.title}: {note}" for note in notes if note]


def fixed_logits(model: Classifier) -> torch.Tensor:
    """Return the logits of a few fixed sentences, through every module and so every hook."""
    batch = model.encode(SENTENCES)
    with torch.no_grad(), model.counter.charging(0):
        return model(model.embed(batch.input_ids), batch.attention_mask).cpu()
