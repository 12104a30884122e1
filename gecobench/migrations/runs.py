"""Bringing a `run.json` of format 1 to format 2, in memory, when its run is opened.

Format 1 was written by two releases, and the first of them recorded less. The tables here are
facts about runs that exist, so their entries never change.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

Json = dict[str, Any]

_FIRST_METHODS = {
    "random": {},
    "pattern": {},
    "attention-rollout": {},
    "saliency": {"output": "logit"},
    "input-x-gradient": {"output": "logit"},
    "guided-backprop": {"output": "logit"},
    "gradient-l2": {"output": "logit"},
    "smoothgrad": {"output": "logit"},
    "attnlrp": {"output": "logit"},
    "cp-lrp": {"output": "logit"},
    "deeplift": {"output": "logit", "baseline": "padding"},
    "gradient-shap": {"output": "logit", "baseline": "padding"},
    "integrated-gradients": {"output": "probability", "baseline": "padding"},
    "kernel-shap": {"output": "probability", "baseline": "padding"},
    "occlusion": {"output": "probability", "baseline": "padding"},
    "shap-kernel": {"output": "probability", "baseline": "padding"},
    "shap-partition": {"output": "probability", "baseline": "padding"},
    "lime": {"output": "probability", "baseline": "deletion"},
    "sequential-ig": {"output": "probability", "baseline": "auto"},
}
"""The first release's methods, with the settings that format 1 meant by leaving them out."""

_ORIGINALS = {name: name for name in (*_FIRST_METHODS, "generic-attention")} | {
    "ig-tuned": "integrated-gradients",
    "occlusion-tuned": "occlusion",
}
_PLAIN = {"centred": False}
_UNSTATED_TRAINING = {"snapshots": 0, "whole_groups": False, "training_groups": None}
_SINCE = ("alti-logit", "context-cite", "gim")
_CORRECTED = ("cp-lrp", "attention-rollout")
"""The second release had their version 2, but recorded 1 on a model where both agree."""

_METRICS = ("ma", "roc_auc", "average_precision", "precision_at_k", "rank_score", "effective_words")
_FAITHFULNESS = ("comprehensiveness", "sufficiency")
_MODEL_TITLES = {"bert-base-uncased": "BERT-base", "bert_uncased_L-2_H-128_A-2": "BERT-tiny"}
_A_BERT = re.compile(r"(?<![a-z])bert(?![a-z])", re.IGNORECASE)
_MODEL_NOTE = re.compile(r"(This is|These are) .*, not the paper's model")
_LRP_NOTE = re.compile(r"(?P<about>.*): The LRP rules do not cover .*\((?P<steps>.*)\)")
_OF_CAPTUMS_RULES = re.compile("deep.?lift|guided.?back|deconv|no GELU rule", re.IGNORECASE)
_CAPTUMS_CODES = ("819718e7", "cd5c5d63", "5f1105ad", "c01e1e5b", "2fd959d2", "b397828d")
"""How the first release hashed `captum_method` of the six classes with such a rule."""


def upgraded(run: Json) -> Json:
    """Return a description of format 1 in format 2. What it did not record is None or empty."""
    methods = {name: _method(name, own) for name, own in run["methods"].items()}
    faithfulness = _FAITHFULNESS if run["settings"].get("faithfulness") else ()
    return run | {
        "format_version": 2,
        "settings": dict.fromkeys(("rank_by", "reuse", "redraw")) | _PLAIN | run["settings"],
        "models": {name: _model(run, name, methods) for name in run["models"]},
        "regimes": {name: _regime(name, own) for name, own in run["regimes"].items()},
        "methods": methods,
        "predates": [*_SINCE, *([] if "metrics" in run else ["generic-attention"])],
        "metrics": dict.fromkeys((*_METRICS, *faithfulness), 1) | run.get("metrics", {}),
        "unreached": run["unreached"] if "unreached" in run else _maybe_unreached(run),
        "notes": [note for note in run["notes"] if not _MODEL_NOTE.match(note)],
    }


def keeps_values(metric: str, version: int) -> bool:
    """Whether a run keeps its values of an older metric, which it could not compute again."""
    return metric in _FAITHFULNESS and version == 1


def old_definitions(metrics: Mapping[str, int]) -> list[str]:
    """Return a caution for a run that has such values."""
    if not any(keeps_values(*own) for own in metrics.items()):
        return []
    return [
        "Comprehensiveness and sufficiency here take the earlier of tied words first, which favours"
        " a method with many ties. Run the study again to average over them."
    ]


def cached_commits(folder: Path) -> list[Path]:
    """Return all of a model's commits in the Hub's cache, given one: format 1 recorded none."""
    return sorted(folder.parent.iterdir())


def _method(name: str, method: Json) -> Json:
    family = method.get("family") or name
    if method.get("added") or not method.get("built_in", family in _FIRST_METHODS):
        return {"built_in": False} | method
    # A variant under a user's own name did not say which method it varies.
    original = method.get("original") or _ORIGINALS.get(name.partition("@")[0])
    is_corrected = "version" in method and original in _CORRECTED
    inferred = {
        "reads_model": family not in ("random", "pattern"),
        "sees_split": family == "pattern",
    }
    changed = {
        "built_in": True,
        "original": original,
        "version": 2 if is_corrected else method.get("version", 1),
        "settings": _FIRST_METHODS.get(original or "", {}) | method["settings"],
        "code": "",
    }
    return inferred | method | changed


def _model(run: Json, name: str, methods: Json) -> Json:
    model, last_part = run["models"][name], name.rpartition("/")[2] or name
    title = model.get("title") or _MODEL_TITLES.get(last_part.partition("@")[0], last_part)
    regimes = {}
    for regime, own in (model["regimes"] if len(run["models"]) > 1 else run["regimes"]).items():
        # The first release said "BERT-C" of any model with BERT's architecture.
        called = own["title"] if _A_BERT.search(title) else _regime(regime, own)["title"]
        is_trained = own["kind"] not in ("zero-shot", "as-is")
        unstated = _UNSTATED_TRAINING if is_trained else {}
        regimes[regime] = {"title": called, "settings": unstated | own["settings"]}
    versions = {
        method: run["methods"][method].get("version", 1)
        for method, own in methods.items()
        if own["built_in"]
    }
    return model | {"title": title, "regimes": regimes, "earliest_versions": versions}


def _regime(name: str, regime: Json) -> Json:
    title = name if regime["title"] == name else regime["title"].removeprefix("BERT-")
    return {key: value for key, value in regime.items() if key != "settings"} | {"title": title}


def _maybe_unreached(run: Json) -> list[Json]:
    """Return a record for each method whose rule may have missed steps, which went unchecked."""
    steps: dict[str, list[str]] = {}
    for name, method in run["methods"].items():
        # Only its note tells what a variant is of, and only its name or code what a class is.
        is_named_so = _OF_CAPTUMS_RULES.search(f"{name} {method['note']}")
        if not method.get("added") and (is_named_so or method["code"].startswith(_CAPTUMS_CODES)):
            steps[name] = []
        for noted in filter(None, map(_LRP_NOTE.match, run["notes"])):
            if f"{noted['about']} on ".startswith(f"{method['title']} on "):
                steps[name] = noted["steps"].split(", ")
    classifiers = dict.fromkeys((c["dataset"], c["model"], c["regime"]) for c in run["cells"])
    return [
        {"dataset": dataset, "model": model, "regime": regime, "method": name, "steps": own}
        for dataset, model, regime in classifiers
        for name, own in steps.items()
    ]
