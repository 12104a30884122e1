"""A hash of a user's method, so that an edit makes its stored scores stale, and no others."""

import copyreg
import dis
import hashlib
import inspect
import io
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from gecobench.hashing import digest, file_sha256
from gecobench.users_code import Patches, is_users_file

_BOOKKEEPING = {
    "__dict__",
    "__weakref__",
    "__module__",
    "__doc__",
    "__firstlineno__",
    "__slotnames__",
    "_abc_impl",
}
_COPYING = ("__reduce_ex__", "__reduce__", "__getstate__", "__getnewargs__")
_WITHOUT_DATA = ("logging", "threading", "_thread")
_WHOLE_IN_REPR = ("pathlib", "datetime", "decimal", "fractions", "typing", "__future__")


class OpaqueError(Exception):
    """A method refers to something whose content cannot be seen. The message names it."""


def fingerprint(function: Callable[..., Any], patches: Patches) -> str:
    """A hash of a function, of all that it refers to, and of the patches that it runs under.

    Other installed packages count by name alone.
    """
    package = _package(getattr(getattr(function, "func", function), "__module__", None))
    description = _Description(None if package == "gecobench" else package)
    try:
        return digest(description.of(function), *map(description.of, sorted(patches.items())))
    except RecursionError:
        raise OpaqueError("data that is nested too deeply") from None


class _Description:
    """Turns any Python value into JSON that is the same in every process."""

    def __init__(self, package: str | None) -> None:
        self.package = package
        self.seen: dict[int, tuple[int, object]] = {}

    def of(self, value: Any) -> object:
        if value is os.environ:
            return "os.environ"
        if value is None or isinstance(value, bool | int | float | str | bytes | np.generic):
            return repr(value)
        if isinstance(value, tuple):
            return [self.of(item) for item in value]
        if id(value) in self.seen:
            return ["again", self.seen[id(value)][0]]
        self.seen[id(value)] = len(self.seen), value  # Held, so that its id is not reused.
        return self._code(value) or self._data(value)

    def _code(self, value: Any) -> object:
        match value:
            case FunctionType() if self._is_followed(value.__module__) or value.__closure__:
                return self._function(value)
            case type() if self._is_followed(value.__module__):
                members = {k: v for k, v in vars(value).items() if k not in _BOOKKEEPING}
                return [self.of(value.__bases__), self.of(members)]
            case FunctionType() | type():
                return f"{value.__module__}.{value.__qualname__}"
            case ModuleType():
                return self._module(value.__name__)
            case MethodType():
                return self.of((value.__func__, value.__self__))
            case partial():
                return self.of((value.func, value.args, value.keywords))
            case staticmethod() | classmethod():
                return self.of(value.__func__)
            case property():
                return self.of(value.fget)
            case CodeType():
                fields = (value.co_code, value.co_consts, value.co_names, value.co_varnames)
                return self.of(fields)
        return None

    def _data(self, value: Any) -> object:
        if _package(type(value).__module__) == "gecobench" and hasattr(value, "keyed_by"):
            return self.of(value.keyed_by)  # Our own code counts by its version.
        if isinstance(value, Mapping):
            return [[self.of(key), self.of(item)] for key, item in value.items()] + self._rest(
                value
            )
        if isinstance(value, set | frozenset):
            return [self.of(item) for item in sorted(value, key=repr)]
        if isinstance(value, list):
            return [self.of(item) for item in value] + self._rest(value)
        if type(value) in (np.ndarray, np.memmap) or _is_dense_tensor(value):
            return self._array(value)
        if "__wrapped__" in getattr(value, "__dict__", ()):
            return self.of(value.__wrapped__)
        package = _package(type(value).__module__)
        if package in _WITHOUT_DATA or _is_output(value):
            return type(value).__name__
        if package in _WHOLE_IN_REPR or isinstance(value, range | slice | complex):
            return repr(value)
        return self._object(value)

    def _rest(self, container: Any) -> list[object]:
        """What a container holds beside its items, such as a default for missing keys."""
        parts = getattr(container, "default_factory", None), getattr(container, "__dict__", None)
        return [self.of(part) for part in parts if part]

    def _object(self, value: Any) -> object:
        """Its state, as it would tell `copy` of it. Unlike a repr, that leaves nothing out."""
        kind = type(value)
        try:
            state = copyreg.dispatch_table.get(kind, lambda own: own.__reduce_ex__(4))(value)
        except Exception:
            raise OpaqueError(f"a {kind.__name__}") from None
        if isinstance(state, str):  # The name of something global.
            return re.sub(r"0x[0-9a-fA-F]+", "", repr(value))
        is_plain = all(
            getattr(kind, hook, None) is getattr(object, hook, None) for hook in _COPYING
        )
        if is_plain and kind not in copyreg.dispatch_table:
            return self.of((kind, getattr(value, "__dict__", None), _slots(value)))
        items = [list(part) for part in state[3:5] if part is not None]
        return self.of((kind, state[:3], items))

    def _array(self, value: Any) -> object:
        if _is_dense_tensor(value):
            value = value.detach().cpu()
            value = value if value.is_complex() else value.double()
        array = np.asarray(value)
        if array.dtype.hasobject or array.dtype.kind == "T":
            return self.of(array.tolist())
        return [array.shape, hashlib.sha256(array.tobytes()).hexdigest()]

    def _function(self, function: FunctionType) -> object:
        cells = tuple(inspect.getclosurevars(function).nonlocals.values())
        if not self._is_followed(function.__module__):
            return [function.__qualname__, self.of(cells)]  # A library's wrapper or closure.
        code = function.__code__
        names = dict.fromkeys(_names(code, "LOAD_GLOBAL", "LOAD_NAME"))
        if hidden := (names.keys() & {"globals", "eval", "exec"}) - function.__globals__.keys():
            raise OpaqueError(f"names through {min(hidden)}()")
        used = {name: function.__globals__[name] for name in names if name in function.__globals__}
        imported = [self._module(name) for name in _names(code, "IMPORT_NAME")]
        defaults = (function.__defaults__, function.__kwdefaults__)
        described = [self.of((code, defaults, cells, used)), imported]
        attributes = {k: v for k, v in vars(function).items() if k != "__wrapped__"}
        return described + [self.of(part) for part in (attributes, _environment(code)) if part]

    def _module(self, name: str) -> object:
        """A followed module counts whole, with the followed modules that it uses."""
        file = _file_of(name)
        if not (file and self._is_followed(name)):
            return name
        # Data may have been loaded or assigned since, so the file alone does not tell.
        members = vars(sys.modules[name]) if name in sys.modules else {}
        own = tuple(value for key, value in members.items() if not key.startswith("__"))
        return [file_sha256(Path(file)), self.of(own)]

    def _is_followed(self, module: str | None) -> bool:
        if module == "__main__" or _package(module) == self.package:
            return True
        file = _file_of(module) if module else None
        return file is not None and is_users_file(file)


