"""The paper's arrangement at a tiny size: two Ray nodes, the real vLLM, and a TP=2 × CP=2 trainer."""

import ipaddress
import secrets
import shutil
import subprocess
import sys

import pytest
from safetensors.torch import load_file

from faraday import shipped
from faraday.store.rollout import find_rollouts
from faraday.store.run_folder import RunFolder
from tests.support.chat_models import save_tokenizer
from tests.support.command import Command
from tests.support.tiny_models import save_tiny_model

pytestmark = [pytest.mark.training, pytest.mark.vllm, pytest.mark.parallel]

# An untrained model does nothing that the evidence judge would tell apart.
JUDGE = """
from faraday.parts import Judge, Scores, Verdict

class Vowels(Judge):
    uses_model = False

    async def judge(self, submission, sitting):
        turns = submission.episode.turns
        text = "".join(turn.reply.reasoning + turn.reply.content for turn in turns)
        score = sum(map(text.count, "aeiou")) / (len(text) + 1)
        scores = Scores(**dict.fromkeys(Scores.model_fields, score))
        return Verdict(judge="vowels", scores=scores, turn_weights=[1.0] * len(turns), reasons={})
"""
WORDS = """recipe=stage_iv profile=laptop model.name=tiny warm_start.steps=0 eval.rollouts=0 optim.lr=3e-3
judge=judge.py:Vowels judge.samples=1 train.steps=4 train.tasks_per_step=1 train.staleness=2 rollout.slots=2
rollout.turn_tokens=200 rollout.context_tokens=512 sampler.precision=fp32 trainer.precision=fp32
sampler.temperature=0.7 sampler=vllm trainer.tensor_parallel=2 trainer.context_parallel=2 run.dir=run"""


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    home = tmp_path_factory.mktemp("paper-scale")
    tokens = len(save_tokenizer(home / "tiny"))
    save_tiny_model(home / "tiny", "qwen3", vocab_size=tokens + tokens % 2, hidden_size=64, head_dim=32)
    (home / "judge.py").write_text(JUDGE)
    run = RunFolder(home / "run")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # or Ray listens on the outward address
        patch.setenv("RAY_AUTH_MODE", "token")
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_USAGE_STATS_REPORT_URL", "http://127.0.0.1:9/")
        start = [sys.executable, "-m", "tests.support.two_machines"]
        with subprocess.Popen(start, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as ray:
            words = [*WORDS.split(), f"cluster.address={ray.stdout.readline().strip()}"]
            command = Command(home, "train", *words, beside=ray.pid).watch(until=run.metrics)
            command.note_addresses()
            command.output()
            command.left = command.survivors(patience=15, named="vllm")
    return home, run, command


def test_every_step_trains_on_vllms_rollouts(training):
    metrics = training[1].metrics()
    assert [step["rollouts/judged"] for step in metrics] == [4] * 4
    assert all(step["optim/grad_norm"] > 0 for step in metrics) and metrics[-1]["policy/kl"] > 0
    assert metrics[0]["sampler/logprob_gap"] < 1e-3


def test_the_adapter_reloads_with_requests_in_flight(training):
    turns = [turn for folder in find_rollouts(training[1].path) for turn in folder.read().turn_tokens]
    assert any(turn.first_version < turn.last_version for turn in turns)


def test_it_stays_on_loopback_and_leaves_no_server_on_the_cluster(training):
    command = training[2]
    addresses = {ipaddress.ip_address(ip.removeprefix("::ffff:")) for ip in command.addresses}
    assert addresses and all(address.is_loopback for address in addresses) and command.left == []


REPLAY = """recipe=run/config.yaml train.replay=run cluster.address=null
trainer.tensor_parallel=1 trainer.context_parallel=1"""


@pytest.fixture(scope="module")
def again(training):
    """The run's replay on one rank."""
    (training[0] / "judge.py").write_text("raise RuntimeError('a replay needs no judge')")
    Command(training[0], "train", *REPLAY.split(), "run.dir=again").output()
    return RunFolder(training[0] / "again")


def test_a_replay_on_one_rank_arrives_at_the_same_adapter(training, again):
    run = training[1]
    for first, second in zip(run.metrics(), again.metrics(), strict=True):
        assert second["optim/grad_norm"] == pytest.approx(first["optim/grad_norm"], rel=1e-2)
    ours, theirs = (load_file(r.checkpoint(4) / "adapter_model.safetensors") for r in (run, again))
    moved = [name for name in ours if "lora_B" in name]
    assert all((ours[name] - theirs[name]).norm() < 0.02 * ours[name].norm() for name in moved)
    assert not (again.path / "rollouts").exists()


def test_a_replay_trains_on_the_examples_own_reward_advantage_and_loss(training):
    home, run, _ = training
    shutil.copy(shipped.ROOT / "examples/own_algorithm.py", home / "own.py")
    words = f"""{REPLAY} run.dir=own train.steps=1 advantage.credit=uniform
    reward=own.py:length_penalised reward.per_thousand_tokens=1 advantage=own.py:dr_grpo loss=own.py:gspo"""
    Command(home, "train", *words.split()).output()
    (step,), first = RunFolder(home / "own").metrics(), run.metrics()[0]
    assert step["reward/mean"] == first["reward/mean"]
    assert step["reward/trained"] == pytest.approx(step["reward/mean"] - step["tokens/policy"] / 4000)
    assert step["advantage/mean"] == pytest.approx(0, abs=1e-9) and step["advantage/mean_abs"] > 0
    assert step["optim/grad_norm"] > 0 and "icepop/masked_fraction" not in step
    assert step["sampler/js_divergence"] == pytest.approx(first["sampler/js_divergence"], abs=1e-6)


def test_the_example_loop_equals_faraday_train_though_it_is_killed(training, again):
    script, run = [shipped.ROOT / "examples/own_loop.py"], RunFolder(training[0] / "loop")
    killed = Command(training[0], *REPLAY.split(), "run.dir=loop", program=script)
    killed.watch(until=lambda: run.provenance.exists() and run.checkpoint_steps()).process.kill()
    assert killed.watch().survivors(patience=20) == []
    Command(training[0], *REPLAY.split(), "run.dir=loop", program=script).output()
    ours, theirs = (each.checkpoint(4) / "adapter_model.safetensors" for each in (run, again))
    assert ours.read_bytes() == theirs.read_bytes()
    assert [step["reward/best"] >= step["reward/mean"] for step in run.metrics()] == [True] * 4
    assert [file.name for file in run.path.glob("code/*/*")] == ["own_loop.py"]
