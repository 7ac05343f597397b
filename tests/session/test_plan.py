"""Layouts and plans, on machines that are made up."""

import json
from dataclasses import replace

import pytest

from faraday.cluster.placement import Machine, place
from faraday.config.resolve import resolve
from faraday.doctor.plan_text import describe
from faraday.errors import FaradayError
from faraday.sandbox import Gpu
from faraday.sandbox.gpus import Card
from faraday.session.launch import _check_plan
from faraday.session.plan import forecast as shapes
from faraday.session.plan import layout_problems
from faraday.session.plan.forecast import Plan, make_plan
from faraday.session.plan.hardware import Hardware, find_hardware, kind_at
from faraday.session.plan.layouts import GIB, replica_memory, with_card_shares
from faraday.session.plan.workload import Tokens, assume, find_workload
from faraday.trainer.memory import frozen_parameters
from tests.support.invented_run import OWN_ENV, REPLICATION_WORDS

STAGES = ["stage_i", "stage_ii", "stage_iii", "stage_iv", "stage_v"]


def machine(name, gigabytes, whole, sliced=0, number=0):
    def card(i):
        slices = tuple(Gpu(f"MIG-{number}-{i}-{j}", "", ()) for j in range(7 * (i >= whole)))
        return Card(f"GPU-{number}-{i}", f"NVIDIA {name}", gigabytes, "", not slices, False, slices)

    return Machine(128, tuple(map(card, range(whole + sliced))), address=f"node{number}")


