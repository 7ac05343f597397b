"""An environment: its tasks, the scenario that plays each, and the score of a finished episode."""

import inspect
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cached_property, lru_cache
from importlib import import_module
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, cast

from pydantic import JsonValue, TypeAdapter, ValidationError
from typing_extensions import TypeVar

from faraday.coder.agents import choose_coder
from faraday.coder.base import Coder
from faraday.config.endpoints import Role
from faraday.config.functions import class_options_model, typed_options
from faraday.config.settings import Settings
from faraday.config.user_code import describe, errors_located, is_part, load_part, part_file, sources
from faraday.errors import FaradayError
from faraday.gateway.client import BadAnswer, BudgetSpent, TooLong
from faraday.gateway.failures import ProviderDown
from faraday.judge.base import Judge, Sitting
from faraday.judge.rubrics import RubricSource
from faraday.rollout.policy import Policy
from faraday.rollout.scenario import Prompt, SandboxScenario, Scenario, as_messages
from faraday.rollout.tools import Toolbox
from faraday.sandbox import Sandbox, SandboxError, SandboxLost, ToolError
from faraday.store.episode import Start
from faraday.store.judge_history import ShippedPrompts, short_digest
from faraday.store.rollout import Submission
from faraday.store.task import Task
from faraday.store.verdict import HEADLINE, ScoreDict, Verdict

T = TypeVar("T", bound=Task, default=Any)
Score = float | Mapping[str, float] | Verdict

# They are imported by name, so that the engine depends on no environment.
_BUILT_IN = {
    "replication": ("faraday.envs.replication.env", "Replication"),
    "harbor": ("faraday.envs.harbor.env", "Harbor"),
}
# What a sandbox or a model raises through a user's code. Faraday decides whose fault each one is.
_FAULTS = (BadAnswer, BudgetSpent, TooLong, ProviderDown, SandboxError, SandboxLost)
_SCORES = TypeAdapter(ScoreDict)


class Demonstrations(Protocol):
    """Scripted episodes, for a warm start that is given no recorded ones."""

    def tasks(self) -> Sequence[Task]: ...

    def episode(self, task: Any, seed: str) -> tuple[Scenario, Policy]: ...

    def cache_key(self) -> list[JsonValue]:
        """All that the episodes depend on."""


