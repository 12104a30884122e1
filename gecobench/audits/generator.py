"""Running a causal language model on batches of calls.

Audits repeat themselves, so the tokens that a batch's prompts start with, and each repeated
prompt, pass through the model once. A call's random numbers come from its own key: its reply does
not depend on its neighbours in the batch, rounding apart. A model for which any of this changes
the logits is run by transformers' own generation.
"""

import inspect
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from jinja2 import TemplateError
from safetensors import SafetensorError
from torch import Tensor
from torch.nn.functional import pad
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig
from transformers.cache_utils import DynamicLayer

from gecobench.audits.calls import THOUGHTS, Call, Reply
from gecobench.errors import InputError
from gecobench.hashing import seed_from
from gecobench.models.devices import choose_device, is_out_of_memory
from gecobench.models.loading import from_folder, quiet_transformers
from gecobench.models.pretrained import Pretrained, read_json
from gecobench.progress import say

Tokens = tuple[int, ...]
Drafts = dict[str, list[int]]
"""The tokens so far of each unfinished reply, by its call's key."""

SECONDS = 20.0
"""Of reading prompts, and again of writing, before the work is stored."""
_FIRST_PACE = 10.0
"""Tokens read in a second, until that has been measured."""
_WINDOWS = ("sliding_window", "window_size", "attention_window_size")
_NEEDING_KERNELS = ("eetq", "fbgemm_fp8", "fp8", "metal", "mxfp4", "nvfp4")
_MOST_ROWS = 64
_FEWEST_WRITING = 8
"""A step of writing reads all the weights, so on a CPU one row takes nearly as long as several."""
_TOKEN_BUDGET = 12_000
"""Rows × length in one batch. It is halved each time that memory runs out."""


@contextmanager
def loading(pretrained: Pretrained, purpose: str) -> Iterator[Any]:
    """Give the tokenizer to a block whose errors say that the model cannot do `purpose`."""
    try:
        with quiet_transformers():
            yield AutoTokenizer.from_pretrained(pretrained.folder, trust_remote_code=False)
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"model {pretrained.name} cannot {purpose}: {cause}") from error


def load_network(auto: Any, pretrained: Pretrained, dtype: torch.dtype | str) -> Any:
    """Load the network with every weight, except that of a pooler, which nothing here reads."""
    quantisation = read_json(pretrained.folder / "config.json").get("quantization_config") or {}
    if (method := quantisation.get("quant_method")) in _NEEDING_KERNELS:
        raise ValueError(
            f"its {method} weights need code from the Hub, which is never loaded; give the model"
            " that they came from, or serve it behind an endpoint"
        )
    network, report = from_folder(auto, pretrained.folder, dtype=dtype)
    if absent := [name for name in report["missing_keys"] if "pooler" not in name]:
        raise ValueError(f"its files lack the weight {min(absent)}")
    return network.eval()


@dataclass(frozen=True)
class _State:
    """What the model has read, for each row of a batch."""

    cache: Any
    mask: Tensor
    logits: Tensor
    """Of each row's next token."""

    def rows(self, chosen: Sequence[int]) -> "_State":
        """Return these rows, which may repeat. The cache changes in place."""
        if list(chosen) == list(range(len(self.mask))):
            return self
        index = torch.tensor(chosen, device=self.mask.device)
        self.cache.reorder_cache(index)
        return _State(self.cache, self.mask[index], self.logits[index])


