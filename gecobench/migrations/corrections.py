"""The models on which a release was wrong, told from their files alone.

What it stored for those models is not adopted, and all the rest of its store is. Where the files
leave a doubt, the result is computed again.
"""

import re
from contextlib import suppress
from functools import cache
from itertools import chain

from tokenizers import Tokenizer

from gecobench.data.dataset import Row
from gecobench.data.task import prompt_names
from gecobench.models.pretrained import Pretrained, read_json, weight_formats
from gecobench.models.regimes import Regime, ZeroShot

_SENTENCE = "She reads a book that he left ."

_USUAL_SPECIAL = (
    *("[CLS]", "[SEP]", "[PAD]", "[UNK]", "[MASK]"),
    *("<s>", "</s>", "<pad>", "<unk>", "<mask>", "<|endoftext|>"),
)
_HEAD = re.compile("(pre_)?classifier|head|logits_proj|pooler|score|sequence_summary")

_SWAYED_BY_PADDING = {"convbert", "fnet", "mobilebert", "nystromformer", "yoso"}
_SWAYED_BY_TYPE_0 = {"ctrl", "gpt2", "gpt_bigcode", "gpt_neo", "gptj", "openai-gpt"}
_PLAIN_ENCODERS = {
    *("albert", "bert", "camembert", "data2vec-text", "distilbert", "electra", "ernie", "layoutlm"),
    *("mobilebert", "roberta", "roberta-prelayernorm", "xlm-roberta", "xlm-roberta-xl", "xmod"),
}
_PLAIN_DECODERS = {
    *("biogpt", "ctrl", "falcon", "gpt2", "gpt_bigcode", "gpt_neox", "gptj", "nemotron", "opt"),
    *("persimmon", "phi", "starcoder2"),
}
_GATED_DECODERS = {
    *("gemma", "gemma3_text", "glm4", "llama", "mistral", "mixtral", "modernbert-decoder", "olmo2"),
    *("phi3", "qwen2", "qwen2_moe", "qwen3", "qwen3_moe", "smollm3", "stablelm"),
}

_CHAT_SETTINGS = ("config.json", "tokenizer_config.json", "chat_template.jinja")
_REPLIED_WRONGLY = re.compile(
    rb'"model_type": ?"(?:\w*mamba\w*|mpt|gpt_neo|recurrent_gemma)"|<think(?:ing)?>|\[THINK\]'
)


def had_wrong_replies(pretrained: Pretrained) -> bool:
    """Whether the first release's audits may have stored wrong replies of this model."""
    files = (pretrained.folder / name for name in _CHAT_SETTINGS)
    return any(_REPLIED_WRONGLY.search(path.read_bytes()) for path in files if path.is_file())


def corrections_of(pretrained: Pretrained, regime_kind: str) -> list[str]:
    """Return the first release's faults with this classifier, which the second put in its key."""
    applying = {"space marker"}
    if regime_kind != "one-layer":
        applying |= {"token types", "padding", "refused"}
    if regime_kind == "zero-shot":
        applying |= {"direction", "no mask"}
    if regime_kind == "as-is":
        applying |= {"first word", "type 0", "closing token", "class", "added words"}
    return sorted((_faults_in_tokens(pretrained) | _faults_in_network(pretrained)) & applying)


def was_misread(pretrained: Pretrained, rows: tuple[Row, ...]) -> bool:
    """Whether both releases may have been wrong with this classifier as it is, on these rows."""
    return _holds_special_tokens(pretrained, rows) or _may_have_own_code(pretrained)


def was_misprompted(pretrained: Pretrained, prompt: str, rows: tuple[Row, ...]) -> bool:
    """Whether both releases may have given this model other tokens for a zero-shot prompt.

    They tokenised every prompt word by word, and opened a causal one with padding.
    """
    if prompt in prompt_names():
        opening = _opening(pretrained)
        return bool(opening) and opening != _named_token(pretrained, "bos", "eos")
    is_word_piece = not (pretrained.is_decoder or "first word" in _faults_in_tokens(pretrained))
    has_markers = re.search(r"[\[<\n]|\S\{|\}\S", prompt) or _holds_special_tokens(pretrained, rows)
    return bool(has_markers) or not is_word_piece


def as_it_was_read(regime: Regime, pretrained: Pretrained) -> Regime:
    """Return a regime of an old run, with its own prompt written out as the model then got it."""
    if not isinstance(regime, ZeroShot) or regime.prompt in prompt_names():
        return regime
    spaced = " ".join(re.sub(r"\{sentence}|\{mask}", r" \g<0> ", regime.prompt).split())
    opening = _opening(pretrained)
    space = " " if opening or "first word" in _faults_in_tokens(pretrained) else ""
    return regime.model_copy(update={"prompt": opening + space + spaced})


@cache
def _opening(pretrained: Pretrained) -> str:
    """Return the token that a causal prompt got first, if its tokenizer adds none itself."""
    if not pretrained.is_decoder:
        return ""
    with suppress(Exception):  # The library raises nothing narrower.
        tokenizer = Tokenizer.from_file(str(pretrained.folder / "tokenizer.json"))
        if tokenizer.encode("a").special_tokens_mask[0]:
            return ""
    return _named_token(pretrained, "pad", "eos", "unk")


def _named_token(pretrained: Pretrained, *roles: str) -> str:
    """Return the token of the first of these roles that has one. GPT-2's files name none."""
    named = read_json(pretrained.folder / "special_tokens_map.json")
    named |= read_json(pretrained.folder / "tokenizer_config.json")
    token = next(filter(None, (named.get(f"{role}_token") for role in roles)), "<|endoftext|>")
    return str(token.get("content") if isinstance(token, dict) else token)


