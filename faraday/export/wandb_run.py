"""Uploading a run to Weights & Biases. Everything is read from its folder, so an upload can always resume."""

import io
import json
import logging
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from PIL import Image

from faraday.config.settings import Settings
from faraday.errors import FaradayError
from faraday.judge.quoting import clean_image
from faraday.store.evaluation import HeldOutScore, MeanScore
from faraday.store.files import write_atomically
from faraday.store.judge_history import judge_change_notes, read_judges
from faraday.store.run_folder import Metrics
from faraday.store.sweep_folder import SweepFolder
from faraday.store.verdict import HEADLINE, mean_scores
from faraday.store.versioned import read_fields
from faraday.viewer.curves import HELD_OUT, VALIDATION, held_out_scores
from faraday.viewer.rollouts import StoredRollout, Summary, read_group, rollout_folder
from faraday.viewer.sources import REPLICATION_SETTINGS, Source, Step

_log = logging.getLogger(__name__)

_AXES = {HELD_OUT: "held_out/step", VALIDATION: "validation/step"}  # these arrive after later steps do
_COLUMNS = ["task", "rollout", "reward", "advantage", "ending", "turns", "seconds", "flags", "last reply"]
_PLOTTED_GROUPS, _PLOT_SIDE, _REPLY_CHARS = 8, 640, 1000
# Free text, where someone may have put a secret.
_UNSENT = {"launcher": {"setup", "directives"}, "sampler": {"vllm_args"}}
_SDK = {
    "console": "off",
    "silent": True,
    "symlink": False,
    "init_timeout": 45,
    "finish_timeout": 60,
    "disable_code": True,
    "disable_git": True,
    "sagemaker_disable": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
}


@dataclass
class WandbUploader:
    """Uploads the rows that a W&B run lacks. W&B counts a run's rows, and `order` names them."""

    source: Source
    settings: Settings
    sdk: Any
    remote: Any
    order: list[str]
    sent: int

    def upload_new(self) -> None:
        rows = self._rows()
        if not (new := [name for name in rows if name not in self.order]) and self.sent >= len(self.order):
            return
        self.order += new
        _save_state(self.source, self.remote.id, self.order)
        for number in range(self.sent, len(self.order)):
            self.remote.log(rows.get(self.order[number], dict)(), step=number, commit=True)
            self.sent = number + 1

    def _rows(self) -> dict[str, Callable[[], dict[str, Any]]]:
        rows: dict[str, Callable[[], dict[str, Any]]] = {
            f"step {metrics['step']}": partial(self._step, metrics) for metrics in self.source.history()
        }
        with suppress(FaradayError, OSError):  # the steps' metrics go regardless
            judge = max(1, len(read_judges(self.source.path)))
            for key, scores in held_out_scores(self.source).items():
                for step, score in sorted(scores.items()):
                    # A score that has gained verdicts, or is by another judge, is another row.
                    name = f"{key} {step}" + f" lacking {score.failed}" * bool(score.failed)
                    rows[name + f" judge {judge}" * (judge > 1)] = partial(
                        self._score, key, step, score, judge
                    )
        return rows

    def _score(self, key: str, step: int, score: MeanScore, judge: int) -> dict[str, Any]:
        """The row of a held-out or validation score.

        W&B can't delete a row, so a later judge's scores go on curves of their own.
        """
        warnings = (score.doubts or []) if isinstance(score, HeldOutScore) else []
        notes = [each.partition(":")[0] + "." for each in warnings] + judge_change_notes(self.source.path)
        if notes and (key == HELD_OUT or not self.remote.notes):
            self.remote.notes = " ".join(notes)
        missing, (split, _, _), suffix = score.missing, key.partition("/"), f"_judge_{judge}" * (judge > 1)
        values = {
            "reward": score.mean,
            "missing": score.failed,
            "worst_case": missing.worst if missing else score.mean,
            "best_case": missing.best if missing else score.mean,
        }
        return {f"{split}/{name}{suffix}": value for name, value in values.items()} | {_AXES[key]: step}

    def _step(self, metrics: Metrics) -> dict[str, Any]:
        number, every = int(metrics["step"]), self.settings.wandb.every
        if not self.settings.is_replication:  # each of thousands of tasks would get a chart of its own
            metrics = {key: value for key, value in metrics.items() if not key.startswith("task_reward/")}
        if every and (number % every == 0 or number in (1, self.settings.train.steps)):
            with suppress(FaradayError, OSError):
                return {**metrics, **self._samples(Step("train", number))}
        return dict(metrics)

    def _samples(self, step: Step) -> dict[str, Any]:
        rows, plots = list[dict[str, Any]](), list[Any]()
        for n, task in enumerate(self.source.tasks(step)):
            group = read_group(self.source, step, task)
            rows += (_sample_row(row, rollout) for row, rollout in group)
            ranked = sorted((row for row, _ in group if row.has_plot), key=lambda row: -(row.reward or 0))
            plots += map(self._plot, ranked[:1] + ranked[1:][-1:]) if n < _PLOTTED_GROUPS else []
        columns = list(dict.fromkeys([*_COLUMNS, *(column for row in rows for column in row)]))
        table = self.sdk.Table(columns=columns, data=[list(map(row.get, columns)) for row in rows])
        samples = {"samples/rollouts": table, "samples/plots": [plot for plot in plots if plot]}
        return {key: value for key, value in samples.items() if value != []}

    def _plot(self, row: Summary) -> Any:
        file = rollout_folder(self.source, row.place).path / "plot.png"
        if (picture := clean_image(file.read_bytes(), _PLOT_SIDE)) is None:
            return None
        caption = f"{row.place.task} #{row.place.number}: {row.reward:.2f}"
        return self.sdk.Image(Image.open(io.BytesIO(picture)), caption=caption)


