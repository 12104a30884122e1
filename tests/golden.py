"""What each version of the built-in methods and of fitting gives, on models that never change.

After raising a version, `python -m tests.golden` records its outputs. It never replaces any: a
store that holds the old ones under the same key would hand them out as the new.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers
from captum.attr import FeatureAblation, LayerIntegratedGradients

import gecobench
from gecobench.hashing import seed_from
from gecobench.methods.registry import BUILT_IN
from gecobench.study.cells import FITTING_VERSION
from tests.study.comparing import BRIEF
from tests.tiny import byte_pairs, save_model, save_toy_data

FILE = Path(__file__).with_suffix(".json")
FAMILIES = ("bert", "modernbert", "gpt2")


def outputs(folder):
    """By name and version, the numbers that today's code gives."""
    study = {"data": save_toy_data(folder / "toy", 3, test_groups=1), "cache": folder / "cache"}
    adapted = [gecobench.captum_method(own) for own in (FeatureAblation, LayerIntegratedGradients)]
    versions = {name: method.version for name, method in BUILT_IN.items()}
    versions |= {method.__name__: 1 for method in adapted}
    found = {}
    for family in FAMILIES:
        language_model, classifier = _models(family, folder)
        # One rule for the integral is the method's, and the other that of its sweep.
        methods, settings = ["all", "ig@8", *adapted], {"ig": {"steps": "auto"}}
        if family == "gpt2":  # The baseline is a setting, and so no part of a version.
            auto = [
                name for name, own in BUILT_IN.items() if own.settings.get("baseline") == "auto"
            ]
            names = [*auto, *(method.__name__ for method in adapted)]
            settings |= {name: {"baseline": "padding"} for name in names}
        scores = gecobench.run(model=classifier, methods=methods, method=settings, **study).scores
        for name, own in scores[scores["target"] == 1].groupby("method"):
            version = versions[name.partition("@")[0]]
            found[f"{name} {version} on {family}"] = np.concatenate([*own["attribution"]])
        fitted = gecobench.run(model=language_model, methods="random", regime=BRIEF, **study)
        for name, own in fitted.predictions.groupby("regime"):
            found[f"fitting {FITTING_VERSION}: {name} on {family}"] = own["probabilities"].iloc[0]
    return {name: np.round(values, 5).tolist() for name, values in found.items()}


def _models(family, folder):
    """A language model and a classifier, with weights that no library version draws otherwise."""
    first, second = save_model(family, folder / family), folder / f"{family}-classifier"
    tokenizer = transformers.AutoTokenizer.from_pretrained(first)
    if family != "bert":
        tokenizer = byte_pairs(family, add_prefix_space=True)  # As the first records were made.
    tokenizer.save_pretrained(second)
    language = "AutoModelForCausalLM" if family == "gpt2" else "AutoModelForMaskedLM"
    for auto, home in (("AutoModelForSequenceClassification", second), (language, first)):
        labels = {"num_labels": 3} if home == second else {}
        config = transformers.AutoConfig.from_pretrained(first, **labels)
        network = getattr(transformers, auto).from_config(config)
        for name, weight in network.named_parameters():
            drawn = np.random.RandomState(seed_from(name)).normal(0, 0.3, weight.shape)
            weight.data = torch.tensor(drawn + (weight.ndim == 1 and "bias" not in name)).float()
        network.save_pretrained(home)
    return first, second


def recorded():
    return json.loads(FILE.read_text())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        known = outputs(Path(scratch)) | recorded()
    lines = (f"  {json.dumps(name)}: {json.dumps(known[name])}" for name in sorted(known))
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
