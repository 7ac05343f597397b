"""`faraday train` on a run that lost files, or was copied or moved. tests/test_train.py finishes a real one.

These runs have a coder whose key is unset, so the command stops once it has repaired the folder.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from safetensors.numpy import save_file

from tests.support.folders import contents, fill
from tests.support.invented_run import InventedRun
from tests.support.records import sampled_turn

WORDS = ["coder=codex", "train.steps=5"]
LAST = Path("run/checkpoints/step_000003")


def make_run(steps=3):
    run = InventedRun(Path("run"), *WORDS)
    fill("run", {".lock": "", "base_model/config.json": "{}", "trained_on.json": '{"format": 1}'})
    adapter = {"base_model_name_or_path": str(Path("run/base_model").absolute())}
    for step in range(1, steps + 1):
        stamp = {"format": 1, "step": step, "model_hash": "m", "prunable": True}
        checkpoint = run.folder.checkpoint(step)
        fill(checkpoint, {"faraday.json": json.dumps(stamp), "adapter_config.json": json.dumps(adapter)})
        for name in ("adapter_model", "optimizer"):
            save_file({"weights": np.full(64, step, np.float32)}, checkpoint / f"{name}.safetensors")
    Path("run/metrics.jsonl").write_text("".join(f'{{"step": {n + 1}}}\n' for n in range(steps)))
    return run


@pytest.fixture
def resume(faraday):
    def run(*words):
        return faraday("train", "recipe=stage_iv", "profile=laptop", "run.dir=run", *WORDS, *words, code=1)

    return run


def steps_in(file):
    return [json.loads(line)["step"] for line in Path(file).read_text().splitlines()]


def cut_short(file):
    file.write_bytes(file.read_bytes()[:-10])


def empty(file):
    file.write_bytes(b"")


def test_a_whole_run_is_left_as_it_is(resume):
    before = contents(make_run().path)
    assert "OPENAI_API_KEY" in resume()
    assert contents("run") == before


@pytest.mark.parametrize("damage", [Path.unlink, cut_short, empty])
@pytest.mark.parametrize(
    "name", ["optimizer.safetensors", "adapter_model.safetensors", "adapter_config.json", "faraday.json"]
)
def test_a_run_goes_back_to_its_last_whole_checkpoint_and_says_so(resume, name, damage):
    make_run()
    damage(LAST / name)
    last = contents(LAST)
    printed = resume()
    assert f"{LAST / name} is" in printed and "goes back to step 2" in printed
    assert steps_in("run/metrics.jsonl") == [1, 2] and not LAST.exists()
    assert contents("run/set_aside/repair/checkpoints/step_000003") == last
    assert steps_in("run/set_aside/repair/metrics.jsonl") == [1, 2, 3]
    assert "goes back" not in resume()


def test_nothing_that_came_of_the_lost_weights_is_used_again(resume):
    run = make_run()
    earlier = run.rollout(4, "double-q", 0, [0.5], turns=[sampled_turn(3, version=2)], weights=[1])
    later = run.rollout(5, "double-q", 0, [0.5], turns=[sampled_turn(3, version=3)], weights=[1])
    scored = run.rollout(3, "verlet-energy", 0, [0.9], split="test")
    results = "evaluations/validation/step_000003/results.json"
    fill("run", {"held_out.jsonl": '{"step": 0}\n{"step": 3}\n', results: "{}"})
    shutil.rmtree(LAST)
    assert "goes back to step 2" in resume()
    assert [folder.path.exists() for folder in (earlier, later, scored)] == [True, False, False]
    assert steps_in("run/held_out.jsonl") == [0] and not Path("run", results).exists()


def test_a_run_of_one_step_goes_back_to_its_start(resume):
    make_run(steps=1)
    Path("run/checkpoints/step_000001/optimizer.safetensors").unlink()
    assert "goes back to its start" in resume()
    assert steps_in("run/metrics.jsonl") == []


def test_with_no_whole_checkpoint_a_run_stops_and_names_the_adapter_to_start_from(resume):
    make_run()
    for file in Path("run").rglob("optimizer.safetensors"):
        file.unlink()
    before = contents("run")
    assert f"init_from={LAST.absolute()}, which starts Adam afresh" in resume()
    assert contents("run") == before


def test_a_finished_run_needs_no_optimizer_until_it_is_extended(resume):
    make_run()
    (LAST / "optimizer.safetensors").unlink()
    assert "the adapter is enough" in resume("train.steps=3")
    assert steps_in("run/metrics.jsonl") == [1, 2, 3]
    assert "goes back to step 2" in resume("train.steps=4")


def test_metrics_that_were_cut_short_cost_one_step_and_lost_ones_cost_nothing(resume):
    make_run()
    Path("run/metrics.jsonl").write_text('{"step": 1}\n{"step": 2}\n{"st')
    assert "Step 3 has no metrics, so it's trained again" in resume()
    assert steps_in("run/metrics.jsonl") == [1, 2]
    Path("run/metrics.jsonl").unlink()
    before = contents("run")
    assert "went further" in resume() and contents("run") == before


@pytest.mark.parametrize("damage", [Path.unlink, cut_short])
def test_without_its_provenance_a_run_keeps_its_settings_and_its_base_model(resume, damage):
    make_run()
    damage(Path("run/provenance.json"))
    before = contents("run")
    assert "(now 0.5)" in resume("optim.lr=0.5")
    assert contents("run") == before
    assert "OPENAI_API_KEY" in resume() and Path("run/base_model/config.json").exists()


def test_without_its_settings_a_run_says_how_to_write_them_again(resume):
    make_run()
    Path("run/config.yaml").unlink()
    assert "--dry-run >" in resume("optim.lr=0.5") and not Path("run/config.yaml").exists()


def test_a_damaged_workspace_is_played_again_and_never_judged(resume):
    folder = make_run().rollout(4, "double-q", 0, [])
    cut_short(folder.path / "workspace.tar.gz")
    assert "is damaged" in resume() and not folder.path.exists()


@pytest.mark.parametrize("relocate", [shutil.copytree, shutil.move])
def test_a_copied_or_moved_run_resumes_where_it_is_now(faraday, relocate):
    before = contents(make_run().path)
    relocate("run", "copy")
    settings = yaml.safe_load(faraday("train", "recipe=copy/config.yaml", "--dry-run"))
    assert Path(settings["run"]["dir"]) == Path("copy").absolute()
    assert "OPENAI_API_KEY" in faraday("train", "recipe=copy/config.yaml", code=1)
    adapters = [json.loads(file.read_text()) for file in Path("copy").rglob("adapter_config.json")]
    assert adapters == [{"base_model_name_or_path": str(Path("copy/base_model").absolute())}] * 3
    assert contents("run") == (before if relocate is shutil.copytree else {})
