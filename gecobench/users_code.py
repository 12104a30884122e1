"""A user's own code: loading it, telling it from a library's, and the patches that it makes."""

import importlib
import inspect
import os
import pkgutil
import re
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache, partial, update_wrapper
from importlib.metadata import distributions
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from gecobench.errors import InputError, unknown_name
from gecobench.hashing import digest

Patches = Mapping[str, Any]
"""By `module:Class.attribute`, what has been put into torch or transformers from outside."""

_MAKERS = {"torch", "transformers", "kernels"}
_GLOBAL_HOOKS = ("forward_pre_hooks", "forward_hooks", "backward_pre_hooks", "backward_hooks")
_made_by: dict[str, tuple[str, Any]] = {}


@cache
def is_users_file(file: str) -> bool:
    """False for Python's own files, installed packages and gecobench."""
    if file.startswith("<frozen") or os.path.realpath(file).startswith(_libraries()):
        return False
    path = Path(file).resolve()
    return not any(path in _installed_in(folder) for folder in path.parents)


@cache
def _libraries() -> tuple[str, ...]:
    """Their folders, each ending in a separator."""
    folders = [
        *site.getsitepackages(),
        site.getusersitepackages(),
        sysconfig.get_path("stdlib"),
        str(Path(__file__).parent),
    ]
    return tuple(os.path.realpath(folder) + os.sep for folder in folders)


@cache
def _installed_in(folder: Path) -> set[Path]:
    """The files that an installer put there, as `pip install --target` and cluster modules do."""
    wheels = (own for own in distributions(path=[str(folder)]) if own.read_text("RECORD"))
    return {folder / file for wheel in wheels for file in wheel.files or ()}


def users_modules() -> dict[ModuleType, Path]:
    """Those that are imported, with their files."""
    files = {
        module: vars(module).get("__file__")
        for name, module in sys.modules.copy().items()
        if isinstance(module, ModuleType) and vars(module).get("__name__") == name != "__main__"
    }
    return {
        module: Path(file)
        for module, file in files.items()
        if isinstance(file, str) and is_users_file(file) and Path(file).is_file()
    }


def pickled(value: object) -> bytes:
    """Pickle for a child's pipe, with the user's modules by value. It is never written to disk."""
    with ExitStack() as stack:
        for module in users_modules():
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return cloudpickle.dumps(value)


def name_of(function: object) -> str:
    """A function's name, also behind a partial, or the class's name for a callable object."""
    inner = getattr(function, "func", function)
    return getattr(function, "__name__", None) or getattr(inner, "__name__", type(inner).__name__)


def source_of(function: Any) -> str | None:
    """Return the text that defines a function, or None if Python has not kept it.

    It says nothing of the helpers, libraries and data that the function uses.
    """
    if isinstance(function, FileFunction):
        return function.source
    if isinstance(function, partial):
        text, state = source_of(function.func), repr((function.args, function.keywords))
    else:
        is_object = not inspect.isroutine(function)
        state = repr(function) if is_object else ""
        try:
            text = inspect.getsource(type(function) if is_object else function)
        except (OSError, TypeError):
            return None
    return text and text + re.sub(r" at 0x[0-9a-fA-F]+", "", state)


class FileFunction:
    """A function of a user's file, which imports its neighbours as it would in a script.

    They are in `sys.modules` only while the file's code runs. So two folders can each have a
    `helpers.py`, and loading a file again loads its neighbours again.
    """

    def __init__(self, file: Path, name: str) -> None:
        path = file.expanduser().resolve()
        if not path.is_file():
            raise InputError(f"{file}: no such file")
        content = path.read_bytes()
        self._search_path = [str(path.parent), *sys.path]
        self._neighbours = _names_in([str(path.parent)])
        self._modules: dict[str, ModuleType] = {}

        module = ModuleType(f"gecobench_method_{digest(str(path))}")
        module.__file__ = str(path)
        sys.modules[module.__name__] = module
        importlib.invalidate_caches()
        with self.importing():
            try:
                exec(compile(content, path, "exec"), vars(module))
            except (Exception, SystemExit) as error:
                raise InputError(f"{file} cannot be loaded: {describe(error)}") from error
            finally:
                self._neighbours |= _names_in(set(sys.path) - set(self._search_path))
        if not hasattr(module, name):
            functions = [key for key, value in vars(module).items() if inspect.isfunction(value)]
            raise InputError(f"{file}: {unknown_name('function', name, functions)}")
        self.function = getattr(module, name)
        if not callable(self.function):
            raise InputError(f"{file}: {name} is a {type(self.function).__name__}, not a function")
        update_wrapper(self, self.function, updated=())
        self.name, self.content, self.source = name, content, f"{name} in {content!r}"
        neighbours = (getattr(own, "__file__", None) for own in self._modules.values())
        self.files = [path, *(Path(own) for own in neighbours if own)]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with self.importing():
            return self.function(*args, **kwargs)

    @contextmanager
    def importing(self) -> Iterator[None]:
        """Give the block this file's search path and neighbours, in place of the program's."""
        search_path, no_bytecode = sys.path.copy(), sys.dont_write_bytecode
        hidden = _withdraw(self._neighbours)
        sys.modules.update(self._modules)
        # Cached bytecode would miss an edit that is made within a second.
        sys.path[:], sys.dont_write_bytecode = self._search_path, True
        try:
            yield
        finally:
            self._search_path, self._modules = sys.path.copy(), _withdraw(self._neighbours)
            sys.modules.update(hidden)
            sys.path[:], sys.dont_write_bytecode = search_path, no_bytecode


