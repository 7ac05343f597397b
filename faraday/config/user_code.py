"""Loading a user's own class or function from `file.py:Name`, from the same bytes in every process."""

import ast
import hashlib
import importlib
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import find_spec, spec_from_file_location
from itertools import accumulate
from pathlib import Path
from types import CodeType, ModuleType
from typing import NamedTuple, TypeVar

from faraday.errors import FaradayError

T = TypeVar("T")

_PACKAGE = Path(__file__).parents[1]


class Source(NamedTuple):
    path: Path
    content: bytes


# For each of a user's files: itself and the modules beside it that it imports, by module name.
Code = dict[Path, dict[str, Source]]
_loaded: Code = {}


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
    module = load_module(file)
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


def load_module(file: Path) -> ModuleType:
    """Import a user's file. A process reads it once, so editing it changes nothing until `read_again`."""
    if (name := _module_name(file)) in sys.modules:
        return sys.modules[name]
    if file not in _loaded:
        read_code(file)
    try:
        return importlib.import_module(name)
    except Exception as error:
        del _loaded[file]
        raise FaradayError(
            f"{error_location(error, file)} fails to load: {type(error).__name__}: {error}"
        ) from None


def read_code(file: Path) -> None:
    """Take the bytes of this file, and of the modules beside it, without running them."""
    if not file.is_file():
        raise FaradayError(f"{file} doesn't exist.")
    files = _modules_beside(file) | {_module_name(file): file}
    use_code({file: {name: Source(path, path.read_bytes()) for name, path in files.items()}})


def read_again(files: Iterable[Path]) -> None:
    """Take up any edit to these files or their modules, for what is loaded or started from now on."""
    for file in _loaded.keys() & files:
        if any(not path.is_file() or path.read_bytes() != content for path, content in sources([file])):
            for name in _loaded.pop(file):
                sys.modules.pop(name, None)
            if file.is_file():
                read_code(file)


def error_location(error: Exception, file: Path) -> str:
    """A user's file and, if known, the error's line, in a form that can begin a sentence."""
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(file)]
    return f"{file}, line {lines[-1]}," if lines else str(file)


@contextmanager
def errors_located(file: Path | None, *expected: type[Exception]) -> Iterator[None]:
    """Report an exception that passed through a user's file, or a module beside it, by its file and line.

    An OSError is the machine's only if it came out of a call to Faraday. A library raises one for a bad image
    or a timeout too, and a policy that could cause that would escape its score.
    """
    try:
        yield
    except Exception as error:
        if isinstance(error, (FaradayError, *expected)):
            raise
        own = {str(source.path) for source in sources([file] if file else [])}
        frames = traceback.extract_tb(error.__traceback__)
        if (last := max((i for i, f in enumerate(frames) if f.filename in own), default=None)) is None:
            raise
        if isinstance(error, OSError) and any(
            _PACKAGE in Path(f.filename).parents for f in frames[last + 1 :]
        ):
            raise
        place = f"{frames[last].name}() in {frames[last].filename}, line {frames[last].lineno},"
        raise FaradayError(f"{place} raised {type(error).__name__}: {error}") from error


def describe(function: object) -> str:
    """A user's function or method for a message: its name and its file."""
    code = getattr(function, "__code__", None)
    return f"{getattr(function, '__qualname__', function)}()" + (f" in {code.co_filename}" if code else "")


def loaded_code() -> Code:
    return dict(_loaded)


def use_code(code: Code) -> None:
    """From now on, import these modules from these bytes, whatever is on the disk."""
    _loaded.update(code)
    # For packages without an __init__.py, and for imports by name. Last, so that they shadow nothing.
    sys.path += {str(file.parent) for file in code}.difference(sys.path)
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def sources(files: Iterable[Path]) -> set[Source]:
    """The loaded sources of these files, and of the modules beside them."""
    return {source for file in files for source in _loaded.get(file, {}).values()}


def _module_name(file: Path) -> str:
    return f"faraday_part_{hashlib.sha256(bytes(file)).hexdigest()[:8]}"


def _modules_beside(file: Path) -> dict[str, Path]:
    """The modules that a file imports from beside it, by name, unless an installed one shadows them."""
    found = {}
    for path in imported_files(file):
        if path.is_relative_to(file.parent):
            name = ".".join(path.relative_to(file.parent).with_suffix("").parts).removesuffix(".__init__")
            other = find_spec(name.partition(".")[0])
            if not (other and other.origin) or file.parent in Path(other.origin).parents[:2]:
                found[name] = path
    return found


class _Loader(SourceFileLoader):
    def __init__(self, name: str, source: Source) -> None:
        super().__init__(name, str(source.path))
        self._content = source.content

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self._content, self.path)


class _Finder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        source = next((modules[name] for modules in reversed(_loaded.values()) if name in modules), None)
        return spec_from_file_location(name, source.path, loader=_Loader(name, source)) if source else None


_FINDER = _Finder()
