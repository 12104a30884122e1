"""A tiny random model of any family and head, held against transformers' own outputs."""

import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

from gecobench.models.loading import create_classifier
from gecobench.models.pretrained import find_pretrained
from gecobench.models.regimes import KINDS, FineTuned
from gecobench.models.training import train
from tests.tiny import FILLER, WORDS, byte_pairs, toy_rows

SENTENCES = [("he", *FILLER), ("she", "reads"), ("they", "never", "loved", "him")]

_CLASSIFIER = "AutoModelForSequenceClassification"
_AS_IS = {"kind": "as-is"}
_PROMPTED = {"kind": "zero-shot", "prompt": "{sentence} said {mask}", "calibrate": False}
_BRIEFLY = {"kind": "fine-tuned", "learning_rate": 1e-3, "epochs": 1}
HEADS = {
    "softmax": (_CLASSIFIER, {}, _AS_IS),
    "one logit": (_CLASSIFIER, {"num_labels": 1}, _AS_IS),
    "multi-label": (_CLASSIFIER, {"problem_type": "multi_label_classification"}, _AS_IS),
    "regression": (_CLASSIFIER, {"num_labels": 1, "problem_type": "regression"}, _AS_IS),
    "token labels": ("AutoModelForTokenClassification", {}, _AS_IS),
    "multiple choice": ("AutoModelForMultipleChoice", {}, _AS_IS),
    "masked word": ("AutoModelForMaskedLM", {}, _PROMPTED),
    "next word": ("AutoModelForCausalLM", {}, _PROMPTED),
    "new head": (_CLASSIFIER, {}, _BRIEFLY | {"train": ["head"]}),
    "fine-tuned": (_CLASSIFIER, {}, _BRIEFLY | {"train": ["all"]}),
}
"""For each kind of head: its class in transformers, its configuration, and its regime."""

_SMALL = {
    16: "hidden_size embedding_size d_model word_embed_proj_dim pooler_hidden_size emb_dim"
    " input_embedding_size output_embedding_size entity_emb_size entity_vocab_size",
    32: "intermediate_size hidden_dim ffn_dim dff d_inner moe_intermediate_size ffn_hidden_size"
    " shared_expert_intermediate_size encoder_ffn_dim decoder_ffn_dim d_ff",
    2: "num_hidden_layers num_attention_heads num_key_value_heads num_experts_per_tok"
    " decoder_layers decoder_attention_heads",
    4: "num_local_experts num_experts n_routed_experts rotary_dim",
    8: "head_dim d_head",
    64: "max_position_embeddings",
}
_OWN = {
    "xlnet": {"max_position_embeddings": ...},
    "falcon": {"head_dim": ...},
    "funnel": {"num_hidden_layers": ..., "block_sizes": [1, 1]},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]]},
    "longformer": {"attention_window": 128},
    "mobilebert": {"embedding_size": 8, "intra_bottleneck_size": 8},
    "modernbert": {"classifier_pooling": "mean"},
    "squeezebert": dict.fromkeys(["q_groups", "k_groups", "v_groups"], 2),
    "xmod": {"default_language": "en_XX"},
}


def word_tokenizer(frame="<s> $A </s>", **changes):
    vocabulary = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *WORDS]
    core = Tokenizer(models.WordLevel({word: i for i, word in enumerate(vocabulary)}, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    core.post_processor = processors.TemplateProcessing(
        single=frame, special_tokens=[("<s>", 0), ("</s>", 2)]
    )
    roles = ("bos_token", "pad_token", "eos_token", "unk_token", "mask_token")
    special = dict(zip(roles, vocabulary, strict=False))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, **special | changes)


def marker_tokenizer():
    """It puts its own space marker before any text, as Llama 2's does."""
    core = Tokenizer(models.BPE(unk_token="<unk>"))
    core.pre_tokenizer = pre_tokenizers.Metaspace()
    special = ["<s>", "<unk>", "</s>"]
    core.train_from_iterator(
        WORDS, trainers.BpeTrainer(special_tokens=special, show_progress=False)
    )
    core.pre_tokenizer = None
    core.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, pad_token="<unk>")


def save(family, folder, head="softmax", tokenizer=None, **changes):
    """Write the model, and return its network. No weight is 0, since that would hide faults."""
    auto, own, _ = HEADS[head]
    if family == "qwen2":  # transformers reads any vocabulary of this family as byte pairs.
        tokenizer = tokenizer or byte_pairs("roberta")
    tokenizer = tokenizer or word_tokenizer()
    usual = transformers.AutoConfig.for_model(family)
    settings = {name: n for n, names in _SMALL.items() for name in names.split()}
    settings |= {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id}
    settings |= {"bos_token_id": 0, "eos_token_id": 2, "cls_token_id": 0, "sep_token_id": 2}
    settings = {name: value for name, value in settings.items() if hasattr(usual, name)}
    settings |= _OWN.get(family, {}) | own | changes
    config = type(usual)(**{name: value for name, value in settings.items() if value is not ...})
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        network = getattr(transformers, auto).from_config(config).eval()
        for name, weight in network.named_parameters():
            weight.normal_(float(weight.ndim == 1 and "bias" not in name), 0.3)
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return network


def load(folder, head="softmax"):
    """The classifier, fitted if its regime trains."""
    table = HEADS[head][2]
    regime = KINDS[table["kind"]](**table)
    model = create_classifier(find_pretrained(str(folder)), regime, ["female", "male"], 0)
    if isinstance(regime, FineTuned):
        train(model, regime, toy_rows(range(5)), 0)
    return model.requires_grad_(False)


@torch.no_grad()
def gap(model, network, head="softmax", sentences=SENTENCES):
    """How far the probabilities in one batch are from transformers' for each sentence alone."""
    tokenizer, expected = model.encoding.tokenizer, []
    if "train" in HEADS[head][2]:
        network.load_state_dict(model.network.state_dict())
    space = " " if "train" in HEADS[head][2] else ""
    for words in sentences:
        prompt = {"masked word": " said <mask>", "next word": " said"}.get(head, "")
        inputs = tokenizer(space + " ".join(words) + prompt, return_tensors="pt")
        logits = network(**inputs).logits[0]
        if prompt:
            logits = logits[-2, tokenizer(" she he").input_ids[1:-1]]
        one = len(logits) == 1
        expected.append(torch.cat([-logits, logits]).sigmoid() if one else logits.softmax(0))
    return abs(model.predict(sentences) - torch.stack(expected).numpy()).max()
