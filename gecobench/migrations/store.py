"""A store of version 1, whose entries today's store adopts as they are asked for.

A key is a one-way hash, so the old store cannot be walked. Instead, the old key is computed from
the inputs of a new entry. Files are linked and never moved, so the old release still finds them.
The tables here are facts about stores that exist, and never change.
"""

import json
import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gecobench.data.dataset import Row
from gecobench.files import replacing
from gecobench.hashing import digest
from gecobench.migrations.corrections import (
    corrections_of,
    is_unchanged,
    was_misprompted,
    was_misread,
)
from gecobench.models.pretrained import Pretrained
from gecobench.output import locked
from gecobench.store import KEY, Entry

Inputs = Mapping[str, Any]

_UNSTATED: Mapping[str, Any] = {
    "patience": None,
    "batch_size": 32,
    "whole_groups": False,
    "warmup": 0.1,
    "weight_decay": 0,
    "dropout": False,
    "validation_share": 0.2,
    "as_accurate_as": None,
    "snapshots": 0,
    "reinitialise": [],
    "width": 64,
    "prompt": "pronoun",
    "words": None,
    "calibrate": None,
    "task": "auto",
}
"""What a key meant by leaving a regime's setting out."""

_FIRST_WORDING = {
    "76aef0efc31448e43533bd355c7a57b4",
    "d54d383a38e0deeb48cd9750ddb42459",
    "d95a33c3d9658918cc5f15a94320f5b7",
    "132c574f615b2c4f379fbebeec227d0d",
}
"""The prompts that a key meant by leaving the wording out."""

_FIRST_FAMILIES = {
    "gradient": "474d2ed2909252247ad2d7b31165eb88",
    "sampled_gradient": "83ac0da5063f6f66ac0424bb7f7c9dbc",
    "integrated": "10fb84d5c0ec6a2d0dfc5a82f88d625c",
    "perturbation": "8973a56bcae6224a44c07c64397cc9c8",
    "model_free": "f315953f1f56a29b29a6b7a74ec61242",
    "shap_explainers": "958e14f76192df2f862ebb3aaaf2a9be",
    "rollout": "df086c4bf547f57a143e9c4c2e1572b0",
    "sequential": "0eee9cb967564229ceb58fc3ba6a0211",
    "lrp": "145338256487520be2c2b8db7687b22d",
}
_FIRST_METHODS = {
    "saliency": "gradient:saliency",
    "input-x-gradient": "gradient:input_x_gradient",
    "guided-backprop": "gradient:guided_backprop",
    "deeplift": "gradient:deeplift",
    "gradient-shap": "sampled_gradient:gradient_shap",
    "integrated-gradients": "integrated:integrated_gradients",
    "lime": "perturbation:lime",
    "kernel-shap": "perturbation:kernel_shap",
    "random": "model_free:uniform_random",
    "pattern": "model_free:pattern_variant",
    "gradient-l2": "gradient:gradient_l2",
    "smoothgrad": "sampled_gradient:smoothgrad",
    "occlusion": "perturbation:occlusion",
    "shap-kernel": "shap_explainers:shap_kernel",
    "shap-partition": "shap_explainers:shap_partition",
    "attention-rollout": "rollout:attention_rollout",
    "sequential-ig": "sequential:sequential_integrated_gradients",
    "attnlrp": "lrp:attnlrp",
    "cp-lrp": "lrp:cp_lrp",
}
"""Version 1 of these methods is stored under the place and the hash that its code first had."""
_FIRST_CHOICES = {
    **dict.fromkeys(
        ("saliency", "input-x-gradient", "guided-backprop", "gradient-l2", "smoothgrad"),
        ("logit", None),
    ),
    **dict.fromkeys(("attnlrp", "cp-lrp"), ("logit", None)),
    **dict.fromkeys(("deeplift", "gradient-shap"), ("logit", "padding")),
    **dict.fromkeys(
        ("integrated-gradients", "kernel-shap", "occlusion", "shap-kernel", "shap-partition"),
        ("probability", "padding"),
    ),
    "lime": ("probability", "deletion"),
    "sequential-ig": ("probability", "auto"),
}
"""The output and the baseline that a key meant by leaving them out."""
_FIRST_METRICS: Mapping[object, str] = {
    (("comprehensiveness", 1), ("sufficiency", 1)): "2684d280e4c503331bd80a2f6ee3473a"
}


_LOST_DIGITS = {
    "lime",
    "kernel-shap",
    "occlusion",
    "shap-kernel",
    "shap-partition",
    "sequential-ig",
}
_LEAST_PRECISE_TOTAL = 1e-9
_LIBRARIES = "python gecobench torch transformers captum lime shap numpy scipy scikit-learn pandas"
_UNRECORDED = json.dumps(dict.fromkeys(_LIBRARIES.split(), "unrecorded"))


def adopted(entry: Entry, model: Pretrained | None = None, rows: tuple[Row, ...] = ()) -> Entry:
    """Return the entry, filled from the old store if it is new and that has it.

    A study's entries need their `model`, and a classifier's its test `rows` too.
    """
    kind, old_store = entry.folder.parent.name, entry.folder.parents[2] / "v1"
    if entry.folder.exists() or not old_store.is_dir():
        return entry
    key = _old_key(kind, entry.inputs[0], model, rows) if model else entry.folder.name
    if key is None or not (old := Entry(old_store / kind / key)).folder.is_dir():
        return entry
    entry.folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=entry.folder.parent) as scratch:
        new = Entry(Path(scratch, "entry"), inputs=entry.inputs)
        _fill(new, old)
        with suppress(OSError):  # Another process was quicker.
            new.folder.rename(entry.folder)
    return entry


