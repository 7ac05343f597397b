"""`faraday warm-start`."""

import argparse
import logging
from pathlib import Path

from faraday.cli.parser import CommandParser
from faraday.config.resolve import resolve, to_yaml
from faraday.session.launch import launch_warm_start
from faraday.session.models import copy_model
from faraday.store.ownership import new_folder

_log = logging.getLogger(__name__)


def add_arguments(parser: CommandParser) -> None:
    parser.set_defaults(command=_run)
    parser.describe(
        "Train a model to imitate recorded episodes, and write it with the adapter merged.",
        "profile=laptop warm_start.episodes=RUN warm_start.min_reward=0.8 --out MODEL",
    )
    parser.add_settings()
    parser.add_argument("--out", type=Path, help="a new folder for the model, besides the cache")


def _run(args: argparse.Namespace) -> None:
    # The stages share their model and adapter shape. Nothing is sampled, so no cluster is needed.
    no_sampler = ["sampler=in_process", "sampler.replicas=1", "sampler.tensor_parallel=1", "sampler.urls=[]"]
    settings = resolve(["recipe=stage_i", *no_sampler, *args.settings])
    if args.dry_run:
        print(to_yaml(settings), end="")
        return
    out = args.out and new_folder(args.out)
    model = launch_warm_start(settings)
    if out:
        from faraday.export.model import declare_stop_tokens  # it imports torch

        copy_model(model, out)
        declare_stop_tokens(out)
        model = args.out
    _log.info(f"Warm-started model: {model}\nTrain from it with: model.name={model} warm_start.steps=0")
