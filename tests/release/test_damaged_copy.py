"""A copy of a released run that lost files is trained to its end, and the original is left alone."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from safetensors.numpy import load_file

from tests.support.folders import contents, fill


def lines(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


@pytest.mark.training
def test_a_damaged_copy_goes_back_a_step_and_finishes_on_its_own(project):
    (original,) = Path("runs").glob("stage_iv-*")
    before = fill(original, {"wandb/run.json": '{"format": 1, "id": "theirs", "rows": []}'})
    copy, (first,) = shutil.copytree(original, project / "copy"), lines(original / "metrics.jsonl")
    # It seems to have finished a second step, whose checkpoint was cut short.
    last = shutil.copytree(copy / "checkpoints/step_000001", copy / "checkpoints/step_000002")
    os.truncate(last / "adapter_model.safetensors", 1000)
    (copy / "metrics.jsonl").write_text("".join(json.dumps(first | {"step": n}) + "\n" for n in (1, 2)))
    for name in ("provenance.json", "held_out.jsonl"):
        (copy / name).unlink()

    command = [sys.executable, "-m", "faraday", "train", "recipe=copy/config.yaml"]
    done = subprocess.run(command, umask=0o002, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout
    assert "goes back to step 1" in done.stdout and "provenance.json was missing" in done.stdout
    adam = load_file(last / "optimizer.safetensors")
    assert {int(adam[name]) for name in adam if name.endswith(".step")} == {2}
    assert [score["step"] for score in lines(copy / "held_out.jsonl")] == [0, 2]
    ours, theirs = (json.loads((run / "provenance.json").read_text())["hashes"] for run in (copy, original))
    assert (ours["model"], ours["tasks"]) == (theirs["model"], theirs["tasks"])
    assert str(copy / "base_model") in (last / "adapter_config.json").read_text()
    assert {file.stat().st_mode & 0o777 for file in last.iterdir()} == {0o664}
    assert contents(original) == before and not (copy / "wandb/run.json").exists()
