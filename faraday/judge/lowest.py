"""What a rollout gets when no judge sample could finish it, so that breaking the judge never pays."""

from faraday.records.rollout import Group, Rollout
from faraday.records.verdict import Verdict, mean_scores

LOWEST = "group_lowest"
# An evaluation stores no verdict for it, so that it's tried again. Its failure then begins with this.
SCORED_ZERO = "scored 0, since "


def lowest_verdict(group: Group, rollout: Rollout) -> Verdict:
    assert rollout.episode, "the judge had one to fail on"
    lowest = next(sibling for sibling in group.rollouts if sibling.reward == min(group.rewards))
    scores = mean_scores(verdict.scores for verdict in lowest.verdicts)
    return Verdict(
        judge=LOWEST,
        scores=scores,
        turn_weights=[1.0] * len(rollout.episode.turns),
        reasons=dict.fromkeys(scores, f"The group's lowest, because {rollout.failure}"),
    )
