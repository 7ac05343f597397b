"""The agents other than Codex alone."""

import pytest

from faraday.coder.programs import find_program
from faraday.config.settings import ApiSettings
from faraday.rollout.renderer import Renderer
from faraday.store.episode import Activity, read_episode
from tests.support.chat_models import save_tokenizer
from tests.support.scripted_campaign import GOOD, POOLED, Plan, ScriptedSampler, claim, put, submit

pytestmark = pytest.mark.campaign


async def test_claude_code_is_reopened_in_its_own_conversation(campaign, scripted_model):
    find_program("claude", ApiSettings(), install=True)
    scripted_model.plans = [Plan("Raise it", [submit(POOLED) + claim(), submit(GOOD) + claim()])]
    (cycle,) = await campaign.run("investigate", "coder=claude", instruction="Raise it")
    assert (cycle.best, cycle.rounds, cycle.certified) == ("c1-2", 2, True)
    last = [request for part, request in scripted_model.requests if part == "execution"][-1]
    assert (last.path, last.model) == ("/v1/messages", "claude-opus-4-8")
    assert [entry.role for entry in last.conversation].count("call") == 2


async def test_a_sampled_policy_directs_the_coder(campaign, scripted_model, tmp_path):
    save_tokenizer(tmp_path / "model")
    scripted_model.parts["coder"] = [put("p.py", GOOD)]
    commands = [
        "python coding_agent.py 'Fit each region'",
        "python /campaign/submit.py p.py; name=c1-1\n" + claim(),
    ]
    sampler = ScriptedSampler(Renderer(tmp_path / "model"), commands)
    (cycle,) = await campaign.run(
        "investigate", instruction="Raise it", model=tmp_path / "model", sampler=sampler
    )
    assert (cycle.best, cycle.certified, len(sampler.released)) == ("c1-1", True, 1)
    episode = read_episode(campaign.cycle(1).round(1) / "episode.jsonl")
    assert "coding_agent.py" in episode.prompt[0].content and all(turn.reply.tokens for turn in episode.turns)
    steps = Activity.model_validate_json((campaign.cycle(1).round(1) / "activity.json").read_bytes()).steps
    assert steps[0].text == "Fit each region"