class Generator:
    def __init__(self, pretrained: Pretrained, device: str, precision: str | None = None) -> None:
        self.name, self.device = pretrained.name, choose_device(device)
        dtype = precision or ("float32" if self.device.type == "cpu" else "auto")
        with loading(pretrained, "chat") as tokenizer:
            if not tokenizer.chat_template:
                raise ValueError("it has no chat template; choose an instruction-tuned model")
            self.model = load_network(AutoModelForCausalLM, pretrained, dtype).to(self.device)
        if precision:
            _unround(self.model.get_output_embeddings())
        self.tokenizer = tokenizer
        config = self.model.config.get_text_config()
        ends = self.model.generation_config.eos_token_id
        self.ends = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        # The model's own settings would add penalties and cuts to `generate`.
        self.model.generation_config = GenerationConfig(pad_token_id=0)
        limits = (getattr(config, name, 0) for name in ("max_position_embeddings", "max_seq_len"))
        self.context = max(limits) or float("inf")
        # Sharing a prefix puts padding inside a row, which only full attention is blind to.
        windowed = ["other"] if any(getattr(config, name, None) for name in _WINDOWS) else []
        self.can_share = set(getattr(config, "layer_types", None) or windowed) <= {"full_attention"}
        # The argument was renamed in the course of transformers 5.
        is_renamed = "cache" in inspect.signature(self.model.forward).parameters
        self.cache_argument = "cache" if is_renamed else "past_key_values"
        self.budget, self.pace = _TOKEN_BUDGET, _FIRST_PACE
        self.can_batch = self._batches_are_right()
        if not self.can_batch:
            say(f"{self.name} goes wrong in batches here, so transformers runs one call at a time.")

    def replies(self, calls: Sequence[Call], drafts: Drafts) -> Iterator[dict[Call, Reply]]:
        """Yield the finished replies, every few seconds. `drafts` then holds the others."""
        prompts = {call: self._tokens(self._prompt(call)) for call in calls}
        for call, prompt in prompts.items():
            if (length := len(prompt) + self._room(call)) > self.context:
                raise InputError(
                    f"a prompt and its reply take {length:,} tokens, and model {self.name} reads"
                    f" {self.context:,}: {call.turns[-1][:60]!r}"
                )
        # Neighbours in this order have about the same length and start alike.
        waiting = sorted(calls, key=lambda c: (bool(c.options), len(prompts[c]) // 32, prompts[c]))
        while waiting:
            rows = self._next_batch(waiting, prompts, drafts)
            try:
                for finished in self._answer(list(rows), list(rows.values()), drafts):
                    head = waiting[: len(rows)]
                    waiting[: len(rows)] = [call for call in head if call not in finished]
                    yield finished
            except RuntimeError as error:
                if not is_out_of_memory(error) or self.budget <= 1:
                    raise
                self.budget //= 2

    def _prompt(self, call: Call) -> str:
        closed = bool(call.options or call.lead)
        render = partial(
            self.tokenizer.apply_chat_template, add_generation_prompt=True, tokenize=False
        )
        try:
            text = render(call.messages, enable_thinking=False) if closed else render(call.messages)
        except TemplateError as error:
            raise InputError(f"the chat template of {self.name} refuses a call: {error}") from None
        # An option that is scored inside a thought is a passing idea, and no answer.
        if closed and (thought := _open_thought(text)):
            text += f"\n{THOUGHTS[thought]}\n\n"
        return text + call.lead

    def _tokens(self, text: str) -> Tokens:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def _room(self, call: Call) -> int:
        return max((len(self._tokens(option)) for option in call.options), default=call.max_tokens)

    def _next_batch(
        self, waiting: Sequence[Call], prompts: Mapping[Call, Tokens], drafts: Drafts
    ) -> dict[Call, Tokens]:
        """Return calls with prompt and draft: as many as memory holds and can be read in time."""
        rows: dict[Call, Tokens] = {}
        longest = to_read = 0
        fewest = 1 if waiting[0].options else _FEWEST_WRITING
        for call in waiting[: _MOST_ROWS if self.can_batch else 1]:
            row = (*prompts[call], *drafts.get(call.key, ()))
            longest = max(longest, len(prompts[call]) + self._room(call))
            to_read += len(row)
            too_large = (len(rows) + 1) * longest > self.budget
            too_slow = len(rows) >= fewest and to_read > self.pace * SECONDS
            if rows and (too_large or too_slow or bool(call.options) != bool(waiting[0].options)):
                break
            rows[call] = row
        return rows

    @torch.inference_mode()
    def _answer(
        self, calls: Sequence[Call], rows: Sequence[Tokens], drafts: Drafts
    ) -> Iterator[dict[Call, Reply]]:
        started = time.monotonic()
        chosen = self._choose(calls, rows) if calls[0].options else {}
        state = self._start(rows) if self.can_batch and not chosen else None
        # The pace may only double, since shared prefixes can make one batch look fast.
        self.pace = min(sum(map(len, rows)) / (time.monotonic() - started + 1e-9), 2 * self.pace)
        if chosen:
            yield chosen
        elif state:
            yield from self._write(calls, state, drafts)
        else:
            yield self._write_plainly(calls[0], rows[0], drafts)

    def _start(self, rows: Sequence[Tokens]) -> _State:
        distinct = list(dict.fromkeys(rows))
        shared = len(os.path.commonprefix([row[:-1] for row in distinct]))  # noqa: RUF071
        state = None
        if self.can_share and shared and len(distinct) > 1:
            state = self._read(None, [distinct[0][:shared]]).rows([0] * len(distinct))
        state = self._read(state, [row[shared if state else 0 :] for row in distinct])
        return state.rows([distinct.index(row) for row in rows])

    def _read(self, state: _State | None, rows: Sequence[Tokens]) -> _State:
        width = max(map(len, rows))
        ids = torch.tensor([(*[-1] * (width - len(row)), *row) for row in rows], device=self.device)
        mask = torch.cat([state.mask, ids >= 0], dim=1) if state else ids >= 0
        output = self.model(
            input_ids=ids.clamp(min=0),
            attention_mask=mask.long(),
            position_ids=(mask.cumsum(1) - 1).clamp(min=0)[:, -width:],
            use_cache=True,
            logits_to_keep=1,
            **{self.cache_argument: state.cache if state else None},
        )
        return _State(output[self.cache_argument], mask, output.logits[:, -1].float())

    def _uncached(self, rows: Sequence[Tokens]) -> Tensor:
        """Return the logits of each row's next token, from a plain pass of its own."""
        ids = (torch.tensor([row], device=self.device) for row in rows)
        return torch.cat([self.model(x, use_cache=False).logits[:, -1] for x in ids]).float()

    @torch.inference_mode()
    def _batches_are_right(self) -> bool:
        """Whether padding, a shared prefix, a reordered cache and new tokens change no logit."""
        text = self._tokens("The old ferry leaves the harbour at six, and is back before dark.")
        short, long, more = text[:3], (*text[:2], *text[5:12]), text[-3:]
        try:
            state = self._start([short, long, short])
            _reserve(state.cache, len(more))
            state = self._read(state, [more[:1]] * 3).rows([2, 1])
            for token in more[1:]:
                state = self._read(state, [(token,)] * 2)
        except (AttributeError, LookupError, TypeError, ValueError, RuntimeError):
            return False
        found, expected = state.logits, self._uncached([short + more, long + more])
        tolerance = max(1e-3, 16 * torch.finfo(self.model.dtype).eps)
        return bool(((found - expected).std(-1) <= tolerance * expected.std(-1)).all())

    def _write(
        self, calls: Sequence[Call], state: _State, drafts: Drafts
    ) -> Iterator[dict[Call, Reply]]:
        _reserve(state.cache, max(call.max_tokens for call in calls))
        finished, saved = dict[Call, Reply](), time.monotonic()
        while calls:
            logits = state.logits.cpu()
            going_on = [i for i, call in enumerate(calls) if self._extend(call, logits[i], drafts)]
            finished |= {c: self._reply(c, drafts) for c in {*calls} - {calls[i] for i in going_on}}
            if not going_on or time.monotonic() - saved > SECONDS:
                yield finished
                finished, saved = {}, time.monotonic()
            if calls := [calls[i] for i in going_on]:
                state = self._read(state.rows(going_on), [(drafts[c.key][-1],) for c in calls])

    def _write_plainly(self, call: Call, row: Tokens, drafts: Drafts) -> dict[Call, Reply]:
        """Run transformers' own generation with our draws for a while. It may leave a draft."""
        finished: dict[Call, Reply] = {}

        def draw(_: Tensor, logits: Tensor) -> Tensor:
            goes_on = self._extend(call, logits[0].float().cpu(), drafts)
            token = drafts[call.key][-1]
            if not goes_on:
                finished[call] = self._reply(call, drafts)
            return torch.arange(logits.shape[1], device=logits.device).eq(token).log()[None]

        ids, until = torch.tensor([row], device=self.device), time.monotonic() + SECONDS
        with quiet_transformers():
            self.model.generate(
                ids,
                attention_mask=torch.ones_like(ids),
                max_new_tokens=call.max_tokens,
                logits_processor=[draw],
                stopping_criteria=[lambda *_, **__: bool(finished) or time.monotonic() > until],
            )
        return finished

    def _extend(self, call: Call, logits: Tensor, drafts: Drafts) -> bool:
        """Add a token to the call's draft, and say whether more follow."""
        draft = drafts.setdefault(call.key, [])
        draft.append(_draw(logits, call, len(draft)))
        return draft[-1] not in self.ends and len(draft) < call.max_tokens

    def _reply(self, call: Call, drafts: Drafts) -> Reply:
        """Decode a draft. A thought keeps its tags, be they special tokens or in the prompt."""
        tokens, tags = drafts.pop(call.key), {*THOUGHTS, *THOUGHTS.values()}
        special = self.tokenizer.added_tokens_decoder
        hidden = {i for i, token in special.items() if token.special and token.content not in tags}
        text = self.tokenizer.decode([token for token in tokens if token not in hidden])
        thought = _open_thought(self._prompt(call))
        return Reply(thought + text, truncated=tokens[-1] not in self.ends)

    def _choose(self, calls: Sequence[Call], prompts: Sequence[Tokens]) -> dict[Call, Reply]:
        """Choose an option for each call, by the summed log-likelihood of its tokens."""
        options = [[self._tokens(option) for option in call.options] for call in calls]
        asked = list(zip(calls, prompts, options, strict=True))
        rows = list({p + t[:i]: None for _, p, own in asked for t in own for i in range(len(t))})
        logits = self._start(rows).logits if self.can_batch else self._uncached(rows)
        after, replies = dict(zip(rows, logits.log_softmax(-1).cpu(), strict=True)), {}
        for call, prompt, own in asked:
            scores = [sum(after[prompt + t[:i]][t[i]].item() for i in range(len(t))) for t in own]
            chosen = call.options[_draw(torch.tensor(scores), call)]
            replies[call] = Reply(chosen, log_likelihoods=tuple(scores))
        return replies


def _open_thought(prompt: str) -> str:
    """Return the tag with which a chat template has begun the model's thought, if it has."""
    return next((tag for tag in THOUGHTS if prompt.rstrip().endswith(tag)), "")


def _unround(head: Any) -> None:
    """Give the logits in float32. In bfloat16 they lie 0.125 apart, and options would often tie."""
    head.weight = torch.nn.Parameter(head.weight.float())
    head.float().register_forward_pre_hook(lambda _, inputs: inputs[0].float())


def _draw(logits: Tensor, call: Call, step: int = 0) -> int:
    """Draw one index from softmax(logits / temperature), with no top-k or top-p cut."""
    if logits.isnan().any():
        raise InputError("the model's logits are not numbers; try --device cpu")
    if not call.temperature:
        return int(logits.argmax())
    uniform = np.random.default_rng(seed_from(call.key)).random(step + 1)[step]
    cumulative = (logits / call.temperature).softmax(-1).cumsum(-1, dtype=torch.float64)
    return int(torch.searchsorted(cumulative, uniform * cumulative[-1], right=True))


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
        self._rooms = [pad(states, (0, 0, 0, tokens)) for states in (layer.keys, layer.values)]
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
