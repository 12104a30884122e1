"""A regime and a pretrained model become a Classifier, ready to be fitted."""

import copy
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import transformers
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_MASKED_LM_MAPPING,
    MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForMaskedLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
)

from gecobench.data.dataset import ANSWER_AND_FOIL, Form
from gecobench.data.task import Prompt, choose_prompt, prompt_names
from gecobench.errors import InputError, UnsupportedError
from gecobench.models.checks import (
    SENTENCES,
    UnusableModelError,
    check_causal,
    check_classes,
    check_encoding,
    check_label_words,
    check_logits,
    check_two_texts,
    failing_as,
    logits_in_transformers,
    network_inputs,
    refusing,
)
from gecobench.models.classifier import Classifier
from gecobench.models.encoding import ANY_WORD, Encoding, Words, shared_start
from gecobench.models.one_layer import OneLayerClassifier
from gecobench.models.pretrained import Pretrained
from gecobench.models.prompts import WrittenPrompt, framed_by_words, mask_position
from gecobench.models.regimes import CHAT, AsIs, FineTuned, Lora, OneLayer, Regime, ZeroShot
from gecobench.models.torch_model import TorchClassifier
from gecobench.models.transformer import TransformerClassifier
from gecobench.models.weights import add_adapters, reinitialise, weights_in
from gecobench.models.zero_shot import NextWordClassifier, ZeroShotClassifier

_MUCH_UNKNOWN = 0.05
_UNCUT = "it cannot be cut at its first layer"
_UNREADABLE = "transformers cannot load it"
# RoBERTa's classifiers are often saved with a pooler that they never call, old ones with buffers.
_LEFT_OVER = re.compile(r"\.pooler\.|position_ids|inv_freq|masked_bias|\.(attn|attention)\.bias$")
_INSTALLED = {
    "_attn_implementation": ("eager", "sdpa"),
    "_experts_implementation": ("eager", "batched_mm", "grouped_mm"),
}
_checked: set[object] = set()
"""The kinds of classifier that have given transformers' logits here, also in a padded batch.

That takes longer than mapping the weights, and holds for any seed and any number of classes.
"""


def create_classifier(
    pretrained: Pretrained,
    regime: Regime,
    classes: Sequence[str],
    seed: int,
    form: Form = "one text",
) -> Classifier:
    """Return the model before fitting, on the CPU. Only the weights to fit take gradients."""
    is_pair = form == "two texts"
    if is_pair and (pretrained.pickled or isinstance(regime, ZeroShot)):
        raise UnsupportedError("it has a place for one text, and the rows have two")
    with refusing(pretrained.name), _torch_as_installed(seed), quiet_transformers():
        if pretrained.pickled:
            return TorchClassifier.of(pretrained, regime, classes)
        model: TransformerClassifier
        match regime:
            case OneLayer():
                encoding = _encoding(pretrained, literal=is_pair, own_embeddings=True)
                encoding = encoding.for_two_texts() if is_pair else encoding
                return OneLayerClassifier(encoding, regime.width, len(classes)).eval()
            case Lora() if tuple(classes) == ANSWER_AND_FOIL:
                model = _zero_shot(pretrained, ZeroShot(), classes, has_answers=True)
                add_adapters(model, regime, seed)
            case FineTuned() | Lora():
                encoding = _encoding(pretrained, literal=is_pair)
                model = _for_fine_tuning(pretrained, encoding, regime, classes, seed)
            case ZeroShot():
                regime = regime.for_classes(classes)
                model = _zero_shot(pretrained, regime, classes, has_answers=form == "answers")
            case AsIs():
                model = _as_is(pretrained, regime, classes, is_pair=is_pair)
        if is_pair:
            model.encoding = model.encoding.for_two_texts()
            check_two_texts(model)
        model.shares_starts = pretrained.is_decoder
        return model