def _is_dense_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor) and value.layout == torch.strided


def _is_output(value: object) -> bool:
    """A log or a terminal, which a method only writes to."""
    is_file = isinstance(value, io.IOBase) and not (value.closed or value.readable())
    return is_file or value is sys.stdout or value is sys.stderr


def _environment(code: CodeType) -> dict[str, str]:
    """The environment variables that it seems to ask for."""
    if not {"environ", "getenv"} & set(_names(code, "LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD")):
        return {}
    texts = [value for value in _names(code, "LOAD_CONST") if isinstance(value, str)]
    return {name: os.environ[name] for name in texts if name.isidentifier() and name in os.environ}


def _slots(value: object) -> list[object]:
    declaring = (kind for kind in type(value).__mro__ if "__slots__" in vars(kind))
    members = (member for kind in declaring for member in vars(kind).values())
    return [getattr(value, m.__name__, None) for m in members if inspect.ismemberdescriptor(m)]


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]


def _file_of(module: str) -> str | None:
    """Where a module lives. One that a function imports only when called is not loaded yet."""
    if module in sys.modules:
        return getattr(sys.modules[module], "__file__", None)
    relative = module.replace(".", "/")
    places = (Path(root, relative + end) for root in sys.path for end in (".py", "/__init__.py"))
    return next((str(path) for path in places if path.is_file()), None)


def _names(code: CodeType, *operations: str) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname in operations)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant, *operations)
