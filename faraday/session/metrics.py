"""What a step's rollouts say about the run."""

from statistics import fmean, pstdev

from faraday.session.audits import audit_metrics
from faraday.store.episode import Ending
from faraday.store.rollout import Group
from faraday.store.run_folder import Metrics
from faraday.store.verdict import HEADLINE, mean_scores

_TASK = "task_reward/"


def latest_rewards(history: list[Metrics]) -> Metrics:
    """Each task's mean reward in the last step that had it."""
    return {key: value for step in history for key, value in step.items() if key.startswith(_TASK)}


def rollout_metrics(groups: list[Group], version: int, latest: Metrics) -> Metrics:
    """The metrics of a batch's rollouts.

    `version` is the adapter that these rollouts will train. It updates `latest_rewards` in `latest`.
    """
    rollouts = [rollout for group in groups for rollout in group.rollouts]
    judged = [rollout for rollout in rollouts if rollout.verdicts]
    episodes = [rollout.episode for rollout in judged if rollout.episode]
    turns = [turn for episode in episodes for turn in episode.turns]
    staleness = [version - rollout.turn_tokens[0].first_version for rollout in judged]

    by_task = {_TASK + group.task.id: fmean(group.rewards) for group in groups if group.rewards}
    latest |= by_task
    scores = mean_scores(mean_scores(verdict.scores for verdict in rollout.verdicts) for rollout in judged)
    return {
        "reward/mean": fmean(reward for group in groups for reward in group.rewards),
        "reward/carry_forward": fmean(latest.values()),
        **{f"reward/{name}": mean for name, mean in scores.items() if name != HEADLINE},
        "judge/sample_std": fmean(
            pstdev(v.score for v in rollout.verdicts) if rollout.verdicts[1:] else 0 for rollout in judged
        ),
        "judge/samples": fmean(len(rollout.verdicts) for rollout in judged),
        **audit_metrics(judged),
        "rollouts/judged": len(judged),
        "rollouts/failed": len(rollouts) - len(judged),
        "rollouts/broke_judge": sum(rollout.verdicts[0].is_assigned for rollout in judged),
        "staleness/max": max(staleness),
        "staleness/mean": fmean(staleness),
        "episode/turns": len(turns) / len(episodes),
        "episode/invalid_calls": sum(turn.invalid_calls for turn in turns) / len(episodes),
        "episode/resumed": fmean(episode.resumed > 0 for episode in episodes),
        "time/episode": fmean(episode.seconds for episode in episodes),
        **{f"ending/{ending}": fmean(episode.ending == ending for episode in episodes) for ending in Ending},
        **by_task,
    }


def step_line(metrics: Metrics, steps: int) -> str:
    """The line that the terminal shows for a committed step."""
    parts = [
        f"  step {metrics['step']:>{len(str(steps))}}/{steps}",
        f"reward {metrics['reward/mean']:.2f}",
        f"carry-forward {metrics['reward/carry_forward']:.2f}",
    ]
    if metrics["optim/skipped"]:
        parts.append("NO UPDATE")
    else:
        parts += [
            f"{name} {metrics[key]:.3f}" for name in ("entropy", "kl") if (key := f"policy/{name}") in metrics
        ]
    parts += [f"staleness {metrics['staleness/max']}", f"{metrics['time/step']:.0f} s"]
    if metrics["cost/input_tokens"]:
        parts.append(f"${metrics['cost/usd']:,.2f}" if "cost/usd" in metrics else "cost unknown")
    return "  ".join(parts)
