"""The tasks that a model or an adapter has learned from, so that none of them passes for held out."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from faraday.config.resolve import read_settings
from faraday.config.settings import Settings
from faraday.envs.base import load_env
from faraday.errors import FaradayError
from faraday.session.models import LINEAGE_FILE, lineage_folder
from faraday.session.sft_data import warm_start_episodes
from faraday.store.files import write_atomically
from faraday.store.run_folder import RunFolder, input_hashes
from faraday.store.task import SketchIndex, Task, content_hash, held_out_tasks
from faraday.store.versioned import read_record

RECORD = LINEAGE_FILE  # in a run, in each of its checkpoints, and in a warm-started model
_BY_CONTENT = "#"


class TaskCluster(BaseModel):
    """One cluster of tasks. A task that names no cluster is known by its content."""

    id: str | None = None  # None if only its tasks' ids are known
    tasks: list[str]
    gold_hashes: list[str] = []
    sketch: list[int] = []

    @property
    def name(self) -> str:
        return self.tasks[0] if self.id is None or self.id.startswith(_BY_CONTENT) else self.id


class TrainingData(BaseModel):
    """The task clusters that some weights were trained on, and any known gaps in that list."""

    papers: list[TaskCluster] = []  # the stored name. In replication, each cluster is a paper
    gaps: list[str] = []  # why there may be more

    def __add__(self, other: "TrainingData") -> "TrainingData":
        known = {cluster.model_dump_json() for cluster in self.papers}
        more = [cluster for cluster in other.papers if cluster.model_dump_json() not in known]
        return TrainingData(papers=self.papers + more, gaps=list(dict.fromkeys(self.gaps + other.gaps)))

    def seen(self, tasks: Iterable[Task]) -> list[str]:
        """The names of these tasks' clusters that were trained on, under whatever id."""
        ids = {cluster.id.casefold() for cluster in self.papers if cluster.id}
        bare_tasks = {task for cluster in self.papers if cluster.id is None for task in cluster.tasks}
        hashes = {digest for cluster in self.papers for digest in cluster.gold_hashes}
        sketches = SketchIndex(cluster.sketch for cluster in self.papers)
        return [
            cluster.name
            for cluster in (_clusters(tasks) if self.papers else [])
            if str(cluster.id).casefold() in ids
            or not (bare_tasks.isdisjoint(cluster.tasks) and hashes.isdisjoint(cluster.gold_hashes))
            or sketches.find(cluster.sketch) is not None
        ]

    def contamination_warnings(self, tasks: Sequence[Task]) -> list[str]:
        """The warnings to show beside a score on these tasks. With none, they are held out."""
        if seen := self.seen(tasks):
            kind = tasks[0].cluster_name
            return [f"Not held out: the agent was trained on {len(seen)} of these {kind}, such as {seen[0]}."]
        return [f"Not known to be held out: {gap}." for gap in self.gaps]


class Lineage(BaseModel):
    """The contents of trained_on.json: what the base model and the adapter each learned from."""

    format: Literal[1] = 1
    model: TrainingData = TrainingData()  # through warm starts
    adapter: TrainingData = TrainingData()  # in its run, and in those that it started from

    @property
    def whole(self) -> TrainingData:
        return self.model + self.adapter

    def save(self, folder: Path) -> None:
        write_atomically(folder / RECORD, self.model_dump_json())


def record_lineage(run: RunFolder, settings: Settings) -> None:
    """Write a new run's lineage, while its sources are at hand. The whole train split counts at once."""
    if not run.begun:
        own = [task for task in load_env(settings).checked_tasks if task.split == "train"]
        _with_sources(run, settings, TrainingData(papers=_clusters(own))).save(run.path)


def run_lineage(run: RunFolder) -> Lineage:
    """A run's lineage. For a run from before they were recorded, it's rebuilt from what is left."""
    if stored := _stored(run.path):
        return stored
    settings = read_settings(run.config)
    tasks = _tasks_left(settings)
    if tasks and run.provenance.exists() and input_hashes(run)["tasks"] == content_hash(tasks):
        return _with_sources(
            run, settings, TrainingData(papers=_clusters(t for t in tasks if t.split == "train"))
        )
    played = {folder.name for folder in (settings.train.replay or run.path).glob("rollouts/train/step_*/*")}
    own = _by_task_id(played, tasks) + TrainingData(gaps=[f"the task set of {run.path} has changed or gone"])
    return _with_sources(run, settings, own)


def has_other_tasks(run: RunFolder, tasks: Sequence[Task]) -> bool:
    """Whether the run's record lacks any of these training tasks, or has another gold plot for one."""
    if not (stored := _stored(run.path)):
        return False
    known = {
        pair
        for cluster in stored.adapter.papers
        for pair in zip(cluster.tasks, cluster.gold_hashes, strict=False)
    }
    return any((task.id, task.duplicate_key()) not in known for task in tasks if task.split == "train")


