"""Under every layout, the trainer computes what transformers and PEFT compute in one process."""

import math
import os
import shutil
import socket
from dataclasses import replace
from functools import cache
from statistics import fmean
from types import SimpleNamespace

import psutil
import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file, save_file

from faraday import shipped
from faraday.algorithm import policy_loss
from faraday.config.functions import UserFunction
from faraday.errors import FaradayError
from faraday.trainer.spec import ScoredSequence, TokenSequence, TrainerSpec
from tests.support.tiny_models import save_tiny_model
from tests.trainer import oracle, ranks

pytestmark = pytest.mark.parallel

# Narrower delta-net heads are far noisier in bf16, in transformers too.
ARCHITECTURES = {"qwen3": {}, "qwen3_5": {"linear_key_head_dim": 32, "linear_value_head_dim": 40}}
QWEN3_6_HEADS = {
    "num_attention_heads": 24,
    "num_key_value_heads": 4,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 48,
}
GSPO = f"{shipped.ROOT}/examples/own_algorithm.py:gspo"
TRUNK = list(range(1, 71))
SEQUENCES = [
    *oracle.random_sequences((40, 2, 150, 23)),
    # Siblings, of which one is another's beginning, and one parts within the convolution's reach of the end.
    *(TokenSequence(TRUNK + end, list(range(66, 70 + len(end)))) for end in ([9] * 7, [9] * 3, [9, 8, 7, 6])),
]


@pytest.fixture(scope="module")
def pool():
    pool = ranks.RankPool(8)
    yield pool
    pool.end()


@pytest.fixture
def start_ranks(pool, tmp_path_factory):
    """Starts a trainer on the pool, with a layout of (tensor, context, data) parallelism."""

    def start_ranks(model, layout, rendezvous=None, **settings):
        settings = {"lora_rank": 4, "lora_alpha": 6, "lr": 1e-2, "dtype": "fp32"} | settings
        settings |= zip(("tensor_parallel", "context_parallel", "data_parallel"), layout, strict=True)
        store = tmp_path_factory.mktemp("rendezvous") / "store"
        pool.start(TrainerSpec(model, **settings), rendezvous or f"file://{store}")
        return pool

    return start_ranks


@pytest.fixture(scope="module")
def expect(tmp_path_factory):
    """A model, a random adapter, a batch, and what transformers and PEFT make of them."""

    @cache
    def expect(architecture, **overrides):
        overrides = overrides or ARCHITECTURES[architecture]
        folder = save_tiny_model(tmp_path_factory.mktemp(architecture), architecture, **overrides)
        model, adapter = oracle.with_random_adapter(folder), tmp_path_factory.mktemp("adapter")
        model.save_pretrained(adapter)
        logprobs, entropies = oracle.reference(model, SEQUENCES)
        with torch.no_grad(), model.disable_adapter():
            base, _ = oracle.reference(model, SEQUENCES)
        each = [x.tolist() for x in logprobs.split([len(s.policy_positions) for s in SEQUENCES])]
        batch = oracle.scored(SEQUENCES, each)
        sampler, advantages = (
            oracle.flat(getattr(s, x) for s in batch) for x in ("sampler_logprobs", "advantages")
        )
        result = policy_loss(logprobs, sampler, base, advantages, total_tokens=len(logprobs))
        result.loss.backward()
        gradients = {name: x.clone() for name, x in oracle.peft_gradients(model).items()}
        metrics = {
            "loss/total": result.loss.item(),
            "loss/clip_fraction": result.clip_fraction.item(),
            "icepop/masked_fraction": result.masked_fraction.item(),
            "policy/entropy": entropies.mean().item(),
            "policy/kl": result.kl.item(),
            "sampler/js_divergence": result.js_divergence.item(),
            "sampler/logprob_gap": result.logprob_gap.item(),
            "optim/grad_norm": torch.nn.utils.get_total_norm(gradients.values()).item(),
        }
        model.zero_grad()
        (-oracle.reference(model, SEQUENCES)[0].mean()).backward()
        return SimpleNamespace(
            model=folder,
            adapter=adapter,
            batch=batch,
            logprobs=logprobs.detach(),
            base=base,
            metrics=metrics,
            gradients=gradients,
            imitation_gradients=oracle.peft_gradients(model),
        )

    return expect


def layout_name(value):
    return "tp{}-cp{}-dp{}".format(*value) if isinstance(value, tuple) else None


