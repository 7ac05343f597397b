"""The real Claude Code as the researcher. tests/cli/test_evaluate.py has Codex."""

import pytest

from faraday.session.prepare import local_node
from faraday.store.rollout import RolloutFolder
from tests.support.model_server import Run

pytestmark = pytest.mark.agents


async def test_an_agent_that_spends_its_budget_leaves_its_turns_and_its_files(
    provider, laptop, practice, tmp_path
):
    provider.roles["coder"] = lambda request: Run("echo $((6 * 7)) | tee writeup.md")
    words = [
        f"coder.endpoint={provider.server.url}",
        "coder.key_env=OPENAI_API_KEY",
        "coder.output_tokens=75",
    ]
    async with local_node(laptop("coder=claude", *words)) as node:
        node.env.coder.prepare()
        submission = await node.runner.run(
            node.env.scenario(practice["double-q"]), None, RolloutFolder(tmp_path / "rollout")
        )
    first, last = submission.episode.turns
    assert submission.episode.ending == "out_of_budget" and not submission.activity.steps
    assert (first.reply.calls[0].name, first.results[0].content.strip()) == ("Bash", "42")
    assert (
        "writeup.md" in last.changed_files and "Reproduce this figure" in provider.requests("coder")[0].text
    )
