"""A run's description, which is saved as `run.json`: the grid's axes, their order and its cells."""

from collections import defaultdict
from collections.abc import Iterable
from math import inf
from typing import Any, NoReturn, Self

import pandas as pd
from pydantic import BaseModel, ConfigDict

from gecobench.data.dataset import Form
from gecobench.data.task import seed_of
from gecobench.errors import InputError
from gecobench.scoring.metrics import METRICS, RANK_SCORE, MaskKind, Metric
from gecobench.validation import match_name

CLASSIFIER = ["dataset", "model", "regime"]
"""The columns that identify a classifier, whose seeds are pooled in every summary."""

CELL = [*CLASSIFIER, "seed"]

FORMAT_VERSION = 2

FLOOR, CEILING = REFERENCES = ("random", "pattern")
"""The built-in methods that explain no model: chance, and the paper's upper bound."""

HIGHEST_CONTROL = 0.4
"""Word lists get more on random weights. An honest gradient can reach 0.3 there, since a word's
tokens are summed and neutral words such as "merperson" have several."""

RULED = ("deeplift", "guided-backprop", "attnlrp", "cp-lrp")
"""The built-in methods that are defined by a rule for the backward pass."""

GROWING = ("lime", "kernel-shap", "shap-kernel", "shap-partition")
"""The built-in methods whose default budget grows with a long text."""

PAPERS_MODEL = "BERT-base"

TUNED_NAMES = {"integrated-gradients": "ig-tuned", "occlusion": "occlusion-tuned"}
"""In the suite, where every method is tuned, these two have a second name."""

BY_MODEL = "tuned"
"""Stands for a method's setting that the suite has chosen otherwise for different models."""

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
    draws: list[str] = []
    """The fingerprint of each seed's data, if that is drawn anew for each."""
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
    form: Form = "one text"
    chance: float | None = None
    """For rows with answers and no labels, the accuracy of guessing: ½ with a foil, else 0."""
    samples_a_word: int = 0
    """What a long text got at least, from each method whose default budget grows."""

    def fingerprint_of(self, seed: int) -> str:
        return self.draws[seed] if self.draws else self.fingerprint

    @property
    def guessing(self) -> float:
        """The accuracy of guessing."""
        return 1 / len(self.classes) if self.chance is None else self.chance


class RegimeRecord(_Record):
    title: str
    kind: str
    sweep_of: str | None = None
    """The sweep that it is one point of, as `cef@learning_rate=0.001` is of `cef`."""
    point: dict[str, Any] = {}
    """Its values of the settings that the sweep varies."""


class RegimeOnModel(_Record):
    title: str
    """Such as "BERT-C", where the regime's own is "C"."""
    settings: dict[str, Any] = {}


class ModelRecord(_Record):
    fingerprint: str
    title: str
    source: str = ""
    revision: str = ""
    """The commit of a model from the Hub."""
    baseline: str = "padding"
    """What a method's baseline "auto" is on this model."""
    tuned: dict[str, dict[str, str]] = {}
    """For each method, the settings that the suite has chosen on this model."""
    regimes: dict[str, RegimeOnModel]
    earliest_versions: dict[str, int] = {}
    """For each built-in method, its earliest version that gives the same scores on this model."""


class MethodRecord(_Record):
    title: str
    family: str
    """Its own name or, in a sweep, that of the method that it repeats at another budget."""
    built_in: bool = False
    """A named variant of a built-in method is built in."""
    original: str | None = None
    """The built-in method that it is or varies, if that is known."""
    version: int | None = None
    """A built-in method's."""
    code: str = ""
    """A hash of the source of a user's method."""
    entry: str = ""
    """How it is loaded again: a plug-in's name, or FILE.py:FUNCTION among its `files`."""
    files: dict[str, str] = {}
    """The SHA-256 of each of its source files."""
    settings: dict[str, Any] = {}
    budget: int | None = None
    sweep: bool = False
    reads_model: bool | None = None
    """It is given the classifier. None if that is not known."""
    sees_split: bool | None = None
    """It is given the whole split, whose variants give the masks away."""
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
    reads_answers: bool = False
    """It was asked for each row's own answer and foil."""
    original_accuracy: float | None = None
    """With a planted shortcut, its accuracy on the test rows that have their own labels."""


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
    key: str = ""
    """Of its weights, and of its lines in the table `controls`, if the run has kept those."""
    n: int = 0
    groups: int = 0
    score: float | None = None
    low: float | None = None
    high: float | None = None
    skipped: str | None = None
    """Why there is no score."""
    is_constant: bool = False
    """In most rows all words had one score, which shows nothing of what the method reads."""
    is_causal: bool = False
    """The model reads from left to right, so what the words' places give is discounted."""

    @property
    def is_high(self) -> bool:
        return self.score is not None and self.score > HIGHEST_CONTROL

    @property
    def finds_masks(self) -> bool:
        """Whether the method finds them with no help from what a classifier has learnt."""
        return self.is_high and self.low is not None and self.low > 0


