"""A finished run's classifier, back from the store. Nothing is ever fitted here."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from gecobench.errors import InputError
from gecobench.models.classifier import Classifier
from gecobench.models.loading import create_classifier
from gecobench.models.pretrained import Pretrained, find_pretrained, locate
from gecobench.models.regimes import KINDS
from gecobench.results.run import CellRecord, Run
from gecobench.store import Entry, Store
from gecobench.study.cache import classifier_entry, read_fit, weights_id
from gecobench.study.fitting import restore_fit
from gecobench.study.presets import PRESETS


def restored(run: Run, cell: CellRecord, store: Store) -> tuple[Classifier, Pretrained]:
    """The cell's classifier, frozen and on the CPU, and the model that it was made from."""
    if not run.models[cell.model].source:
        raise InputError(
            f"model {cell.model} was a TorchModel, of which a run keeps no copy, or a folder, whose"
            " place a published run does not give"
        )
    lacking = InputError(
        f"the store at {store.folder} lacks the weights of {cell.dataset}, {cell.regime},"
        f" seed {cell.seed}: give the run's cache, or run the study again"
    )
    # Asked first, since finding the model may mean downloading it.
    if (entry := _entry_of(cell, store)) is None:
        raise lacking
    pretrained, described = _pretrained(run, cell.model), run.regimes_of(cell.model)[cell.regime]
    regime = KINDS[described.kind].model_validate(described.settings)
    model = create_classifier(pretrained, regime, run.datasets[cell.dataset].classes, cell.seed)
    if restore_fit(model, entry) is None:
        raise lacking
    return model.requires_grad_(False), pretrained


def as_file_name(name: str) -> str:
    """A name from a run's description, such that it leads out of no folder."""
    return quote(name, safe=" +").replace("..", "%2E%2E")


def _entry_of(cell: CellRecord, store: Store) -> Entry | None:
    """The one with the run's own weights: fitted here, or among a preset's frozen classifiers."""
    for layer in (None, *(preset.frozen for preset in PRESETS.values() if preset.frozen)):
        entry = classifier_entry(replace(store, under=layer), as_file_name(cell.key))
        if (fit := read_fit(entry)) and weights_id(cell.key, fit) == cell.weights:
            return entry
    return None


def _pretrained(run: Run, model: str) -> Pretrained:
    """The model's files as the run had them, whatever was pushed to the Hub since."""
    record = run.models[model]
    if Path(record.source).is_absolute() and not Path(record.source).is_dir():
        raise InputError(f"model {model} is no longer at {record.source}, where the run found it")
    places = [place := locate(record.source, record.revision or None)]
    if place.revision and not record.revision:
        # The first release recorded no commit, so it may be any that the cache holds.
        others = sorted(set(place.folder.parent.iterdir()) - {place.folder})
        places += [replace(place, folder=folder, revision=folder.name) for folder in others]
    for place in places:
        with suppress(InputError):
            if (pretrained := find_pretrained(place)).fingerprint == record.fingerprint:
                return pretrained
    raise InputError(f"model {record.source} has changed since the run")
