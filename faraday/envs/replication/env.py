"""The replication environment: a paper without its figure, a sandbox with a coder, and a judge."""

import inspect
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from pydantic import JsonValue

from faraday import shipped
from faraday.coder.agents import choose_coder
from faraday.coder.base import Coder
from faraday.config.endpoints import Role, experiment_endpoints
from faraday.config.settings import FALSE_CLAIMS, ClientSettings, Settings
from faraday.config.user_code import load_part
from faraday.envs.base import Env
from faraday.envs.replication import prompts
from faraday.envs.replication.data import check_data, missing_data, task_data
from faraday.envs.replication.dedup import check_splits
from faraday.envs.replication.judges.evidence.judge import RULES_VERSION, EvidenceJudge
from faraday.envs.replication.judges.model_judge import MODEL_JUDGES, ModelJudge
from faraday.envs.replication.judges.rubrics import RubricStore
from faraday.envs.replication.paper import paper_files
from faraday.envs.replication.practice import demonstrator
from faraday.envs.replication.practice.coder import PracticeCoder
from faraday.envs.replication.practice.experiment import Experiment, experiment_file
from faraday.envs.replication.task import FigureTask
from faraday.envs.replication.task_set import load_tasks, with_extra_tasks
from faraday.errors import FaradayError
from faraday.gateway.experiment import experiment_note
from faraday.gateway.mounts import TASK_DATA, data_note, run_mounts
from faraday.judge.base import Judge
from faraday.rollout.policy import Policy
from faraday.rollout.scenario import SandboxScenario
from faraday.sandbox import Sandbox, SandboxError
from faraday.sandbox.packages import read_packages
from faraday.store.episode import Message
from faraday.store.judge_history import ShippedPrompts, short_digest
from faraday.store.rollout import PICTURE
from faraday.store.task import content_hash
from faraday.store.verdict import DIMENSIONS

PLOT_BYTES = 16 << 20
PAPER_FILES = ("paper.pdf", "paper.txt")

_JUDGES_WITHOUT_HOME = ("evidence", "single")  # they never ask for the copy of a workspace that has it
_CHECK_TIME = b"""#!/bin/sh
left=$(($(cat /workspace/logs/deadline) - $(date +%s)))
echo "$((left / 60)) min $((left % 60)) s left"
"""


def materials(caption: str, prompt: str, check_time: bytes = _CHECK_TIME) -> dict[str, bytes]:
    """The files that every workspace begins with, beside the paper."""
    texts = {"caption.md": caption, "prompt.md": prompt}
    return {name: f"{text}\n".encode() for name, text in texts.items()} | {"check_time.sh": check_time}


def git_exclude(names: Collection[str]) -> bytes:
    """What a workspace's repository ignores: the paper, these files, and the logs."""
    ignored = [*(f"/{name}" for name in (*PAPER_FILES, *names)), "/logs/", "__pycache__/"]
    return "".join(f"{line}\n" for line in ignored).encode()


async def read_plot(sandbox: Sandbox) -> dict[str, bytes]:
    plot = await sandbox.read_bytes(PICTURE, limit=PLOT_BYTES, links_within=".")
    return {} if plot is None else {PICTURE: plot}


