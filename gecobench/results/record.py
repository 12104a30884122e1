"""A run's description, which is saved as `run.json`: the grid's axes, their order and its cells."""

import re
from collections.abc import Iterable
from math import inf
from typing import Any, NoReturn, Self

import pandas as pd
from pydantic import BaseModel, ConfigDict

from gecobench.errors import InputError
from gecobench.scoring.metrics import METRICS, RANK_SCORE, MaskKind, Metric
from gecobench.validation import match_name

CLASSIFIER = ["dataset", "model", "regime"]
"""The columns that identify a classifier, whose seeds are pooled in every summary."""

CELL = [*CLASSIFIER, "seed"]

FLOOR, CEILING = REFERENCES = ("random", "pattern")
"""The built-in methods that explain no model: chance, and the paper's upper bound."""

HIGHEST_CONTROL = 0.3
"""On random weights, the built-in methods stay under 0.2, and word lists get over 0.4."""

RULED = ("deeplift", "guided-backprop", "attnlrp", "cp-lrp")
"""The built-in methods that are defined by a rule for the backward pass."""

PAPERS_MODEL = "BERT-base"

_MODEL_TITLES = {"bert-base-uncased": PAPERS_MODEL, "bert_uncased_L-2_H-128_A-2": "BERT-tiny"}
_A_BERT = re.compile(r"(?<![a-z])bert(?![a-z])", re.IGNORECASE)
_OF_BERT = "BERT-"
_OF_CAPTUMS_RULES = re.compile("deep.?lift|guided.?back|deconv|no GELU rule", re.IGNORECASE)
_CAPTUMS_CODES = ("819718e7", "cd5c5d63", "5f1105ad", "c01e1e5b", "2fd959d2", "b397828d")
"""How the first release hashed `captum_method` of the six classes with such a rule."""
_LRP_NOTE = re.compile(r"(?P<about>.*): The LRP rules do not cover .*\((?P<steps>.*)\)")

Version = str | list[str]
"""A library's version, or all of them if the results were computed with several."""


class _Record(BaseModel):
    # Fields that a later release adds survive reading and writing.
    model_config = ConfigDict(frozen=True, extra="allow", ser_json_inf_nan="constants")

    def changed(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)


class FlawRecord(_Record):
    kind: str
    treatment: str
    rows: list[tuple[str, int | str, int]]
    """Each row's split, `sentence_idx` and target."""


class DatasetRecord(_Record):
    fingerprint: str
    classes: list[str]
    provenance: str = ""
    train_rows: int | None = None
    test_rows: int | None = None
    flaws: list[FlawRecord] = []
    task: str = ""
    """Its name and version, as in "planted-order 1", if it is known."""
    suite: int | None = None
    """The version of the suite that has exactly this dataset."""
    twin: str = ""
    """The run's dataset with the same sentences, whose labels follow another word."""
    mask: MaskKind = "any"
    required_accuracy: float = 0
    """What a classifier must reach to be admitted, if the task asks for more than chance."""


class RegimeRecord(_Record):
    title: str = ""
    kind: str
    settings: dict[str, Any] = {}
    sweep_of: str | None = None
    """The sweep that it is one point of, as `cef@learning_rate=0.001` is of `cef`."""
    point: dict[str, Any] = {}
    """Its values of the settings that the sweep varies."""


class ModelRecord(_Record):
    fingerprint: str
    source: str = ""
    revision: str = ""
    """The commit of a model from the Hub."""
    title: str = ""
    """Such as "BERT-tiny". If there is none, it is the `model_title` of the model's name."""
    regimes: dict[str, RegimeRecord] = {}
    """In a run of several models, this one's regimes, with its own settings."""


class MethodRecord(_Record):
    title: str = ""
    family: str = ""
    """Its own name or, in a sweep, that of the method that it repeats at another budget."""
    original: str | None = None
    """The built-in method that it is or varies, if the run records that."""
    budget: int | None = None
    sweep: bool = False
    settings: dict[str, Any] = {}
    code: str = ""
    version: int | None = None
    """A built-in method's. Runs that record none were made with version 1."""
    reads_model: bool | None = None
    """None if the run does not record it; `Run.reads_model` then infers it."""
    built_in: bool | None = None
    """Likewise. A named variant of a built-in method is built in."""
    sees_split: bool | None = None
    """Likewise. It is given the whole split, whose variants give the masks away."""
    added: bool = False
    """It was computed elsewhere and added from a file."""
    note: str = ""


