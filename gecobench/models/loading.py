"""A regime and a pretrained model become a Classifier, ready to be fitted."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_MASKED_LM_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForMaskedLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
)

from gecobench.errors import InputError, UnsupportedError
from gecobench.models.classifier import Classifier
from gecobench.models.encoding import Encoding
from gecobench.models.one_layer import OneLayerClassifier
from gecobench.models.pretrained import Pretrained
from gecobench.models.regimes import AsIs, FineTuned, OneLayer, Regime, ZeroShot
from gecobench.models.transformer import TransformerClassifier, ZeroShotClassifier
from gecobench.models.weights import reinitialise, weights_in
from gecobench.tasks import choose_prompt


def create_classifier(
    pretrained: Pretrained, regime: Regime, classes: Sequence[str], seed: int
) -> Classifier:
    """The model before fitting, on the CPU. Exactly the weights to be fitted take gradients."""
    with torch.random.fork_rng(devices=[]), quiet_transformers(), _explained_failures(pretrained):
        torch.default_generator.manual_seed(seed)
        match regime:
            case OneLayer():
                return OneLayerClassifier(_encoding(pretrained), regime.width, len(classes)).eval()
            case FineTuned():
                return _for_fine_tuning(pretrained, regime, classes, seed)
            case ZeroShot():
                return _zero_shot(pretrained, regime, classes)
            case AsIs():
                return _as_is(pretrained, regime, classes)


def _for_fine_tuning(
    pretrained: Pretrained, regime: FineTuned, classes: Sequence[str], seed: int
) -> Classifier:
    network, new = _load(
        AutoModelForSequenceClassification,
        pretrained,
        id2label=dict(enumerate(classes)),
        label2id={name: target for target, name in enumerate(classes)},
        ignore_mismatched_sizes=True,
    )
    model = TransformerClassifier(network, _encoding(pretrained))
    if absent := new & set(weights_in(model, ["embeddings", "layers"])):
        raise InputError(f"model {pretrained.name} lacks weights such as {min(absent)}")
    fresh = {name: weight for name, weight in model.named_parameters() if name in new}
    reinitialise(fresh, seed, std=getattr(network.config, "initializer_range", 0.02))
    reinitialise(weights_in(model, regime.reinitialise), seed)
    _verify(model, pretrained)
    trained = weights_in(model, regime.train)
    if not trained:
        raise InputError(f"model {pretrained.name} has no weights in {', '.join(regime.train)}")
    for weight in trained.values():
        weight.requires_grad_()
    return model


def _zero_shot(pretrained: Pretrained, regime: ZeroShot, classes: Sequence[str]) -> Classifier:
    encoding = _encoding(pretrained)
    config = AutoConfig.from_pretrained(pretrained.folder, trust_remote_code=False)
    causal = encoding.tokenizer.mask_token_id is None
    if type(config) not in (MODEL_FOR_CAUSAL_LM_MAPPING if causal else MODEL_FOR_MASKED_LM_MAPPING):
        raise UnsupportedError("its family has no language-model head")
    prompt = choose_prompt(regime.prompt, regime.words, regime.calibrate, classes, causal=causal)
    network, new = _load(AutoModelForCausalLM if causal else AutoModelForMaskedLM, pretrained)
    if new:
        raise UnsupportedError("the checkpoint has no language-model head")
    model = ZeroShotClassifier(network, encoding, prompt, causal=causal)
    model.requires_grad_(False).offset.requires_grad_(prompt.calibrate)
    return _verify(model, pretrained)


def _as_is(pretrained: Pretrained, regime: AsIs, classes: Sequence[str]) -> Classifier:
    outputs = pretrained.output_order(regime, classes)
    network, new = _load(AutoModelForSequenceClassification, pretrained)
    if new:
        raise InputError(f"model {pretrained.name} lacks weights such as {min(new)}")
    if network.config.num_labels < 2:
        raise InputError(f"model {pretrained.name} has one output; a softmax needs two or more")
    return _verify(TransformerClassifier(network, _encoding(pretrained), outputs), pretrained)


def _load(auto_class: Any, pretrained: Pretrained, **options: Any) -> tuple[Any, set[str]]:
    """The frozen network, and the names of the weights that the checkpoint did not supply."""
    network, report = auto_class.from_pretrained(
        pretrained.folder,
        use_safetensors=True,
        trust_remote_code=False,
        dtype=torch.float32,
        output_loading_info=True,
        **options,
    )
    if network.config.is_encoder_decoder:
        raise InputError(f"model {pretrained.name} is an encoder-decoder, which is not supported")
    network.config.use_cache = False
    network.config.pad_token_id = _encoding(pretrained).pad_id
    new = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
    return network.requires_grad_(False).eval(), {f"network.{name}" for name in new}


@cache
def _encoding(pretrained: Pretrained) -> Encoding:
    tokenizer = AutoTokenizer.from_pretrained(pretrained.folder, trust_remote_code=False)
    config = AutoConfig.from_pretrained(pretrained.folder, trust_remote_code=False)
    # Some tokenizers, BERT-tiny's among them, state no limit of their own.
    positions = getattr(config, "max_position_embeddings", None) or tokenizer.model_max_length
    if "roberta" in config.model_type:
        positions -= config.pad_token_id + 1
    return Encoding.of(tokenizer, min(positions, tokenizer.model_max_length))


@torch.no_grad()
def _verify(model: TransformerClassifier, pretrained: Pretrained) -> Classifier:
    """Refuse a network that computes something else when it is entered at its first layer."""
    batch = model.eval().encode([["she", "reads", "a", "book"], ["he", "left"]])
    embeddings = model.embed(batch.input_ids)
    expected = torch.cat([model.reference_logits(batch[row].input_ids) for row in (0, 1)])
    for path in (model, model.fast_forward):
        if not torch.allclose(path(embeddings, batch.attention_mask), expected, 1e-3, 1e-3):
            raise InputError(
                f"model {pretrained.name} is not supported: its logits from embeddings differ"
                " from its logits from token ids"
            )
    return model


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


@contextmanager
def _explained_failures(pretrained: Pretrained) -> Iterator[None]:
    """Turn the library's refusals into one line."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"model {pretrained.name} could not be loaded: {cause}") from error
