"""`faraday image`: build the image that sandboxes start from."""

import argparse
import shlex
from pathlib import Path
from typing import get_args

from faraday.cli.parser import CommandParser
from faraday.config.paths import cache_folder
from faraday.errors import FaradayError
from faraday.sandbox import RuntimeName, SandboxError, make_runtime
from faraday.sandbox.container import ContainerRuntime
from faraday.sandbox.images import ImageDefinition, build_image

_PREFERRED: tuple[RuntimeName, ...] = ("podman", "docker", "apptainer")


def add_arguments(parser: CommandParser) -> None:
    parser.set_defaults(command=_run)
    parser.describe("Make the sandboxes' image.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    build = commands.add_parser("build", help="build the research image, where a runtime will find it")
    build.add_argument(
        "--sandbox",
        choices=get_args(RuntimeName),
        help=f"default: the first of {', '.join(_PREFERRED)} that works",
    )
    build.add_argument(
        "--name",
        help="the image's name, or for Apptainer its folder or .sif file. Default: the one that the runtime "
        "uses when sandbox.image is unset",
    )
    add_definition_options(build)


def _run(args: argparse.Namespace) -> None:
    runtime = _runtime(args.sandbox, args.name) if args.sandbox else _working(args.name)
    build_image(runtime, definition(args))
    if problems := runtime.problems():
        raise FaradayError(f"The image was built, but a sandbox can't start from it. {' '.join(problems)}")
    settings = [f"sandbox.name={runtime.name}"] + [f"sandbox.image={runtime.image}"] * bool(args.name)
    print(f"Built {runtime.image}: {runtime.software()}.\nUse it with: {shlex.join(settings)}")


def _runtime(name: RuntimeName, image: str | None) -> ContainerRuntime:
    runtime = make_runtime(name, image=image, hidden=[], cache=cache_folder())
    if not isinstance(runtime, ContainerRuntime):
        raise FaradayError(f"{name} runs the host's own programs, and needs no image.")
    return runtime


def _working(image: str | None) -> ContainerRuntime:
    reasons = []
    for name in _PREFERRED:
        runtime = _runtime(name, image)
        try:
            runtime.check_engine()
        except SandboxError as error:
            reasons.append(f"- {error}")
        else:
            print(f"Building for {name}. To choose another runtime, give --sandbox.", flush=True)
            return runtime
    raise FaradayError("\n".join(["No container runtime works here. Any one of these will do:", *reasons]))


def definition(args: argparse.Namespace) -> ImageDefinition:
    return ImageDefinition(args.base, args.requirements, args.system_packages)


def add_definition_options(parser: argparse.ArgumentParser) -> None:
    usual = ImageDefinition()
    parser.add_argument(
        "--base",
        default=usual.base,
        help="a Debian or Ubuntu image to start from, or for Apptainer also a path. Default: %(default)s",
    )
    for option, default, what in (
        ("--requirements", usual.requirements, "what pip installs"),
        ("--system-packages", usual.system_packages, "what apt installs, one a line"),
    ):
        parser.add_argument(
            option, type=Path, default=default, metavar="FILE", help=f"{what}. Default: %(default)s"
        )