class Env(Generic[T]):
    """Subclass it with `tasks`, `prompt` and `score`. The parameters of its constructor are its settings."""

    uses_sandbox: ClassVar[bool] = False
    """Whether its scenarios have a sandbox."""
    uses_task_images: ClassVar[bool] = False
    """Whether every task brings its own image, so that the runtime's isn't needed."""
    uses_coder: ClassVar[bool] = False
    """Whether the policy can direct `coder=` in that sandbox."""
    uses_model: ClassVar[bool] = False
    """Whether `score` calls `sitting.ask`. A run then needs the judge's key, and takes `judge.samples`."""

    settings: Settings

    def tasks(self) -> Sequence[T]:
        """Every task of every split, the same each time. Only the driver calls it."""
        raise NotImplementedError

    def prompt(self, task: T) -> Prompt:
        """What the policy is told. For tools, more turns or a workspace of your own, write `scenario`."""
        raise NotImplementedError

    def scenario(self, task: T) -> Scenario[T]:
        return (_SandboxPrompt if self.uses_sandbox else _Prompt)(task, self)

    async def score(self, submission: Submission[T], sitting: Sitting) -> Score:
        """A number from 0 to 1, or several by name, or a `Verdict`. It may be a plain function too."""
        raise NotImplementedError

    def prepare(self) -> None:
        """Called once before a run, on the driver. Download or build what the workers will need here."""

    # The rest is what the engine asks of an environment. Replication overrides most of it.

    score_names: ClassVar[tuple[str, ...]] = ()
    """The names of its scores, if they are known before any episode is scored."""

    @cached_property
    def checked_tasks(self) -> list[T]:
        with self.user_code():
            tasks = list(self.tasks())
        if (others := [task for task in tasks if not isinstance(task, Task)]) or not tasks:
            found = f"holds {others[0]!r:.80}" if others else "is empty"
            raise FaradayError(
                f"The result of {describe(self.tasks)} {found}. Give instances of faraday.parts.Task."
            )
        # Ids name folders, and some file systems ignore case.
        for name, count in Counter(task.id.lower() for task in tasks).most_common(1):
            if count > 1:
                raise FaradayError(
                    f"{describe(self.tasks)} gives {count} tasks the id {name}. Each needs its own."
                )
        return tasks

    @cached_property
    def judge(self) -> Judge:
        return _ScoreJudge(self)

    @cached_property
    def auditor(self) -> Judge:
        """The judge that gives a second opinion, with `auditor.model`."""
        return self.judge

    @cached_property
    def coder(self) -> Coder | None:
        return choose_coder(self.settings) if self.uses_coder else None

    @property
    def samples(self) -> int:
        """How often each rollout is scored."""
        return self.settings.judge.samples if self.uses_model else 1

    def new_scenario(self, task: T) -> Scenario[T]:
        """`scenario`, checked, and with the environment's coder."""
        scenario = self.scenario(task)
        if not isinstance(scenario, Scenario):
            raise FaradayError(f"{describe(self.scenario)} returned {scenario!r:.80}, and not a Scenario.")
        vars(scenario).setdefault("task", task)  # its constructor may not have called ours
        if isinstance(scenario, SandboxScenario):
            scenario.coder = scenario.coder or self.coder
        if isinstance(scenario, SandboxScenario) != self.uses_sandbox:
            raise FaradayError(
                f"{describe(self.scenario)} returns a SandboxScenario if and only if the environment has "
                "uses_sandbox = True."
            )
        return scenario

    async def restore(self, submission: Submission[T], sandbox: Sandbox) -> None:
        """Finish a judge's copy of a stored workspace."""
        if isinstance(scenario := self.new_scenario(submission.task), SandboxScenario):
            await scenario.restore(sandbox)

    def judges_mounts(self, task: T) -> dict[str, Path]:
        """The data that a judge's copy of a workspace has, as its episode had."""
        if not self.uses_sandbox:
            return {}
        with self.user_code():
            return dict(cast(SandboxScenario, self.new_scenario(task)).mounts())

    def starts_as(self, task: T, start: Start) -> bool:
        """Whether a stored episode began with the prompt and the tools that the task has now."""
        with self.user_code():
            scenario = self.new_scenario(task)
            if start.tools != Toolbox(scenario.tools(), self.settings.rollout.tools).stored_schemas:
                return False
            with suppress(*[AttributeError] * self.uses_sandbox):  # its prompt may need a running sandbox
                return start.prompt == as_messages(scenario.prompt(), scenario.prompt)
        return True

    def check(self, roles: Collection[Role]) -> None:
        """Raise FaradayError for a setting that it can't honour in these roles."""
        settings, name = self.settings, self.settings.env.name
        if is_part(settings.judge.name) or "/" in settings.rollout.prompt:
            raise FaradayError(
                f"{name} has its own prompt and score, so judge= and rollout.prompt can't apply."
            )
        if self.uses_coder and not self.uses_sandbox:
            raise FaradayError(f"{name} has uses_coder = True, so it needs uses_sandbox = True.")

    def check_tasks(self, tasks: Sequence[T], roles: Collection[Role]) -> None:
        """Raise FaradayError if these tasks can't be played. The user's code is tried on the first."""
        with self.user_code():
            scenario = self.new_scenario(tasks[0])
            Toolbox(scenario.tools(), self.settings.rollout.tools)
            if not self.uses_sandbox:  # otherwise its prompt may depend on the machine
                as_messages(scenario.prompt(), scenario.prompt)
        _check_signatures(scenario, SandboxScenario if self.uses_sandbox else Scenario)
        if scenario.can_resume and (state := scenario.state_dict()) is not None:
            with self.user_code():
                scenario.load_state_dict(state)

    def check_splits(self, tasks: Sequence[T]) -> None:
        """Raise FaradayError if the list that a run would train on is unsound as a whole."""
        with self.user_code():
            if list(self.tasks()) != list(tasks):
                raise FaradayError(
                    f"{describe(self.tasks)} gives other tasks each time, so no run could resume. "
                    "Seed whatever is random in it."
                )

    def notes(self, tasks: Sequence[T]) -> list[str]:
        """What must be said beside any score of these tasks."""
        return []

    def shared_files(self) -> list[Path]:
        """The data that every machine must see."""
        return []

    def prompt_texts(self) -> list[bytes]:
        """The prompts that steer its policy and its judge, apart from those in the user's own files."""
        return []

    def source_hash(self) -> str:
        """The hash of a user's file and the modules beside it, as this command runs them."""
        return short_digest(source.content for source in sorted(sources([part_file(self.settings.env.name)])))

    def prompt_hashes(self) -> ShippedPrompts:
        return ShippedPrompts()

    def rubrics(self) -> RubricSource:
        raise FaradayError(f"{self.settings.env.name} has no rubrics.")

    def demonstrations(self) -> Demonstrations:
        raise FaradayError(
            f"{self.settings.env.name} has no scripted demonstrations. Give warm_start.episodes, or set "
            "warm_start.steps=0."
        )

    def user_code(self) -> AbstractContextManager[None]:
        """A block in which a bug in the environment's file stops the run, with its line."""
        file = part_file(name) if is_part(name := self.settings.env.name) else None
        return errors_located(file, *_FAULTS, *[ToolError] * self.uses_sandbox)


