"""An API researcher's images and its experiments' budget, in episodes that are interrupted."""

import io
import shutil

import pytest
from PIL import Image

from faraday.cli.replicate import replication_settings
from faraday.cluster.node import RolloutRequest
from faraday.cluster.worker import RolloutWorker
from faraday.config.resolve import to_yaml
from faraday.errors import FaradayError
from faraday.store.dataset import chat_messages
from faraday.store.run_folder import RunFolder
from tests.support.gateway_harness import failing
from tests.support.invented_run import InventedRun
from tests.support.model_server import Call, Run, Say
from tests.viewer.conftest import viewing

DRAW = """python -c "
from PIL import Image; import os
Image.new('RGB', (40, 30), 'teal').save('plot.png')
Image.frombytes('RGB', (1400, 700), os.urandom(1400 * 700 * 3)).save('noise.jpg')"
"""
ASK = """python -c "
import os, urllib.request as web
headers = {'Authorization': 'Bearer ' + os.environ['OPENAI_API_KEY']}
url = os.environ['OPENAI_BASE_URL'] + '/chat/completions'
print(web.urlopen(web.Request(url, b'{\\"messages\\": []}', headers)).status)"
"""
NO_CREDIT = failing(402, "No credit.")


@pytest.fixture
def folder(tmp_path):
    return RunFolder(tmp_path / "run").rollout("train", 1, "double-q", 0)


@pytest.fixture
def play(provider, laptop, practice, folder):
    async def play(turns, *words):
        """Each call is a new worker's, which goes on with the same episode."""
        answers = iter(turns)
        provider.roles["researcher"] = lambda request: next(answers)
        limits = "rollout.prompt=full", "rollout.context_tokens=8000", "rollout.output_chars=2000"
        worker = RolloutWorker(laptop(*limits, "judge.samples=1", *words), None, None)
        await worker.start()
        try:
            job = RolloutRequest(practice["double-q"], folder, "0", policy_kind="api")
            return (await worker.roll_out(job, None)).episode
        finally:
            await worker.close()

    return play


def look(path):
    return Call("view_image", path=path)


@pytest.mark.parametrize("protocol", ["responses", "chat"])
async def test_images_reach_the_model_within_bounds_and_outlast_an_interruption(
    provider, play, folder, tmp_path, protocol
):
    words = "researcher.images=true", f"researcher.protocol={protocol}"
    others = [look("noise.jpg"), look("caption.md"), look("absent.png")]
    with pytest.raises(FaradayError, match="No credit"):
        await play([Run(DRAW), look("plot.png"), others, NO_CREDIT], *words)
    episode = await play([[look("plot.png")] * 19, Say("Done.")], *words)

    first, *_, resumed, last = provider.requests("researcher")
    assert "`view_image`" in first.text and "you can't" not in first.text
    plot, noise = (Image.open(io.BytesIO(png)) for png in resumed.images)
    assert (
        plot.getpixel((0, 0)) == (0, 128, 128) and noise.width < 1400 and len(resumed.images[1]) <= 512 << 10
    )
    assert "caption.md is not a PNG or JPEG" in resumed.text and "absent.png is missing" in resumed.text
    assert len(last.images) == 20 and last.text.count("which is the limit") == 1
    assert episode.resumed == 1 and episode == folder.read_episode()
    assert episode.turns[1].results[0].image not in str(chat_messages(episode, [1] * 5))
    shutil.copytree(tmp_path / "run", run := InventedRun(tmp_path / "shown").path, dirs_exist_ok=True)
    async with viewing(run) as viewer:
        assert (await viewer.get("train/1/double-q/0")).count('src="data:image/png;base64,') == 20


async def test_without_the_setting_there_is_no_such_tool(provider, play):
    episode = await play([look("plot.png"), Say("Done.")])
    assert "There is no tool 'view_image'" in episode.turns[0].results[0].content and episode.tools is None
    assert "It can view images and you can't" in provider.requests("researcher")[0].text


async def test_a_failing_provider_of_experiments_is_never_judged_and_their_budget_resumes(
    provider, play, folder
):
    words = "experiment.models=[gpt-5.4-mini]", "experiment.output_tokens=100"
    answers = iter([Say("One."), *[NO_CREDIT] * 4, Say("Two.")])
    provider.roles["coder"] = lambda request: next(answers)
    with pytest.raises(FaradayError, match=r"The experiment's model.*No credit"):
        await play([Run(ASK), Run(ASK)], *words)
    assert folder.read_episode() is None
    episode = await play([Run(ASK), Run(ASK), Say("Done.")], *words)
    results = [turn.results[0].content for turn in episode.turns[:3]]
    assert results[:2] == ["200", "200"] and "HTTP Error 400" in results[2]
    assert all(text in folder.experiment_calls.read_text() for text in ("One.", "Two."))


def test_replicate_leaves_images_off_if_a_file_says_so(tmp_path):
    settings = replication_settings(["researcher.images=false"])
    (tmp_path / "config.yaml").write_text(to_yaml(settings))
    assert not settings.researcher.images and replication_settings([]).researcher.images
    assert not replication_settings([f"recipe={tmp_path}/config.yaml"]).researcher.images
