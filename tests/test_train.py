"""Real runs, through the command line: Ray, sandboxes, the sampler and Megatron."""

import ipaddress
import itertools
import json
import os
import re
import shutil
import signal
from dataclasses import replace

import pytest
import torch
from transformers import AutoModelForCausalLM

from faraday.cli import run_command
from faraday.config.paths import cache_folder
from faraday.evaluation.best import validation_evaluations
from faraday.evaluation.evaluate import claimed
from faraday.evaluation.request import read_request
from faraday.store.evaluation import EvaluationFolder
from faraday.store.judge_history import read_judges
from faraday.store.ledger import Ledger
from faraday.store.run_folder import RunFolder
from tests.sampler.reference import Reference
from tests.support.command import Command
from tests.support.scripted_provider import KEY, answer, rubric, turns_in
from tests.support.tiny_run import TINY, tiny_home

pytestmark = pytest.mark.training


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tiny_home(tmp_path_factory)


TRAIN = ["train", "recipe=stage_iv", *TINY, "eval.rollouts=1", "train.steps=5", "run.dir=run"]
TRAIN += ["run.keep_every=1"]


@pytest.fixture(scope="module")
def training(home):
    """One run that is interrupted after a step, killed after another, and then robbed of its actors.

    Evaluation during training is turned on at its first resumption.
    """
    run = RunFolder(home / "run")
    interrupted = Command(home, *TRAIN).watch(until=run.metrics)
    assert interrupted.process.poll() is None, interrupted.log.read_text()
    interrupted.note_addresses()
    os.killpg(interrupted.process.pid, signal.SIGINT)
    interrupted.left = interrupted.watch().survivors()
    interrupted.finished = run.metrics()

    killed = Command(home, *TRAIN, "eval.every=2").watch(
        until=lambda: len(run.metrics()) > len(interrupted.finished)
    )
    killed.process.kill()
    killed.left = killed.watch().survivors(patience=20)

    last = Command(home, *TRAIN, "eval.every=2")
    last.watch(until=lambda: "Training step" in last.log.read_text())
    for actor in ("rolloutworker", "trainer", "sampler"):
        last.survivors(named=f"ray::{actor}")[0].kill()
    return run, interrupted, killed, last.output()


def test_ctrl_c_leaves_no_process_and_loses_no_step(training):
    run, interrupted, _, _ = training
    assert "Traceback" not in interrupted.output(code=130)
    assert len(interrupted.descendants) > 5 and interrupted.left == []
    assert run.metrics()[: len(interrupted.finished)] == interrupted.finished


def test_sigkill_leaves_no_process(training):
    _, _, killed, _ = training
    assert len(killed.descendants) > 5 and killed.left == []


def test_a_run_starts_its_killed_actors_again(training):
    assert "process died" in training[3] and "Traceback" not in training[3]


def test_every_socket_is_on_loopback(training):
    addresses = {ipaddress.ip_address(ip.removeprefix("::ffff:")) for ip in training[1].addresses}
    assert addresses and all(address.is_loopback for address in addresses)


def test_the_run_ends_with_its_scores_its_adapter_and_its_curves(training):
    run, _, _, output = training
    scores = run.held_out()
    assert scores[5].doubts == []
    assert f"before: {scores[0].mean:.3f}" in output and f"after:  {scores[5].mean:.3f}" in output
    assert str(run.checkpoint(5)) in output and str(run.curves) in output
    assert "validation of step 5: 0." in output and "Best on validation" in output
    assert run.curves.read_bytes().startswith(b"\x89PNG")
    assert json.loads(run.provenance.read_text())["hashes"].keys() == {"model", "tasks", "prompts"}


def test_every_step_trains_once_on_rewards_that_differ(training):
    metrics = training[0].metrics()
    assert [step["step"] for step in metrics] == [1, 2, 3, 4, 5]
    assert all(step["rollouts/judged"] == 8 and step["judge/samples"] == 3 for step in metrics)
    assert all(step["staleness/max"] <= 3 for step in metrics)
    informative = [step for step in metrics if step["advantage/mean_abs"] > 0]
    assert informative and all(step["optim/grad_norm"] > 0 for step in informative)


def test_the_sampler_and_the_trainer_start_alike_and_the_reference_survives_restarts(training):
    metrics = training[0].metrics()
    assert metrics[0]["sampler/logprob_gap"] < 1e-3
    moved = False
    for step in metrics:
        assert (step["policy/kl"] > 1e-8) == moved
        moved = moved or step["advantage/mean_abs"] > 0


