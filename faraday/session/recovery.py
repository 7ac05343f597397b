"""Making a run's folder fit to resume after files were lost or cut short, or the folder was moved.

Nothing is deleted. What can no longer be used goes to `set_aside/`, under the path that it had.
"""

import gzip
import json
import logging
import zlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from faraday.errors import FaradayError
from faraday.session.checkpoints import checkpoint_fault, name_base_model
from faraday.session.lineage import RECORD
from faraday.session.wandb_sync import WANDB_STATE
from faraday.store.episode import read_so_far
from faraday.store.files import write_atomically
from faraday.store.ownership import unused_path
from faraday.store.rollout import SET_ASIDE, RolloutFolder
from faraday.store.run_folder import OPTIMIZER, RunFolder
from faraday.store.versioned import is_json

_log = logging.getLogger(__name__)

_CAN_BE_MADE_AGAIN = ("verdicts*.json", "samples.json", "desk.json")  # without playing the episode again


class Recovery:
    """Repairs a claimed run's folder. If a pass is killed, the next one comes to the same end."""

    def __init__(self, run: RunFolder) -> None:
        self._run = run
        self._metrics = run.path / "metrics.jsonl"

    def repair(self, steps: int) -> None:
        """Make the run fit to resume. `steps` is how far it is to go."""
        if not self._run.begun:
            return
        self._drop_half_line()
        self._restore_small_files()
        self._reach_whole_checkpoint(steps)
        self._set_aside_damaged_rollouts()
        if self._run.base_model.is_dir():
            name_base_model(self._run, self._run.base_model)
        spent = sum(step.get("cost/usd", 0) for step in self._run.metrics())
        if spent and not any(self._run.ledger.glob("*.jsonl")):
            _log.warning(
                f"Warning: {self._run.ledger} is missing, so run.max_usd doesn't count the ${spent:,.2f} "
                "that the finished steps cost."
            )

    def _drop_half_line(self) -> None:
        text = self._metrics.read_bytes() if self._metrics.exists() else b""
        whole, newline, rest = text.rpartition(b"\n")
        if rest.strip() and not is_json(rest):
            write_atomically(self._aside / self._metrics.name, text)
            write_atomically(self._metrics, whole + newline)
            _log.warning(f"{self._metrics} was cut short in its last line, which is dropped.")

    def _restore_small_files(self) -> None:
        run = self._run
        for file in (run.path / RECORD, run.path / WANDB_STATE, run.provenance):
            if file.exists() and not is_json(file.read_bytes()):
                self._report_damaged(file)
        for file in run.path.glob("held_out*.jsonl"):  # the scores are worked out again from the rollouts
            if not all(map(is_json, filter(bytes.strip, file.read_bytes().splitlines()))):
                self._report_damaged(file)
        for file in run.path.glob("evaluations/*/step_*/results.json"):
            if not is_json(file.read_bytes()):
                self._report_damaged(file)
        if not (run.path / RECORD).exists():
            copies = (run.checkpoint(step) / RECORD for step in reversed(run.checkpoint_steps()))
            if copy := next((file for file in copies if file.exists() and is_json(file.read_bytes())), None):
                write_atomically(run.path / RECORD, copy.read_bytes())
                _log.warning(f"{run.path / RECORD} is restored from {copy.parent}.")

    def _reach_whole_checkpoint(self, steps: int) -> None:
        run, done = self._run, len(self._run.metrics())
        saved = max(run.checkpoint_steps(), default=0)
        if saved > done + 1:
            raise run.went_further()
        if done and (fault := checkpoint_fault(run.checkpoint(done))):
            if done >= steps and not checkpoint_fault(run.checkpoint(done), with_optimizer=False):
                if (optimizer := run.checkpoint(done) / OPTIMIZER).exists():
                    self._set_aside(optimizer)
                _log.warning(f"Note: {fault}. No step is left to train, so the adapter is enough.")
                return
            earlier = (step for step in reversed(run.checkpoint_steps()) if step < done)
            whole = next((step for step in earlier if not checkpoint_fault(run.checkpoint(step))), 0)
            if not whole and done > 1:  # whether to lose the whole run is for the user to say
                raise self._nothing_whole(fault)
            self._go_back(whole, fault)
        elif saved > done and any(self._sampled_after(done)):
            if not done:
                raise run.went_further()
            self._go_back(done, f"{self._metrics} lacks step {saved}")
        elif saved > done:  # a kill just before the step's line, or the loss of that line
            kept = self._set_aside(run.checkpoint(saved))
            _log.warning(f"Step {saved} has no metrics, so it's trained again. Its checkpoint is now {kept}.")

    def _nothing_whole(self, fault: str) -> FaradayError:
        checkpoints = map(self._run.checkpoint, reversed(self._run.checkpoint_steps()))
        adapter = next((c for c in checkpoints if not checkpoint_fault(c, with_optimizer=False)), None)
        start = f" and init_from={adapter}, which starts Adam afresh" if adapter else ""
        return FaradayError(
            f"{fault}, and the run has no earlier whole checkpoint. Restore it, or start a new run with "
            f"another run.dir{start}."
        )

    def _go_back(self, step: int, fault: str) -> None:
        """Roll the run back to a step, and set aside all that came of later weights."""
        run = self._run
        for folder in _after(run.path, "evaluations/*", step):
            self._set_aside(folder)
        for file in (run.curves, run.path / WANDB_STATE):  # W&B can't take back a step
            if file.exists():
                self._set_aside(file)
        for file in run.path.glob("held_out*.jsonl"):
            self._cut_back(file, step)
        # In this order, a pass after a kill still sees that the run must go back.
        for folder in [*self._sampled_after(step), *reversed(_after(run.path, "checkpoints", step))]:
            self._set_aside(folder)
        self._cut_back(self._metrics, step)
        place = f"step {step}, its last whole checkpoint" if step else "its start"
        _log.warning(
            f"{fault}. The run goes back to {place}. The later checkpoints, with their metrics, scores and "
            f"rollouts, are in {self._aside}."
        )

    def _sampled_after(self, version: int) -> Iterator[Path]:
        """The step folders with rollouts sampled from later weights than `version`.

        A batch goes whole, since the episodes that ended before the weights changed are its short ones.
        """
        for folder in _after(self._run.path, "rollouts/*", version):
            turns = (turn for file in folder.glob("*/*/episode.jsonl") for turn in read_so_far(file)[1])
            versions = (turn.reply.tokens.last_version for turn in turns if turn.reply.tokens)
            if folder.parent.name != "train" or any(sampled > version for sampled in versions):
                yield folder

    def _set_aside_damaged_rollouts(self) -> None:
        """Set aside the damaged rollouts that would be read again, and judged as the policy's work."""
        run = self._run
        held_out = [folder for folder in run.path.glob("rollouts/*/step_*") if folder.parent.name != "train"]
        for step in [*_after(run.path, "rollouts/train", len(run.metrics())), *held_out]:
            for path in list(step.glob("*/*/")):
                for file in [file for pattern in _CAN_BE_MADE_AGAIN for file in path.glob(pattern)]:
                    if not is_json(file.read_bytes()):
                        self._report_damaged(file)
                if not (path / "verdicts.json").exists() and not _can_be_judged(RolloutFolder(path)):
                    self._report_damaged(path)

    def _cut_back(self, file: Path, step: int) -> None:
        lines = file.read_bytes().splitlines(keepends=True)
        kept = [line for line in lines if line.strip() and json.loads(line)["step"] <= step]
        if kept != lines:
            write_atomically(unused_path(self._aside / file.name), b"".join(lines))
            write_atomically(file, b"".join(kept))

    def _report_damaged(self, path: Path) -> None:
        _log.warning(f"{path} is damaged, and is made again if needed. It's now {self._set_aside(path)}.")

    def _set_aside(self, path: Path) -> Path:
        target = self._aside / path.relative_to(self._run.path)
        target.parent.mkdir(parents=True, exist_ok=True)
        return path.rename(unused_path(target))

    @cached_property
    def _aside(self) -> Path:
        return unused_path(self._run.path / SET_ASIDE / "repair")


def _after(run: Path, parent: str, step: int) -> list[Path]:
    """The folders of later steps, in order."""
    numbered = ((path, path.name.removeprefix("step_")) for path in sorted(run.glob(f"{parent}/step_*")))
    return [path for path, number in numbered if number.isdecimal() and int(number) > step]


def _can_be_judged(folder: RolloutFolder) -> bool:
    """Whether a rollout's stored workspace is intact. True also if it is still to be played."""
    if not (archive := folder.path / "workspace.tar.gz").exists():
        return True
    try:
        with gzip.open(archive) as file:
            while file.read(1 << 20):
                pass
    except (EOFError, gzip.BadGzipFile, zlib.error):
        return False
    records = (folder.path / name for name in ("activity.json", "omitted.json"))
    return all(is_json(file.read_bytes()) for file in records if file.exists())
