"""`faraday prefetch`."""

import logging

from faraday.cli.image import add_definition_options, definition
from faraday.cli.settings import settings_parser
from faraday.config.resolve import to_yaml
from faraday.launch.checks import fetch_images, fetch_inputs
from faraday.launch.grid import resolve_points

_log = logging.getLogger(__name__)

_DESCRIPTION = """On a login node, put in the caches all that a run or a sweep needs: the model's weights,
the task set, the coding agents and Apptainer's image. What is there already stays."""


def main(argv: list[str]) -> None:
    parser = settings_parser("prefetch", _DESCRIPTION, "recipe=stage_iv profile=node sandbox=apptainer")
    add_definition_options(parser)
    args = parser.parse_intermixed_args(argv)
    all_settings = [settings for _, settings in resolve_points(args.settings)]
    if args.dry_run:
        print("---\n".join(map(to_yaml, all_settings)), end="")
        return
    fetch_inputs(all_settings)
    fetch_images(all_settings, definition(args))
    _log.info("Fetched. `faraday doctor --submit` with the same settings tries it from a compute node.")