HARDWARE = {
    "paper": [machine("H200", 140, n, 8 - n, i) for i, n in enumerate([8, 8, 8, 4, 0, 0, 0, 0, 0, 0])],
    "node": [machine("H100 80GB HBM3", 80, 8)],
    "two_gpus": [machine("A100-SXM4-40GB", 40, 2)],
    "one_gpu": [machine("GeForce RTX 4090", 24, 1)],
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def planned(profile, *words, machines=None, stage="stage_iv", **given):
    settings = resolve([f"recipe={stage}", f"profile={profile}", *words])
    placement = place(settings, machines or HARDWARE[profile], sampling=not settings.train.replay)
    hardware = Hardware(placement, is_here=False)
    config = shapes.KNOWN[settings.model.name]
    return Plan(settings, config, hardware, find_workload(settings), assume(settings, given))


def problems(plan):
    return layout_problems(plan.settings, plan.config, plan.hardware.placement)


def printed(plan, budget=None):
    return " ".join(describe(plan, budget).split())


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("profile", HARDWARE)
def test_every_profile_suits_its_hardware_at_every_stage(profile, stage):
    plan = planned(profile, stage=stage)
    assert problems(plan) == [] and plan.warnings() == []
    assert plan.hardware.slots == plan.settings.rollout.slots


def test_the_papers_scale():
    plan = planned("paper")
    assert (plan.timing.bottleneck, plan.timing.step) == ("sandboxes", 80 * (60 + 3 * 5) / 320)
    assert plan.checkpoint_bytes == pytest.approx(11.2e9, rel=0.01)
    assert plan.dollars.stage == pytest.approx(
        plan.dollars.step * (145 + 2 * 544 / 80) + plan.dollars.rubrics
    )
    assert "trainer 8 × NVIDIA H200" in printed(plan) and "sandboxes 320 at once" in printed(plan)


def test_a_hybrid_caches_only_its_full_attention_layers_and_a_state():
    plan = planned("paper", "sampler.tensor_parallel=1")
    memory = replica_memory(plan.settings, plan.shape)
    assert memory.token == 16 * 2 * 4 * 256 * 2
    assert memory.state == 48 * (48 * 128 * 128 * 4 + 3 * 10_240 * 2)
    halved = planned("paper", "sampler.tensor_parallel=1", "sampler.vllm_args=[--kv_cache_dtype, fp8]")
    assert replica_memory(halved.settings, plan.shape).token == memory.token / 2


@pytest.mark.parametrize(
    ("words", "fix"),
    [
        ("trainer.tensor_parallel=8 trainer.context_parallel=1", "Set it to 1 or 2 or 4."),
        ("trainer.context_parallel=3 sampler.replicas=1", "Set trainer.context_parallel to 1 or 2"),
        ("sampler.tensor_parallel=3 sampler.replicas=1", "Set it to 1 or 2 or 4 or 8"),
        ("trainer.recompute=false", "Set trainer.recompute=true"),
        ("trainer.tensor_parallel=1 trainer.context_parallel=1", "trainer.tensor_parallel"),
        ("trainer.micro_batch_tokens=4000000", "lower trainer.micro_batch_tokens"),
        ("sampler.vllm_args=[--gpu-memory-utilization=0.2]", "Raise sampler.tensor_parallel"),
    ],
)
def test_a_layout_that_cannot_work_is_refused_with_its_fix(words, fix):
    [problem] = problems(planned("paper", *words.split()))
    assert fix in problem


def test_vllm_may_repeat_key_value_heads_and_fp8_may_make_a_replica_fit():
    assert problems(planned("paper", "sampler.tensor_parallel=8", "sampler.replicas=1")) == []
    words = ["sampler.tensor_parallel=1", "sampler.vllm_args=[--gpu-memory-utilization=0.6]"]
    assert problems(planned("node", *words, stage="stage_i")) == []
    assert "vLLM replica" in problems(planned("node", *words, stage="stage_ii"))[0]


def test_what_is_tight_is_warned_of_and_not_refused():
    plan = planned("node", machines=[machine("RTX 6000", 48, 8)])
    trainer, cache = plan.warnings()
    assert problems(plan) == [] and "may run out of memory" in trainer and "rollout.slots" in cache


def test_a_card_of_unknown_size_and_speed_is_not_guessed_at():
    plan = planned("node", "trainer.recompute=false", machines=[machine("GB10", 0, 8)])
    assert problems(plan) == [] and "a step at least 75 min" in printed(plan)


@pytest.mark.parametrize(
    ("name", "kind"),
    [("H100 PCIe", "H100 PCIe"), ("A100-SXM4-80GB", "A100"), ("GeForce RTX 4090", "RTX 4090")],
)
def test_a_card_is_known_by_the_name_that_its_driver_gives(name, kind):
    assert (
        kind_at(planned("two_gpus", machines=[machine(name, 80, 2)]).hardware.placement.trainer).name == kind
    )


def test_a_long_queue_loses_nothing_and_gets_no_warning():
    assert planned("node", "train.tasks_per_step=10").warnings() == []


def test_the_bottleneck_follows_the_settings_and_the_figures():
    assert planned("paper", "train.staleness=0").timing.bottleneck == "staleness"
    assert planned("paper", peak_share=0.05).timing.bottleneck == "trainer"


def test_dollars_are_tokens_at_their_prices_and_a_budget_buys_whole_steps():
    words = ["coder.price=[2,1,10]", "judge.price=[1,0,0]", "rubric.price=[0,0,0]", "eval.rollouts=1"]
    plan = planned("two_gpus", *words, coder_tokens=Tokens(1e6, 2e6, 1e5), judge_tokens=Tokens(1e6, 0, 0))
    assert plan.dollars.by_role == {"coder": 16 * 5, "judge": 16 * 3}
    assert plan.dollars.held_out == 2 * 4 * 8
    assert [plan.dollars.steps_for(usd) for usd in (10, 64 + 255, 64 + 256)] == [0, 1, 2]


def test_an_unknown_price_is_never_counted_as_nothing():
    plan = planned("two_gpus", "coder.model=mine")
    assert plan.dollars.by_role["judge"] > 0 and plan.dollars.step is plan.dollars.stage is None
    assert "the stage unknown" in printed(plan, 100) and "coder.price" in printed(plan)
    assert "buys" not in printed(plan, 100)


def test_a_plan_is_made_with_no_gpu_no_task_and_no_model(monkeypatch):
    monkeypatch.setitem(shapes.KNOWN, "absent/from/disk", shapes.KNOWN["Qwen/Qwen3.6-27B"])
    plan = make_plan(resolve(["recipe=stage_iv", "model.name=absent/from/disk", "cluster.address=auto"]))
    assert "in all 74 GPUs" in printed(plan) and "as many tasks as the published set" in printed(plan)
    assert "unknown, without the model's config.json" in printed(replace(plan, config=None))


@pytest.mark.parametrize(
    ("word", "said"),
    [("train.replay=old", "$0"), ("sampler.urls=[http://127.0.0.1:9]", "1 server of your own")],
)
def test_a_run_that_starts_no_sampler_is_planned_without_one(word, said):
    text = printed(planned("node", word))
    assert said in text and "replica" not in text


def test_a_run_on_gpus_prints_the_warnings_for_the_hardware_that_it_finds(tmp_path, capsys):
    plan = planned("node", machines=[machine("RTX 6000", 48, 8)])
    (tmp_path / "config.json").write_text(json.dumps(plan.config))
    _check_plan(plan.settings, plan.hardware.placement, tmp_path)
    printed = capsys.readouterr().out
    assert "Sandboxes at once: 16" in printed and "Warning: The KV cache holds" in printed


def own_env_plan(tmp_path, *words, more="", gpu="A100 40GB", **given):
    (file := tmp_path / "sums.py").write_text(OWN_ENV + more)
    settings = resolve([f"env={file}:Sums", *words])
    hardware, config = find_hardware(settings, gpu), shapes.KNOWN[settings.model.name]
    return Plan(settings, config, hardware, find_workload(settings), assume(settings, given))


def test_the_grpo_recipe_fits_one_gpu_of_40_gb_and_its_plan_says_nothing_of_replication(tmp_path):
    plan = own_env_plan(tmp_path)
    text = printed(plan)
    assert plan.warnings() == [] and "sampler the trainer's GPU" in text and "in all 1 GPU" in text
    assert frozen_parameters(plan.shape) == pytest.approx(1.72e9, rel=0.005)
    assert "with no sandbox" in text and "a step unknown" in text and "the run $0" in text
    assert not REPLICATION_WORDS.search(text) and "sandboxes" not in text and "judge" not in text
    assert "bottleneck how many episodes" in printed(
        own_env_plan(tmp_path, "rollout.slots=8", episode_minutes=2)
    )


def test_the_cache_of_a_sampler_on_the_trainers_gpu_counts_against_it(tmp_path):
    [warning] = own_env_plan(tmp_path, gpu="RTX 4090").warnings()
    assert "may run out of memory" in warning and "sampler.cache_tokens" in warning


def test_a_score_that_asks_a_model_is_not_priced_as_an_agent(tmp_path):
    plan = own_env_plan(tmp_path, "judge.model=mine", "judge.price=[1,0,0]", more="    uses_model = True\n")
    assert plan.dollars.by_role == {"judge": pytest.approx(128 * plan.inputs.episode_tokens / 1e6)}


def test_a_cpu_is_not_advised_to_add_ranks(tmp_path):
    plan = own_env_plan(tmp_path, "model.device=cpu", episode_minutes=0.01, trainer_rate=70)
    assert "bottleneck the trainer, on the CPU" in printed(plan)


def test_one_gpu_is_planned_the_same_on_a_login_node_and_on_a_machine_with_more(monkeypatch):
    monkeypatch.setattr(shapes, "find_config", lambda settings: shapes.KNOWN[settings.model.name])
    here = planned("one_gpu", machines=[machine("GeForce RTX 4090", 24, 4)])
    there = make_plan(here.settings, "RTX 4090")
    assert len({gpu for model in here.hardware.placement.models for gpu in model.gpus}) == 1
    assert (here.shares, here.timing) == (there.shares, there.timing)


@pytest.mark.parametrize("words", [[], ["sandbox.gpu=shared", "sandbox.shared_gb=3"]])
def test_the_shares_of_a_card_fit_in_it_and_reach_vllm(words):
    plan = planned("one_gpu", "sampler.vllm_args=[--max-num-seqs=4]", *words)
    share, cache, own = with_card_shares(plan.settings, plan.shares).sampler.vllm_args
    allowed, cache = 24 * GIB * float(share.split("=")[1]), int(cache.split("=")[1])
    assert problems(plan) == [] and own == "--max-num-seqs=4"
    assert 22 * GIB < allowed + plan.shares.trainer + 3 * GIB * bool(words) < 23 * GIB
    assert plan.shares.replica.token * 16_384 < cache < allowed - plan.shares.replica.weights
    slots = plan.hardware.placement.workers[0].gpu_slots
    assert {"with 3 GB" in slot.description for slot in slots} == ({True} if words else set())


@pytest.mark.parametrize(("name", "gigabytes"), [("GeForce RTX 4090", 24), ("L40S", 45), ("H100", 80)])
def test_proposed_settings_fit_the_card_and_the_budget(name, gigabytes):
    machines = [machine(name, gigabytes, 1)]
    first = planned("one_gpu", "model.name=Qwen/Qwen3-8B", machines=machines)
    assert bool(problems(first)) == (gigabytes < 80)
    words = printed(first, 100).partition("Settings for this GPU add ")[2].split()
    plan = planned("one_gpu", "model.name=Qwen/Qwen3-8B", *words, machines=machines)
    assert plan.warnings() == [] and 90 < plan.dollars.stage <= 100 == plan.settings.run.max_usd
    assert "Settings for this GPU" not in printed(plan, 100)


def test_a_user_with_one_gpu_is_sent_to_its_profile():
    with pytest.raises(FaradayError, match=r"this machine has 1.*Try profile=one_gpu"):
        planned("node", machines=HARDWARE["one_gpu"])
    with pytest.raises(FaradayError, match="one trainer rank and one replica"):
        planned("node", "sampler.colocate=true")


@pytest.mark.parametrize(
    ("change", "message"), [({"is_exclusive": True}, "one process at a time"), ({"gigabytes": 0}, "no size")]
)
def test_a_card_that_cannot_be_split_is_refused(change, message):
    [usual] = HARDWARE["one_gpu"]
    with pytest.raises(FaradayError, match=message):
        planned("one_gpu", machines=[replace(usual, cards=(replace(usual.cards[0], **change),))])


def test_the_lab_recipe_buys_its_150_steps_for_under_2000_dollars():
    plan = planned("node", stage="lab")
    by_role, rollouts = plan.dollars.by_role, plan.work.batch
    assert (plan.settings.train.steps, plan.work.held_out) == (150, 68) and plan.dollars.stage < 2000
    assert by_role["auditor"] > 0 and (by_role["judge"] + by_role["auditor"]) / rollouts <= 0.25
