"""The back end for a transformers model on this machine. Only a new call loads torch."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from gecobench.audits.calls import Call, Keep
from gecobench.hashing import digest, file_sha256
from gecobench.models.pretrained import Pretrained, find_pretrained

if TYPE_CHECKING:
    from gecobench.audits.generator import Generator

_CHAT_FILES = ("chat_template.jinja", "generation_config.json")


@dataclass(frozen=True)
class LocalModel:
    model: str
    device: str = "auto"

    @cached_property
    def identity(self) -> dict[str, object]:
        paths = (self._pretrained.folder / name for name in _CHAT_FILES)
        chat = {path.name: file_sha256(path) for path in paths if path.is_file()}
        return {
            "model": self._pretrained.name,
            "weights": digest(self._pretrained.fingerprint, chat),
        }

    def answer(self, calls: Sequence[Call], keep: Keep) -> None:
        for finished in self._generator.replies(calls):
            if not keep(finished):
                return

    @cached_property
    def _pretrained(self) -> Pretrained:
        pretrained = find_pretrained(self.model)
        if not Path(self.model).expanduser().is_dir():
            _download_chat_files(self.model, revision=pretrained.folder.name)
        return pretrained

    @cached_property
    def _generator(self) -> "Generator":
        from gecobench.audits.generator import Generator

        return Generator(self._pretrained, self.device)


def _download_chat_files(model: str, revision: str) -> None:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError

    for name in _CHAT_FILES:
        # The cache also remembers that a model has no such file.
        if try_to_load_from_cache(model, name, revision=revision) is None:
            with suppress(EntryNotFoundError, OSError):
                hf_hub_download(model, name, revision=revision)