def unwrapped(function: Any) -> Any:
    """Return the user's own object, whether it came from a file or not."""
    return function.function if isinstance(function, FileFunction) else function


def _names_in(folders: Iterable[str]) -> set[str]:
    """Return the names under which something in these folders might be imported."""
    return {path.name.partition(".")[0] for folder in folders for path in Path(folder).glob("*")}


def _withdraw(names: set[str]) -> dict[str, ModuleType]:
    """Take the user's modules and packages of these names out of `sys.modules`."""
    own = {name for name in names & sys.modules.keys() - {"__main__"} if _is_users(name)}
    if not own:
        return {}
    found = [name for name in list(sys.modules) if name.partition(".")[0] in own]
    return {name: sys.modules.pop(name) for name in found}


def _is_users(name: str) -> bool:
    module = sys.modules[name]
    file = getattr(module, "__file__", None)
    places = [file] if file else getattr(module, "__path__", [])  # A namespace has no file.
    return any(map(is_users_file, places))


def describe(error: BaseException) -> str:
    """The error's type and first line, with the last line of the user's code that it passed."""
    first_line = str(error).strip().partition("\n")[0]
    frames = [f for f in traceback.extract_tb(error.__traceback__) if is_users_file(f.filename)]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}{': ' * bool(first_line)}{first_line}{place}"


def patches_by(*makers: str | None) -> Patches:
    """The patches in this process that those methods made. None stands for the calling program."""

    def maker(place: str, patch: Any) -> str | None:
        method, made = _made_by.get(place, (None, None))
        return method if made == patch else None

    return {place: patch for place, patch in _patches().items() if maker(place, patch) in makers}


def is_patched_by_another(method: str) -> bool:
    return patches_by(None, method) != _patches()


@contextmanager
def noting_patches(method: str) -> Iterator[None]:
    """Remember the patches that the block leaves behind as that method's."""
    before = _patches()
    try:
        yield
    finally:
        new = {place: patch for place, patch in _patches().items() if before.get(place) != patch}
        _made_by.update({place: (method, patch) for place, patch in new.items()})


def apply(patches: Patches) -> None:
    for place, patch in patches.items():
        module, _, path = place.partition(":")
        owner, _, name = path.rpartition(".")
        setattr(pkgutil.resolve_name(f"{module}:{owner}"), name, patch)


def _patches() -> Patches:
    torch = sys.modules.get("torch")
    if torch is None:
        return {}
    found = {
        f"{kind.__module__}:{kind.__qualname__}.{name}": value
        for kind in dict.fromkeys([torch.Tensor, *_family(torch.nn.Module)])
        if kind.__module__.partition(".")[0] in _MAKERS and "<" not in kind.__qualname__
        for name, value in vars(kind).items()
        # Libraries add members of their own, which change no result unless they are the forward.
        if (home := _outside_home(value)) and (name == "forward" or is_users_file(home))
    }
    for path, module in sys.modules.copy().items():
        is_network = path.startswith("transformers.") and (".modeling_" in path or "activ" in path)
        if is_network or path in ("torch", "torch.nn", "torch.nn.functional", "torch.autograd"):
            # These import much from other libraries, so here only the user's own code counts.
            for name, value in vars(module).items():
                if (home := _outside_home(value)) and is_users_file(home):
                    found[f"{path}:{name}"] = value
    for kind in _GLOBAL_HOOKS:
        if hooks := getattr(torch.nn.modules.module, f"_global_{kind}"):
            found[f"torch.nn.modules.module:_global_{kind}"] = hooks.copy()
    return found


def _family(kind: Any) -> Iterator[type]:
    yield kind
    for child in kind.__subclasses__():
        yield from _family(child)


def _outside_home(value: object) -> str | None:
    """The file of a function that neither Python nor the model's libraries define."""
    if type(value).__name__ in ("partial", "partialmethod", "staticmethod", "classmethod"):
        value = getattr(value, "func", None) or getattr(value, "__func__", None)
    if type(value) is not FunctionType:
        return None
    # Unlike `__module__`, these survive functools.wraps.
    package = value.__globals__.get("__name__", "").partition(".")[0]
    is_theirs = package in _MAKERS or package in sys.stdlib_module_names
    return None if is_theirs else value.__code__.co_filename
