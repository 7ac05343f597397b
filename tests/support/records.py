"""Ready-made episodes, verdicts and rollouts."""

from faraday.store.episode import Ending, Episode, Message, Reply, Turn, TurnTokens
from faraday.store.rollout import Rollout
from faraday.store.verdict import DIMENSIONS, Scores, Verdict

PROMPT = [Message(role="system", content="Be careful."), Message(role="user", content="Reproduce this.")]


def episode(turns, ending=Ending.FINISHED):
    return Episode(task_id="task", prompt=PROMPT, turns=turns, ending=ending, seconds=1)


def sampled_turn(length, version=0):
    """Two prompt tokens, 1 and 2, and then `length` of the policy's, counting from 10."""
    ids = list(range(10, 10 + length))
    tokens = TurnTokens(
        prompt_ids=[1, 2],
        ids=ids,
        logprobs=[-i / 100 for i in ids],
        first_version=version,
        last_version=version,
    )
    return Turn(reply=Reply(tokens=tokens))


def verdict(score, weights=(1,)):
    scores = Scores(**dict.fromkeys(DIMENSIONS, score))
    return Verdict(judge="test", scores=scores, turn_weights=list(weights), reasons={})


def rollout(reward, lengths=(3,), weights=None, version=0):
    played = episode([sampled_turn(length, version) for length in lengths])
    if reward is None:
        return Rollout(played, failure="the judge failed")
    return Rollout(played, [verdict(reward, sample) for sample in weights or [[1] * len(lengths)]])
