"""An agent that is interrupted in the middle of its job."""

import asyncio
import json
import shutil

import pytest

from faraday.campaign.agent_job import files_left_by
from faraday.rollout.renderer import Renderer
from faraday.store.episode import read_episode
from faraday.store.rollout import RolloutFolder
from tests.support.chat_models import save_tokenizer
from tests.support.model_server import Hang, Say
from tests.support.scripted_campaign import GOOD, Plan, ScriptedSampler, claim, submit

pytestmark = pytest.mark.campaign

FIRST = "echo first >> notes\n" + submit(GOOD)
SECOND = "echo second >> notes; name=c1-1\n" + claim()


def investigate(campaign, **agent):
    return campaign.run("investigate", instruction="Raise it", **agent)


async def interrupt(work, *, once):
    task = asyncio.create_task(work)
    async with asyncio.timeout(120):
        while not (task.done() or once()):
            await asyncio.sleep(0.05)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


async def interrupt_codex(campaign, model):
    """It has run its first command, and waits for the model. Returns its job's folder."""
    model.plans, model.after_a_command = [Plan("Raise it", [FIRST, SECOND])], Hang()
    await interrupt(investigate(campaign), once=lambda: model.outputs("execution"))
    model.after_a_command = Say("Done.")
    return RolloutFolder(campaign.cycle(1).round(1))


async def interrupt_checkpoint(campaign, path):
    save_tokenizer(path)
    sampler = ScriptedSampler(Renderer(path), [FIRST, None])
    await interrupt(investigate(campaign, model=path, sampler=sampler), once=lambda: sampler.prompts[1:])
    return RolloutFolder(campaign.cycle(1).round(1)), sampler.prompts[-1]


@pytest.mark.parametrize("left", ["live files", "snapshot"])
async def test_codex_keeps_its_turns_and_files(campaign, scripted_model, left):
    folder = await interrupt_codex(campaign, scripted_model)
    evaluated = campaign.search_result("c1-1").stat().st_mtime_ns
    if left == "snapshot":  # as on another machine
        shutil.rmtree(folder.read_live_dir() / "workspace")
    else:  # as after SIGKILL, which leaves no time for a snapshot
        folder.snapshot.unlink()

    (cycle,) = await investigate(campaign)
    assert (cycle.best, cycle.rounds, cycle.certified) == ("c1-1", 1, True)
    assert files_left_by(folder.path)["notes"] == b"first\nsecond\n"
    assert campaign.search_result("c1-1").stat().st_mtime_ns == evaluated
    episode = read_episode(folder.episode)
    assert (len(episode.turns), episode.resumed) == (3, 1)
    assert "echo first" in episode.turns[0].reply.calls[0].arguments["input"]

    # One request for each turn, and the one that was cut off.
    *_, resumed, _ = requests = [request for part, request in scripted_model.requests if part == "execution"]
    assert len(requests) == 4
    assert "Your sandbox was interrupted" in resumed.last
    assert [entry.role for entry in resumed.conversation].count("call") == 1
    lines = [
        line for file in (campaign.path / "ledger").glob("*.jsonl") for line in file.read_text().splitlines()
    ]
    assert {json.loads(line)["purpose"] for line in lines} == {"cycles/0001/round_1"}
    assert folder.read_live_dir() is None and not folder.snapshot.exists()


async def test_a_checkpoint_keeps_its_tokens_and_files(campaign, scripted_model, tmp_path):
    folder, history = await interrupt_checkpoint(campaign, tmp_path / "model")
    sampler = ScriptedSampler(Renderer(tmp_path / "model"), [SECOND])
    (cycle,) = await investigate(campaign, model=tmp_path / "model", sampler=sampler)
    assert (cycle.best, cycle.certified) == ("c1-1", True)
    assert files_left_by(folder.path)["notes"] == b"first\nsecond\n"
    episode = read_episode(folder.episode)
    assert (len(episode.turns), episode.resumed, len(sampler.prompts)) == (3, 1, 2)
    first = episode.turns[0].reply.tokens
    kept = [*first.prompt_ids, *first.ids]
    assert sampler.prompts[0][: len(kept)] == history[: len(kept)] == kept


async def test_another_agent_starts_the_job_again_and_is_shown_its_candidates(
    campaign, scripted_model, tmp_path
):
    folder, _ = await interrupt_checkpoint(campaign, tmp_path / "model")
    scripted_model.plans = [Plan("Raise it", [SECOND])]
    (cycle,) = await investigate(campaign)
    assert (cycle.best, cycle.certified) == ("c1-1", True)
    assert files_left_by(folder.path)["notes"] == b"second\n"
    assert "already submitted c1-1" in scripted_model.heard("execution")[0]


async def test_a_job_that_left_only_its_episode_file_starts_again(campaign, scripted_model):
    """An earlier release kept nothing else of an interrupted job."""
    folder = await interrupt_codex(campaign, scripted_model)
    for file in set(folder.path.iterdir()) - {folder.episode}:
        file.unlink()
    (cycle,) = await investigate(campaign)
    assert (cycle.best, cycle.certified, read_episode(folder.episode).resumed) == ("c1-1", True, 0)
    assert files_left_by(folder.path)["notes"] == b"second\n"
    assert "already submitted c1-1" in scripted_model.heard("execution")[-2]
