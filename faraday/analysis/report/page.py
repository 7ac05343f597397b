"""report.html: one file, with no script, that loads nothing."""

from base64 import b64encode
from collections.abc import Mapping
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from faraday.analysis.report.contents import Contents, pathless
from faraday.analysis.report.latex import Bad, Good, Table
from faraday.analysis.report.plots import Plot
from faraday.analysis.report.summary import against_baseline, coverage, headline, rivals_note

_JINJA = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
_JINJA.filters |= {
    "against_baseline": against_baseline,
    "base64": lambda content: b64encode(content).decode(),
    "pathless": pathless,
}
_JINJA.tests |= {"good": lambda cell: isinstance(cell, Good), "bad": lambda cell: isinstance(cell, Bad)}
_TEMPLATE = _JINJA.from_string(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))


def page(contents: Contents, tables: Mapping[str, Table], plots: Mapping[str, Plot]) -> str:
    return _TEMPLATE.render(
        contents=contents,
        headline=headline(contents),
        rivals_note=rivals_note(contents),
        coverage=coverage(contents),
        tables=tables,
        plots=plots,
    )
