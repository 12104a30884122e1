"""What a study can name: the presets, and the built-in regimes under each."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from gecobench.data.sources import BUILT_IN_DATA, SUITE, built_in_data
from gecobench.methods.registry import BUILT_IN, NEWER, PAPER, Method, plug_in_names
from gecobench.models.pretrained import Pretrained
from gecobench.results.record import TUNED_NAMES
from gecobench.scoring.metrics import METRICS
from gecobench.suite import BERT_BASE, BERT_TINY, GPT2, SMOLLM2, Reference
from gecobench.tasks.agreement import AGREEMENT
from gecobench.tasks.context import CONTEXT
from gecobench.tasks.shortcut import SHORTCUT

# The paper's presets follow their model's latest commit, as any study does.
_TINY, _BASE = ((Reference(own.model, own.model),) for own in (BERT_TINY, BERT_BASE))

Table = Mapping[str, Mapping[str, Any]]


PAPER_REGIMES = ("zs", "c", "ce", "cef", "cefaf", "ola")


def _tuned(title: str, original: str, **settings: str) -> Method:
    method = BUILT_IN[original].with_settings(settings)
    return replace(
        method, name=TUNED_NAMES[original], title=f"{title} (tuned)", tunable=tuple(settings)
    )


TUNED = {
    method.name: method
    for method in (
        _tuned("IG", "integrated-gradients", output="log-odds", baseline="padding"),
        _tuned("Occlusion", "occlusion", output="probability", baseline="deletion"),
    )
}
"""Outside the suite they have these settings. Inside, they are tuned like their originals."""

LONGEST_SENTENCE = 40
"""In words. The paper's budgets were set for its sentences, which all stay well under this."""

_DEARER_THAN_LIME = ("shap-kernel", "shap-partition", "sequential-ig")
_FOR_DECODERS = ("alti-logit", "context-cite")
GROUPS = {
    "paper": tuple(method.name for method in PAPER),
    "suite": tuple(name for name in BUILT_IN if name not in (*_DEARER_THAN_LIME, *_FOR_DECODERS)),
    "all": tuple(BUILT_IN),
}


@dataclass(frozen=True)
class Preset:
    about: str
    models: tuple[Reference, ...]
    seeds: int
    limit: int | str
    steps: int | str
    """Those of Integrated Gradients."""
    data: str = f"{BUILT_IN_DATA}starter"
    methods: tuple[str, ...] = GROUPS["paper"]
    """What runs unless a study names a built-in method."""
    regimes: tuple[str, ...] = PAPER_REGIMES
    regimes_by_task: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """In place of `regimes`."""
    keeps_budgets: bool = False
    """Whether methods have the paper's samples, however long a text is."""
    is_suite: bool = False
    """Each seed is then a draw with sentences of its own, logits are centred, and methods tuned."""

    @property
    def model(self) -> dict[str, str]:
        """Its models, as a study's setting names them."""
        return {each.model: each.source for each in self.models}

    @property
    def layers(self) -> list[str]:
        """The package's folders with its frozen classifiers and results."""
        return [each.layer for each in self.models if each.layer]


_suite = partial(Preset, limit=60, steps="auto", data=SUITE, methods=GROUPS["suite"], is_suite=True)
_frozen = partial(_suite, regimes=("lora",), regimes_by_task={AGREEMENT.name: ("zs",)})

PRESETS = {
    "quick": Preset("BERT-tiny, one seed, 16 test groups: minutes", _TINY, 1, 16, 32),
    "cpu": Preset(
        "BERT-base, one seed, 40 test groups: hours", _BASE, 1, 40, "auto", keeps_budgets=True
    ),
    "paper": Preset(
        "BERT-base, the paper's settings: a GPU's work", _BASE, 5, "all", 200, keeps_budgets=True
    ),
    "suite": _suite(
        "every task, on BERT-tiny, trained on the spot: minutes",
        (BERT_TINY,),
        seeds=1,
        regimes=("cefaf",),
    ),
    "suite-base": _frozen(
        "every task, on three draws of frozen BERT-base classifiers: only your method is computed",
        (BERT_BASE,),
        seeds=3,
    ),
    "suite-decoders": _frozen(
        "the same and the context tasks, on two draws each of GPT-2 and SmolLM2-135M",
        (GPT2, SMOLLM2),
        seeds=2,
        limit=16,
        data=f"{BUILT_IN_DATA}suite-decoders",
        methods=(*GROUPS["suite"], *_FOR_DECODERS),
    ),
}