def from_folder(
    auto_class: Any, folder: Path, config: Any = None, dtype: Any = torch.float32, **options: Any
) -> tuple[Any, dict[str, Any]]:
    """Return a network and transformers' report on its weights. No pickle or Hub code is loaded."""
    config = config or AutoConfig.from_pretrained(folder, trust_remote_code=False)
    # Any other implementation, even flash attention, may be a kernel from the Hub.
    for name, own in _INSTALLED.items():
        chosen = getattr(config, name, None)
        setattr(config, name, chosen if chosen in own else None)
    # On a GPU, YOSO and RWKV ask for a kernel whatever they are told, but do without.
    refusal = ImportError("it needs code from the Hub, which is never loaded")
    with patch("transformers.integrations.hub_kernels.get_kernel", side_effect=refusal):
        return auto_class.from_pretrained(
            folder,
            config=config,
            dtype=dtype,
            use_safetensors=True,
            trust_remote_code=False,
            use_kernels=False,
            output_loading_info=True,
            **options,
        )


def new_weights(report: dict[str, Any]) -> set[str]:
    """Return the weights that, by transformers' report, did not come from the checkpoint."""
    return {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}


def _for_fine_tuning(
    pretrained: Pretrained,
    encoding: Encoding,
    regime: FineTuned | Lora,
    classes: Sequence[str],
    seed: int,
) -> TransformerClassifier:
    network, new, _ = _load(AutoModelForSequenceClassification, pretrained, classes)
    network.config.get_text_config().pad_token_id = encoding.pad_id
    logits_in_transformers(network, network_inputs(encoding)[1:])
    with failing_as(_UNCUT):
        model = TransformerClassifier(network, encoding).eval()
        absent = new & set(weights_in(model, ["embeddings", "layers"]))
    if absent:
        raise InputError(f"model {pretrained.name} lacks weights such as {min(absent)}")
    if order := pretrained.reordering(classes):
        for weight in weights_in(model, ["head"]).values():
            if len(weight) == len(order):
                weight.copy_(weight[order])
    fresh = {name: weight for name, weight in model.named_parameters() if name in new}
    reinitialise(fresh, seed, std=getattr(network.config, "initializer_range", 0.02))
    model.has_drawn_weights = bool(fresh.keys() - weights_in(model, ["head"]).keys())
    if isinstance(regime, Lora):
        add_adapters(model, regime, seed)
    else:
        reinitialise(weights_in(model, regime.reinitialise), seed)
    kind = pretrained, encoding.literal, tuple(regime.targets) if isinstance(regime, Lora) else ()
    if kind not in _checked:
        expected = logits_in_transformers(network, network_inputs(model.encoding))
        check_logits(model, torch.cat(expected))
        _remember(kind, model)
    trained = weights_in(model, regime.train)
    if not trained:
        raise InputError(f"model {pretrained.name} has no weights in {', '.join(regime.train)}")
    for weight in trained.values():
        weight.requires_grad_()
    return model


def _zero_shot(
    pretrained: Pretrained, regime: ZeroShot, classes: Sequence[str], *, has_answers: bool
) -> ZeroShotClassifier:
    config, encoding = _network_config(pretrained), _encoding(pretrained)
    is_masked = type(config) in MODEL_FOR_MASKED_LM_MAPPING
    causal = not is_masked or encoding.mask_id is None or getattr(config, "is_decoder", False)
    if causal and type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING:
        lacking = (
            "tokenizer has no mask token" if is_masked else "family has no language-model head"
        )
        raise UnsupportedError(f"its {lacking}")
    prompt = _prompt(regime, classes, causal=causal, has_answers=has_answers)
    encoding = _prompted(encoding, regime, prompt, causal=causal)
    network, new, _ = _load(AutoModelForCausalLM if causal else AutoModelForMaskedLM, pretrained)
    if new:
        raise UnsupportedError("the checkpoint has no language-model head")
    kind = pretrained, regime.prompt, prompt
    try:
        if causal and kind not in _checked:
            check_causal(network, network_inputs(encoding)[0]["input_ids"])
        with failing_as(_UNCUT):
            if prompt.words:
                model = _with_label_words(network, encoding, prompt, causal=causal).eval()
            else:
                assert isinstance(encoding, WrittenPrompt)
                model = NextWordClassifier(network, encoding).eval()
        if kind not in _checked:
            check_label_words(model)
            _remember(kind, model)
    except UnusableModelError as error:
        raise UnsupportedError(str(error)) from error
    model.offset.requires_grad_(prompt.calibrate)
    return model


def _remember(kind: object, model: Classifier) -> None:
    if model.pads:  # Otherwise it is the check that switches padding off.
        _checked.add(kind)


