"""Terminal output: the package's log lines on stdout, and a live progress bar beneath them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

_log = logging.getLogger(__name__)
_package_log = logging.getLogger("faraday")


class _StdoutHandler(logging.Handler):
    """Prints messages as plain text. It shares the bar's console, so that neither overwrites the other."""

    def __init__(self) -> None:
        super().__init__()
        self._console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
        self.bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=self._console,
            transient=True,
            refresh_per_second=2,
            disable=not self._console.is_terminal,
        )

    def emit(self, record: logging.LogRecord) -> None:
        self._console.print(self.format(record))


def log_to_stdout() -> None:
    """Show the package's log on stdout, unless the `faraday` logger already has a handler or a level."""
    if _package_log.handlers or _package_log.level != logging.NOTSET:
        return
    _package_log.addHandler(_StdoutHandler())
    _package_log.setLevel(logging.INFO)
    _package_log.propagate = False  # or a handler that some library puts on the root logger repeats each line


@contextmanager
def phase(title: str, total: int | None = None) -> Iterator[None]:
    """Log `title`, and on a terminal show a bar of `total` units until the block ends."""
    _log.info(title)
    if (bar := _bar()) is None:
        yield
        return
    task = bar.add_task("", total=total)
    try:
        with bar:
            yield
    finally:
        bar.remove_task(task)


def advance(amount: int = 1) -> None:
    """Move the bar of every open phase forward."""
    if bar := _bar():
        for task in bar.task_ids:
            bar.advance(task, amount)


def _bar() -> progress.Progress | None:
    """The bar, or None where a user's program handles the log itself."""
    return next((h.bar for h in _package_log.handlers if isinstance(h, _StdoutHandler)), None)
