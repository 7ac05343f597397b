"""The argument parser of every `faraday` command."""

import argparse
from collections.abc import Iterable
from typing import Any


class CommandParser(argparse.ArgumentParser):
    """A parser that takes positional words on either side of an option, also within a subcommand.

    The result's `command` is the function to call with it, and its `parser` is the one that read it.
    """

    _is_intermixing = False

    def describe(self, description: str, example: str = "") -> None:
        """Set the help text. `example` is what follows the command's name."""
        self.description = description
        self.epilog = f"Example: {self.prog} {example}" if example else None

    def add_settings(self, *, takes_recipe: bool = True) -> None:
        """Take `key=value` words as `settings`, and `--dry-run`."""
        self.add_argument(
            "settings",
            nargs="*",
            metavar="key=value",
            help="recipe=NAME, " * takes_recipe + "profile=NAME, and any setting to override",
        )
        self.add_argument(
            "--dry-run", action="store_true", help="print the resolved settings and start nothing"
        )

    def parse_known_args(self, args: Iterable[str] | None = None, namespace: Any = None) -> Any:
        # argparse can't intermix across subcommands, so only the innermost parser does. To do that, some
        # versions of Python call this method again.
        words = None if args is None else list(args)
        if self._subparsers or self._is_intermixing:
            return super().parse_known_args(words, namespace)
        self.set_defaults(parser=self)
        self._is_intermixing = True
        try:
            return self.parse_intermixed_args(words, namespace), []
        finally:
            self._is_intermixing = False
