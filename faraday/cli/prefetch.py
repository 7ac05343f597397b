"""`faraday prefetch`."""

import argparse
import logging

from faraday.cli.image import add_definition_options, definition
from faraday.cli.parser import CommandParser
from faraday.config.resolve import to_yaml
from faraday.launch.checks import fetch_images, fetch_inputs, fetch_packages
from faraday.launch.grid import resolve_trials

_log = logging.getLogger(__name__)

_DESCRIPTION = """On a login node, put in the caches all that a run or a sweep needs: the model's weights,
the task set, the coding agents and Apptainer's image. What is there already stays."""


def add_arguments(parser: CommandParser) -> None:
    parser.set_defaults(command=_run)
    parser.describe(_DESCRIPTION, "recipe=stage_iv profile=node sandbox=apptainer")
    parser.add_settings()
    add_definition_options(parser)


def _run(args: argparse.Namespace) -> None:
    all_settings = [settings for _, settings in resolve_trials(args.settings)]
    if args.dry_run:
        print("---\n".join(map(to_yaml, all_settings)), end="")
        return
    fetch_inputs(all_settings)
    fetch_images(all_settings, definition(args))
    fetch_packages(all_settings)
    _log.info("Fetched. `faraday doctor --submit` with the same settings tries it from a compute node.")
