"""`faraday stages`: the published stages in order, each starting from the last one's adapter."""

import argparse
import itertools
import logging
from functools import reduce
from pathlib import Path

from faraday.cli.parser import CommandParser
from faraday.cli.train import summary
from faraday.config.resolve import default_folder, has_settings, resolve, to_yaml
from faraday.config.settings import Settings
from faraday.config.words import given_values, split_word
from faraday.errors import FaradayError
from faraday.session.alarm import collapse_warning
from faraday.session.launch import check_layout
from faraday.session.loop import launch_training
from faraday.session.plan.cost import Estimate, check_cap, training_estimate
from faraday.session.preflight import check_training
from faraday.session.provenance import check_same_run
from faraday.store.ledger import Counted, Ledger
from faraday.store.ownership import CONFIG, check_usable
from faraday.store.run_folder import RunFolder

_log = logging.getLogger(__name__)

STAGES = ("stage_i", "stage_ii", "stage_iii", "stage_iv", "stage_v")


def add_arguments(parser: CommandParser) -> None:
    parser.set_defaults(command=_run)
    parser.describe("Train stages I to V in order, or resume them.", "profile=node --last stage_iv")
    parser.add_settings()
    parser.add_argument("--first", type=str.lower, choices=STAGES, default=STAGES[0])
    parser.add_argument("--last", type=str.lower, choices=STAGES, default=STAGES[-1])
    parser.add_argument(
        "--past-alarms", action="store_true", help="continue from a stage that may have collapsed"
    )


def _run(args: argparse.Namespace) -> None:
    if "recipe" in given_values(args.settings):
        raise FaradayError("Each stage has its own recipe. Choose the stages with --first and --last.")
    if not (names := STAGES[STAGES.index(args.first) : STAGES.index(args.last) + 1]):
        raise FaradayError(f"--first {args.first} comes after --last {args.last}.")
    stages = _chain(names, args.settings)
    adapter = stages[0].init_from
    if (
        args.first != STAGES[0]
        and adapter
        and not (args.dry_run or adapter.exists() or "init_from" in given_values(args.settings))
    ):
        before = STAGES[STAGES.index(args.first) - 1]
        raise FaradayError(
            f"{before} has not been trained in {adapter.parents[2]}. Give init_from=, or start there."
        )
    if args.dry_run:
        print("---\n".join(map(to_yaml, stages)), end="")
        return
    for number, (name, settings) in enumerate(zip(names, stages, strict=True)):
        try:  # A later stage's fault must not wait for weeks. Its init_from is still to be made.
            check_usable(settings.run.folder, "run", "run.dir")
            check_same_run(RunFolder(settings.run.folder), settings)
            check_training(settings.model_copy(update={"init_from": None}) if number else settings)
            check_layout(settings)
        except FaradayError as error:
            raise FaradayError(f"{name}: {error}") from None
    check_cap(stages[0], Estimate(sum(training_estimate(stage).total for stage in stages)))
    for name, settings in zip(names, stages, strict=True):
        _log.info(f"\n{name}")
        run = RunFolder(settings.run.folder)
        if not run.is_finished(settings.train.steps) or _can_retry_verdicts(run):
            launch_training(_within_the_cap(settings))
        _log.info(summary(run))
        if name != names[-1] and not args.past_alarms and collapse_warning(settings, run.metrics()):
            # The next stage would take a collapsed policy for its baseline, and raise no alarm.
            raise FaradayError(
                f"{name} ended with its collapse alarm on. Start the next stage from a healthy checkpoint "
                "with --first and init_from=, or add --past-alarms."
            )


def _chain(names: tuple[str, ...], words: list[str]) -> list[Settings]:
    """The stages' settings, each with a folder within `run.dir` and the adapter of the stage before."""
    own_start = [word for word in words if split_word(word)[0] == "init_from"]
    shared = [word for word in words if word not in own_start]
    stages = {name: resolve([f"recipe={name}", *(words if name == names[0] else shared)]) for name in STAGES}

    def chained(home: Path) -> dict[str, Settings]:
        chain = {name: settings.in_folder(home / name) for name, settings in stages.items()}
        for before, name in itertools.pairwise(STAGES):
            if name != names[0] or not own_start:
                adapter = RunFolder(home / before).checkpoint(stages[before].train.steps)
                chain[name] = chain[name].model_copy(update={"init_from": adapter})
        return chain

    def holds_them(home: Path) -> bool:
        first = next((name for name in STAGES if (home / name / CONFIG).exists()), None)
        return first is not None and has_settings(home, Path(first, CONFIG), chained(home)[first])

    home = stages[STAGES[0]].run.folder
    if "run.dir" not in given_values(words):
        # The fingerprint leaves the length out, but here it decides where the next stage starts.
        length = f"-{stages[STAGES[0]].train.steps}-steps" if "train.steps" in given_values(words) else ""
        stem, _, digest = home.name.replace(STAGES[0], "stages").rpartition("-")
        home = default_folder(stem, digest, holds_them, length)
    return [settings for name, settings in chained(home).items() if name in names]


def _can_retry_verdicts(run: RunFolder) -> bool:
    """Whether a held-out score lacks verdicts, and the last checkpoint is still there to retry them."""
    is_incomplete = any(score.missing for score in run.held_out().values())
    return is_incomplete and run.checkpoint(len(run.metrics())).is_dir()


def _within_the_cap(settings: Settings) -> Settings:
    """The settings with what the other stages spent taken off the limits, which cover all the stages."""
    run = settings.run
    others = [RunFolder(run.folder.with_name(name)) for name in STAGES if name != run.folder.name]
    spent = reduce(Counted.plus, (Ledger(other.ledger).counted() for other in others))
    left = {}
    for key, used, text in [
        ("max_usd", spent.usd, f"${spent.usd:,.2f}"),
        ("max_unpriced_tokens", spent.unpriced_tokens, f"{spent.unpriced_tokens:,} tokens with no price"),
    ]:
        if (limit := getattr(run, key)) is None:
            continue
        if used >= limit:
            raise FaradayError(
                f"The other stages spent {text}. Raise run.{key}, and the same command resumes."
            )
        left[key] = limit - used
    return settings.model_copy(update={"run": run.model_copy(update=left)})