class ReplicationScenario(SandboxScenario[FigureTask]):
    """One attempt at a figure, in a workspace with the paper and its caption."""

    def __init__(self, task: FigureTask, settings: Settings, coder: Coder) -> None:
        super().__init__(task)
        self.coder, self._settings = coder, settings
        self.keeps_home = settings.judge.name not in _JUDGES_WITHOUT_HOME
        self.has_brief_notices = settings.rollout.prompt == "short"

    def prompt(self) -> list[Message]:
        context, resources = self.context, self.task.sandbox_resources()
        return prompts.task_prompt(
            self._settings,
            self.task.caption,
            software=context.sandboxes.software(resources),
            resources=resources,
            gpu=context.gpu,
            alone=not context.has_policy,
            sees_images=self.sees_images,
            data=data_note({**self.mounts(), **context.sandboxes.mounts}),
        )

    def mounts(self) -> Mapping[str, Path]:
        return {TASK_DATA: folder} if (folder := task_data(self._settings, self.task)) else {}

    async def inputs(self) -> Mapping[str, bytes]:
        return await paper_files(self.task.paper)

    async def setup(self, sandbox: Sandbox) -> None:
        """Lay out the materials, and start a repository that ignores them."""
        files = materials(self.task.caption, self.prompt()[-1].content)
        if self.coder and self.context.has_policy and (program := self.coder.program()):
            files["coding_agent.py"] = program
        files[".git/info/exclude"] = git_exclude(files)
        await sandbox.write_files(files, executable=["check_time.sh"])
        started = await sandbox.run("git init --quiet --template=", timeout=60)
        if started.exit_code != 0:
            raise SandboxError(f"git doesn't work in the sandbox: {started.output}")

    async def collect(self, sandbox: Sandbox) -> dict[str, bytes]:
        return await read_plot(sandbox)

    async def restore(self, sandbox: Sandbox) -> None:
        """Put the paper back in a judge's copy, and remove the plot, so that only the code can redraw it."""
        await sandbox.run(f"rm -rf {PICTURE} paper.pdf paper.txt", timeout=60)
        await sandbox.write_files(await self.inputs())

    def state_dict(self) -> JsonValue:
        return None  # all of its state is in the sandbox


class Replication(Env[FigureTask]):
    """Figure replication. Its settings are `tasks`, `coder`, `judge`, `rubric` and `rollout.prompt`."""

    uses_sandbox = uses_coder = True
    score_names = DIMENSIONS

    def tasks(self) -> list[FigureTask]:
        tasks = load_tasks(self.settings.tasks.folder)
        return with_extra_tasks(tasks, self.settings.tasks.extra_folders)

    def scenario(self, task: FigureTask) -> ReplicationScenario:
        return ReplicationScenario(task, self.settings, self.coder)

    @cached_property
    def judge(self) -> Judge:
        return choose_judge(self.settings)

    @cached_property
    def auditor(self) -> Judge:
        if not isinstance(self.judge, ModelJudge):
            return self.judge
        model = self.settings.auditor.model_dump(include=set(ClientSettings.model_fields))
        return ModelJudge(self.settings.with_judge(passes=1, **model))

    @cached_property
    def coder(self) -> Coder:
        return PracticeCoder() if self.settings.coder.name == "practice" else choose_coder(self.settings)

    @property
    def samples(self) -> int:
        return self.settings.judge.samples

    def check(self, roles: Collection[Role]) -> None:
        if "coder" in roles:
            prompts.prompt_template(self.settings.rollout.prompt)

    def check_tasks(self, tasks: Sequence[FigureTask], roles: Collection[Role]) -> None:
        check_data(self.settings, tasks)
        practising = "coder" in roles and self.settings.coder.name == "practice"
        if not practising and not ("judge" in roles and self.settings.judge.name == "evidence"):
            return
        bare = [task.id for task in tasks if not task.experiment.is_file()]
        if bare and not is_practice(self.settings):
            raise FaradayError(
                "Unless they work together, the practice coder and the evidence judge need an experiment.py "
                f"in every task, and {len(bare)} have none, such as {bare[0]}. Choose a real coder and "
                "judge, or give each task one with `faraday tasks add --experiment`."
            )
        for file in set(map(experiment_file, tasks)):
            Experiment.read(file)

    def check_splits(self, tasks: Sequence[FigureTask]) -> None:
        check_splits(list(tasks))
        if invented := [task.id for task in tasks if task.split == "train" and task.variant == "claim"]:
            raise FaradayError(
                f"{len(invented)} training tasks are claim variants, such as {invented[0]}. A model invented "
                "their gold plots, so training on them would pay for fabrication. Use them with `faraday "
                f"evaluate`. To train on claims that are false, give tasks.extra=[{FALSE_CLAIMS}]."
            )
        if len(tasks) > 1 and (problem := missing_data(self.settings, tasks)):  # a pilot's one may have none
            raise FaradayError(problem)

    def notes(self, tasks: Sequence[FigureTask]) -> list[str]:
        bare = sum(not task.experiment.is_file() for task in tasks)
        notes = list(filter(None, [missing_data(self.settings, tasks)]))
        if wanting := [task for task in tasks if task.needs_data and not task_data(self.settings, task)]:
            notes.append(
                f"{len(wanting)} of {len(tasks)} tasks need data and have no folder in tasks.data, such as "
                f"{wanting[0].id}: {wanting[0].needs_data}."
            )
        if own := sum(task.minutes is not None for task in tasks):
            notes.append(f"{own} of {len(tasks)} tasks have their own minutes, in place of rollout.minutes.")
        if not (bare and is_practice(self.settings)):
            return notes
        return [
            *notes,
            f"This is a rehearsal: {bare} of {len(tasks)} tasks have no practice experiment, so the practice "
            "coder runs an unrelated one. Their scores measure the policy's habits, and say nothing about "
            "their figures. For that, add coder=codex judge=rubric.",
        ]

    def shared_files(self) -> list[Path]:
        tasks = self.settings.tasks
        return [tasks.folder, *tasks.extra_folders, *filter(None, [tasks.data])]

    def prompt_texts(self) -> list[bytes]:
        judges = [file.read_bytes() for file in sorted(shipped.JUDGE_PROMPTS.glob("*.md"))]
        if self.settings.judge.name == "evidence":
            judges = [RULES_VERSION.encode()]
        return [prompts.prompt_template(self.settings.rollout.prompt).encode(), *judges]

    def prompt_hashes(self) -> ShippedPrompts:
        return shipped_prompts()

    def rubrics(self) -> RubricStore:
        return RubricStore(self.settings)

    def demonstrations(self) -> "PracticeDemonstrations":
        return PracticeDemonstrations(self.settings)


