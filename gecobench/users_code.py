"""A user's own code: telling it from a library's, and what it does beside returning scores."""

import inspect
import os
import pkgutil
import site
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from gecobench.errors import InputError, unknown_name
from gecobench.hashing import digest

Patches = Mapping[str, Any]
"""By `module:Class.attribute`, what has been put into torch or transformers from outside."""

_MAKERS = {"torch", "transformers", "kernels"}
_GLOBAL_HOOKS = ("forward_pre_hooks", "forward_hooks", "backward_pre_hooks", "backward_hooks")
_made_by: dict[str, tuple[str, Any]] = {}
_opened: ContextVar[dict[str, bool] | None] = ContextVar("files opened", default=None)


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


def name_of(function: object) -> str:
    """A function's name, also behind a partial, or the class's name for a callable object."""
    inner = getattr(function, "func", function)
    return getattr(function, "__name__", None) or getattr(inner, "__name__", type(inner).__name__)


def function_in_file(file: Path, name: str) -> Callable[..., Any]:
    """Run the file as it is now, with its neighbours importable, and take `name` from it."""
    path = file.expanduser().resolve()
    if not path.is_file():
        raise InputError(f"{file}: no such file")
    module = ModuleType(f"gecobench_method_{digest(str(path))}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        # An import would trust cached bytecode, which misses an edit made within a second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"{file} cannot be loaded: {describe(error)}") from error
    if not hasattr(module, name):
        functions = [key for key, value in vars(module).items() if inspect.isfunction(value)]
        raise InputError(f"{file}: {unknown_name('function', name, functions)}")
    return getattr(module, name)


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


@contextmanager
def noting_reads() -> Iterator[set[str]]:
    """Afterwards, the set holds the user's data files that the block read and did not write."""
    _listen()
    found: set[str] = set()
    opened: dict[str, bool] = {}
    token = _opened.set(opened)
    try:
        yield found
    finally:
        _opened.reset(token)
        found.update(file for file, written in opened.items() if not written and _is_data(file))


@cache
def _listen() -> None:
    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or (opened := _opened.get()) is None or isinstance(arguments[0], int):
            return
        file, writes = os.fsdecode(arguments[0]), bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
        opened[file] = opened.get(file, False) or writes

    sys.addaudithook(hear)


def _is_data(file: str) -> bool:
    is_other = file.endswith((".py", ".pyc")) or file.startswith(("/proc/", "/sys/"))
    return not is_other and Path(file).is_file() and is_users_file(file)
