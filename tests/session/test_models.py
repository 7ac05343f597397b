import os
import subprocess
import sys

import pytest

from faraday.session.models import shows_tools
from tests.support.chat_models import save_tokenizer, trl_template
from tests.support.hub import DATASET, serve_hub

FETCH = f"""
from faraday.config.resolve import resolve
from faraday.session.models import fetch_model
settings = resolve(["recipe=stage_iv", "profile=laptop", "model.name={DATASET}"])
print(*sorted(file.name for file in fetch_model(settings).iterdir()))
"""


@pytest.mark.parametrize("lists_commits", [True, False])
def test_a_model_comes_whole_from_the_hub_or_a_mirror_and_is_then_found_offline(tmp_path, lists_commits):
    wanted = ["config.json", "model.safetensors", "tokenizer.json"]
    with serve_hub() as hub:
        hub.lists_commits = lists_commits
        hub.commit({name: name.encode() for name in [*wanted, "onnx/model.onnx"]})
        for offline in "01":
            env = os.environ | {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": offline}
            env.pop("HF_HUB_CACHE", None)
            assert (
                subprocess.check_output([sys.executable, "-c", FETCH], env=env, text=True).split() == wanted
            )


def test_it_is_known_whether_a_chat_template_shows_the_tools(tmp_path):
    save_tokenizer(tmp_path / "plain")
    save_tokenizer(tmp_path / "qwen", trl_template("qwen2_5"))
    assert (shows_tools(tmp_path / "plain"), shows_tools(tmp_path / "qwen")) == (False, True)


def test_a_hub_model_without_a_lineage_is_looked_up_in_silence(tmp_path):
    script = f"from faraday.session.models import lineage_folder; lineage_folder('{DATASET}', fetch=True)"
    with serve_hub() as hub:
        hub.commit({"config.json": b"{}", "model.safetensors": b"weights"})
        env = os.environ | {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0"}
        env.pop("HF_HUB_CACHE", None)
        done = subprocess.run([sys.executable, "-c", script], env=env, text=True, capture_output=True)
    assert (done.returncode, done.stderr, set(hub.downloads)) == (0, "", {"config.json"})