def gap(run, version, turns):
    """The largest between an episode's stored log-probabilities and those of peft at this version."""
    reference = Reference(run.base_model, run.checkpoint(version) if version else None, temperature=0.7)
    ids, gaps = [], []
    for turn in turns:
        expected = reference.logprobs(ids + turn.prompt_ids, turn.ids)
        gaps += [abs(ours - theirs) for ours, theirs in zip(turn.logprobs, expected, strict=True)]
        ids += turn.prompt_ids + turn.ids
    return max(gaps)


def test_the_last_rollouts_were_sampled_from_the_last_checkpoint(training):
    run = training[0]
    turns = run.rollout("test", 5, "verlet-energy", 0).read().turn_tokens
    assert turns[0].first_version == 5 and gap(run, 5, turns) < 1e-3 < gap(run, 0, turns)


@pytest.mark.parametrize("version", [0, 2, 4, 5])
def test_each_evaluation_during_training_was_sampled_from_its_own_version(training, version):
    run = training[0]
    folder = run.evaluation("validation", version)
    outcomes = folder.read().rollouts
    assert len(outcomes) == 2 and (folder.path / "report.html").exists()
    for outcome in outcomes:
        rollout = run.rollout("validation", version, outcome.task, 0).read()
        assert outcome.score == pytest.approx(rollout.reward)
        assert {(turn.first_version, turn.last_version) for turn in rollout.turn_tokens} == {
            (version, version)
        }
        assert (
            gap(run, version, rollout.turn_tokens) < 1e-3 < gap(run, 0 if version else 5, rollout.turn_tokens)
        )


def test_the_best_checkpoint_is_chosen_among_later_evaluations_of_the_same_weights_too(
    training, tmp_path, monkeypatch
):
    run = training[0]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tiny").symlink_to(run.path.parent / "tiny")
    scores = run.evaluation("validation", 5).results.read_text()
    for step, split in [(1, "test"), (3, "validation")]:
        request = read_request([f"checkpoint={run.checkpoint(step)}", f"split={split}"])
        with claimed(request):
            (request.settings.run.folder / "results.json").write_text(scores)
    assert [evaluation.agent.step for evaluation in validation_evaluations(run)] == [0, 2, 3, 4, 5]
    stamp = request.settings.run.folder / "evaluation.json"
    stamp.write_text(stamp.read_text().replace(request.identity["checkpoint"], "another run's"))
    assert [evaluation.agent.step for evaluation in validation_evaluations(run)] == [0, 2, 4, 5]


def test_a_copy_of_the_run_is_evaluated_on_its_last_adapter_and_left_as_it_was(training, home):
    copy = shutil.copytree(training[0].path, home / "copy")
    before = {file: file.stat().st_mtime_ns for file in copy.rglob("*")}
    output = Command(home, "evaluate", "checkpoint=copy", "split=test").output()
    (folder,) = (home / "evaluations").iterdir()
    evaluation = EvaluationFolder(folder).read()
    assert evaluation.held_out and str(folder / "report.html") in output
    assert {outcome.task for outcome in evaluation.rollouts if outcome.samples} == {
        *training[0].held_out()[5].by_task
    }
    ours, theirs = (
        run.rollout("test", 5, "verlet-energy", 0).read().turn_tokens[0]
        for run in (RunFolder(folder), training[0])
    )
    assert ours.ids == theirs.ids and ours.logprobs == pytest.approx(theirs.logprobs, abs=1e-3)
    assert {file: file.stat().st_mtime_ns for file in copy.rglob("*")} == before
    assert (copy / "checkpoints/step_000005/trained_on.json").exists()


def test_a_change_that_would_corrupt_the_run_is_refused_by_name(training, home):
    refusal = Command(home, *TRAIN, "seed=1", "model.name=other").output(code=1)
    assert "seed=0 (now 1)" in refusal and "model.name=tiny (now other)" in refusal


def test_another_run_shares_the_warm_start_and_can_carry_the_adapter_on(training, home):
    words = ["run.dir=next", "init_from=run/checkpoints/step_000005", "train.steps=1", "eval.rollouts=0"]
    assert "Using the cached warm start" in Command(home, *TRAIN, *words).output()
    (step,) = RunFolder(home / "next").metrics()
    assert step["policy/kl"] > 0 and step["sampler/logprob_gap"] < 1e-3
    refusal = Command(home, *TRAIN, *words, "run.dir=other", "warm_start.steps=0").output(code=1)
    assert "trained on another base model" in refusal