def relink_added(
    run_folder: Path, classifiers: Iterable[tuple[Inputs, Pretrained, str, str]]
) -> None:
    """Tie added attributions to today's id of the weights that they explain.

    Each classifier is its key's inputs, its model, its weights' checksum and their id. An adopted
    one keeps its old id, but one that is fitted again to the same weights has a new one.
    """
    if not (paths := sorted(run_folder.glob("added/*.parquet"))):
        return
    ids = {
        digest(_classifier_key(inputs, model), checksum): new
        for inputs, model, checksum, new in classifiers
    }
    with locked(run_folder):
        for path in paths:
            with suppress(OSError, ValueError, KeyError, TypeError):  # The run names damaged ones.
                _relink(path, ids)


def _relink(path: Path, ids: Mapping[str, str]) -> None:
    table = pq.ParquetFile(path, page_checksum_verification=True).read()
    described = json.loads(table.schema.metadata[b"gecobench"])
    origin = described["origin"]
    origin["weights"] = ids[origin["weights"]]
    if not (new := path.with_stem(digest(origin))).exists():
        table = table.replace_schema_metadata({"gecobench": json.dumps(described)})
        with replacing(new) as scratch:
            pq.write_table(table, scratch, compression="zstd", write_page_checksum=True)
        path.unlink()


def _old_key(kind: str, inputs: Inputs, model: Pretrained, rows: tuple[Row, ...]) -> str | None:
    if kind == "classifiers":
        regime = inputs["regime"]
        is_wrong = regime["kind"] == "as-is" and was_misread(model, rows)
        is_wrong |= regime["kind"] == "zero-shot" and was_misprompted(model, regime["prompt"], rows)
        return None if is_wrong else _classifier_key(inputs, model)
    if kind == "predictions":
        return inputs["weights"]
    if kind == "attributions":
        return _attributions_key(inputs, model)
    versions = tuple(map(tuple, inputs["metrics"]))
    metrics = _FIRST_METRICS.get(versions) or digest(versions)
    return digest(inputs["weights"], _attributions_key(inputs["attributions"], model), metrics)


def _classifier_key(inputs: Inputs, model: Pretrained) -> str:
    kind = inputs["regime"]["kind"]
    settings = {
        name: value
        for name, value in inputs["regime"].items()
        if name != "kind" and (name not in _UNSTATED or value != _UNSTATED[name])
    }
    if kind == "zero-shot" and (wording := digest(inputs["prompts"])) not in _FIRST_WORDING:
        settings["wording"] = wording
    if corrections := corrections_of(model, kind):
        settings["corrections"] = corrections
    reference = inputs["reference"] and _classifier_key(inputs["reference"], model)
    fitted = inputs["fitting"], inputs["dataset"], inputs["model"]
    return digest(*fitted, (kind, settings), inputs["seed"], reference)


def _attributions_key(inputs: Inputs, model: Pretrained) -> str:
    name, version = inputs["method"], inputs["version"]
    if is_unchanged(name, version, model):
        version = 1
    identity: Sequence[str] = name, digest(name, version)
    if version == 1 and (place := _FIRST_METHODS.get(name)):
        identity = f"gecobench.methods.{place}", _FIRST_FAMILIES[place.partition(":")[0]]
    unstated = dict(zip(("output", "baseline"), _FIRST_CHOICES.get(name, ()), strict=False))
    settings = {key: own for key, own in inputs["settings"].items() if own != unstated.get(key)}
    explained = inputs.get("dataset") or (inputs["weights"], inputs["precision"])
    return digest(explained, digest(*identity, settings, inputs["seed"]))


def _fill(new: Entry, old: Entry) -> None:
    new.folder.mkdir()
    if new.inputs:
        new.put_json(KEY, new.inputs)
    for name in {path.name.partition(".")[2] for path in old.folder.glob("[!.]*")}:
        for path in old.all(name):
            if name == "fit.json":
                _add_fit(new, json.loads(path.read_bytes()), old.folder.name)
            elif name == "rows.parquet" and "versions" not in pq.read_schema(path).names:
                _add_rows(new, pq.ParquetFile(path).read())
            else:
                _link(path, new.folder / path.name)


def _add_fit(entry: Entry, fit: dict[str, Any], old_key: str) -> None:
    # The first release stored skips here too, whose causes may have passed.
    if not fit.pop("unsupported", None):
        # With its old key, the weights keep their id, to which runs and added files are tied.
        versions = fit.get("versions") or _UNRECORDED
        entry.put_json("fit.json", fit | {"key": old_key, "versions": versions})


def _add_rows(entry: Entry, rows: pa.Table) -> None:
    """Add rows of the first release, which recorded no versions."""
    if entry.inputs[0].get("method") in _LOST_DIGITS:  # Where a probability rounded to 1.
        totals = map(sum, rows["attribution"].to_pylist())
        rows = rows.filter([total >= _LEAST_PRECISE_TOTAL for total in totals])
    rows = rows.append_column("versions", pa.array([_UNRECORDED] * len(rows), pa.string()))
    entry.add("rows.parquet", partial(pq.write_table, rows))


def _link(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # Not every file system has links.
        shutil.copyfile(source, target)
