"""Everything that would stop a run, found in seconds and said at once. Nothing is swapped silently."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial

from faraday.cluster.placement import Machine, Placement, place, place_evaluation, uses_gpus
from faraday.coder.choose import choose_coder
from faraday.config.endpoints import Endpoint, Role, check_price, endpoint_for
from faraday.config.settings import Settings
from faraday.errors import FaradayError
from faraday.gateway.addresses import Rules
from faraday.gateway.internet_routes import SiteProxies
from faraday.judge.choose import choose_judge
from faraday.judge.rubric_store import RubricStore
from faraday.orchestrator.replay import replay_problems
from faraday.orchestrator.user_code import check_learning_rule
from faraday.peft_options import read_adapter_config
from faraday.records.run_folder import RunFolder
from faraday.records.task import Task
from faraday.rollout.prompts import prompt_template
from faraday.rollout.sandboxes import node_sandboxes
from faraday.rollout.tool_schemas import toolbox
from faraday.sampler.vllm import spec_problems, vllm_problems
from faraday.sandbox import Gpu, divide_gpus
from faraday.sandbox.scratch import scratch_disk
from faraday.tasks.experiment import Experiment, experiment_file
from faraday.tasks.leaks import check_splits
from faraday.tasks.task_set import INDEX, load_tasks

TRAINING_ROLES: tuple[Role, ...] = ("coder", "judge")

_SCRATCH_CHARS = 70  # a Unix socket's path has 107 bytes at most, and the gateway's lies two levels down


def check_training(settings: Settings) -> None:
    scale, rest = list(gpu_problems(settings)), [*task_problems(settings), *file_problems(settings)]
    if settings.train.replay:
        rest += replay_problems(settings)
    else:
        scale += sampler_problems(settings)
        rest = [*role_problems(settings, TRAINING_ROLES), *rest]
        rest += [] if settings.cluster.joined else sandbox_problems(settings)  # there, each worker checks
    refuse([*scale, *rest], too_large=bool(scale))


def check_warm_start(settings: Settings) -> None:
    scale = list(gpu_problems(settings, sampling=False))
    problems = [*scale, *file_problems(settings)]
    if not settings.warm_start.steps:
        problems.append("warm_start.steps is 0. Say how many supervised steps to take.")
    if settings.warm_start.episodes is None and not settings.cluster.joined:
        problems += sandbox_problems(settings)
    refuse(problems, too_large=bool(scale))


def check_rollouts(settings: Settings, tasks: list[Task], roles: Collection[Role]) -> None:
    """For a command that plays or judges, and trains nothing."""
    problems = [*role_problems(settings, roles), *sandbox_problems(settings)]
    problems += failures(lambda: local_seats(settings))
    refuse([*problems, *failures(lambda: _check_experiments(settings, tasks, roles))])


def check_evaluation(
    settings: Settings, tasks: Sequence[Task], roles: Collection[Role], *, sampling: bool
) -> None:
    problems = [
        *role_problems(settings, roles),
        *failures(lambda: _check_experiments(settings, list(tasks), roles)),
    ]
    problems += sampler_problems(settings) if sampling else []
    if not settings.cluster.joined:
        here = [Machine.this_one(gpus=uses_gpus(settings))]
        problems += failures(lambda: place_evaluation(settings, here, sampling=sampling))
        problems += sandbox_problems(settings)
    refuse(problems)


def refuse(problems: list[str], *, too_large: bool = False) -> None:
    if len(problems) == 1 and not too_large:
        raise FaradayError(problems[0])
    if problems:
        hint = "\nTo run the whole loop with no GPU and no key, add profile=laptop." if too_large else ""
        raise FaradayError("This can't run here:\n" + "\n".join(f"  - {p}" for p in problems) + hint)


def failures(*checks: Callable[[], object]) -> Iterator[str]:
    for check in checks:
        try:
            check()
        except FaradayError as error:
            yield str(error)


def local_placement(settings: Settings, *, sampling: bool = True) -> Placement:
    return place(settings, [Machine.this_one(gpus=uses_gpus(settings))], sampling=sampling)


def local_seats(settings: Settings) -> list[Gpu]:
    """The sandboxes' GPUs, where no model of ours takes any."""
    return divide_gpus(settings.sandbox.gpu, for_models=0, per_gpu=settings.sandbox.per_gpu).seats


def endpoints(settings: Settings, roles: Collection[Role]) -> list[Endpoint]:
    """The models that these roles will call."""
    found = [endpoint_for(settings, role) for role in ("researcher", "rubric", "rewriter") if role in roles]
    if "coder" in roles and (provider := choose_coder(settings).provider):
        found.append(endpoint_for(settings, "coder", provider))
    if "judge" in roles:
        judge = choose_judge(settings)
        found += [endpoint_for(settings, "judge")] * judge.uses_model
        found += [RubricStore(settings).endpoint] * judge.uses_rubric
    return found


def effective_cap(settings: Settings, roles: Collection[Role]) -> float | None:
    """`run.max_usd`, or None if these roles spend no dollars. Work is held back only for this cap."""
    pays = any(any(endpoint.price or ()) for endpoint in endpoints(settings, roles))
    return settings.run.max_usd if pays else None


def training_cap(settings: Settings) -> float | None:
    return None if settings.train.replay else effective_cap(settings, TRAINING_ROLES)


