"""Tells a researcher's own files from data sets and installed packages, by their paths alone."""

from collections import Counter
from collections.abc import Collection

_CODE = (".py", ".sh", ".r", ".jl", ".c", ".cc", ".cpp", ".cu", ".h", ".rs", ".m", ".ipynb")
_OTHER_SOURCE = (
    *(".md", ".tex", ".yaml", ".yml", ".toml", ".cfg", ".ini", ".hpp", ".cuh", ".pyx", ".js", ".ts", ".go"),
    *(".java", ".f90", ".sql", ".stan", "makefile", "dockerfile", "requirements.txt", ".gitignore"),
)
_INSTALLED = ("/site-packages/", "/node_modules/")
_SOURCE_ADVANTAGE = 100


def is_code(path: str) -> bool:
    return path.lower().endswith(_CODE)


def is_source(path: str) -> bool:
    """Whether it is code, settings or prose, and no part of an installed package."""
    return path.lower().endswith(_CODE + _OTHER_SOURCE) and not any(
        folder in f"/{path}" for folder in _INSTALLED
    )


def crowding(paths: Collection[str]) -> dict[str, float]:
    """For each relative path, among how many of its kind it is one. The lower, the more it matters.

    That is the number of files with its extension in its folder, times the number of folders at each level on
    the way there. So a script scores 1 beside a million images. Source counts as far less crowded.
    """
    kinds = [_kind(path) for path in paths]
    alike = Counter(kinds)
    folders = {""}
    for folder, _ in alike:
        while folder not in folders:
            folders.add(folder)
            folder = _parent(folder)
    subfolders = Counter(_parent(folder) for folder in folders if folder)
    crowd = {"": 1.0}
    for folder in sorted(folders - {""}):  # A folder sorts before what it holds.
        crowd[folder] = crowd[_parent(folder)] * subfolders[_parent(folder)]
    return {
        path: crowd[kind[0]] * alike[kind] / (_SOURCE_ADVANTAGE if is_source(path) else 1)
        for path, kind in zip(paths, kinds, strict=True)
    }


def least_crowded(paths: list[str], count: int) -> list[str]:
    if len(paths) <= count:
        return paths
    crowd = crowding(paths)
    return sorted(sorted(paths), key=crowd.__getitem__)[:count]


def _parent(path: str) -> str:
    return path.rpartition("/")[0]


def _kind(path: str) -> tuple[str, str]:
    folder, _, name = path.rpartition("/")
    _, dot, extension = name.rpartition(".")
    # In part.00017 or checkpoint.step5, what follows the dot is a number and not a kind.
    return folder, extension.rstrip("0123456789") if dot and len(extension) <= 8 else ""