def _prompt(regime: ZeroShot, classes: Sequence[str], *, causal: bool, has_answers: bool) -> Prompt:
    """Return the regime's prompt. It has no label words if the rows' own answers are read."""
    asks_for_labels = regime.has_label_words or not causal
    if not has_answers or (asks_for_labels and tuple(classes) != ANSWER_AND_FOIL):
        text = "{sentence} {mask}" if regime.prompt == CHAT else regime.prompt
        return choose_prompt(text, regime.words, regime.calibrate, classes, causal=causal)
    if not causal:
        raise UnsupportedError(
            "rows with an answer need a causal language model, such as openai-community/gpt2"
        )
    if asks_for_labels:
        raise InputError(
            "the rows have their own answers, so zero-shot takes no words or calibrate"
        )
    if "{mask}" in regime.prompt and not regime.prompt.rstrip().endswith("{mask}"):
        raise InputError("a causal model predicts the next word, so {mask} must end its prompt")
    return Prompt(regime.prompt, (), calibrate=False)


def _prompted(encoding: Encoding, regime: ZeroShot, prompt: Prompt, *, causal: bool) -> Encoding:
    if regime.prompt == CHAT:
        if not causal:
            raise UnsupportedError("only a causal language model has a chat template")
        return WrittenPrompt.chat(encoding)
    if regime.prompt not in prompt_names():
        return WrittenPrompt.from_text(encoding, prompt.text, causal=causal)
    if prompt.words:
        return framed_by_words(encoding, prompt.text, causal=causal)
    return WrittenPrompt.bare(encoding)


def _with_label_words(
    network: Any, encoding: Encoding, prompt: Prompt, *, causal: bool
) -> ZeroShotClassifier:
    if not (causal and isinstance(encoding, WrittenPrompt)):
        single = [(encoding.single_token(word),) for word in prompt.words]
        position = -1 if causal else mask_position(encoding, prompt.text)
        return ZeroShotClassifier(network, encoding, single, position)
    try:
        labels = [encoding.following([ANY_WORD], word) for word in prompt.words]
    except InputError as error:
        raise UnsupportedError(str(error)) from None
    if len(set(labels)) < len(labels):
        raise UnsupportedError("two label words are the same tokens to the model")
    # A start that all labels share, such as the space before a digit, is part of the prompt.
    shared = shared_start([ids[:-1] for ids in labels])
    labels = [ids[len(shared) :] for ids in labels]
    room = encoding.max_tokens + 1 - max(map(len, labels))
    return ZeroShotClassifier(network, replace(encoding, suffix=shared, max_tokens=room), labels)


def _as_is(
    pretrained: Pretrained, regime: AsIs, classes: Sequence[str], *, is_pair: bool
) -> TransformerClassifier:
    outputs = pretrained.output_order(regime, classes, is_pair=is_pair)
    check_classes(pretrained.folder)
    network, new, unused = _load(AutoModelForSequenceClassification, pretrained)
    if extra := [name for name in unused if not _LEFT_OVER.search(name)]:
        raise UnusableModelError(
            f"transformers' {type(network).__name__} has no use for its weight {min(extra)}, so it"
            " was saved from other code; give that classifier to gecobench.TorchModel"
        )
    if new:
        raise InputError(f"model {pretrained.name} lacks weights such as {min(new)}")
    encoding = _encoding(pretrained, literal=True)
    inputs = [encoding.tokenizer(" ".join(words), return_tensors="pt") for words in SENTENCES]
    logits = torch.cat(logits_in_transformers(network, inputs))
    with failing_as(_UNCUT):
        model = TransformerClassifier(network, encoding, outputs).eval()
    check_logits(model, model.read(logits, torch.ones(len(logits), 1)))
    return model