def _sample_row(row: Summary, rollout: StoredRollout) -> dict[str, Any]:
    """One rollout in the table of samples. In a user's environment it has its prompt and scores too."""
    facts = (row.reward, row.advantage, row.ending, row.turns, row.seconds, ", ".join(row.flags))
    values = (row.place.task, row.place.number, *facts, rollout.answer[:_REPLY_CHARS])
    cells = dict(zip(_COLUMNS, values, strict=True))
    if not rollout.is_replication:
        scores = mean_scores(verdict.scores for verdict in rollout.verdicts)
        cells["prompt"] = rollout.question[:_REPLY_CHARS]
        cells |= {f"score/{name}": value for name, value in scores.items() if name != HEADLINE}
    return cells


@contextmanager
def open_wandb_run(
    source: Source, settings: Settings, *, must_be_online: bool = False
) -> Iterator[WandbUploader]:
    """Open this run's W&B run, or create it, and yield its uploader."""
    home, wanted = source.path / "wandb", settings.wandb
    sdk = _import_sdk(home)
    with _locked(home):
        is_online = "offline" not in (
            wanted.mode,
            os.environ.get("WANDB_MODE", "").replace("dryrun", "offline"),
        )
        if is_online and not sdk.login(prompt=False, verify=False):
            _log.info("W&B has no login here, so it's offline. `wandb login` or WANDB_API_KEY gives it one.")
            is_online = False
        if must_be_online and not is_online:
            raise FaradayError("nothing can be sent without a login, or while WANDB_MODE is offline.")
        name, order = _read_state(source)
        sweep = SweepFolder.around(source.path)
        earlier = [*home.glob("run-*"), *home.glob("offline-run-*")]
        remote = sdk.init(
            id=name,
            project=wanted.project,
            entity=wanted.entity,
            group=wanted.group or (sweep.path.name if sweep else None),
            name=source.path.name,
            dir=source.path,
            mode="online" if is_online else "offline",
            resume="allow" if is_online else None,
            settings=sdk.Settings(**_SDK),
        )
        is_whole = False
        try:
            unsent = _UNSENT | ({} if settings.is_replication else REPLICATION_SETTINGS)
            remote.config.update(settings.model_dump(mode="json", exclude=unsent), allow_val_change=True)
            for key, axis in (
                {"*": "step"} | {axis.replace("step", "*"): axis for axis in _AXES.values()}
            ).items():
                remote.define_metric(axis, hidden=True)
                remote.define_metric(key, step_metric=axis, step_sync=False)
            folder = Path(remote.dir).parent
            for replaced in set(earlier) - {folder}:  # what W&B lacks of them is logged again
                shutil.rmtree(replaced, ignore_errors=True)
            _log.info(f"W&B: {remote.url}" if is_online else f"W&B is offline. `wandb sync` uploads {folder}")
            yield WandbUploader(source, settings, sdk, remote, order, remote.step)
            is_whole = len(source.history()) >= settings.train.steps
        finally:
            remote.finish(exit_code=0 if is_whole else 1)


def _import_sdk(home: Path) -> Any:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    os.environ |= {
        "WANDB_SILENT": "true",
        "WANDB_DATA_DIR": str(home),
        "WANDB_CACHE_DIR": str(home / "cache"),
    }
    import wandb

    return wandb


@contextmanager
def _locked(home: Path) -> Iterator[None]:
    home.mkdir(exist_ok=True)
    try:
        held = FileLock(home / ".lock", timeout=10).acquire()
    except Timeout:
        raise FaradayError("Another process is sending this run to W&B.") from None
    with held:
        yield


def _read_state(source: Source) -> tuple[str, list[str]]:
    if not (file := source.path / "wandb/run.json").exists():
        _save_state(source, uuid.uuid4().hex[:12], [])
    state = read_fields(file, "id", "rows")
    return state["id"], state["rows"]


def _save_state(source: Source, name: str, order: list[str]) -> None:
    write_atomically(source.path / "wandb/run.json", json.dumps({"format": 1, "id": name, "rows": order}))
