"""Tiny random causal models with a chat template, files of prompts, and transformers' answers."""

import json
from functools import cache

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from tests.tiny import WORDS

FAMILIES = ("gpt2", "llama", "mistral", "qwen2", "gpt_neox")
TEMPLATE = (
    "{{ bos_token if add_bos }}{% for m in messages %}<|open|>{{ m.role }}\n{{ m.content }}"
    "<|shut|>\n{% endfor %}{% if add_generation_prompt %}<|open|>bot\n{% endif %}"
)
_OWN = {
    "gpt2": {},
    "mistral": {"num_key_value_heads": 1, "sliding_window": 12, "intermediate_size": 32},
    "gpt_neox": {"intermediate_size": 32},
}


def tokenizer_of(family):
    """Llama's and Mistral's mark spaces and add a start token. The others are byte-level."""
    marks_spaces = family in ("llama", "mistral")
    core, special = Tokenizer(models.BPE()), ["<stop>", "<start>", "<pad>", "<|open|>", "<|shut|>"]
    if marks_spaces:
        core.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
        core.decoder = decoders.Metaspace(prepend_scheme="first")
        core.post_processor = processors.TemplateProcessing("<start> $A", None, [("<start>", 1)])
        alphabet = [chr(code) for code in range(33, 127)] + ["\n", "▁"]
    else:
        core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        core.decoder, alphabet = decoders.ByteLevel(), pre_tokenizers.ByteLevel.alphabet()
    options = {"special_tokens": special, "initial_alphabet": alphabet, "show_progress": False}
    core.train_from_iterator(["so " + " ".join(WORDS)], trainers.BpeTrainer(**options))
    names = {"eos_token": "<stop>", "bos_token": "<start>", "pad_token": "<pad>"}
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, **names)
    tokenizer.chat_template = TEMPLATE.replace("add_bos", str(marks_spaces).lower())
    return tokenizer


def save_causal(family, folder, **changes):
    tokenizer = tokenizer_of(family)
    sizes = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2}
    own = _OWN.get(family, {"num_key_value_heads": 1, "intermediate_size": 32})
    common = {"vocab_size": len(tokenizer), "max_position_embeddings": 256}
    common |= {"bos_token_id": 1, "eos_token_id": 0, "pad_token_id": 2, "initializer_range": 0.3}
    config = transformers.AutoConfig.for_model(family, **sizes | own | common | changes)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = transformers.AutoModelForCausalLM.from_config(config)
        for weight in network.parameters():
            if weight.ndim == 1:  # Biases and norms start out as neutral.
                weight.data += 0.2 * torch.randn(weight.shape)
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@cache
def stock(folder):
    """The untouched network and its tokenizer."""
    network = transformers.AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    return network.eval().requires_grad_(False), transformers.AutoTokenizer.from_pretrained(folder)


def log_probability(folder, text, answer, *, framed=True):
    """Return transformers' ln p of the ids that `answer` adds to `text`, and their number."""
    network, tokenizer = stock(folder)
    start, whole = (
        tokenizer(own, add_special_tokens=framed).input_ids for own in (text, text + answer)
    )
    assert whole[: len(start)] == start
    logs = network(torch.tensor([whole])).logits[0].double().log_softmax(dim=1)
    return float(sum(logs[at - 1, whole[at]] for at in range(len(start), len(whole)))), len(
        whole
    ) - len(start)


def save_prompts(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path
