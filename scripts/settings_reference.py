"""Write the settings' reference at the end of docs/configuration.md.

A setting's description is the docstring below its field in faraday/config. The docstrings are read from the
source here, so that importing Faraday doesn't pay for parsing them.
"""

import ast
import inspect
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic.fields import FieldInfo

from faraday.config.keys import fields, flatten, is_logistics
from faraday.config.resolve import resolve
from faraday.config.section import Section
from faraday.config.settings import Settings

PAGE = Path(__file__).resolve().parents[1] / "docs" / "configuration.md"
MARKER = "<!-- The rest of this page is generated from faraday/config by scripts/settings_reference.py. -->\n"
PROFILES = ("paper", "laptop")


def render() -> str:
    """The page, with its reference up to date."""
    profiles = [_values(profile) for profile in PROFILES]
    sections: dict[str, list[str]] = {}
    for key, field in fields():
        prefix, _, name = key.rpartition(".")
        default = _default(field)
        others = [_cell(values[key]) if key != "run.dir" else default for values in profiles]
        cells = [
            f"`{key}`",
            default,
            *("" if other == default else other for other in others),
            _description(_section(prefix), name) + " †" * is_logistics(key),
        ]
        sections.setdefault(prefix, []).append(f"| {' | '.join(cells)} |")

    lines = []
    for prefix, rows in sections.items():
        lines += ["", f"### `{prefix}`" if prefix else "### Top level", ""]
        lines += [inspect.cleandoc(_section(prefix).__doc__ or ""), ""] if prefix else []
        lines += [f"| Key | Default | {' | '.join(f'`{name}`' for name in PROFILES)} | Meaning |"]
        lines += ["|---" * (len(PROFILES) + 3) + "|", *rows]
    return PAGE.read_text(encoding="utf-8").partition(MARKER)[0] + MARKER + "\n".join(lines) + "\n"


def _values(profile: str) -> dict[str, Any]:
    return flatten(resolve(["recipe=stage_iv", f"profile={profile}"]).model_dump(mode="json"))


def _section(prefix: str) -> Any:
    if not prefix:
        return Settings
    field = Settings.model_fields[prefix]
    return type(field.default) if isinstance(field.default, Section) else field.annotation


def _description(section: type[Section], name: str) -> str:
    """A field that a subclass overrides without a docstring keeps its parent's."""
    for kind in section.__mro__[: section.__mro__.index(Section)]:
        if text := _docstrings(kind).get(name):
            return text
    raise SystemExit(f"{section.__name__}.{name} needs a docstring below it.")


@cache
def _docstrings(kind: type) -> dict[str, str]:
    definition = ast.parse(inspect.getsource(kind)).body[0]
    assert isinstance(definition, ast.ClassDef)
    found = {}
    for pair in pairwise(definition.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = " ".join(text.split())
    return found


def _default(field: FieldInfo) -> str:
    return "required" if field.is_required() else _cell(field.default)


def _cell(value: Any) -> str:
    return f"`{_as_typed(value)}`"


def _as_typed(value: Any) -> str:
    """The value as it would be given on the command line."""
    if value is None:
        return "null"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_as_typed, value))}]"
    return f"{value:g}" if isinstance(value, float) else str(value)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
