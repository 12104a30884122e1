"""The source of a user's method, as files that a run keeps for its reviewers."""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import FunctionType

from gecobench.users_code import FileFunction, is_users_file

Files = dict[str, bytes]
"""Each file's content, by its path from the folder of the first, which has the function."""


def source_files(function: object) -> tuple[str, Files]:
    """Return "FILE.py:FUNCTION" and its files. They are empty for a partial or an object.

    Python files that it imports from its own folder are included, and no data or library.
    """
    if isinstance(function, FileFunction):
        path, name, content = function.files[0], function.name, function.content
    elif isinstance(function, FunctionType) and (text := _definitions(function)):
        path, name = Path(function.__code__.co_filename), function.__code__.co_name
        content = text.encode()
    else:
        return "", {}
    main = path.name if isinstance(function, FileFunction) else f"{name}.py"
    files, waiting = {main: content}, [content]
    while waiting:
        for file in _imported(waiting.pop(), path.parent):
            if (key := file.relative_to(path.parent).as_posix()) not in files:
                files[key] = file.read_bytes()
                waiting.append(files[key])
    return f"{main}:{name}", files


def _definitions(function: FunctionType) -> str | None:
    """Return a function with what it uses of its script or cell. The rest would run the study."""
    try:
        own = textwrap.dedent(inspect.getsource(function))
        script = "".join(inspect.findsource(function)[0])
        statements, used = ast.parse(script).body, _names(ast.parse(own), ast.Load)
    except (OSError, SyntaxError):
        return None
    others = [each for each in statements if function.__code__.co_name not in _defined(each)]
    kept: list[ast.stmt] = []
    while new := [each for each in others if each not in kept and _defined(each) & used]:
        kept += new
        used = used.union(*(_names(each, ast.Load) for each in new))
    return "\n\n".join([*(ast.unparse(each) for each in others if each in kept), own])


def _defined(statement: ast.stmt) -> set[str]:
    match statement:
        case ast.Import() | ast.ImportFrom():
            return {(each.asname or each.name).partition(".")[0] for each in statement.names}
        case ast.FunctionDef() | ast.ClassDef():
            return {statement.name}
        case ast.Assign() | ast.AnnAssign():
            return _names(statement, ast.Store)
    return set()


def _names(tree: ast.AST, use: type[ast.expr_context]) -> set[str]:
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    return {node.id for node in names if isinstance(node.ctx, use)}


def _imported(content: bytes, folder: Path) -> Iterator[Path]:
    """Yield the modules, and all files of the packages, that code imports from `folder`."""
    try:
        nodes = list(ast.walk(ast.parse(content)))
    except (SyntaxError, ValueError):  # Nothing imports it, or the method would have failed.
        return
    modules = [each.name for node in nodes if isinstance(node, ast.Import) for each in node.names]
    modules += [n.module for n in nodes if isinstance(n, ast.ImportFrom) and n.module]
    for name in sorted({module.partition(".")[0] for module in modules} - {"gecobench"}):
        found = [*folder.glob(f"{name}.py"), *sorted(folder.glob(f"{name}/**/*.py"))]
        yield from (file for file in found if is_users_file(str(file)))