@dataclass(frozen=True)
class BuiltInRegime:
    title: str
    about: str
    definition: Mapping[str, Any]


_MATCHED = {"as_accurate_as": "c"}

REGIMES = {
    "zs": BuiltInRegime("ZS", "nothing trained: a prompt", {"kind": "zero-shot"}),
    "c": BuiltInRegime("C", "the classifier", {"train": ["head"]}),
    "ce": BuiltInRegime(
        "CE",
        "the classifier, and the embeddings from scratch",
        {"train": ["head", "embedding-tables"], "reinitialise": ["embedding-tables"]},
    ),
    "cef": BuiltInRegime(
        "CEf", "the classifier, and the embeddings fine-tuned", {"train": ["head", "embeddings"]}
    ),
    "cefaf": BuiltInRegime("CEfAf", "everything fine-tuned", {"train": ["all"]}),
    "ola": BuiltInRegime(
        "OLA-CEA",
        "one attention layer, from scratch",
        # The authors' decay of 0.1 stays at chance once gradients are cleared between steps.
        {"kind": "one-layer", "learning_rate": 1e-2, "batch_size": 64, "weight_decay": 1e-3},
    ),
    "lora": BuiltInRegime("LoRA", "the classifier, and low-rank adapters", {"kind": "lora"}),
    "lm-lora": BuiltInRegime(
        "LM-LoRA",
        "low-rank adapters in a causal model, for each row's own answer",
        {"kind": "lora", "learning_rate": 2e-3, "epochs": 1, "batch_size": 8, "whole_groups": True},
    ),
    "ce-matched": BuiltInRegime("CE-matched", "ce, stopped when it is as accurate as c", _MATCHED),
    "cef-matched": BuiltInRegime("CEf-matched", "cef, stopped in the same way", _MATCHED),
    "as-is": BuiltInRegime("As is", "a classifier that is already fine-tuned", {"kind": "as-is"}),
}

REGIMES_OF_TASKS = {task.name: ("lm-lora",) for task in CONTEXT} | {SHORTCUT.name: ("cefaf",)}
"""The default, under any preset and for any model, of the tasks that few regimes can learn."""

REGIME_SPELLINGS = {
    name: [prefix + text for text in (name, regime.title) for prefix in ("", "BERT-")]
    for name, regime in REGIMES.items()
}
REGIME_SPELLINGS["zs"] += ["zero-shot", "BERT-zero-shot"]

