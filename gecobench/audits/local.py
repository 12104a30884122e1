"""The back end for a transformers model on this machine. Only a new call loads torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from gecobench.audits.calls import Call, Keep
from gecobench.hashing import digest, file_sha256
from gecobench.migrations.corrections import had_wrong_replies
from gecobench.migrations.store import adopted
from gecobench.models.pretrained import Pretrained, find_pretrained, locate
from gecobench.store import Store

if TYPE_CHECKING:
    from gecobench.audits.generator import Generator

_DRAFTS = "drafts-v1.json"
_CHAT_FILES = ("chat_template.jinja", "generation_config.json")


@dataclass(frozen=True)
class LocalModel:
    model: str
    device: str = "auto"
    precision: str | None = None
    """None is float32 on a CPU, and the model's own elsewhere."""
    store: Store | None = None
    """For unfinished replies."""

    @cached_property
    def identity(self) -> dict[str, object]:
        paths = (self._pretrained.folder / name for name in _CHAT_FILES)
        chat = {path.name: file_sha256(path) for path in paths if path.is_file()}
        weights = digest(self._pretrained.fingerprint, chat)
        identity: dict[str, object] = {"model": self._pretrained.name, "weights": weights}
        identity |= {"precision": self.precision} if self.precision else {}
        if had_wrong_replies(self._pretrained):
            identity["generator"] = 2
        return identity

    def answer(self, calls: Sequence[Call], keep: Keep) -> None:
        entry = adopted((self.store or Store.open()).entry("drafts", self.identity))
        drafts = entry.get_json(_DRAFTS) or {}
        for finished in self._generator.replies(calls, drafts):
            going_on = keep(finished)
            if drafts:
                entry.put_json(_DRAFTS, drafts)
            else:
                entry.remove(_DRAFTS)
            if not going_on:
                return

    @cached_property
    def _pretrained(self) -> Pretrained:
        return find_pretrained(locate(self.model, also=_CHAT_FILES))

    @cached_property
    def _generator(self) -> "Generator":
        from gecobench.audits.generator import Generator

        return Generator(self._pretrained, self.device, self.precision)
