"""A user's own code: telling it from a library's, saying where it failed, and hashing it."""

import dis
import hashlib
import inspect
import re
import site
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from importlib.metadata import distributions
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from gecobench.hashing import digest, file_sha256


@cache
def is_users_file(file: str) -> bool:
    """False for Python's own files, installed packages and gecobench."""
    libraries = [
        *site.getsitepackages(),
        site.getusersitepackages(),
        sysconfig.get_path("stdlib"),
        str(Path(__file__).parents[1]),
    ]
    path = Path(file).resolve()
    if file.startswith("<frozen") or any(path.is_relative_to(Path(f).resolve()) for f in libraries):
        return False
    return not any(path in _installed_in(folder) for folder in path.parents)


@cache
def _installed_in(folder: Path) -> set[Path]:
    """The files that an installer put there, as `pip install --target` and cluster modules do."""
    wheels = (own for own in distributions(path=[str(folder)]) if own.read_text("RECORD"))
    return {folder / file for wheel in wheels for file in wheel.files or ()}


def describe(error: BaseException) -> str:
    """The error's type and first line, with the last line of the user's code that it passed."""
    first_line = str(error).strip().partition("\n")[0]
    frames = [f for f in traceback.extract_tb(error.__traceback__) if is_users_file(f.filename)]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {first_line}{place}"


def fingerprint_of_function(function: Callable[..., Any]) -> str:
    """A hash of a function and of the helpers, constants and objects that it refers to.

    Other installed packages count by name alone, and files that it reads do not count.
    """
    package = _package(getattr(getattr(function, "func", function), "__module__", None))
    return digest(_Description(None if package == "gecobench" else package).of(function))


class _Description:
    """Turns any Python value into JSON that is the same in every process."""

    def __init__(self, package: str | None) -> None:
        self.package = package
        self.seen: dict[int, tuple[int, object]] = {}

    def of(self, value: Any) -> object:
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
            return [[self.of(key), self.of(item)] for key, item in value.items()]
        if isinstance(value, set | frozenset):
            return [self.of(item) for item in sorted(value, key=repr)]
        if isinstance(value, list):
            return [self.of(item) for item in value]
        if hasattr(value, "__array__"):
            return self._array(value.detach().cpu().double() if hasattr(value, "detach") else value)
        if hasattr(value, "__wrapped__"):
            return self.of(value.__wrapped__)
        if _package(type(value).__module__) in ("logging", "threading", "_io"):
            return type(value).__name__
        if getattr(value, "__dict__", None) or self._is_followed(type(value).__module__):
            return self.of((type(value), getattr(value, "__dict__", None), _slots(value)))
        return re.sub(r"0x[0-9a-fA-F]+", "", repr(value))

    def _array(self, value: Any) -> object:
        array = np.asarray(value)
        if array.dtype == object:
            return self.of(array.tolist())
        return [array.shape, hashlib.sha256(array.tobytes()).hexdigest()]

    def _function(self, function: FunctionType) -> object:
        cells = tuple(inspect.getclosurevars(function).nonlocals.values())
        if not self._is_followed(function.__module__):
            return [function.__qualname__, self.of(cells)]  # A library's wrapper or closure.
        names = dict.fromkeys(_names(function.__code__, "LOAD_GLOBAL", "LOAD_NAME"))
        used = {name: function.__globals__[name] for name in names if name in function.__globals__}
        imported = [self._module(name) for name in _names(function.__code__, "IMPORT_NAME")]
        defaults = (function.__defaults__, function.__kwdefaults__)
        return [self.of((function.__code__, defaults, cells, used)), imported]

    def _module(self, name: str) -> object:
        """A followed module counts whole, with the followed modules that it uses."""
        file = _file_of(name)
        if not (file and self._is_followed(name)):
            return name
        members = vars(sys.modules[name]).values() if name in sys.modules else ()
        code = tuple(m for m in members if isinstance(m, ModuleType | FunctionType | type))
        return [file_sha256(Path(file)), self.of(code)]

    def _is_followed(self, module: str | None) -> bool:
        if module == "__main__" or _package(module) == self.package:
            return True
        file = _file_of(module) if module else None
        return file is not None and is_users_file(file)


_BOOKKEEPING = {"__dict__", "__weakref__", "__module__", "__doc__", "__firstlineno__", "_abc_impl"}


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
