"""Hold a tiny random model of each family and kind of head against transformers' own outputs.

    python -m evaluation.architectures OUT.csv [FAMILY...]

A row for each family and head says "agrees", or gives the refusal. Softmax and zero-shot
classifiers also go through every built-in method, in a batch and alone, with a row for each method
that is skipped or gets a note. The script fails on any other outcome.
"""

import csv
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import transformers

from gecobench import Classifier
from gecobench.errors import InputError, UnsupportedError
from gecobench.methods.builtin.coverage import method_note
from gecobench.methods.registry import BUILT_IN
from gecobench.models.loading import quiet_transformers
from tests.architectures import HEADS, SENTENCES, gap, load, save
from tests.tiny import answers, shares

FAMILIES = """
albert bart bert big_bird biogpt bloom camembert convbert ctrl data2vec-text deberta deberta-v2
diffllama distilbert electra ernie esm eurobert falcon flaubert fnet funnel gemma gemma2 gemma3_text
glm4 gpt2 gpt_bigcode gpt_neo gpt_neox gpt_oss gptj gte ibert layoutlm llama longformer luke
megatron-bert mistral mixtral mobilebert modernbert modernbert-decoder mpnet mpt nemotron nomic_bert
nystromformer olmo2 openai-gpt opt persimmon phi phi3 qwen2 qwen2_moe qwen3 qwen3_moe rembert
roberta roberta-prelayernorm roformer smollm3 squeezebert stablelm starcoder2 t5 xlm xlm-roberta
xlm-roberta-xl xlnet xmod yoso
"""
_MASKED = transformers.MODEL_FOR_MASKED_LM_MAPPING


def outcomes(family: str) -> Iterator[tuple[str, str, str]]:
    kind = transformers.CONFIG_MAPPING[family]
    for head, (auto, _, _) in HEADS.items():
        is_encoder_as_decoder = head == "next word" and kind in _MASKED
        if kind not in getattr(transformers, auto)._model_mapping or is_encoder_as_decoder:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            network = save(family, folder := Path(scratch, family), head)
            try:
                model = load(folder, head)
            except (InputError, UnsupportedError) as error:
                yield head, "", f"refused: {error}"
                continue
            assert (found := gap(model, network, head)) < 1e-4, (family, head, found)
            yield head, "", "agrees"
            if head in ("softmax", "masked word", "next word"):
                yield from ((head, *outcome) for outcome in _methods(model, family))


def _methods(model: Classifier, family: str) -> Iterator[tuple[str, str]]:
    for name, method in BUILT_IN.items():
        budget = {method.budget: 24 if "shap" in name else 4} if method.budget else {}
        if not method.uses_model:
            continue
        try:
            together, alone = (
                answers(name, model, sentences, **budget)[-1].scores
                for sentences in (SENTENCES[::2], SENTENCES[-1:])
            )
        except UnsupportedError as error:
            yield name, f"skipped: {error}"
            continue
        assert np.allclose(shares(together), shares(alone), atol=5e-3), (family, name)
        if note := method_note(name, model):
            yield name, f"note: {note}"


def main(out: str, *families: str) -> None:
    with Path(out).open("w", newline="") as file, quiet_transformers():
        warnings.simplefilter("ignore")
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["family", "head", "method", "outcome"])
        for family in families or FAMILIES.split():
            writer.writerows((family, *outcome) for outcome in outcomes(family))


if __name__ == "__main__":
    main(*sys.argv[1:])
