"""What a run was started with, and whether a command may resume it."""

import hashlib
import json
import logging
import subprocess
from collections.abc import Collection
from importlib.metadata import distribution, version
from pathlib import Path

from faraday import shipped
from faraday.config.identity import changed_keys
from faraday.config.keys import KEYS, flatten
from faraday.config.plugins import SECTIONS
from faraday.config.resolve import read_settings, to_yaml
from faraday.config.settings import Settings
from faraday.config.user_code import is_part, part_file
from faraday.envs.base import load_env
from faraday.errors import FaradayError
from faraday.sandbox.packages import read_packages
from faraday.session.lineage import has_other_tasks
from faraday.session.models import discard_warm_start
from faraday.store.files import write_atomically
from faraday.store.run_folder import RunFolder, input_hashes

_log = logging.getLogger(__name__)

AGENTS = ("env", "rollout", "coder", "judge", "rubric")  # the sections that playing and judging depend on
_PACKAGES = ("faraday", "torch", "megatron-core", "transformers", "ray")


def record_settings(run: RunFolder, settings: Settings) -> None:
    """Store the settings. If the run has begun, refuse those that would make it a different one."""
    if not run.begun:
        discard_warm_start(run.base_model)  # an attempt with other settings may have left it
        run.discard_rubrics()
        write_atomically(run.config, to_yaml(settings))
    check_same_run(run, settings)


def check_same_run(run: RunFolder, settings: Settings) -> None:
    if not run.begun:
        return
    # These may move, since their content is checked. Under a warm start, that's not model.name's content.
    hashed = {"tasks.path"} if settings.warm_start.steps else {"tasks.path", "model.name"}
    if not (run.provenance.exists() or run.checkpoint_steps()):  # the hashes are lost
        hashed.clear()
    stored = _stored_settings(run)
    then, now = (flatten(s.model_dump(mode="json")) for s in (stored, settings))
    if changed := [key for key in changed_keys(stored, settings) if key not in hashed]:
        _refuse(run, ", ".join(f"{key}={then.get(key)} (now {now.get(key)})" for key in changed))


def _stored_settings(run: RunFolder) -> Settings:
    try:
        return read_settings(run.config)
    except FaradayError as error:
        cause = f"can't be read. {error}" if run.config.exists() else "is missing."
        raise FaradayError(
            f"{run.config} {cause}\nRestore it, or write it again: add `--dry-run > {run.config}` to the "
            "very command that started the run."
        ) from None


def record_inputs(run: RunFolder, settings: Settings, *, model: str, tasks: str) -> None:
    """Store the hashes of the model and the tasks, or check them against the stored ones."""
    hashes = {"model": model, "tasks": tasks, "prompts": hash_prompts(settings)}
    is_lost = run.begun and not run.provenance.exists()
    stored = input_hashes(run) if run.provenance.exists() or run.checkpoint_steps() else {}
    for name, what in [("model", "another model"), ("tasks", "other tasks")]:
        if stored.get(name, hashes[name]) != hashes[name]:
            _refuse(run, what)
    if is_lost and "tasks" not in stored and has_other_tasks(run, load_env(settings).checked_tasks):
        _refuse(run, "other tasks")
    if stored.get("prompts", hashes["prompts"]) != hashes["prompts"]:  # it may be a fix that the run needs
        _log.info("Note: a prompt, or a file of your own parts, has changed since this run began.")
    if not run.provenance.exists():
        packages = {name: version(name) for name in _PACKAGES}
        record = {"format": 1, "commit": _commit(), "packages": packages, "hashes": hashes | stored}
        write_atomically(run.provenance, json.dumps(record, indent=2) + "\n")
    if is_lost:
        unknown = ", ".join(name for name in hashes if name not in stored)
        _log.info(
            f"Note: {run.provenance} was missing. It's written again, with today's commit and packages."
            + f" Nothing else holds these hashes, so they are today's too: {unknown}." * bool(unknown)
        )
    write_atomically(run.config, to_yaml(settings))


def users_files(settings: Settings, sections: Collection[str] = (*AGENTS, "train", *SECTIONS)) -> list[Path]:
    """The prompts and parts of the user's own that these sections name."""
    values = flatten(settings.model_dump(mode="json", include=set(sections)))
    parts = [
        value
        for key, value in values.items()
        if key.endswith((".name", "train.loop")) and is_part(str(value))
    ]
    prompts = [value for key in KEYS if key.endswith(".prompt") and "/" in (value := values.get(key) or "")]
    return [*map(part_file, [*parts, *values.get("rollout.tools", ())]), *map(Path, prompts)]


def hash_prompts(settings: Settings) -> str:
    """A hash of all the text that steers the agents and the judge."""
    texts = load_env(settings).prompt_texts()
    own = [file.read_bytes() for file in users_files(settings)]
    if settings.sandbox.packages:  # which the prompt names
        own.append(read_packages(settings.sandbox.packages).digest.encode())
    # The order is a stored format.
    return hashlib.sha256(b"".join([*texts[:1], *own, *texts[1:]])).hexdigest()


def _refuse(run: RunFolder, difference: str) -> None:
    raise FaradayError(
        f"The run in {run.path} was started with {difference}. Go back to that, or give another run.dir."
    )


def _commit() -> str | None:
    """Faraday's git commit: of the clone that it runs from, or of the one that pip installed it from."""
    if (shipped.ROOT / ".git").exists():
        describe = [
            "git",
            "-C",
            str(shipped.ROOT),
            "describe",
            "--always",
            "--dirty",
            "--abbrev=40",
            "--exclude=*",
        ]
        return subprocess.run(describe, capture_output=True, text=True).stdout.strip() or None
    origin = json.loads(distribution("faraday").read_text("direct_url.json") or "{}")
    commit: str | None = origin.get("vcs_info", {}).get("commit_id")
    return commit