class _OfClassifier(_Record):
    dataset: str
    model: str
    regime: str

    @property
    def classifier(self) -> tuple[str, str, str]:
        return self.dataset, self.model, self.regime


class CellRecord(_OfClassifier):
    seed: int
    step: int | None = None
    """The training step of a snapshot, or None for the finished classifier."""
    key: str = ""
    weights: str | None = None
    labels: list[str] | None = None
    """The classifier's labels, if it was trained on another task than the dataset's."""


class SnapshotRecord(CellRecord):
    """A classifier partway through its training."""

    step: int
    accuracy: float
    """On the whole test split."""


class SkipRecord(_OfClassifier):
    method: str | None = None
    """None if the whole regime was skipped."""
    reason: str


class UnreachedRecord(_OfClassifier):
    """A method whose defining rule misses steps of a classifier, so that it is another method."""

    method: str
    steps: list[str]
    """Empty if the attributions were saved before that was checked."""


class ControlRecord(_Record):
    """A user's method's rank score on the same architecture with random weights."""

    dataset: str
    model: str
    method: str
    n: int = 0
    groups: int = 0
    score: float | None = None
    low: float | None = None
    high: float | None = None
    skipped: str | None = None
    """Why there is no score."""

    @property
    def is_high(self) -> bool:
        return self.score is not None and self.score > HIGHEST_CONTROL

    @property
    def finds_masks(self) -> bool:
        """Then the method does not get them from what a classifier has learnt."""
        return self.is_high and self.low is not None and self.low > 0


class MetricRecord(_Record):
    """A user's metric, whose values are in the scores."""

    higher_is_better: bool = True


