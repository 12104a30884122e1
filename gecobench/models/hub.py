"""A model's files on the Hugging Face Hub, resolved and cached as `from_pretrained` does it."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub import errors
from huggingface_hub.utils import filter_repo_objects

from gecobench.errors import InputError

_SECONDS = 10


@dataclass
class Snapshot:
    """One commit of a repository."""

    repo: str
    commit: str
    failure: Exception | None = None
    """Why files could not be downloaded. It matters only if one of them is required."""

    @classmethod
    def of(cls, repo: str, revision: str | None) -> "Snapshot":
        """Ask the Hub what a branch or tag stands for, or the cache if the Hub does not tell."""
        try:
            return cls(repo, hub.resolve_revision(repo, revision=revision).resolved)
        except errors.RevisionNotFoundError as error:
            raise InputError(f"model {repo} has no revision {revision!r}") from error
        except Exception:  # Such as a rate limit, or a proxy that is down.
            with suppress(errors.RevisionResolutionError):
                cached = hub.resolve_revision(repo, revision=revision, local_files_only=True)
                return cls(repo, cached.resolved)
            raise

    def fetch(self, patterns: list[str]) -> Path:
        """Download the matching files and return their folder. Some may be missing."""
        listed = self._listed()
        wanted = filter_repo_objects(listed or (), allow_patterns=patterns)
        download = partial(hub.snapshot_download, self.repo, revision=self.commit)
        if not self.failure and (listed is None or self._uncached(wanted)):
            try:
                # Without the Hub this fails at once, where a download would keep trying.
                hub.repo_info(self.repo, revision=self.commit, timeout=_SECONDS)
                return Path(download(allow_patterns=patterns))
            except Exception as error:
                self.failure = error
        try:
            return Path(download(allow_patterns=[], local_files_only=True))
        except errors.LocalEntryNotFoundError as error:
            raise self.failure or error from None

    def require(self, usual: Collection[str], optional: Collection[str]) -> None:
        """Refuse a cache that lacks one of these files, if the commit has it.

        `from_pretrained` may cache no list of a commit's files. The `usual` ones are then expected,
        unless the cache remembers that the Hub had none.
        """
        listed = self._listed()
        if missing := self._uncached(usual if listed is None else listed & {*usual, *optional}):
            raise FileNotFoundError(f"the cache lacks {min(missing)}. {self.failure}")

    def _listed(self) -> set[str] | None:
        try:
            return {file.path for file in hub.get_cached_repo_tree(self.repo, revision=self.commit)}
        except errors.CachedRepoTreeNotFoundError:
            return None

    def _uncached(self, names: Iterable[str]) -> list[str]:
        return [
            name
            for name in names
            if hub.try_to_load_from_cache(self.repo, name, revision=self.commit) is None
        ]