class MetricRecord(_Record):
    """A user's metric, whose values are in the scores."""

    higher_is_better: bool = True


class Run(_Record):
    format_version: int = FORMAT_VERSION
    gecobench: str | None = None
    """The version that made the run. Results from the store may be older, as `versions` says."""
    settings: dict[str, Any]
    """In a combined run, one that differs between its parts is a dict with a value for each."""
    versions: dict[str, Version | dict[str, Version | None]] = {}
    """Of the libraries that computed the results, also by part."""
    datasets: dict[str, DatasetRecord]
    models: dict[str, ModelRecord]
    regimes: dict[str, RegimeRecord]
    methods: dict[str, MethodRecord]
    predates: list[str] = []
    """The built-in methods that did not exist yet, and that a run to combine with may have."""
    metrics: dict[str, int] = {}
    """Each built-in metric's version."""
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
        return self.model_dump(mode="json", exclude=None if self.labels else {"labels"})

    @property
    def rows(self) -> str:
        """Which rows the summaries cover: "correct" or "all"."""
        return self.settings["rows"]

    @property
    def is_centred(self) -> bool:
        """Whether methods got logits with a mean of 0 over the classes, as they do in the suite."""
        return bool(self.settings.get("centred"))

    def data_seed(self, seed: int) -> int:
        """Return the seed by which the suite's datasets were drawn for a classifier's `seed`."""
        redraw = self.settings.get("redraw")
        return seed_of(seed * self.is_centred, redraw if isinstance(redraw, int) else 0)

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
    def training_runs(self) -> dict[str, int]:
        """For each dataset on which a classifier was trained, with how many seeds."""
        seeds = defaultdict(set)
        for cell in self.cells:
            if self.regimes[cell.regime].kind not in ("zero-shot", "as-is"):
                seeds[cell.dataset].add(cell.seed)
        return {dataset: len(own) for dataset, own in seeds.items()}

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
        entries = self.entries(axis)
        if axis == "regime" and not self.has_several_models:
            entries = entries | next(iter(self.models.values())).regimes
        return {name: name if axis == "dataset" else own.title for name, own in entries.items()}

    @property
    def has_several_models(self) -> bool:
        """If not, the model is the same on every line, and labels need not tell them apart."""
        return len(self.models) > 1

    def named(self, axis: str, text: str, among: Iterable[str] | None = None) -> str:
        """The entry whose name or title a user wrote as `text`."""
        return match_name(axis, text, self.spellings(axis, among))

    def spellings(self, axis: str, among: Iterable[str] | None = None) -> dict[str, list[str]]:
        """What else each entry may be called."""
        names = self.entries(axis) if among is None else among
        spellings = {name: [self.title(axis, name)] for name in names}
        if axis == "regime":
            for own in spellings.values():
                bare = own[0].removeprefix("BERT-")
                own += [bare, f"BERT-{bare}"]
        if axis == "method" and any(model.tuned for model in self.models.values()):
            for name, tuned in TUNED_NAMES.items():
                if name in spellings and tuned not in spellings:
                    spellings[name].append(tuned)
        return spellings

    def place(self, dataset: str, model: str | None = None, regime: str | None = None) -> str:
        """Return the titles of these, as in "toy, BERT-tiny, C". The paper's model goes unsaid."""
        names = dataset, None if self.is_of_papers_model else model, regime
        both = zip(CLASSIFIER, names, strict=True)
        return ", ".join(self.title(axis, name) for axis, name in both if name is not None)

    @property
    def is_of_papers_model(self) -> bool:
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

    @property
    def users_methods(self) -> list[str]:
        return [name for name, method in self.methods.items() if not method.built_in]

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
        return self.methods[name].reads_model is False or bool(control and control.finds_masks)

    def model_based(self, frame: pd.DataFrame) -> pd.Series:
        """Which rows come from a method at its usual budget that is not known to ignore models."""
        return ~frame["method"].isin(
            [*filter(self.ignores_model, self.methods), *self.sweep_methods]
        )

    @property
    def is_published(self) -> bool:
        return bool(self.tables) and "words.parquet" not in self.tables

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


def _not_kept(*_: object) -> NoReturn:
    raise InputError("a run keeps only the values of your metric: give its function again")