def _load(
    auto_class: Any, pretrained: Pretrained, classes: Sequence[str] = ()
) -> tuple[Any, set[str], set[str]]:
    """Return the frozen network, the weights that the checkpoint lacks, and its spare ones.

    With `classes`, its head has an output for each.
    """
    config = copy.deepcopy(_network_config(pretrained))
    if classes:
        config.id2label, config.problem_type = dict(enumerate(classes)), None
        config.label2id = {name: target for target, name in enumerate(classes)}
    wants_classifier = auto_class is AutoModelForSequenceClassification
    if wants_classifier and type(config) not in MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING:
        raise UnusableModelError(f"transformers has no sequence classifier for {pretrained.family}")
    with failing_as(_why_unreadable(config.get_text_config())):
        network, report = from_folder(
            auto_class, pretrained.folder, config, ignore_mismatched_sizes=bool(classes)
        )
    for own in (network.config, network.config.get_text_config()):
        own.use_cache, own.return_dict = False, True
    new = {f"network.{name}" for name in new_weights(report)}
    return network.requires_grad_(False).eval(), new, set(report["unexpected_keys"])


def _why_unreadable(config: Any) -> str:
    if (getattr(config, "pad_token_id", None) or 0) >= getattr(config, "vocab_size", math.inf):
        return (
            "the padding token of its config.json has no embedding; remove pad_token_id there, or"
            " save the model after resize_token_embeddings"
        )
    return _UNREADABLE


def _network_config(pretrained: Pretrained) -> Any:
    """Return the configuration, unless it already shows that the network cannot be used."""
    config = _config(pretrained)
    if pretrained.obstacle or config.is_encoder_decoder:
        raise UnusableModelError(pretrained.obstacle or "it is an encoder-decoder")
    return config


@cache
def _config(pretrained: Pretrained) -> Any:
    if pretrained.family not in transformers.CONFIG_MAPPING:
        raise UnusableModelError(
            f"transformers {transformers.__version__} does not know the model_type"
            f" {pretrained.family!r}, and remote code is never loaded"
        )
    with failing_as(_UNREADABLE):
        return AutoConfig.from_pretrained(pretrained.folder, trust_remote_code=False)


@cache
def _tokenizer(pretrained: Pretrained) -> Any:
    return AutoTokenizer.from_pretrained(pretrained.folder, trust_remote_code=False)


@cache
def _encoding(
    pretrained: Pretrained, *, literal: bool = False, own_embeddings: bool = False
) -> Encoding:
    config = _config(pretrained).get_text_config()
    with failing_as("its tokenizer does not work"):
        tokenizer = _tokenizer(pretrained)
        # BERT-tiny's tokenizer states no limit of its own, and XLNet states -1.
        limits = [
            getattr(config, name, None) for name in ("max_position_embeddings", "max_seq_len")
        ]
        limit = min(n for n in (*limits, tokenizer.model_max_length) if n and n > 0)
        embedded = None if own_embeddings else getattr(config, "vocab_size", None)
        encoding = Encoding.of(tokenizer, limit, embedded or len(tokenizer), literal=literal)
        check_encoding(encoding)
    return replace(encoding, baseline=pretrained.baseline)


@contextmanager
def _torch_as_installed(seed: int) -> Iterator[None]:
    """Use torch's default settings and a seeded generator, whatever the caller has set."""
    dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.no_grad():
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.set_default_dtype(dtype)


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Silence the library's load reports and progress bars."""
    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def model_notes(model: Classifier, sentences: Sequence[Words]) -> list[str]:
    """Return the notes on these sentences. None quotes them, since notes are published."""
    if isinstance(model, TorchClassifier) or isinstance(model.encoding, WrittenPrompt):
        return []
    encoding, tokenizer, notes = model.encoding, model.encoding.tokenizer, []
    if not encoding.literal and encoding.special_tokens_in(sentences):
        notes.append("Some sentences hold the text of special tokens, which is spelt out as words.")
    if any(encoding.differences(sentences)):
        notes.append("Words are tokenised one by one, although a token could span two of them.")
    words = [word for own in sentences for word in own if word.strip()]
    unknown = sum(encoding.unknown_id in encoding.pieces(word) for word in words) / len(words)
    if unknown >= _MUCH_UNKNOWN and encoding.unknown_id != tokenizer.eos_token_id:
        notes.append(
            f"The model reads the unknown token for {unknown:.0%} of the test words, and cannot"
            " tell those apart. Use a model that knows the text's language."
        )
    if tokenizer.pad_token_id not in (None, encoding.pad_id):
        notes.append(
            f"The padding token {tokenizer.pad_token} has no embedding, so"
            f" {tokenizer.convert_ids_to_tokens(encoding.pad_id)} pads and is the baseline."
        )
    return notes
