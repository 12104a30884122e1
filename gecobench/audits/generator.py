"""Running a causal language model on batches of calls.

Audits repeat themselves, so the tokens that a batch's prompts start with, and each repeated
prompt, pass through the model once. A call's random numbers come from its own key: its reply does
not depend on its neighbours in the batch, rounding apart.
"""

import copy
import inspect
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from jinja2 import TemplateError
from safetensors import SafetensorError
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.cache_utils import DynamicLayer

from gecobench.audits.calls import Call, Reply
from gecobench.errors import InputError
from gecobench.hashing import seed_from
from gecobench.models.devices import choose_device, is_out_of_memory
from gecobench.models.loading import quiet_transformers
from gecobench.models.pretrained import Pretrained

Tokens = tuple[int, ...]

_MOST_ROWS = 64
_TOKEN_BUDGET = 12_000
"""Rows × length in one batch. It is halved each time that memory runs out."""


@contextmanager
def loading(pretrained: Pretrained, purpose: str) -> Iterator[Any]:
    """The tokenizer, in a block whose errors say that the model cannot do `purpose`."""
    try:
        with quiet_transformers():
            yield AutoTokenizer.from_pretrained(pretrained.folder, trust_remote_code=False)
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"model {pretrained.name} cannot {purpose}: {cause}") from error


def load_network(auto: Any, pretrained: Pretrained, dtype: torch.dtype | str) -> Any:
    """The network with every weight, except that of a pooler, which nothing here reads."""
    network, report = auto.from_pretrained(
        pretrained.folder,
        dtype=dtype,
        use_safetensors=True,
        trust_remote_code=False,
        output_loading_info=True,
    )
    if absent := [name for name in report["missing_keys"] if "pooler" not in name]:
        raise ValueError(f"its files lack the weight {min(absent)}")
    return network.eval()


@dataclass(frozen=True)
class _State:
    """What the model has read, for each row of a batch."""

    cache: Any
    mask: Tensor
    logits: Tensor
    """Rows × the positions kept × the vocabulary."""

    def rows(self, chosen: Sequence[int]) -> "_State":
        """These rows, which may repeat. The cache changes in place."""
        if list(chosen) == list(range(len(self.mask))):
            return self
        index = torch.tensor(chosen, device=self.mask.device)
        self.cache.reorder_cache(index)
        return _State(self.cache, self.mask[index], self.logits[index])