def held_out_warnings(run: RunFolder, settings: Settings) -> list[str]:
    """The warnings for a run's held-out score. An earlier stage or a warm start may have had other splits."""
    if settings.train.replay or not settings.eval.rollouts:
        return []
    if not (every := _tasks_left(settings)):
        return ["Not known to be held out: the task set is not at hand."]
    tasks = held_out_tasks(every)
    return run_lineage(run).whole.contamination_warnings(tasks) if tasks else []


def checkpoint_lineage(checkpoint: Path) -> Lineage:
    if stored := _stored(checkpoint):
        return stored
    if run := run_of(checkpoint):
        return run_lineage(run)
    return Lineage(adapter=TrainingData(gaps=[f"nothing records what {checkpoint} was trained on"]))


def model_training_data(name: str | Path, *, fetch: bool = False) -> TrainingData:
    """What Faraday trained a model on. Its pretraining data is unknown."""
    stored = _stored(lineage_folder(str(name), fetch=fetch))
    return stored.whole if stored else TrainingData()


def warm_start_training_data(settings: Settings) -> TrainingData:
    """What a warm start trains on, together with what its base model was trained on."""
    before, source = model_training_data(settings.model.name), settings.warm_start.episodes
    if source is None:
        return before + TrainingData(papers=_clusters(load_env(settings).demonstrations().tasks()))
    try:
        played = {episode.task_id for episode in warm_start_episodes(settings)}
    except FaradayError:
        return before + TrainingData(gaps=[f"the warm start's episodes are no longer in {source}"])
    return before + training_data_of_episodes(played, source, settings)


def training_data_of_episodes(played: set[str], source: Path, settings: Settings) -> TrainingData:
    """The clusters of these task ids, from the run or the dataset that the episodes came from."""
    configs = [*(folder / "config.yaml" for folder in source.parents), *source.rglob("config.yaml")]
    folders = [folder for folder in (source, *source.parents[:3]) if folder.is_dir()]
    exported = next(filter(None, map(_stored, folders)), None)
    known = [cluster for cluster in exported.adapter.papers if cluster.id] if exported else []
    for config in filter(Path.is_file, configs):
        with suppress(FaradayError):  # it may be anyone's
            stored = _stored(config.parent)
            tasks = [] if stored else [t for t in _tasks_left(read_settings(config)) if t.id in played]
            known += stored.adapter.papers if stored else _clusters(tasks)
    found = TrainingData(papers=[cluster for cluster in known if played.intersection(cluster.tasks)])
    rest = played.difference(*(cluster.tasks for cluster in found.papers))
    return found + _by_task_id(rest, _tasks_left(settings))


def run_of(checkpoint: Path) -> RunFolder | None:
    run = RunFolder(checkpoint.resolve().parent.parent)
    return run if checkpoint.resolve().parent.name == "checkpoints" and run.config.is_file() else None


def _with_sources(run: RunFolder, settings: Settings, own: TrainingData) -> Lineage:
    if not settings.warm_start.steps:
        model = model_training_data(settings.model.name)
    else:
        stored = _stored(run.base_model)
        model = stored.whole if stored else warm_start_training_data(settings)
    start = settings.init_from
    # The run may have been moved onto its source's path.
    is_own = start is not None and run_of(start) == RunFolder(run.path.resolve())
    before = checkpoint_lineage(start) if start and not is_own else Lineage()
    return Lineage(model=model + before.model, adapter=own + before.adapter)


def _by_task_id(ids: Collection[str], tasks: Sequence[Task]) -> TrainingData:
    lost = sorted(set(ids).difference(task.id for task in tasks))
    found = TrainingData(papers=_clusters(task for task in tasks if task.id in ids))
    gap = f"the papers of {len(lost)} tasks that it learned from, such as {''.join(lost[:1])}, can't be found"
    return found + TrainingData(papers=[TaskCluster(tasks=lost)], gaps=[gap]) if lost else found


def _clusters(tasks: Iterable[Task]) -> list[TaskCluster]:
    clusters: dict[str, TaskCluster] = {}
    for task in tasks:
        key = task.duplicate_key()
        name = f"{_BY_CONTENT}{key}" if type(task).cluster is Task.cluster else task.cluster()
        if name not in clusters:
            clusters[name] = TaskCluster(id=name, tasks=[], sketch=task.text_sketch())
        clusters[name].tasks.append(task.id)
        clusters[name].gold_hashes.append(key)
    return list(clusters.values())


def _tasks_left(settings: Settings) -> list[Task]:
    try:
        return load_env(settings).checked_tasks
    except FaradayError:
        return []


def _stored(folder: Path) -> Lineage | None:
    return read_record(folder / RECORD, Lineage)
