"""Recorded episodes as supervised examples. Their text is encoded anew, so any model may have made them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path

from faraday.config.settings import Settings
from faraday.envs.base import load_env
from faraday.errors import FaradayError
from faraday.rollout.renderer import Renderer
from faraday.rollout.tools import Toolbox, ViewImage, tool_schemas
from faraday.session.models import LINEAGE_FILE, shows_tools, template_folder
from faraday.store.dataset import dataset_file, read_rows
from faraday.store.episode import Ending, Episode, ToolCall, ToolSchema
from faraday.store.rollout import find_rollouts
from faraday.store.task import Task
from faraday.store.trajectory_files import find_trajectories
from faraday.store.verdict import reaches
from faraday.trainer.spec import TokenSequence

_VIEW_IMAGE = Toolbox([ViewImage]).schemas
_TELLING_CHARS = 20  # a shorter text of a task may be in any prompt


def warm_start_episodes(settings: Settings, report: Callable[[str], None] | None = None) -> list[Episode]:
    """The episodes of `warm_start.episodes`. `report` is told what trajectories lost or had changed."""
    plan = settings.warm_start
    assert plan.episodes, "without them, demonstrations are recorded"
    tasks = _tasks_at_hand(settings)
    return recorded_episodes(
        plan.episodes,
        plan.min_reward,
        {task.id for task in tasks if task.split != "train"},
        held_out_texts=_held_out_texts(tasks),
        offered=usual_tools(settings) if tasks else tool_schemas(settings.rollout.tools),
        report=report,
    )


def usual_tools(settings: Settings) -> Sequence[ToolSchema]:
    """The tools to show in an episode that doesn't record its own."""
    if (env := load_env(settings)).uses_sandbox:
        return tool_schemas(settings.rollout.tools)
    return Toolbox(env.new_scenario(env.checked_tasks[0]).tools()).schemas


def warm_start_warnings(settings: Settings, model: Path | None = None) -> Iterator[str]:
    """Why a run that has no warm start may want one. Without `model`, only the chat template is fetched."""
    if settings.warm_start.steps or settings.init_from:
        return
    if settings.warm_start.episodes:
        yield "warm_start.episodes is not used, because warm_start.steps is 0. Say how many steps to take."
    if settings.is_replication or not usual_tools(settings):
        return
    model = model or template_folder(settings)
    is_taught = (model / LINEAGE_FILE).exists()  # Faraday has trained it, as a warm start does
    if not is_taught and not shows_tools(model):
        yield (
            f"The chat template of {settings.model.name} doesn't show tools to the model, so it will hardly "
            "ever call one. Choose a model that was trained on tools, such as Qwen/Qwen3-0.6B, or teach this "
            "one with warm_start.episodes and warm_start.steps."
        )


def _tasks_at_hand(settings: Settings) -> list[Task]:
    env = load_env(settings)
    return env.checked_tasks if all(path.is_dir() for path in env.shared_files()) else []


def _held_out_texts(tasks: Sequence[Task]) -> set[str]:
    """The texts that only held-out tasks have, such as their instructions, without white space."""
    trained, held_out = set[str](), set[str]()
    for task in tasks:
        texts = ("".join(value.split()) for value in dict(task).values() if isinstance(value, str))
        (trained if task.split == "train" else held_out).update(texts)
    return {text for text in held_out - trained if len(text) >= _TELLING_CHARS}


def recorded_episodes(
    folder: Path,
    min_reward: float | None,
    held_out: Collection[str] = (),
    *,
    held_out_texts: Collection[str] = (),
    offered: Sequence[ToolSchema] = (),
    report: Callable[[str], None] | None = None,
) -> list[Episode]:
    """Every finished episode of this folder or file, but for tasks that were held out then or are now.

    The keyword arguments are for other agents' trajectories.
    """
    file = dataset_file(folder)
    trajectories = find_trajectories(file or folder)
    scored: list[tuple[Episode, float | None]] = []
    notes: list[str] = []
    if trajectories:
        from faraday.session.trajectory_data import TrajectoryReader, summary

        attempts = TrajectoryReader(offered, held_out, held_out_texts).read(trajectories)
        scored += [(episode, attempt.reward) for attempt in attempts for episode in attempt.episodes]
        notes = summary(attempts, min_reward)
    elif file:
        scored += read_rows(file)
    if not file:
        rollouts = (found.read() for found in find_rollouts(folder))
        scored += [
            (each.episode, 0.0 if each.is_convicted else each.reward) for each in rollouts if each.episode
        ]
    finished = [episode for episode, reward in scored if reaches(reward, min_reward)]
    if episodes := [e for e in finished if e.split in ("train", None) and e.task_id not in held_out]:
        if report and notes:
            report("\n".join(notes))
        return episodes
    wanted = "" if min_reward is None else f" with a reward of {min_reward:g} or more"
    kinds = "" if file or trajectories else " (episode.jsonl, or an ATIF trajectory)"
    raise FaradayError("\n".join([f"{folder} holds no finished training episode{kinds}{wanted}.", *notes]))


def examples(episodes: Iterable[Episode], usual: Renderer, context_tokens: int) -> list[TokenSequence]:
    """Encode episodes as supervised sequences.

    Turns with a bad call are context and not targets, and so are those that look at an image, which our
    models can't. An episode is cut at the last turn that fits.
    """
    sequences = []
    for episode in episodes:
        tools = [tool for tool in episode.tools or () if tool not in _VIEW_IMAGE]
        renderer = usual if episode.tools is None else usual.with_tools(tools)
        has_own = any(tool["function"]["name"] == "view_image" for tool in tools)
        cut_short = episode.ending in (Ending.TURN_TOO_LONG, Ending.CONTEXT_FULL)
        ids: list[int] = []
        targets: list[int] = []
        observations = episode.prompt
        for turn in episode.turns:
            prompt = renderer.continuation(ids[-1], observations) if ids else renderer.opening(observations)
            reply = renderer.encode_reply(turn.reply)
            if len(ids) + len(prompt) + len(reply) > context_tokens or (cut_short and not turn.results):
                break
            ids += prompt
            looks = any(isinstance(call, ToolCall) and call.name == "view_image" for call in turn.reply.calls)
            if not turn.invalid_calls and (has_own or not looks):
                targets += range(len(ids), len(ids) + len(reply))
            ids += reply
            observations = turn.results
        if targets:
            sequences.append(TokenSequence(ids, targets))
    if not sequences:
        raise FaradayError("No episode has a well-formed turn within rollout.context_tokens to learn from.")
    return sequences