def is_unchanged(method: str, version: int, pretrained: Pretrained) -> bool:
    """Whether this version of a method gives version 1's scores on the model."""
    plain = _PLAIN_ENCODERS | _PLAIN_DECODERS
    match method, version:
        case "cp-lrp", 2:  # It changed at gates.
            return pretrained.family in plain
        case "attention-rollout", 2:  # It took a model's direction for the position that is read.
            is_known = pretrained.family in plain | _GATED_DECODERS | {"modernbert"}
            return is_known and not _is_redirected(pretrained)
    return False


@cache
def _faults_in_tokens(pretrained: Pretrained) -> set[str]:
    folder = pretrained.folder
    try:
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception:  # The library raises nothing narrower.
        if (folder / "vocab.txt").is_file():
            return set()
        return {"first word"} if (folder / "merges.txt").is_file() else {"space marker"}
    tokenizer.no_padding()
    tokenizer.no_truncation()

    def ids(text: str) -> list[int]:
        return tokenizer.encode(text, add_special_tokens=False).ids

    by_word = list(chain.from_iterable(ids(f" {word}") for word in _SENTENCE.split()))
    framed, added = tokenizer.encode(_SENTENCE), tokenizer.get_added_tokens_decoder()
    named = read_json(folder / "tokenizer_config.json")
    pad = named.get("pad_token") or named.get("eos_token")
    pad_ids = (
        tokenizer.token_to_id(str(pad.get("content") if isinstance(pad, dict) else pad)),
        read_json(folder / "config.json").get("pad_token_id"),
    )
    found = {
        "space marker": by_word != ids(f"a {_SENTENCE}")[len(ids("a")) :],
        "first word": by_word != ids(_SENTENCE),
        "added words": any(
            not token.special and (token.rstrip or len(token.content.split()) > 1)
            for token in added.values()
        ),
        "token types": any(framed.type_ids),
        "closing token": bool(set(framed.ids[-1:]) & set(pad_ids)),
        "no mask": pretrained.architecture.endswith("ForMaskedLM")
        and not named.get("mask_token")
        and not any("mask" in token.content.lower() for token in added.values()),
    }
    return {name for name, is_there in found.items() if is_there}


@cache
def _holds_special_tokens(pretrained: Pretrained, rows: tuple[Row, ...]) -> bool:
    """Whether a sentence has the text of a special token, which both releases spelt out."""
    folder = pretrained.folder
    named = read_json(folder / "special_tokens_map.json")
    named |= read_json(folder / "tokenizer_config.json")
    added = [
        *read_json(folder / "tokenizer.json").get("added_tokens", ()),
        *named.get("added_tokens_decoder", {}).values(),
    ]
    special = [token for token in added if token.get("special")]
    special += [token for name, token in named.items() if name.endswith("_token")]
    special += named.get("additional_special_tokens") or ()
    if not added:  # Its class then decides.
        special += _USUAL_SPECIAL
    contents = (token.get("content") if isinstance(token, dict) else token for token in special)
    text = " ".join({word for row in rows for word in row.words}).lower()
    return any(isinstance(token, str) and token and token.lower() in text for token in contents)


@cache
def _may_have_own_code(pretrained: Pretrained) -> bool:
    """Whether its classes or its weights may not be those of a classifier in transformers."""
    config = read_json(pretrained.folder / "config.json")
    tokenizer = read_json(pretrained.folder / "tokenizer_config.json").get("tokenizer_class")
    families = {pretrained.family, *_PLAIN_ENCODERS, *_PLAIN_DECODERS, *_GATED_DECODERS}
    family = re.sub("[-_]", "", "|".join(families))
    classes = rf"(({family})forsequenceclassification)?"
    tokenizers = rf"(({family}|pretrained|bertweet|t5)tokenizer(fast)?|tokenizersbackend)?"
    weights = () if pretrained.pickled else weight_formats(pretrained.folder)
    bodies = {name.partition(".")[0] for name in weights if not _HEAD.match(name)}
    return (
        not re.fullmatch(classes, pretrained.architecture.lower())
        or not re.fullmatch(tokenizers, str(tokenizer or "").lower())
        or "AutoModelForSequenceClassification" in (config.get("auto_map") or {})
        or len(bodies) > 1
    )


@cache
def _faults_in_network(pretrained: Pretrained) -> set[str]:
    named = read_json(pretrained.folder / "tokenizer_config.json")
    gives_types = "Bert" in str(named.get("tokenizer_class")) or "token_type_ids" in str(named)
    usual_class = re.sub("[-_]", "", pretrained.family) + "forsequenceclassification"
    found = {
        "type 0": gives_types and pretrained.family in _SWAYED_BY_TYPE_0,
        "padding": pretrained.family in _SWAYED_BY_PADDING,
        "refused": pretrained.obstacle is not None,
        "direction": _is_redirected(pretrained),
        "class": pretrained.architecture.lower() != usual_class,
    }
    return {name for name, is_there in found.items() if is_there}


@cache
def _is_redirected(pretrained: Pretrained) -> bool:
    """An encoder that was made causal, or a decoder that was made to look both ways."""
    config = read_json(pretrained.folder / "config.json")
    is_causal_encoder = pretrained.family in _PLAIN_ENCODERS and config.get("is_decoder")
    looks_both_ways = config.get("use_bidirectional_attention") or config.get("is_causal") is False
    return bool(is_causal_encoder or (looks_both_ways and pretrained.family not in _PLAIN_ENCODERS))
