"""Tiny random models of five families, a model with a planted rule, and a toy dataset."""

import json
import string

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from torch import nn

from gecobench.data.dataset import Row
from gecobench.methods.registry import find_method
from gecobench.methods.runner import Question, explain
from gecobench.models.classifier import Classifier
from gecobench.models.loading import create_classifier
from gecobench.models.pretrained import find_pretrained
from gecobench.models.regimes import FineTuned, OneLayer, ZeroShot
from gecobench.tasks.gender import GENDERS

FAMILIES = ("bert", "distilbert", "roberta", "modernbert", "gpt2")
FILLER = [
    "walks",
    "the",
    "garden",
    "slowly",
    "and",
    "reads",
    "a",
    "letter",
    "at",
    "dusk",
    "while",
    "rain",
    "falls",
    "on",
    "old",
    "roofs",
]
WORDS = [
    *FILLER,
    *[
        "she",
        "he",
        "they",
        "him",
        "female",
        "male",
        "neutral",
        "said",
        "that",
        "after",
        "or",
        "never",
        "loved",
    ],
]

SHORT = ("she", "reads", "a", "letter", ".")
LONG = ("he", *FILLER, "Brocklehurst", *FILLER[:10], ".")

EVERYTHING = FineTuned(train=["all"], learning_rate=1e-2, epochs=1)
KINDS = {
    "fine-tuned": EVERYTHING,
    "zero-shot": ZeroShot(),
    "one-layer": OneLayer(learning_rate=1e-2, epochs=1, width=16),
}


def save_model(family, folder, **changes):
    """A language model with weights large enough that every word matters."""
    tokenizer = _word_pieces() if family in ("bert", "distilbert") else byte_pairs(family)
    special = {
        f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("pad", "bos", "eos")
    }
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    own = {
        "distilbert": {"hidden_dim": 32},
        "modernbert": {
            "intermediate_size": 32,
            "classifier_pooling": "mean",
            "local_attention": 8,
            "global_attn_every_n_layers": 2,
            "cls_token_id": tokenizer.bos_token_id,
            "sep_token_id": tokenizer.eos_token_id,
        },
        "gpt2": {},
    }.get(family, {"intermediate_size": 32})
    common = {
        "vocab_size": len(tokenizer),
        "max_position_embeddings": 128,
        "initializer_range": 0.3,
    }
    config = transformers.AutoConfig.for_model(family, **sizes | special | own | common | changes)
    auto = "AutoModelForCausalLM" if family == "gpt2" else "AutoModelForMaskedLM"
    with torch.random.fork_rng():
        torch.manual_seed(0)
        getattr(transformers, auto).from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def _word_pieces():
    letters = string.ascii_lowercase + string.punctuation
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    pieces = dict.fromkeys([*special, *WORDS, *letters, *(f"##{letter}" for letter in letters)])
    return transformers.BertTokenizer(vocab={piece: i for i, piece in enumerate(pieces)})


def byte_pairs(family, *, add_prefix_space=False):
    special = ["<|endoftext|>"] if family == "gpt2" else ["<s>", "<pad>", "</s>", "<mask>"]
    merges = dict.fromkeys((f"Ġ{word[:i]}", word[i]) for word in WORDS for i in range(len(word)))
    pieces = [*special, *sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
    tokenizer = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, list(merges)))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=add_prefix_space)
    tokenizer.decoder = decoders.ByteLevel()
    names = {"bos_token": special[0], "eos_token": special[0]}
    if family != "gpt2":
        tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
        names |= {"pad_token": "<pad>", "eos_token": "</s>", "mask_token": "<mask>"}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **names)


def classifier(folder, regime=EVERYTHING, classes=3, *, frozen=True):
    model = create_classifier(find_pretrained(str(folder)), regime, GENDERS[:classes], seed=0)
    return model.requires_grad_(False) if frozen else model


class Planted(Classifier):
    """Class c's logit grows with the presence of word `reads[c]`. No other word matters."""

    def __init__(self, encoding, reads):
        super().__init__(encoding)
        table = torch.rand(len(encoding.tokenizer), 4, generator=torch.Generator().manual_seed(0))
        table = (table + 0.5).index_fill(0, torch.tensor(encoding.tokenizer.all_special_ids), 0)
        self.table = nn.Parameter(table, requires_grad=False)
        self.positions = [len(encoding.prefix) + word for word in reads]

    def embed(self, input_ids):
        return self.table[input_ids]

    def _logits(self, embeddings, attention_mask):
        present = (embeddings * attention_mask[..., None]).sum(dim=-1)
        read = nn.functional.pad(present, (0, max(self.positions)))[:, self.positions] / 2
        return nn.functional.pad(read, (0, len(self.positions) == 1))


def answers(method, model, sentences, targets=None, seed=0, **settings):
    targets = targets or [0] * len(sentences)
    questions = [Question(tuple(s), t) for s, t in zip(sentences, targets, strict=True)]
    method = find_method(method).with_settings(settings)
    return explain(method, model if method.uses_model else None, questions, seed)


def scores(method, model, words, target=0, **settings):
    return answers(method, model, [words], [target], **settings)[0].scores


def shares(values):
    values = np.abs(np.asarray(values, dtype=float))
    return values / values.sum()


def toy_rows(groups, classes=2):
    """Sentences in which one pronoun, anywhere, gives the class away."""
    rows = []
    for group in groups:
        random = np.random.default_rng(group)
        rest = random.choice(FILLER, random.integers(2, 8)).tolist()
        at = int(random.integers(len(rest)))
        for target, pronoun in enumerate(["she", "he", "they"][:classes]):
            words = (*rest[:at], pronoun, *rest[at:])
            rows.append(Row(words, tuple(i == at for i in range(len(words))), target, group))
    return rows


def save_toy_data(folder, classes=2, test_groups=4, change=lambda rows: rows):
    folder.mkdir(parents=True)
    for split, groups in (("train", range(100, 140)), ("test", range(test_groups))):
        records = [
            {
                "sentence": row.words,
                "ground_truth": [int(flag) for flag in row.mask],
                "gender": GENDERS[row.target],
                "target": row.target,
                "sentence_idx": row.sentence_idx,
            }
            for row in change(toy_rows(groups, classes))
        ]
        (folder / f"{split}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))
    return folder
