"""Loading a user's own class from `file.py:Name`."""

import ast
import hashlib
import importlib.util
import sys
import traceback
from collections.abc import Iterator
from functools import cache
from itertools import accumulate
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from faraday.errors import FaradayError

T = TypeVar("T")


def is_part(name: str) -> bool:
    return ":" in name


def part_file(part: str) -> Path:
    return Path(part.rpartition(":")[0])


def with_imports(files: list[Path]) -> list[Path]:
    """These files, and then the modules that the Python ones import from beside them."""
    sources = [file for file in files if file.suffix == ".py" and file.is_file()]
    return [*files, *(module for source in sources for module in imported_files(source))]


def imported_files(file: Path) -> list[Path]:
    """The modules beside a part's file that it imports, directly or not.

    They are read from the source, since `sys.modules` gains a function's imports only once it has run.
    """
    found, unread = {file}, [file]
    while unread:
        for module in _import_paths(unread.pop(), file.parent):
            sources = {module.parent / f"{module.name}.py", module / "__init__.py"} - found
            unread += (new := [source for source in sources if source.is_file()])
            found.update(new)
    return sorted(found - {file})


def _import_paths(file: Path, root: Path) -> Iterator[Path]:
    """Where each module or package that the file imports would be under `root`, without a suffix."""
    try:
        nodes = ast.walk(ast.parse(file.read_bytes()))
    except (SyntaxError, ValueError):  # loading the part reports it
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            base, names = root, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = file.parents[node.level - 1] if 0 < node.level <= len(file.parents) else root
            names = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
        else:
            continue
        for parts in (name.split(".") for name in names):
            if parts[0] != "faraday":  # a part may lie in the root of a clone
                yield from accumulate(parts[1:], Path.joinpath, initial=base / parts[0])


def load_part(part: str, base: type[T]) -> type[T]:
    file, name = part_file(part), part.rpartition(":")[2]
    module = _module(file)
    fitting = [
        key
        for key, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, base) and value is not base
    ]
    if name not in fitting:
        hint = f" It has {', '.join(fitting)}." if fitting else ""
        raise FaradayError(f"{file} has no subclass of faraday.parts.{base.__name__} named {name}.{hint}")
    found: type[T] = getattr(module, name)
    if missing := sorted(getattr(found, "__abstractmethods__", ())):
        raise FaradayError(f"{name} in {file} must define {' and '.join(missing)}().")
    return found


@cache
def _module(file: Path) -> ModuleType:
    if not file.is_file():
        raise FaradayError(f"{file} doesn't exist.")
    name = f"faraday_part_{hashlib.sha256(bytes(file)).hexdigest()[:8]}"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader, "the settings allow only .py files"
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(file.parent))  # for the modules beside it; last, so that they shadow nothing
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(file)]
        where = f"{file}, line {lines[-1]}," if lines else str(file)
        raise FaradayError(f"{where} fails to load: {type(error).__name__}: {error}") from None
    return module