def load_env(settings: Settings) -> Env:
    """The environment that `env=` names. A user's is built once in each process."""
    if settings.is_replication:
        return _built_in(settings)
    if settings.is_harbor:
        return _harbor_env(settings)
    kind: Any = load_part(settings.env.name, Env)
    return _users_env(kind, settings, settings.env.model_dump_json())


def _built_in(settings: Settings) -> Env:
    module, name = _BUILT_IN[settings.env.name]
    return _build(getattr(import_module(module), name), settings, {})


_harbor_env = lru_cache(maxsize=8)(_built_in)  # Reading its tasks hashes all of their files.


@lru_cache(maxsize=8)
def _users_env(kind: type[Env], settings: Settings, _options: str) -> Env:
    part = settings.env.name
    for *names, needed in (["tasks"], ["scenario", "prompt"], ["score"]):
        if all(getattr(kind, name) is getattr(Env, name) for name in (*names, needed)):
            raise FaradayError(f"{part} must define {' or '.join(f'{name}()' for name in (needed, *names))}.")
    options = typed_options(part, class_options_model(part), dict(settings.env.model_extra or {}))
    with errors_located(part_file(part)):
        env = _build(kind, settings, options)
    _check_signatures(env, Env)
    return env


def _build(kind: type[Env], settings: Settings, options: dict[str, Any]) -> Env:
    env = kind.__new__(kind)
    vars(env)["settings"] = settings  # so that the constructor has them too
    env.__init__(**options)  # type: ignore[misc]
    return env


def _check_signatures(instance: object, base: type) -> None:
    """Each method that overrides one of `base` must take its arguments, and be plain where that is."""
    for name, ours in inspect.getmembers(base, inspect.isfunction):
        if name.startswith("_") or getattr(type(instance), name) is ours:
            continue
        theirs, parameters = getattr(instance, name), list(inspect.signature(ours).parameters)
        try:
            inspect.signature(theirs).bind(*parameters[1:])
        except TypeError:
            raise FaradayError(f"{describe(theirs)} must take ({', '.join(parameters)}).") from None
        if inspect.iscoroutinefunction(theirs) and not inspect.iscoroutinefunction(ours):
            raise FaradayError(f"{describe(theirs)} must be a plain function, not an async one.")


class _Prompt(Scenario[T]):
    """The scenario of an environment that has only a prompt."""

    def __init__(self, task: T, env: Env[T]) -> None:
        super().__init__(task)
        self._env = env

    def prompt(self) -> Prompt:
        return as_messages(self._env.prompt(self.task), self._env.prompt)

    def state_dict(self) -> JsonValue:
        return None  # it has no state, so its episodes can resume


class _SandboxPrompt(_Prompt[T], SandboxScenario[T]):
    pass


class _ScoreJudge(Judge):
    """An environment's `score` as a judge."""

    def __init__(self, env: Env) -> None:
        super().__init__(env.settings)
        self._env, self.uses_model = env, env.uses_model

    async def judge(self, submission: Submission, sitting: Sitting) -> Verdict:
        try:
            with self._env.user_code():
                score: Any = self._env.score(submission, sitting)
                score = await score if inspect.isawaitable(score) else score
        except (FaradayError, *_FAULTS, ToolError, OSError):
            raise
        except Exception as error:  # it's inherited from an installed package, so no line is the user's
            raise FaradayError(
                f"{describe(self._env.score)} raised {type(error).__name__}: {error}"
            ) from error
        turns = len(submission.episode.turns)
        if isinstance(score, Verdict):
            if len(score.turn_weights) != turns and not self.uses_model:  # a model is asked again
                raise FaradayError(
                    f"{describe(self._env.score)} gave {len(score.turn_weights)} turn weights for an episode "
                    f"of {turns} turns. Give one for each."
                )
            return score
        named = score if isinstance(score, Mapping) else {HEADLINE: score}
        try:
            return Verdict(
                judge=type(self._env).__name__,
                scores=_SCORES.validate_python({name: _number(value) for name, value in named.items()}),
                turn_weights=[1.0] * turns,
                reasons={},
            )
        except ValidationError as error:
            raise FaradayError(
                f"{describe(self._env.score)} returned {score!r:.200} for {submission.task.id}: "
                f"{error.errors()[0]['msg'].removeprefix('Value error, ')}. Return a number from 0 to 1, or "
                "a dict of them. A reward on another scale goes in reward=."
            ) from None


def _number(value: Any) -> Any:
    """A float in place of a bool, or of a scalar of numpy or torch."""
    value = value.item() if getattr(value, "shape", None) == () else value
    return float(value) if isinstance(value, Real) else value