def tensors(checkpoint):
    return load_file(checkpoint / "adapter_model.safetensors") | load_file(
        checkpoint / "optimizer.safetensors"
    )


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize(
    ("layout", "micro_batch_tokens", "recompute"),
    [
        ((2, 1, 1), 1024, False),
        ((1, 2, 1), 1024, False),
        ((1, 1, 2), 1024, False),
        ((2, 2, 1), 1024, False),  # Each key-value head is on two ranks.
        ((2, 2, 1), 1, True),  # One micro-batch has a single token, so three ranks have only padding.
        ((1, 4, 1), 100, True),
        ((2, 1, 2), 100, True),
        ((1, 2, 2), 100, False),
    ],
    ids=layout_name,
)
def test_a_step_matches_in_fp32(
    start_ranks, expect, saved, record_property, architecture, layout, micro_batch_tokens, recompute
):
    expected = expect(architecture)
    settings = {"micro_batch_tokens": micro_batch_tokens, "recompute": recompute, "max_grad_norm": math.inf}
    pool = start_ranks(expected.model, layout, **settings)
    pool.load(expected.adapter)
    assert (oracle.flat(pool.logprobs(SEQUENCES, adapter=False)) - expected.base).abs().max() < 1e-4
    gap = (oracle.flat(pool.logprobs(SEQUENCES)) - expected.logprobs).abs().max().item()
    metrics = pool.step(expected.batch)
    error = oracle.worst_relative_error(oracle.first_gradients(saved(pool)), expected.gradients).item()
    record_property("errors", {"logprobs": gap, "gradients": error})
    assert gap < 1e-4
    assert error < 1e-4
    assert {name: metrics[name] for name in expected.metrics} == pytest.approx(expected.metrics, rel=1e-4)


@pytest.mark.parametrize("layout", [(4, 2, 1), (2, 4, 1), (2, 2, 2)], ids=layout_name)
def test_eight_ranks_match_with_as_many_heads_as_qwen3_6(start_ranks, expect, saved, record_property, layout):
    expected = expect("qwen3_5", **QWEN3_6_HEADS)
    pool = start_ranks(expected.model, layout, recompute=True, keep_attention=True, max_grad_norm=math.inf)
    pool.load(expected.adapter)
    gap = (oracle.flat(pool.logprobs(SEQUENCES)) - expected.logprobs).abs().max().item()
    pool.step(expected.batch)
    error = oracle.worst_relative_error(oracle.first_gradients(saved(pool)), expected.gradients).item()
    record_property("errors", {"logprobs": gap, "gradients": error})
    assert gap < 1e-4
    assert error < 1e-4


@pytest.mark.parametrize(
    ("layout", "micro_batch_tokens"),
    [((1, 1, 1), 1024), ((2, 1, 1), 1024), ((1, 2, 1), 1024), ((1, 1, 2), 1024), ((2, 2, 2), 100)],
    ids=layout_name,
)
def test_a_loss_over_whole_sequences_matches(start_ranks, expect, saved, layout, micro_batch_tokens):
    """The example's GSPO, against its formula on one sequence at a time."""
    expected, low, high = expect("qwen3_5"), 0.05, 0.1
    model = PeftModel.from_pretrained(oracle.load_model(expected.model), expected.adapter, is_trainable=True)
    terms, clipped = [], 0
    for sequence in expected.batch:
        ratio = (
            (oracle.reference(model, [sequence])[0] - torch.tensor(sequence.sampler_logprobs)).mean().exp()
        )
        advantage = fmean(sequence.advantages)
        terms.append(-min(ratio * advantage, ratio.clamp(1 - low, 1 + high) * advantage))
        clipped += ratio.item() > 1 + high if advantage > 0 else ratio.item() < 1 - low
    (loss := torch.stack(terms).mean()).backward()
    assert 0 < clipped < len(terms) - 2

    pool = start_ranks(expected.model, layout, micro_batch_tokens=micro_batch_tokens, max_grad_norm=math.inf)
    pool.load(expected.adapter)
    metrics = pool.step(expected.batch, UserFunction(GSPO, {"clip_low": low, "clip_high": high}))
    gradients = oracle.first_gradients(saved(pool))
    assert oracle.worst_relative_error(gradients, oracle.peft_gradients(model)) < 1e-4
    assert metrics["loss/total"] == pytest.approx(loss.item(), rel=1e-4)
    assert metrics["loss/clip_fraction"] == pytest.approx(clipped / len(terms))
    for name in ("policy/kl", "policy/entropy", "sampler/js_divergence"):
        assert metrics[name] == pytest.approx(expected.metrics[name], rel=1e-4)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_bf16_stays_close(start_ranks, expect, saved, record_property, architecture):
    expected = expect(architecture)
    pool = start_ranks(expected.model, (2, 2, 1), dtype="bf16", recompute=True, max_grad_norm=math.inf)
    pool.load(expected.adapter)
    gaps = (oracle.flat(pool.logprobs(SEQUENCES)) - expected.logprobs).abs()
    pool.sft_step(SEQUENCES, 1e-3)
    error = oracle.worst_relative_error(oracle.first_gradients(saved(pool)), expected.imitation_gradients)
    record_property(
        "errors", {"mean": gaps.mean().item(), "max": gaps.max().item(), "gradients": error.item()}
    )
    assert 1e-4 < gaps.mean() < 0.03
    assert gaps.max() < 0.15
    assert error < 0.15


