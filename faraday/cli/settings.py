"""The arguments that every command with settings shares."""

import argparse


def settings_parser(
    command: str, description: str, example: str, *leading: tuple[str, str], takes_recipe: bool = True
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"faraday {command}", description=description, epilog=f"Example: faraday {command} {example}"
    )
    for name, meaning in leading:
        parser.add_argument(name, metavar=name.upper(), help=meaning)
    parser.add_argument(
        "settings",
        nargs="*",
        metavar="key=value",
        help="recipe=NAME, " * takes_recipe + "profile=NAME, and any setting to override",
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="print the resolved settings and start nothing"
    )
    return parser


def is_given(key: str, words: list[str]) -> bool:
    return any(word.lstrip("+").startswith(f"{key}=") for word in words)