class Generator:
    def __init__(self, pretrained: Pretrained, device: str) -> None:
        self.name, self.device = pretrained.name, choose_device(device)
        dtype = torch.float32 if self.device.type == "cpu" else "auto"
        with loading(pretrained, "chat") as tokenizer:
            if not tokenizer.chat_template:
                raise ValueError("it has no chat template; choose an instruction-tuned model")
            self.model = load_network(AutoModelForCausalLM, pretrained, dtype).to(self.device)
        self.tokenizer = tokenizer
        config = self.model.config.get_text_config()
        ends = self.model.generation_config.eos_token_id
        self.ends = {self.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        self.context = getattr(config, "max_position_embeddings", None) or float("inf")
        # Sharing a prefix puts padding inside a row, which only full attention is blind to.
        windowed = ["other"] if getattr(config, "sliding_window", None) else []
        self.can_share = set(getattr(config, "layer_types", None) or windowed) <= {"full_attention"}
        # The argument was renamed in the course of transformers 5.
        is_renamed = "cache" in inspect.signature(self.model.forward).parameters
        self.cache_argument = "cache" if is_renamed else "past_key_values"
        self.budget = _TOKEN_BUDGET

    def replies(self, calls: Sequence[Call]) -> Iterator[dict[Call, Reply]]:
        """The replies, a batch at a time."""
        prompts = {call: self._prompt(call) for call in calls}
        for call, prompt in prompts.items():
            if (length := len(prompt) + self._room(call)) > self.context:
                raise InputError(
                    f"a prompt and its reply take {length:,} tokens, and model {self.name} reads"
                    f" {self.context:,}: {call.turns[-1][:60]!r}"
                )
        # Neighbours in this order have about the same length and start alike.
        waiting = sorted(calls, key=lambda c: (bool(c.options), len(prompts[c]) // 32, prompts[c]))
        while waiting:
            batch = self._next_batch(waiting, prompts)
            try:
                replies = self._answer(batch, [prompts[call] for call in batch])
            except RuntimeError as error:
                if not is_out_of_memory(error) or self.budget <= 1:
                    raise
                self.budget //= 2
                continue
            yield dict(zip(batch, replies, strict=True))
            del waiting[: len(batch)]

    def _prompt(self, call: Call) -> Tokens:
        try:
            text = self.tokenizer.apply_chat_template(
                call.messages, add_generation_prompt=True, tokenize=False
            )
        except TemplateError as error:
            raise InputError(f"the chat template of {self.name} refuses a call: {error}") from None
        return self._tokens(text + call.lead)

    def _tokens(self, text: str) -> Tokens:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def _room(self, call: Call) -> int:
        return max((len(self._tokens(option)) for option in call.options), default=call.max_tokens)

    def _next_batch(self, waiting: Sequence[Call], prompts: Mapping[Call, Tokens]) -> list[Call]:
        batch: list[Call] = []
        longest = 0
        for call in waiting[:_MOST_ROWS]:
            longest = max(longest, len(prompts[call]) + self._room(call))
            other_kind = bool(call.options) != bool(waiting[0].options)
            if batch and (other_kind or (len(batch) + 1) * longest > self.budget):
                break
            batch.append(call)
        return batch

    @torch.inference_mode()
    def _answer(self, calls: Sequence[Call], prompts: Sequence[Tokens]) -> list[Reply]:
        distinct = list(dict.fromkeys(prompts))
        shared = len(os.path.commonprefix([prompt[:-1] for prompt in distinct]))  # noqa: RUF071
        state = None
        if self.can_share and shared and len(distinct) > 1:
            state = self._read(None, [distinct[0][:shared]]).rows([0] * len(distinct))
        state = self._read(state, [prompt[shared if state else 0 :] for prompt in distinct])
        state = state.rows([distinct.index(prompt) for prompt in prompts])
        return self._choose(calls, state) if calls[0].options else self._write(calls, state)

    def _read(self, state: _State | None, rows: Sequence[Tokens], *, whole: bool = False) -> _State:
        """Read on. With `whole`, padding goes to the right and every position's logits are kept."""
        width = max(map(len, rows))
        padded = [
            (*row, *[-1] * (width - len(row))) if whole else (*[-1] * (width - len(row)), *row)
            for row in rows
        ]
        ids = torch.tensor(padded, device=self.device)
        mask = torch.cat([state.mask, ids >= 0], dim=1) if state else ids >= 0
        output = self.model(
            input_ids=ids.clamp(min=0),
            attention_mask=mask.long(),
            position_ids=(mask.cumsum(1) - 1).clamp(min=0)[:, -width:],
            use_cache=True,
            logits_to_keep=width if whole else 1,
            **{self.cache_argument: state.cache if state else None},
        )
        return _State(output[self.cache_argument], mask, output.logits.float())

    def _write(self, calls: Sequence[Call], state: _State) -> list[Reply]:
        _reserve(state.cache, max(call.max_tokens for call in calls))
        randoms = [_random(call) for call in calls]
        written: list[list[int]] = [[] for _ in calls]
        rows = list(range(len(calls)))
        while True:
            for row, logits in zip(rows, state.logits[:, -1].cpu(), strict=True):
                written[row].append(_draw(logits, calls[row].temperature, randoms[row]))
            going_on = [
                position
                for position, row in enumerate(rows)
                if written[row][-1] not in self.ends and len(written[row]) < calls[row].max_tokens
            ]
            if not going_on:
                break
            rows = [rows[position] for position in going_on]
            state = self._read(state.rows(going_on), [(written[row][-1],) for row in rows])
        texts = self.tokenizer.batch_decode(written, skip_special_tokens=True)
        return [
            Reply(text, truncated=tokens[-1] not in self.ends)
            for text, tokens in zip(texts, written, strict=True)
        ]

    def _choose(self, calls: Sequence[Call], state: _State) -> list[Reply]:
        options = [[self._tokens(option) for option in call.options] for call in calls]
        firsts = state.logits[:, -1].log_softmax(-1).cpu()
        scores = [firsts[row, [tokens[0] for tokens in own]] for row, own in enumerate(options)]
        longer = [(r, i) for r, own in enumerate(options) for i, t in enumerate(own) if len(t) > 1]
        size = min(max(self.budget // state.mask.shape[1], 1), _MOST_ROWS)
        for start in range(0, len(longer), size):
            chunk = longer[start : start + size]
            branch = copy.deepcopy(state).rows([row for row, _ in chunk])
            branch = self._read(branch, [options[row][i][:-1] for row, i in chunk], whole=True)
            for (row, i), logits in zip(chunk, branch.logits, strict=True):
                rest = list(options[row][i][1:])
                scores[row][i] += logits.log_softmax(-1)[range(len(rest)), rest].sum().cpu()
        return [
            Reply(
                call.options[_draw(own, call.temperature, _random(call))],
                log_likelihoods=tuple(own.tolist()),
            )
            for call, own in zip(calls, scores, strict=True)
        ]


def _random(call: Call) -> np.random.Generator:
    return np.random.default_rng(seed_from(call.key))


def _draw(logits: Tensor, temperature: float, random: np.random.Generator) -> int:
    """One index from softmax(logits / temperature), with no top-k or top-p cut."""
    if logits.isnan().any():
        raise InputError("the model's logits are not numbers; try --device cpu")
    if not temperature:
        return int(logits.argmax())
    cumulative = (logits / temperature).softmax(-1).cumsum(-1, dtype=torch.float64)
    return int(torch.searchsorted(cumulative, random.random() * cumulative[-1], right=True))


def _reserve(cache: Any, tokens: int) -> None:
    """Make room for this many more tokens in each plain layer of `cache`, to be written in place.

    transformers' own layer is copied whole for every new token, which takes most of the time of a
    batch of long prompts on a CPU.
    """
    layers = getattr(cache, "layers", [])
    for index, layer in enumerate(layers):
        if type(layer) is DynamicLayer and layer.is_initialized:
            layers[index] = _ReservedLayer(layer, tokens)


class _ReservedLayer(DynamicLayer):
    def __init__(self, layer: DynamicLayer, tokens: int) -> None:
        self.__dict__.update(vars(layer))
        self._rooms = [_with_room(layer.keys, tokens), _with_room(layer.values, tokens)]
        self._show(layer.get_seq_length())

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        start = self.get_seq_length()
        for room, new in zip(self._rooms, (keys, values), strict=True):
            room[..., start : start + new.shape[-2], :] = new
        return self._show(start + keys.shape[-2])

    def reorder_cache(self, rows: Tensor) -> None:
        self._rooms = [room[rows] for room in self._rooms]
        self._show(self.get_seq_length())

    def _show(self, length: int) -> tuple[Tensor, Tensor]:
        self.keys, self.values = (room[..., :length, :] for room in self._rooms)
        return self.keys, self.values


def _with_room(states: Tensor, tokens: int) -> Tensor:
    *rows, length, width = states.shape
    room = states.new_empty(*rows, length + tokens, width)
    room[..., :length, :] = states
    return room