def test_warm_start_learns_from_a_runs_own_episodes(training, home):
    words = ["warm_start.episodes=run", "warm_start.steps=2", "--out", "merged"]
    output = Command(home, "warm-start", *TINY, *words).output()
    assert 0 < int(re.search(r"on (\d+) episodes", output)[1]) <= 40
    before, after = (
        AutoModelForCausalLM.from_pretrained(home / name).model.layers[0] for name in ("tiny", "merged")
    )
    assert not torch.equal(before.mlp.up_proj.weight, after.mlp.up_proj.weight)


def test_the_laptop_profile_runs_on_its_real_model(tmp_path):
    brief = ["warm_start.steps=1", "warm_start.demonstrations=4", "rollout.turn_tokens=12", "eval.rollouts=0"]
    Command(tmp_path, "train", "recipe=stage_iv", "profile=laptop", "train.steps=1", *brief).output()
    (step,) = RunFolder(next((tmp_path / "runs").iterdir())).metrics()
    assert step["rollouts/judged"] == 8 and step["icepop/masked_fraction"] == 0


@pytest.mark.agents
def test_codex_and_the_rubric_judge_train_until_the_cap_and_resume_when_it_is_raised(
    training, home, provider
):
    scores = itertools.cycle([0.1, 0.9, 0.4, 0.6, 0.3])
    provider.roles["judge"] = lambda request: answer(turns_in(request), score=next(scores))
    (home / "cache/faraday/programs").symlink_to((cache_folder() / "programs").resolve())
    sizes = [
        "train.steps=2",
        "train.staleness=0",
        "train.tasks_per_step=1",
        "judge.samples=1",
        "eval.rollouts=0",
    ]
    words, run = [*TRAIN, *sizes, "coder=codex", "judge=rubric", "run.dir=paid"], RunFolder(home / "paid")

    # The two tasks' rubrics cost $30 each, far more than planned, which leaves nothing of $50 for a step.
    provider.roles["rubric"] = lambda request: replace(rubric(), usage=(0, 0, 1_000_000))
    # A run that fails its check at start-up has paid for only one.
    assert "differ from the trainer's" in Command(home, *words, "sampler.max_gap=1e-15").output(code=1)
    assert len(provider.requests("rubric")) == 1
    output = Command(home, *words, "sampler.max_gap=0.1").output(code=1)
    assert "has spent $60.00, and run.max_usd is 50" in output
    assert run.metrics() == [] and len(provider.requests("rubric")) == 2
    assert len(read_judges(run.path)[-1].rubrics) == 2
    assert "Spent on the coder: $" in Command(home, *words, "run.max_usd=100").output()
    steps, spent = run.metrics(), Ledger(run.ledger).by_role()
    assert len(provider.requests("rubric")) == 2 and all(step["optim/grad_norm"] > 0 for step in steps)
    assert [step["rollouts/judged"] for step in steps] == [4, 4]
    assert sum(step["cost/usd"] for step in steps) == pytest.approx(spent["coder"].usd + spent["judge"].usd)
    assert not any(KEY.encode() in file.read_bytes() for file in run.path.rglob("*") if file.is_file())


def test_a_real_run_is_exported_as_a_set_that_warm_start_takes(training, home):
    assert "40 train" in Command(home, "export", "run").output()
    words = ["warm_start.episodes=exports/run-rollouts", "warm_start.steps=1", "--out", "imitated"]
    assert "supervised step" in Command(home, "warm-start", *TINY, *words).output()


def test_a_real_run_is_exported_as_a_model_that_acts_as_its_adapter_did(training, home):
    run, model = training[0], home / "standalone"
    run_command(["export", str(run.path), "--model", "--out", str(model)])
    turn = run.rollout("test", 5, "verlet-energy", 0).read().turn_tokens[0]
    merged = Reference(model, None, temperature=0.7).logprobs(turn.prompt_ids, turn.ids)
    assert merged == pytest.approx(turn.logprobs, abs=1e-3)
    card = (model / "README.md").read_text()
    assert f"{run.held_out()[5].mean:.3f}" in card and "no science" in card and str(home) not in card