@pytest.mark.parametrize("layout", [(1, 1, 2), (1, 1, 4), (1, 2, 1)], ids=layout_name)
def test_lengths_1_and_100_give_one_clipped_gradient_on_any_ranks(start_ranks, start, expect, saved, layout):
    model = expect("qwen3_5").model
    sequences = [TokenSequence([5, 6], [1]), TokenSequence(list(range(101)), list(range(1, 101)))]
    alone, pool = start(model, max_grad_norm=0.01), start_ranks(model, layout, max_grad_norm=0.01)
    batch = oracle.scored(sequences, alone.logprobs(sequences), noise=0)
    metrics = alone.step(batch)
    assert metrics["optim/grad_norm"] > 0.01
    assert pool.step(batch) == pytest.approx(metrics, abs=1e-5)
    gradients = [oracle.first_gradients(saved(trainer)) for trainer in (pool, alone)]
    torch.testing.assert_close(*gradients, atol=1e-7, rtol=1e-4)


def test_a_sequence_does_not_see_its_neighbours(start_ranks, expect):
    pool = start_ranks(expect("qwen3_5").model, (2, 2, 1))
    alone = [pool.logprobs([sequence])[0] for sequence in SEQUENCES]
    torch.testing.assert_close(pool.logprobs(SEQUENCES), alone, atol=2e-5, rtol=0)


def test_the_layout_changes_neither_the_first_adapter_nor_a_checkpoint(start_ranks, start, expect, saved):
    expected = expect("qwen3_5")
    alone, pool = start(expected.model, seed=3), start_ranks(expected.model, (2, 2, 1), seed=3)
    assert contents(saved(pool)) == contents(saved(alone))
    alone.step(expected.batch)
    pool.load(saved(alone))
    assert contents(saved(pool)) == contents(saved(alone))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_run_resumes_under_another_layout(start_ranks, expect, saved, architecture):
    expected = expect(architecture)
    pool = start_ranks(expected.model, (2, 2, 1))
    for _ in range(2):
        pool.sft_step(SEQUENCES, 1e-3)
    checkpoint = saved(pool)
    metrics, after = pool.step(expected.batch), tensors(saved(pool))

    pool = start_ranks(expected.model, (1, 1, 3), seed=9)
    pool.load(checkpoint)
    assert pool.step(expected.batch) == pytest.approx(metrics, rel=1e-4)
    assert oracle.worst_relative_error(tensors(saved(pool)), after) < 1e-4


@pytest.mark.filterwarnings("error:.*adapter keys")
def test_peft_and_transformers_load_what_the_ranks_write(start_ranks, expect, saved, tmp_path):
    model = expect("qwen3_5").model
    pool = start_ranks(model, (2, 1, 2))
    for _ in range(2):
        pool.sft_step(SEQUENCES, 5e-3)
    ours, checkpoint = oracle.flat(pool.logprobs(SEQUENCES)), saved(pool)
    pool.export_merged(tmp_path)

    assert (ours - expect("qwen3_5").base).abs().mean() > 0.1
    assert all(
        name.startswith("base_model.model.model.language_model.layers.") for name in tensors(checkpoint)
    )
    for theirs in (
        PeftModel.from_pretrained(oracle.load_model(model), checkpoint),
        oracle.load_model(tmp_path),
    ):
        assert (ours - oracle.reference(theirs, SEQUENCES)[0]).abs().max() < 1e-4
    base, merged = (load_file(folder / "model.safetensors") for folder in (model, tmp_path))
    assert merged.keys() == base.keys()
    changed = {name for name in base if not torch.equal(base[name], merged[name])}
    assert changed == {name for name in base if "language_model" in name and "_proj" in name}


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("recompute", [False, True])
def test_context_parallelism_divides_activation_memory(
    start_ranks, expect, record_property, architecture, recompute
):
    sequences = [TokenSequence([i % 256 for i in range(1025)], list(range(1, 1025, 2)))]
    model = expect(architecture).model
    whole, divided = (
        max(start_ranks(model, (1, n, 1), recompute=recompute).each(ranks.bytes_kept_for_backward, sequences))
        for n in (1, 2)
    )
    record_property("fall", 1 - divided / whole)
    assert divided < 0.6 * whole