_SMALL: Table = {
    "zs": {"prompt": "pronoun"},
    "c": {"learning_rate": 1e-2, "epochs": 30},
    "ce": {"learning_rate": 3e-3, "epochs": 4},
    "cef": {"learning_rate": 1e-2, "epochs": 4},
    "cefaf": {"learning_rate": 5e-4, "epochs": 4},
    "lora": {"learning_rate": 5e-3, "epochs": 4},
    "ola": {"epochs": 20},
}
_LARGE: Table = {
    "zs": {"prompt": "auto"},
    "c": {"learning_rate": 1e-2, "epochs": 100, "patience": 20},
    "ce": {"learning_rate": 1e-3, "epochs": 3, "patience": 1},
    # Two epochs are too few to recover from the authors' 1e-2, which validates no better than C.
    "cef": {"learning_rate": 3e-3, "epochs": 2},
    "cefaf": {"learning_rate": 5e-5, "epochs": 2},
    "lora": {"learning_rate": 2e-3, "epochs": 2},
    "ola": {"epochs": 50, "patience": 20},
}
_FROZEN: Table = {
    **_LARGE,
    # With the usual batches, it stays at chance on planted-order.
    "lora": {"learning_rate": 1e-3, "epochs": 2, "batch_size": 16, "whole_groups": True},
}
_BRIEF = {"epochs": 1, "whole_groups": True, "training_groups": 300, "validation_share": 0.1}
_FROZEN_GPT2: Table = {
    **_LARGE,
    "lora": {**_BRIEF, "learning_rate": 2e-3, "batch_size": 6, "rank": 2},
    "lm-lora": _BRIEF,
}
_FROZEN_DECODER: Table = {
    **_FROZEN_GPT2,
    # With GPT-2's settings, SmolLM2 does not learn which source to trust.
    "lm-lora": {**_BRIEF, "batch_size": 4, "targets": ["query", "key", "value"]},
}
_AUTHORS: Table = {
    "zs": {"prompt": "auto"},
    "c": {"learning_rate": 1e-2, "epochs": 20, "dropout": True},
    "ce": {"learning_rate": 1e-4, "epochs": 20, "dropout": True},
    "cef": {"learning_rate": 1e-2, "epochs": 20, "dropout": True},
    "cefaf": {"learning_rate": 5e-6, "epochs": 20, "dropout": True},
    "ola": {"epochs": 200},
    # The paper has no LoRA. It trains as long as the regimes that it is contrasted with.
    "lora": {"learning_rate": 2e-4, "epochs": 20, "dropout": True},
}


def regime_defaults(name: str, preset: str, pretrained: Pretrained) -> dict[str, Any]:
    """A built-in regime's settings. All but the authors' follow the model, not the preset."""
    if name.endswith("-matched"):
        return regime_defaults(name.removesuffix("-matched"), preset, pretrained) | _MATCHED
    is_authors = preset == "paper" and name in _AUTHORS
    decoder = _FROZEN_GPT2 if pretrained.family == "gpt2" else _FROZEN_DECODER
    frozen = decoder if pretrained.is_decoder else _FROZEN
    large = frozen if PRESETS[preset].layers else _LARGE
    table = _AUTHORS if is_authors else _SMALL if pretrained.is_small else large
    settings = {**REGIMES[name].definition, **table.get(name, {})}
    if name == "zs" and preset != "paper" and pretrained.family != "bert":
        settings["prompt"] = "pronoun"
    return settings


def regime_title(name: str, pretrained: Pretrained | None) -> str:
    """The paper's name for it. MiniLM and others share BERT's family, but are not BERT."""
    if name not in REGIMES:
        return name
    words = re.split(r"[^a-z]+", pretrained.name.lower()) if pretrained else []
    is_bert = pretrained and pretrained.family == "bert" and "bert" in words
    title = REGIMES[name].title
    return f"BERT-{title}" if is_bert and name not in ("ola", "as-is") else title


def listing() -> str:
    sections = {
        "Presets (--preset)": {name: preset.about for name, preset in PRESETS.items()},
        "Data (--data), and its datasets (--dataset)": built_in_data(),
        "Regimes (--regime), by what they train": {n: r.about for n, r in REGIMES.items()},
        "The paper's methods (--method paper)": {m.name: _about(m) for m in PAPER},
        "Newer methods (with the paper's: --method all)": {m.name: _about(m) for m in NEWER},
        "Variants in suite-base": {name: _about(method) for name, method in TUNED.items()},
        "Metrics (--metric, --rank-by)": {name: each.title for name, each in METRICS.items()},
        "Methods from other packages": dict.fromkeys(plug_in_names(), ""),
    }
    return "\n\n".join(
        "\n".join([heading, *(f"  {name:<22} {about}".rstrip() for name, about in names.items())])
        for heading, names in sections.items()
        if names
    )


def _about(method: Method) -> str:
    settings = ", ".join(f"{name} = {value}".lower() for name, value in method.settings.items())
    about = f"{method.title} ({settings})" if settings else method.title
    return f"{about}. {method.note}" if method.note else about