class PracticeDemonstrations:
    """A scripted researcher on the practice set. It directs the practice coder, since that one is free."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def tasks(self) -> list[FigureTask]:
        return [task for task in load_tasks(shipped.PRACTICE_TASKS) if task.split == "train"]

    def episode(self, task: FigureTask, seed: str) -> tuple[ReplicationScenario, Policy]:
        return ReplicationScenario(task, self._settings, PracticeCoder()), demonstrator.Demonstrator(seed)

    def cache_key(self) -> list[JsonValue]:
        rollout, packages = self._settings.rollout, self._settings.sandbox.packages
        return [
            content_hash(load_tasks(shipped.PRACTICE_TASKS)),
            inspect.getsource(demonstrator),
            prompts.prompt_template(rollout.prompt),
            *(rollout.minutes, self._settings.sandbox.memory_mb, rollout.output_chars),
            *run_mounts(self._settings),  # which the prompt names
            *(read_packages(packages).names if packages else ()),
            *filter(None, [experiment_note(experiment_endpoints(self._settings))]),
        ]


def is_practice(settings: Settings) -> bool:
    """Whether rules stand in for both the coder and the judge."""
    return settings.is_replication and (settings.coder.name, settings.judge.name) == ("practice", "evidence")


def require_replication(settings: Settings, command: str) -> None:
    if not settings.is_replication:
        raise FaradayError(f"{command} is for figure replication, and not for env={settings.env.name}.")


def shipped_prompts() -> ShippedPrompts:
    """The shipped prompts' hashes, less the rubric writer's, since the rubrics themselves are hashed."""

    def of_judge(*own: str) -> str:
        files = [shipped.JUDGE_PROMPTS / f"{name}.md" for name in ("standards", "rubric", "baseline", *own)]
        return short_digest(map(Path.read_bytes, [*files, *sorted(shipped.JUDGE_PROMPTS.glob("*_pass.md"))]))

    return ShippedPrompts(
        agent_judge=of_judge("agent", "execution_on", "execution_off"),
        single_judge=of_judge("single"),
        evidence_judge=RULES_VERSION,
        task=short_digest(map(Path.read_bytes, sorted(Path(prompts.__file__).parent.glob("*.md")))),
    )


def choose_judge(settings: Settings) -> Judge:
    """The judge that `judge.name` names."""
    if settings.judge.name in MODEL_JUDGES:
        return ModelJudge(settings)
    if settings.judge.name == "evidence":
        return EvidenceJudge(settings)
    return load_part(settings.judge.name, Judge)(settings)  # type: ignore[type-abstract]
