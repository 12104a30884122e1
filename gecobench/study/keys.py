"""The keys under which results are stored.

A key follows behaviour: the content of the data and the model, the settings, and an explicit
version for each piece of our own code. No name of a module or a function enters one, and no
default. The tables here are facts about stores that exist, so their entries never change.
"""

from typing import Any

from gecobench.hashing import digest
from gecobench.methods.registry import Method
from gecobench.migrations.corrections import is_unchanged
from gecobench.models.pretrained import Pretrained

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