class Run(_Record):
    format_version: int = 1
    settings: dict[str, Any]
    """In a combined run, one that differs between its parts is a dict with a value for each."""
    versions: dict[str, Version | dict[str, Version | None]] = {}
    """Of the libraries, likewise."""
    datasets: dict[str, DatasetRecord]
    models: dict[str, ModelRecord]
    regimes: dict[str, RegimeRecord]
    methods: dict[str, MethodRecord]
    metrics: dict[str, int] = {}
    """Each metric's version. One that is not recorded had version 1."""
    users_metrics: dict[str, MetricRecord] = {}
    from_rounded: list[str] = []
    """The metrics that were computed after publishing had rounded the attributions."""
    cells: list[CellRecord]
    snapshots: list[SnapshotRecord] = []
    controls: list[ControlRecord] = []
    skipped: list[SkipRecord] = []
    unreached: list[UnreachedRecord] = []
    notes: list[str] = []
    added_notes: list[str] = []
    tables: dict[str, str] = {}
    """The SHA-256 of each table's file, once the run is saved."""
    labels: dict[str, dict[str, str]] = {}
    """In a selection, which is never saved: by axis, what the user calls an entry."""

    def to_json(self) -> dict[str, Any]:
        """Only the fields that were given, so that a description is written as it was read."""
        return self.model_dump(mode="json", exclude_unset=True)

    @property
    def rows(self) -> str:
        """Which rows the summaries cover: "correct" or "all"."""
        return self.settings.get("rows", "correct")

    @property
    def mask_kinds(self) -> dict[str, MaskKind]:
        return {name: dataset.mask for name, dataset in self.datasets.items()}

    @property
    def parts(self) -> dict[str, str]:
        """For each dataset, the part of the ranking that it is in: itself, or else its twins."""
        pairs = {name: sorted({name, own.twin or name}) for name, own in self.datasets.items()}
        return {
            name: pair[0].removesuffix("_a") if pair[1:] else name for name, pair in pairs.items()
        }

    @property
    def has_several_tasks(self) -> bool:
        return len({own.task for own in self.datasets.values()} - {""}) > 1

    @property
    def known_metrics(self) -> dict[str, Metric]:
        """The built-in ones, and the user's, of which a run keeps only the values."""
        return METRICS | {
            name: Metric(name, name, name, _not_kept, 1, higher_is_better=own.higher_is_better)
            for name, own in self.users_metrics.items()
        }

    def metrics_in(self, table: pd.DataFrame, *, reads_model: bool | None = None) -> list[Metric]:
        """The metrics, of either kind or of one, that a table of scores or of their means has."""
        present = [m for m in self.known_metrics.values() if {m.name, m.mean} & set(table)]
        return [metric for metric in present if reads_model in (None, metric.reads_model)]

    @property
    def rank_by(self) -> Metric:
        """The metric of the overall ranking."""
        return self.known_metrics.get(self.settings.get("rank_by") or "", RANK_SCORE)

    def entries(self, axis: str) -> dict[str, Any]:
        """The records of the axis "dataset", "model", "regime" or "method", in the run's order."""
        return getattr(self, f"{axis}s")

    def title(self, axis: str, name: str) -> str:
        """How an entry is written in reports. No two share a title."""
        if label := self.labels.get(axis, {}).get(name):
            return label
        titles = self._titles(axis)
        own = titles.get(name, name)
        return own if list(titles.values()).count(own) == 1 else name

    def _titles(self, axis: str) -> dict[str, str]:
        default = model_title if axis == "model" else str
        entries = self.entries(axis).items()
        titles = {name: getattr(each, "title", "") or default(name) for name, each in entries}
        if axis != "regime" or self._is_of_one_bert:
            return titles
        # Older runs say "BERT-C" of any model with BERT's architecture.
        return {n: t if t == n else t.removeprefix(_OF_BERT) for n, t in titles.items()}

    @property
    def _is_of_one_bert(self) -> bool:
        titles = list(self._titles("model").values())
        return len(titles) == 1 and bool(_A_BERT.search(titles[0]))

    def named(self, axis: str, text: str, among: Iterable[str] | None = None) -> str:
        """The entry whose name or title a user wrote as `text`."""
        return match_name(axis, text, self.spellings(axis, among))

    def spellings(self, axis: str, among: Iterable[str] | None = None) -> dict[str, list[str]]:
        """What else each entry may be called."""
        names = self.entries(axis) if among is None else among
        spellings = {name: [self.title(axis, name)] for name in names}
        for own in spellings.values() if axis == "regime" else ():
            bare = own[0].removeprefix(_OF_BERT)
            own += [bare, _OF_BERT + bare]
        return spellings

    def regimes_of(self, model: str) -> dict[str, RegimeRecord]:
        """A model's regimes, each with the settings that it had there."""
        own = self.models[model].regimes
        return own if own and len(self.models) > 1 else self.regimes

    @property
    def is_of_papers_model(self) -> bool:
        """Only then may a label leave the model out."""
        return list(self._titles("model").values()) == [PAPERS_MODEL]

    def in_order(
        self, frame: pd.DataFrame, axes: Iterable[str] = (*CLASSIFIER, "method")
    ) -> pd.DataFrame:
        """`frame` sorted by those of `axes` that it has, each in the order of the run."""

        def position(column: pd.Series) -> pd.Series:
            return column.map({name: i for i, name in enumerate(self.entries(str(column.name)))})

        present = [axis for axis in axes if axis in frame]
        return frame.sort_values(present, key=position, kind="stable", ignore_index=True)

    @property
    def zero_shot_regime(self) -> str | None:
        """The reference of Relative Mass Accuracy."""
        return next((name for name, each in self.regimes.items() if each.kind == "zero-shot"), None)

    @property
    def sweep_methods(self) -> list[str]:
        """The methods that only repeat another at a different budget."""
        return [name for name, method in self.methods.items() if method.sweep]

    def built_in(self, name: str) -> bool:
        method = self.methods[name]
        if method.built_in is not None or method.added:
            return bool(method.built_in)
        return method.version is not None or self._family(name) in _BUILT_IN_BEFORE_RECORDING

    def original(self, name: str) -> str | None:
        """The built-in method that this one is or varies. None for a variant in an older run."""
        return self.methods[name].original or _ORIGINALS.get(name.partition("@")[0])

    def reads_model(self, name: str) -> bool | None:
        """Whether a method is given the classifier, or None if the run cannot tell."""
        recorded = self.methods[name].reads_model
        inferable = recorded is None and self.built_in(name)
        return self._family(name) not in REFERENCES if inferable else recorded

    def sees_split(self, name: str) -> bool | None:
        """Whether a method is given the whole split, or None if the run cannot tell."""
        recorded = self.methods[name].sees_split
        inferable = recorded is None and self.built_in(name)
        return self._family(name) == CEILING if inferable else recorded

    def control(self, name: str) -> ControlRecord | None:
        """The one of a method's controls that speaks most against it."""

        def weight(control: ControlRecord) -> tuple[bool, float]:
            return control.finds_masks, -inf if control.score is None else control.score

        return max(
            (each for each in self.controls if each.method == name), key=weight, default=None
        )

    def ignores_model(self, name: str) -> bool:
        """Whether a method is known to take no model, or to find the masks on random weights."""
        control = self.control(name)
        return self.reads_model(name) is False or bool(control and control.finds_masks)

    def model_based(self, frame: pd.DataFrame) -> pd.Series:
        """Which rows come from a method at its usual budget that is not known to ignore models."""
        return ~frame["method"].isin(
            [*filter(self.ignores_model, self.methods), *self.sweep_methods]
        )

    @property
    def is_published(self) -> bool:
        return bool(self.tables) and "words.parquet" not in self.tables

    def _family(self, name: str) -> str:
        return self.methods[name].family or name

    @property
    def other_task_labels(self) -> dict[tuple[str, ...], list[str]]:
        """The labels of each classifier whose labels are not the dataset's classes."""
        return {cell.classifier: cell.labels for cell in self.cells if cell.labels}

    def on_other_task(self, frame: pd.DataFrame) -> pd.Series:
        """Which rows belong to such a classifier."""
        found = pd.Series(False, index=frame.index)
        for classifier in self.other_task_labels:
            found |= (frame[CLASSIFIER] == list(classifier)).all(axis=1)
        return found


