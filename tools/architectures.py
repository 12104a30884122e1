"""Hold a tiny random model of each family and kind of head against transformers' own outputs.

    python -m tools.architectures OUT.csv [FAMILY...]

A row for each family and head says "matches", or gives the refusal. Softmax and zero-shot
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

import gecobench
from tests.architectures import HEADS, gap, save
from tests.tiny import save_toy_data

FAMILIES = """
albert bart bert big_bird biogpt bloom camembert convbert ctrl data2vec-text deberta deberta-v2
diffllama distilbert electra ernie esm eurobert falcon flaubert fnet funnel gemma gemma2 gemma3_text
glm4 gpt2 gpt_bigcode gpt_neo gpt_neox gpt_oss gptj gte ibert layoutlm llama longformer luke
megatron-bert mistral mixtral mobilebert modernbert modernbert-decoder mpnet mpt nemotron nomic_bert
nystromformer olmo2 openai-gpt opt persimmon phi phi3 qwen2 qwen2_moe qwen3 qwen3_moe rembert
roberta roberta-prelayernorm roformer smollm3 squeezebert stablelm starcoder2 t5 xlm xlm-roberta
xlm-roberta-xl xlnet xmod yoso
"""
EXPLAINED = ("softmax", "masked word", "next word")
BUDGETS = {
    "integrated-gradients": {"steps": 4},
    "sequential-ig": {"steps": 4},
    "smoothgrad": {"samples": 4},
    "lime": {"samples": 4},
    "shap-kernel": {"samples": 24},
    "shap-partition": {"samples": 24},
}


def outcomes(family: str, scratch: Path) -> Iterator[tuple[str, str, str]]:
    kind = transformers.CONFIG_MAPPING[family]
    is_encoder = kind in transformers.MODEL_FOR_MASKED_LM_MAPPING
    data, cache = save_toy_data(scratch / "toy"), scratch / "cache"
    for head, (auto, _, regime) in HEADS.items():
        if kind not in getattr(transformers, auto)._model_mapping:
            continue
        if head == "next word" and is_encoder:
            continue
        network = save(family, folder := scratch / head / family, head)
        try:
            results = gecobench.run(
                model=folder,
                data=data,
                regimes="tried",
                regime={"tried": regime},
                methods="all" if head in EXPLAINED else "random",
                method=BUDGETS if head in EXPLAINED else None,
                rows="all",
                cache=cache,
            )
        except gecobench.InputError as error:
            yield head, "", f"refused: {error}"
            continue
        if results.predictions.empty:
            yield head, "", f"refused: {results.run['skipped'][0]['reason']}"
            continue
        classifier = results.classifier(cache=cache)
        assert (found := gap(classifier, network, head)) < 1e-4, (family, head, found)
        yield head, "", "matches"
        if head in EXPLAINED:
            yield from ((head, *outcome) for outcome in of_methods(results, classifier))


def of_methods(
    results: gecobench.Results, classifier: gecobench.Classifier
) -> Iterator[tuple[str, str]]:
    """Explain the shortest row alone. The study explained it beside longer ones."""
    for skip in results.run["skipped"]:
        yield skip["method"], f"skipped: {skip['reason']}"
    scores = results.scores.query("method not in ['random', 'pattern']")
    shortest = scores.sort_values("attribution", key=lambda own: own.map(len))
    for _, row in shortest.drop_duplicates("method").iterrows():
        name = row["method"]
        alone = classifier.explain(row, name)
        assert np.allclose(alone.scores[name], row["attribution"], atol=5e-3), name
        yield from ((name, f"note: {note}") for note in alone.notes if "does not reach" in note)


def main(out: str, *families: str) -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    warnings.simplefilter("ignore")
    with Path(out).open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["family", "head", "method", "outcome"])
        for family in families or FAMILIES.split():
            with tempfile.TemporaryDirectory() as scratch:
                writer.writerows((family, *found) for found in outcomes(family, Path(scratch)))


if __name__ == "__main__":
    main(*sys.argv[1:])
