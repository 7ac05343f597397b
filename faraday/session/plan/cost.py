"""What the API models will cost, held against `run.max_usd` before anything is spent."""

import logging
import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from faraday.config.endpoints import Endpoint, Role, endpoint_for
from faraday.config.settings import Settings
from faraday.envs.base import load_env
from faraday.errors import FaradayError
from faraday.session.budget import step_usd
from faraday.session.plan.workload import (
    BUILDER_TOKENS,
    PlanInputs,
    Tokens,
    Workload,
    assume,
    audits_per_rollout,
    played_tasks,
)
from faraday.session.preflight import TRAINING_ROLES, effective_cap, endpoints, training_cap
from faraday.store.ledger import Ledger
from faraday.store.run_folder import RunFolder
from faraday.store.task import Task, held_out_tasks

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunCost:
    """A plan's API costs. None stands for an unknown price, and so does any sum that has one in it."""

    by_role: dict[Role, float | None]  # for a step
    step: float | None
    held_out: float | None  # before and after
    rubrics: float | None
    stage: float | None
    pilot: float | None  # one group, and its rubric

    def steps_for(self, budget: float) -> int | None:
        """The steps that a budget buys, after rubrics and held-out scoring.

        None if they are free or unpriced.
        """
        if not self.step or self.held_out is None or self.rubrics is None:
            return None
        return max(0, math.floor((budget - self.held_out - self.rubrics) / self.step))


def usd(amount: float | None) -> str:
    return "unknown" if amount is None else f"${amount:,.{0 if amount >= 20 or not amount else 2}f}"


def usd_for(model: Endpoint, tokens: Tokens, times: float) -> float | None:
    """The cost of so many accounts that each use these tokens, or their whole budget if that is less."""
    return None if model.price is None else times * min(tokens.usd(model.price), model.max_usd or math.inf)


def estimate_cost(settings: Settings, work: Workload, inputs: PlanInputs) -> RunCost:
    def cost(role: Role, tokens: Tokens, times: float) -> float | None:
        return usd_for(model, tokens, times) if times and (model := work.models.get(role)) else 0

    def rollouts(trained: int, held_out: int = 0) -> dict[Role, float | None]:
        count = trained + held_out
        return {
            "coder": cost("coder", inputs.coder_tokens, count),
            "judge": cost("judge", inputs.judge_tokens, count * settings.judge.samples),
            "auditor": cost("auditor", inputs.auditor_tokens, trained * audits_per_rollout(settings)),
            "experiment": count * _experiments_usd(settings, TRAINING_ROLES),
        }

    by_role, rubrics = rollouts(work.batch), cost("rubric", inputs.rubric_tokens, work.rubrics)
    first_rubric = cost("rubric", inputs.rubric_tokens, min(1, work.rubrics))
    return RunCost(
        by_role={role: usd for role, usd in by_role.items() if role in work.models},
        step=_sum(*by_role.values()),
        held_out=_sum(*rollouts(0, 2 * work.held_out).values()),
        rubrics=rubrics,
        stage=_sum(*rollouts(settings.train.steps * work.batch, 2 * work.held_out).values(), rubrics),
        pilot=_sum(*rollouts(settings.train.group_size).values(), first_rubric),
    )


def _sum(*amounts: float | None) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if len(known) == len(amounts) else None


@dataclass(frozen=True)
class Estimate:
    """A command's expected cost in dollars, with what is spent already. Unpriced models count as free."""

    total: float = 0
    least: float = 0  # to finish the next `unit` of work
    unit: str = ""
    detail: str = ""  # for the warning or the refusal


def check_cap(settings: Settings, estimate: Estimate) -> None:
    """Refuse a command that can't pay for its next unit of work, and warn of one that can't pay for all."""
    if (cap := settings.run.max_usd) is None:
        return
    plan = f"whole plan comes to about {usd(estimate.total)}"
    if estimate.least > cap:
        raise FaradayError(
            f"run.max_usd={cap:g} can't pay for {estimate.unit}, which takes about {usd(estimate.least)}. "
            f"The {plan}. Raise run.max_usd, or give run.max_usd=unlimited. {estimate.detail}".rstrip()
        )
    if estimate.total > cap:
        stop = "The work stops at the cap, and resumes when you raise it."
        _log.warning(f"Warning: the {plan}, and run.max_usd is {cap:g}. {stop} {estimate.detail}".rstrip())


def training_estimate(settings: Settings) -> Estimate:
    """A run's cost, from its last steps or, before it has any, from assumed figures."""
    run, train = RunFolder(settings.run.folder), settings.train
    if training_cap(settings) is None or (done := len(history := run.metrics())) >= train.steps:
        return Estimate()
    tasks, batch = load_env(settings).checked_tasks, train.tasks_per_step * train.group_size
    step = step_usd(history)
    step = batch * _rollout_usd(settings, TRAINING_ROLES) if step is None else step
    scoring = step / batch * settings.eval.rollouts * len(held_out_tasks(tasks))
    rubrics = _rubrics_usd(settings, TRAINING_ROLES, played_tasks(settings, tasks))
    rest = rubrics + (train.steps - done) * step + scoring
    if every := settings.eval.every:
        rollouts = settings.eval.rollouts * sum(task.split == "validation" for task in tasks)
        rest += step / batch * rollouts * (len(range(done, train.steps, every)) + 1)
    detail = f"A step takes about {usd(step)}."
    if not done:
        if scoring:
            detail += f" Held-out scoring comes first, at about {usd(scoring)}; eval.rollouts=0 skips it."
        unit = "one step and the held-out scoring before it" if scoring else "one step"
        return Estimate(scoring + rest, rubrics + scoring + step, unit, detail)
    ledger = Ledger(run.ledger)
    [paid] = ledger.usd_under([run.step_purpose("train", done + 1)]).values()
    spent = ledger.total().usd - min(paid, step)
    return Estimate(spent + rest, spent + step, f"the run up to step {done + 1}", detail)