def test_a_rank_reads_and_holds_only_its_slices(start_ranks, expect):
    expected = expect("qwen3_5")
    weights = [
        x
        for name, x in load_file(expected.model / "model.safetensors").items()
        if "lm_head" in name or "language" in name
    ]
    adapter = load_file(expected.adapter / "adapter_model.safetensors").values()
    pool = start_ranks(expected.model, (2, 2, 1))
    pool.step(expected.batch)
    for read, (frozen, trained) in zip(pool.bytes_read, pool.each(ranks.bytes_held), strict=True):
        assert read == frozen
        assert 0.5 < frozen / sum(x.nbytes for x in weights) < 0.505  # Every rank has the norms.
        assert trained == 4 * sum(x.nbytes for x in adapter) / 2


def test_a_non_finite_gradient_on_one_rank_skips_the_step_on_all(start_ranks, saved, tmp_path):
    file = save_tiny_model(tmp_path) / "model.safetensors"
    weights = {name: x.clone() for name, x in load_file(file).items()}
    weights["model.embed_tokens.weight"][[0, 7]] = math.nan
    save_file(weights, file)
    pool = start_ranks(tmp_path, (2, 1, 2))
    healthy = ScoredSequence([1, 2, 3, 4], [3], [-5.5], [1.0])
    poisoned = replace(healthy, ids=[1, 7, 3, 4])
    assert pool.step([healthy])["optim/skipped"] == 0
    before = contents(saved(pool))
    metrics = pool.step([healthy, poisoned])
    assert (metrics["optim/skipped"], metrics["loss/non_finite_tokens"]) == (1, 1)
    with pytest.raises(FaradayError, match="non-finite gradient"):
        pool.sft_step([healthy, poisoned], 1e-3)
    assert contents(saved(pool)) == before
    assert pool.step([healthy])["optim/skipped"] == 0


def test_one_ranks_error_is_raised_on_all_and_changes_nothing(start_ranks, expect, saved, tmp_path):
    expected = expect("qwen3")
    pool = start_ranks(expected.model, (2, 1, 1))
    before = contents(saved(pool))

    errors = pool.each(ranks.load_own, [expected.adapter, tmp_path / "not mounted here"])
    assert all(isinstance(e, FaradayError) and "not mounted here" in str(e) for e in errors)
    assert "rank 1" in str(errors[0])

    damaged = shutil.copytree(expected.adapter, tmp_path / "damaged") / "adapter_model.safetensors"
    weights = {name: x.clone() for name, x in load_file(damaged).items()}
    weights[max(weights)][-1, -1] = math.nan  # In the last rank's slice.
    save_file(weights, damaged)
    with pytest.raises(FaradayError, match="not finite"):
        pool.load(damaged.parent)
    for write in (pool.save, pool.export_merged):
        with pytest.raises(FaradayError, match="empty folder"):
            write(tmp_path)
    assert contents(saved(pool)) == before


def test_a_layout_that_cannot_work_is_refused_on_all_ranks(start_ranks, expect):
    with pytest.raises(FaradayError, match=r"trainer\.tensor_parallel=3"):
        start_ranks(expect("qwen3").model, (3, 1, 1))


def test_ranks_that_meet_over_tcp_stay_on_loopback(start_ranks, expect):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    expected = expect("qwen3")
    pool = start_ranks(expected.model, (1, 2, 1), rendezvous=f"tcp://127.0.0.1:{port}")
    assert (oracle.flat(pool.logprobs(SEQUENCES)) - expected.base).abs().max() < 1e-4
    processes = psutil.Process(os.getpid()).children(recursive=True)
    listening = {c.laddr for p in processes for c in p.net_connections() if c.status == psutil.CONN_LISTEN}
    assert ("127.0.0.1", port) in listening
    assert {address.ip for address in listening} == {"127.0.0.1"}
