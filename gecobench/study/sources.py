"""What may be given as a model: an id, a folder, an adapter, or objects in memory.

Only the last two need torch here, so their modules are imported when they occur.
"""

import os
import uuid
from contextlib import ExitStack
from typing import Any

import cloudpickle

from gecobench import users_code
from gecobench.errors import InputError
from gecobench.methods.fingerprint import OpaqueError, fingerprint
from gecobench.models.pretrained import ADAPTER, Pretrained, find_pretrained, locate
from gecobench.progress import say
from gecobench.store import Store


def find_model(source: Any, store: Store) -> Pretrained:
    shelf = store.folder / "models"
    if isinstance(source, str | os.PathLike):
        folder, name, _ = locate(os.fspath(source))
        if not (folder / ADAPTER).is_file():
            return find_pretrained(os.fspath(source))
        from gecobench.models.saving import save_adapted

        return save_adapted(folder, name, shelf)
    if isinstance(source, tuple) and len(source) == 2:
        from gecobench.models.saving import save_objects

        return save_objects(source[0], source[1], shelf)
    return _torch_model(source, store)


def pickled(value: object) -> bytes:
    """With the user's modules by value, for a child's pipe. It is never written to disk."""
    with ExitStack() as stack:
        for module in users_code.users_modules():
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return cloudpickle.dumps(value)


def _torch_model(own: Any, store: Store) -> Pretrained:
    from gecobench.models.torch_model import TorchModel

    if not isinstance(own, TorchModel):
        raise InputError(
            "model: must be an id, a folder, a pair (network, tokenizer) or a"
            f" gecobench.TorchModel, not a {type(own).__name__}"
        )
    name, patches = type(own.network).__name__, users_code.patches_by(None)
    try:
        content = pickled((patches, own))
    except Exception as error:
        raise InputError(f"model {name} cannot be sent to another process: {error}") from error
    try:
        key = fingerprint(own, patches)  # type: ignore[arg-type]
    except OpaqueError as error:
        say(f"{name} is computed anew in every run, as it refers to {error}, which is opaque.")
        key = uuid.uuid4().hex
    return Pretrained(
        name,
        store.folder,
        key,
        tuple(map(str, own.labels)),
        family="torch",
        width=own.embedding.embedding_dim,
        layers=1,
        head="softmax",
        pickled=content,
    )
