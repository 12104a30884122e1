"""The keys under which results are stored.

A key follows behaviour: the content of the data and the model, the settings, and an explicit
version for each piece of our own code. No name of a module or a function enters one, and no
default. The tables here are facts about stores that exist, so their entries never change.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from gecobench.data.dataset import Dataset
from gecobench.data.task import TASKS, task_of
from gecobench.hashing import digest
from gecobench.methods.registry import Method
from gecobench.migrations.corrections import corrections_of, is_unchanged
from gecobench.models.pretrained import Pretrained
from gecobench.models.regimes import Regime, Trained, ZeroShot
from gecobench.scoring.metrics import Metric

FITTING_VERSION = 1
"""Raise it with any change to weights or predictions; tests/golden.py holds that."""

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
    "reinitialise": (),
    "width": 64,
    "prompt": "pronoun",
    "words": None,
    "calibrate": None,
    "task": "auto",
}
"""What a key means by leaving a regime's setting out.

A new setting joins with the value that behaves as before, which keeps stored classifiers valid.
"""

_FIRST_WORDING = {
    "76aef0efc31448e43533bd355c7a57b4",
    "d54d383a38e0deeb48cd9750ddb42459",
    "d95a33c3d9658918cc5f15a94320f5b7",
    "132c574f615b2c4f379fbebeec227d0d",
}
"""The prompts that a key means by leaving the wording out."""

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
    **dict.fromkeys(("deeplift", "gradient-shap", "captum"), ("logit", "padding")),
    **dict.fromkeys(
        ("integrated-gradients", "kernel-shap", "occlusion", "shap-kernel", "shap-partition"),
        ("probability", "padding"),
    ),
    "lime": ("probability", "deletion"),
    "sequential-ig": ("probability", "auto"),
}
"""The output and the baseline that a key or a run's description means by leaving them out."""
_FIRST_METRICS: Mapping[object, str] = {
    (("comprehensiveness", 1), ("sufficiency", 1)): "2684d280e4c503331bd80a2f6ee3473a"
}


def classifier_key(
    dataset: Dataset, pretrained: Pretrained, regime: Regime, seed: int, reference: str | None
) -> str:
    """A hash of all that the weights depend on. Without training, the seeds share one."""
    settings = {
        name: value
        for name, value in regime.model_dump(exclude={"kind"}).items()
        if name not in _UNSTATED or value != _UNSTATED[name]
    }
    if (
        isinstance(regime, ZeroShot)
        and (wording := _wording(regime, dataset)) not in _FIRST_WORDING
    ):
        settings["wording"] = wording
    if corrections := corrections_of(pretrained, regime, dataset.test):
        settings["corrections"] = corrections
    return digest(
        FITTING_VERSION,
        dataset.fingerprint,
        pretrained.fingerprint,
        (regime.kind, settings),
        seed if isinstance(regime, Trained) else None,
        reference,
    )


def _wording(regime: ZeroShot, dataset: Dataset) -> str:
    """A hash of the texts and label words that the task fills in, for either kind of model."""
    task = task_of(dataset.classes) or TASKS[0]
    if regime.prompt not in task.prompts:
        return digest(task.words)
    prompts = (task.prompt(regime.prompt, len(dataset.classes), causal=c) for c in (False, True))
    return digest([(prompt.text, prompt.words, prompt.calibrate) for prompt in prompts])


def method_key(method: Method, seed: int, pretrained: Pretrained | None = None) -> str:
    """A hash of all that the scores depend on, apart from the classifier and the data."""
    identity = method_identity(method, pretrained)
    if not method.built_in:  # Two functions of one source can have different closures.
        identity = method.name, method.code
    return digest(*identity, stated_settings(method), seed if method.seeded else None)


def stated_settings(method: Method) -> dict[str, Any]:
    """Its settings, without an output or a baseline that is the one it had before any choice."""
    first = _FIRST_CHOICES.get(method.base_name if method.built_in else "captum", ())
    unstated = dict(zip(("output", "baseline"), first, strict=False))
    return {
        name: value
        for name, value in method.settings.items()
        if name not in method.choices or value != unstated.get(name)
    }


def method_identity(method: Method, pretrained: Pretrained | None = None) -> tuple[str | None, str]:
    """Which built-in method it is, if any, and a hash that stands for what its code does."""
    if not method.built_in:
        return None, method.code
    version = method_version(method, pretrained)
    if version == 1 and (place := _FIRST_METHODS.get(method.base_name)):
        return f"gecobench.methods.{place}", _FIRST_FAMILIES[place.partition(":")[0]]
    return method.base_name, digest(method.base_name, version)


def method_version(method: Method, pretrained: Pretrained | None) -> int:
    """A built-in method's version, which stays 1 on the models that a correction does not touch."""
    is_first = pretrained and is_unchanged(method.base_name, method.version, pretrained)
    return 1 if is_first else method.version


def metrics_key(metrics: Sequence[Metric]) -> str:
    versions = tuple((metric.name, metric.version) for metric in metrics)
    return _FIRST_METRICS.get(versions) or digest(versions)
