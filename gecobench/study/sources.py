"""What may be given as a model: an id, a folder, an adapter, or objects in memory.

Only the last two need torch here, so their modules are imported when they occur.
"""

import hashlib
import os
from typing import Any

from gecobench import users_code
from gecobench.errors import InputError
from gecobench.hashing import digest
from gecobench.models.pretrained import ADAPTER, Pretrained, find_pretrained, locate
from gecobench.store import Store


def find_model(source: Any, store: Store) -> Pretrained:
    shelf = store.folder / "models"
    if isinstance(source, str | os.PathLike):
        place = locate(os.fspath(source))
        if not (place.folder / ADAPTER).is_file():
            return find_pretrained(place)
        from gecobench.models.saving import save_adapted

        return save_adapted(place, shelf)
    if isinstance(source, tuple) and len(source) == 2:
        from gecobench.models.saving import save_objects

        return save_objects(source[0], source[1], shelf)
    return _torch_model(source, store)


def _torch_model(own: Any, store: Store) -> Pretrained:
    from gecobench.models.torch_model import TorchModel

    if not isinstance(own, TorchModel):
        raise InputError(
            "model: must be an id, a folder, a pair (network, tokenizer) or a"
            f" gecobench.TorchModel, not a {type(own).__name__}"
        )
    name, patches = type(own.network).__name__, users_code.patches_by(None)
    try:
        content = users_code.pickled((patches, own))
    except Exception as error:
        raise InputError(f"model {name} cannot be sent to another process: {error}") from error
    return Pretrained(
        name,
        store.folder,
        _fingerprint(own),
        tuple(map(str, own.labels)),
        family="torch",
        width=own.embedding.embedding_dim,
        layers=1,
        head="softmax",
        pickled=content,
    )


def _fingerprint(own: Any) -> str:
    """Hash a TorchModel's weights, labels and source. It names the model in a run, and no more.

    Like a user's method, the model may depend on anything, so its results are computed anew.
    """
    weights = {
        name: hashlib.sha256(value.detach().cpu().double().numpy().tobytes()).hexdigest()
        for name, value in own.network.state_dict().items()
        if hasattr(value, "detach")
    }
    code = [users_code.source_of(part) for part in (own.network, own.forward, own.token_ids)]
    return digest(weights, code, list(map(str, own.labels)), own.pad_id)
