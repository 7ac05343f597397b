from faraday.envs.replication.prompts import task_prompt
from faraday.session.prepare import local_node
from faraday.store.rollout import RolloutFolder
from tests.support.scripted_episodes import ScriptedPolicy

CAPTION = "Costs in $ of ${minutes} and\n---\nother things. " * 20


def test_the_full_prompt_holds_the_caption_as_it_is(laptop):
    system, user = task_prompt(laptop("rollout.prompt=full"), CAPTION)
    assert (system.role, user.role) == ("system", "user") and CAPTION in user.content


def test_the_short_prompt_stays_short(laptop):
    _, user = task_prompt(laptop(), CAPTION)
    assert "Costs in $ of ${minutes}" in user.content and len(user.content) < 200


async def test_with_no_coder_neither_the_prompt_nor_the_workspace_has_one(laptop, practice):
    async with local_node(laptop("coder=none", "rollout.prompt=full")) as node:
        folder = RolloutFolder(node.run.path)
        episode = (
            await node.runner.run(node.env.scenario(practice["double-q"]), ScriptedPolicy(["ls"]), folder)
        ).episode
    listing, prompt = episode.turns[0].results[0].content, episode.prompt[-1].content
    assert "paper.txt" in listing and "coding_agent" not in listing + prompt and "No coding agent" in prompt
