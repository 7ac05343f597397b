"""Folders of a user's own files, and a way to see that a command left them alone."""

from pathlib import Path


def fill(folder, files):
    for name, text in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return contents(folder)


def contents(folder):
    """Every file's bytes, by its path within the folder."""
    files = filter(Path.is_file, Path(folder).rglob("*"))
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}