def role_problems(settings: Settings, roles: Collection[Role]) -> Iterator[str]:
    if "coder" in roles:
        yield from failures(
            lambda: prompt_template(settings.rollout.prompt), lambda: toolbox(settings.rollout.tools)
        )
    needed: list[Endpoint] = []
    for role in roles:
        try:
            needed += endpoints(settings, [role])
        except FaradayError as error:
            yield str(error)
    yield from key_problems(needed)
    yield from failures(*(partial(check_price, endpoint, *settings.run.limits) for endpoint in needed))


def key_problems(needed: Iterable[Endpoint]) -> Iterator[str]:
    """Once for each key, however many roles share it."""
    first_users = {endpoint.key_env: endpoint for endpoint in reversed(list(needed))}
    return failures(*(endpoint.key for endpoint in first_users.values()))


def gpu_problems(settings: Settings, *, sampling: bool = True) -> Iterator[str]:
    """Another cluster's machines are looked at when the run joins it."""
    if not settings.cluster.joined:
        yield from failures(
            lambda: local_placement(settings, sampling=sampling and not settings.train.replay)
        )


def sampler_problems(settings: Settings) -> Iterator[str]:
    sampler, device = settings.sampler, settings.model.device
    if sampler.name == "in_process" and sampler.precision == "fp8":
        yield "The in-process sampler has no fp8. Set sampler.precision=auto."
    if sampler.name == "vllm" and not sampler.urls:
        yield from vllm_problems(device)
        yield from spec_problems(device, sampler.precision, settings.lora.rank, sampler.vllm_args)


def task_problems(settings: Settings) -> Iterator[str]:
    try:
        tasks = load_tasks(settings.tasks.folder)
        check_splits(tasks)
        _check_experiments(settings, tasks, TRAINING_ROLES)
    except FaradayError as error:
        yield f"tasks.path: {error}"
        return
    if trained := [task for task in tasks if task.split == "train"]:
        yield from failures(lambda: check_learning_rule(settings, trained[0]))
    wanted, count = settings.train.tasks_per_step, len(trained)
    if count < wanted:
        cure = f"Set train.tasks_per_step={count}, or add tasks." if count else "Add some."
        yield f"A step takes {wanted} different tasks, but the train split has {count}. {cure}"
    if settings.eval.every and not settings.train.replay:
        if not settings.eval.rollouts:
            yield "eval.every needs eval.rollouts above 0. Raise that in a new run, or set eval.every=0."
        if not any(task.split == "validation" for task in tasks):
            yield (
                f"eval.every plays the validation split, never the test split, and {settings.tasks.folder} "
                "has no validation task. A set built with the default `--split domain` may have none. Set "
                f'eval.every=0 or, for a new run, give some papers "split": "validation" in its {INDEX}, or '
                "build a set with `--split seeded`."
            )


def _check_experiments(settings: Settings, tasks: list[Task], roles: Collection[Role]) -> None:
    practising = "coder" in roles and settings.coder.name == "practice"
    if not practising and not ("judge" in roles and settings.judge.name == "evidence"):
        return
    bare = [task.id for task in tasks if not task.experiment.is_file()]
    if bare and not is_practice(settings):
        raise FaradayError(
            "Unless they work together, the practice coder and the evidence judge need an experiment.py in "
            f"every task, and {len(bare)} have none, such as {bare[0]}. Choose a real coder and judge, or "
            "give each task one with `faraday tasks add --experiment`."
        )
    for file in set(map(experiment_file, tasks)):
        Experiment.read(file)


def rehearsal_notes(settings: Settings, tasks: list[Task]) -> list[str]:
    """What must be said beside any score of these tasks."""
    bare = sum(not task.experiment.is_file() for task in tasks)
    if not (bare and is_practice(settings)):
        return []
    return [
        f"This is a rehearsal: {bare} of {len(tasks)} tasks have no practice experiment, so the practice "
        "coder runs an unrelated one. Their scores measure the policy's habits, and say nothing about "
        "their figures. For that, add coder=codex judge=rubric."
    ]


def is_practice(settings: Settings) -> bool:
    return (settings.coder.name, settings.judge.name) == ("practice", "evidence")


def file_problems(settings: Settings) -> Iterator[str]:
    run = RunFolder(settings.run.folder)  # one that resumes no longer needs what it started from
    if (
        settings.init_from
        and not run.metrics()
        and not (settings.init_from / "adapter_config.json").is_file()
    ):
        source = RunFolder(settings.init_from)
        example = (
            source.checkpoint(len(source.metrics())) if source.metrics() else "RUN/checkpoints/step_000012"
        )
        yield f"init_from={settings.init_from} is not a checkpoint, such as {example}."
    elif settings.init_from and not run.metrics():
        yield from failures(partial(read_adapter_config, settings.init_from))
    if settings.warm_start.episodes and not run.begun and not settings.warm_start.episodes.exists():
        yield f"warm_start.episodes={settings.warm_start.episodes} is not a folder or a file."


def scratch_problems(settings: Settings) -> Iterator[str]:
    scratch = scratch_disk(settings.run.scratch)
    if not scratch.is_dir():
        yield f"run.scratch={scratch} is not a folder."
    elif len(bytes(scratch)) > _SCRATCH_CHARS:
        yield f"{scratch} is too long for a Unix socket. Give run.scratch {_SCRATCH_CHARS} bytes at most."


def sandbox_problems(settings: Settings) -> Iterator[str]:
    yield from scratch_problems(settings)
    if settings.sandbox.internet:
        hosts = settings.sandbox.blocked_hosts, settings.sandbox.allowed_hosts
        yield from failures(lambda: Rules.of(*hosts), SiteProxies)
    try:
        yield from node_sandboxes(settings, scratch_disk(settings.run.scratch)).runtime.problems()
    except FaradayError as error:
        yield str(error)