def with_unreached(run: Run) -> Run:
    """A run from before `unreached` was recorded, with all that may belong there."""
    if "unreached" in run.model_fields_set:
        return run
    steps: dict[str, list[str]] = {}
    for name, method in run.methods.items():
        # Only its note tells what a variant is of, and only its name or code what a class is.
        is_named_so = _OF_CAPTUMS_RULES.search(f"{name} {method.note}") and not method.added
        if is_named_so or method.code.startswith(_CAPTUMS_CODES):
            steps[name] = []
        for noted in filter(None, map(_LRP_NOTE.match, run.notes)):
            if f"{noted['about']} on ".startswith(f"{method.title} on "):
                steps[name] = noted["steps"].split(", ")
    unreached = [
        UnreachedRecord(dataset=dataset, model=model, regime=regime, method=name, steps=own)
        for dataset, model, regime in dict.fromkeys(cell.classifier for cell in run.cells)
        for name, own in steps.items()
    ]
    return run.changed(unreached=unreached)


def model_title(name: str) -> str:
    """What reports call the model with this Hugging Face id or folder name."""
    own = name.rpartition("/")[2] or name
    return _MODEL_TITLES.get(own.partition("@")[0], own)


def _not_kept(*_: object) -> NoReturn:
    raise InputError("a run keeps only the values of your metric: give its function again")


_BUILT_IN_BEFORE_RECORDING = """random pattern saliency input-x-gradient guided-backprop deeplift
gradient-shap integrated-gradients lime kernel-shap gradient-l2 smoothgrad occlusion shap-kernel
shap-partition attention-rollout sequential-ig attnlrp cp-lrp""".split()  # noqa: SIM905
"""The built-in methods of runs that do not record `reads_model`. It never grows."""

_ORIGINALS = {name: name for name in (*_BUILT_IN_BEFORE_RECORDING, "generic-attention")} | {
    "ig-tuned": "integrated-gradients",
    "occlusion-tuned": "occlusion",
}
"""By name, for the runs that do not record `original`."""