def sweep_estimate(trials: Iterable[Settings]) -> Estimate:
    """A sweep's cost. Its runs share one cap, which must pay for the first step of each."""
    alike: dict[Settings, Settings] = {}  # so that a thousand seeds don't read the task set a thousand times
    counts: Counter[Settings] = Counter()
    for trial in trials:
        is_new = not RunFolder(trial.run.folder).begun
        kind = trial.in_folder(Path()).model_copy(update={"seed": 0}) if is_new else trial
        counts[alike.setdefault(kind, trial)] += 1
    total = least = 0.0
    for trial, count in counts.items():
        run, training = RunFolder(trial.run.folder), training_estimate(trial)
        total += count * (training.total or Ledger(run.ledger).total().usd)
        least += 0 if run.metrics() else count * training.least
        if trial.sweep.evaluate != "none" and effective_cap(trial, TRAINING_ROLES):
            tasks = [task for task in load_env(trial).checked_tasks if task.split == trial.sweep.evaluate]
            total += count * len(tasks) * trial.eval.rollouts * _rollout_usd(trial, TRAINING_ROLES, tasks)
    return Estimate(total, least, "one step of each run")


def rollouts_estimate(
    settings: Settings, roles: Collection[Role], count: int, tasks: Sequence[Task]
) -> Estimate:
    """The cost of `count` rollouts of these tasks. Once the command has spent, real costs decide instead."""
    if not effective_cap(settings, roles) or Ledger(RunFolder(settings.run.folder).ledger).total().usd:
        return Estimate()
    each, rubrics = _rollout_usd(settings, roles, tasks), _rubrics_usd(settings, roles, tasks)
    unit = "one rollout" if "coder" in roles else "one verdict"
    return Estimate(rubrics + count * each, rubrics + each, f"{unit} and the rubrics" if rubrics else unit)


def rubrics_estimate(settings: Settings, tasks: Sequence[Task]) -> Estimate:
    """The cost of these tasks' missing rubrics. Each is kept, so any cap that pays for one is of use."""
    total = _rubrics_usd(settings, ["rubric"], tasks)
    one = _usd(load_env(settings).rubrics().endpoint, assume(settings, tasks=tasks).rubric_tokens)
    return Estimate(total, min(one, total), "one rubric")


def campaign_estimate(settings: Settings, agent_jobs: int) -> Estimate:
    """The cost of this many more runs of a coding agent."""
    each = _rollout_usd(settings, ["coder"], [])
    spent = Ledger(RunFolder(settings.run.folder).ledger).total().usd
    return Estimate(spent + agent_jobs * each, 0 if spent else each, "one job of an agent")


def builder_estimate(settings: Settings, count: int, unit: str) -> Estimate:
    """The vision model's cost for `count` papers or variants."""
    each = _usd(endpoint_for(settings, "builder"), BUILDER_TOKENS)
    return Estimate(count * each, each, f"one {unit}")


def _rollout_usd(settings: Settings, roles: Collection[Role], tasks: Sequence[Task] | None = None) -> float:
    inputs = assume(settings, tasks=tasks)
    work: dict[Role, tuple[Tokens, float]] = {
        "researcher": (inputs.coder_tokens, 1),  # an agent that is at work for as long as the coder
        "coder": (inputs.coder_tokens, 1),
        "judge": (inputs.judge_tokens, settings.judge.samples),
        "auditor": (inputs.auditor_tokens, audits_per_rollout(settings)),
    }
    agents = sum(_usd(model, *work[model.role]) for model in endpoints(settings, roles) if model.role in work)
    return agents + _experiments_usd(settings, roles)


def _experiments_usd(settings: Settings, roles: Collection[Role]) -> float:
    """For one rollout, whose experiments spend their whole budget, as do each judge sample's reruns."""
    models = [model for model in endpoints(settings, roles) if model.role == "experiment"]
    paid = [model for model in models if any(model.price or ())]
    budget = max((m.max_usd or _usd(m, Tokens(0, 0, m.output_tokens or 0)) for m in paid), default=0)
    reruns = 0 if settings.judge.name in ("single", "evidence") else settings.judge.samples
    return budget * (("coder" in roles) + reruns)


def _rubrics_usd(settings: Settings, roles: Collection[Role], tasks: Sequence[Task]) -> float:
    """The cost of the rubrics that are yet to be written."""
    if not any(model.role == "rubric" for model in endpoints(settings, roles)):
        return 0
    store, run = load_env(settings).rubrics(), RunFolder(settings.run.folder)
    lacking = sum(not (run.rubric(task.id).exists() or store.find(task)) for task in tasks)
    return _usd(store.endpoint, assume(settings, tasks=tasks).rubric_tokens, lacking)


def _usd(model: Endpoint, tokens: Tokens, times: float = 1) -> float:
    return usd_for(model, tokens, times) or 0
