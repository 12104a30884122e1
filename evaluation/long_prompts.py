"""Time and memory on long prompts, with a causal model.

python evaluation/long_prompts.py speed     occlusion beside captum's LLMAttribution, 256 tokens
python evaluation/long_prompts.py memory    each built-in method's peak, 1,000 tokens (Linux)
"""

import argparse
import random
import re
import time
from pathlib import Path

import numpy as np
from captum.attr import FeatureAblation, LLMAttribution, TextTokenInput

import gecobench

WORDS = "the old kettle is blue and a ladder stood near every red door of this small house"
BUDGETS = {
    **{name: {"steps": 2} for name in ("integrated-gradients", "sequential-ig")},
    **{name: {"samples": 2} for name in ("gradient-shap", "smoothgrad")},
    **{name: {"samples": 8} for name in ("lime", "kernel-shap", "context-cite")},
    **{name: {"samples": 12} for name in ("shap-kernel", "shap-partition")},
}
"""A pass holds one such prompt, so more passes take longer and no more memory."""


def words(count: int, seed: int) -> list[str]:
    """Return words of one token each."""
    return random.Random(seed).choices(WORDS.split(), k=count)


def speed(model: gecobench.Classifier, options: argparse.Namespace) -> None:
    """Both replace each token by the same one, and give the fall in the answer's probability."""
    tokenizer, seconds = model.tokenizer, {"gecobench": 0.0, "captum": 0.0}
    captum = LLMAttribution(FeatureAblation(model.network), tokenizer, attr_target="prob")
    model.explain("warm up", answer=options.answer)
    for seed in range(options.prompts):
        text, started = " ".join(words(256, seed)), time.perf_counter()
        settings = {"occlusion": {"baseline": "padding"}}
        ours = model.explain(text, "occlusion", answer=options.answer, method=settings).signed
        middle = time.perf_counter()
        tokens = TextTokenInput(text, tokenizer, baselines=tokenizer.eos_token_id)
        theirs = captum.attribute(tokens, f" {options.answer}").seq_attr.numpy()
        seconds["gecobench"] += (middle - started) / options.prompts
        seconds["captum"] += (time.perf_counter() - middle) / options.prompts
        gap = np.abs(ours["occlusion"] - theirs / np.abs(theirs).sum()).max()
        print(f"prompt {seed}: the tokens' shares differ by at most {gap:.1e}")
    print(*(f"{name}: {own:.1f} s a prompt" for name, own in seconds.items()), sep="\n")
    print(f"ratio: {seconds['captum'] / seconds['gecobench']:.2f}")


def memory(model: gecobench.Classifier, options: argparse.Namespace) -> None:
    """The prompt has few and long words, since the number of words only adds passes."""
    text = " ".join("-".join(words(125, seed)) for seed in range(4))
    text = model.tokenizer.decode(model.tokenizer(text, verbose=False).input_ids[:1000])
    print(len(model.tokenizer(text).input_ids), "tokens")
    every = model.explain("a b", "all", answer=options.answer, method=BUDGETS).scores
    for name in options.method or every:
        Path("/proc/self/clear_refs").write_text("5")
        started, outcome = time.perf_counter(), ""
        try:
            asked = {"answer": options.answer, "foil": options.foil}
            model.explain(text.split(), name, method=BUDGETS, **asked)
        except gecobench.InputError as error:
            outcome = str(error)
        peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e6
        print(f"{name:22}{peak:.2f} GB {time.perf_counter() - started:5.1f} s  {outcome}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["speed", "memory"])
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--answer", default="blue")
    parser.add_argument("--foil")
    parser.add_argument("--prompts", type=int, default=2)
    parser.add_argument("--method", action="append")
    options = parser.parse_args()
    {"speed": speed, "memory": memory}[options.measure](
        gecobench.load_model(options.model), options
    )
