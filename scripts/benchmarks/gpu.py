"""Check the trainer against transformers in bf16, then time it at a real model's shape with random weights.

It runs from a clone, with only torch, transformers, megatron-core and flash-linear-attention installed, and
starts one process for each GPU of one machine. docs/status.md explains the figures.
"""

import argparse
import json
import math
import os
import random
import statistics
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import lone_rank
import torch
from safetensors.torch import load_file, save_file

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))  # Faraday need not be installed.

from faraday.algorithm import grpo_loss
from faraday.errors import FaradayError
from faraday.trainer import layout
from faraday.trainer.architecture import KNOWN, QWEN3_6_27B, Architecture, check_layout, read_architecture
from faraday.trainer.memory import rank_memory
from faraday.trainer.spec import Rank, ScoredSequence, TokenSequence, TrainerSpec

# The model for parity keeps the real heads, so it takes the same kernels and the same layouts.
SMALL = {"num_hidden_layers": 4, "hidden_size": 512, "intermediate_size": 1024, "vocab_size": 4096}
TINY = SMALL | {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_attention_heads": 8,
    "head_dim": 32,
    "linear_num_key_heads": 8,
    "linear_num_value_heads": 16,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "vocab_size": 256,
}
PARITY_RANK = 16
PROFILE_ROWS = 30
SLACK = 3  # The trainer may be this many times as far from fp32 as transformers is in bf16.


def main() -> int:
    args = parse_arguments()
    text = QWEN3_6_27B["text_config"]
    small = text | (TINY if args.tiny else SMALL)
    large = KNOWN[args.model].get("text_config", KNOWN[args.model])
    large = large | (TINY if args.tiny else {})
    large["num_hidden_layers"] = args.layers or large["num_hidden_layers"]
    layouts = {"tensor_parallel": args.tp, "context_parallel": args.cp, "data_parallel": args.dp}
    processes = 1 if args.one_rank else math.prod(layouts.values())
    with tempfile.TemporaryDirectory(prefix="faraday-gpu-") as name:
        folder = Path(name)
        spec = TrainerSpec(
            folder,
            args.lora_rank,
            args.lora_rank,
            6e-6,
            device=args.device,
            dtype="bf16",
            recompute=True,
            keep_attention=args.keep_attention,
            keep_layers=args.keep_layers,
            **layouts,
        )
        try:
            check_layout(read_architecture(large), args.tp, args.cp)
            if args.device == "cuda" and (found := torch.cuda.device_count()) < processes:
                raise FaradayError(f"This layout needs {processes} GPUs, and torch finds {found}.")
        except FaradayError as error:
            print(error, file=sys.stderr)
            return 2
        (folder / "config.json").write_text(json.dumps(large))
        theirs = {} if args.only == "speed" else write_reference(small, folder)
        try:
            torch.multiprocessing.spawn(run_rank, (spec, args, theirs), nprocs=processes)
        except (
            torch.multiprocessing.ProcessExitedException,
            torch.multiprocessing.ProcessRaisedException,
        ) as error:
            print(error, file=sys.stderr)
            return 1
    return 0


def parse_arguments() -> argparse.Namespace:
    def count(text: str) -> int:
        if int(text) < 1:
            raise ValueError(text)
        return int(text)

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument(
        "--tokens", type=count, default=4096, help="of each data-parallel rank's one sequence"
    )
    parser.add_argument("--model", choices=KNOWN, default="Qwen/Qwen3.6-27B", help="whose shape is timed")
    parser.add_argument("--only", choices=["parity", "speed"])
    parser.add_argument(
        "--layers", type=count, help="if not all; in Qwen3.6, every fourth has full attention"
    )
    parser.add_argument("--tp", type=count, default=1, help="tensor parallelism")
    parser.add_argument("--cp", type=count, default=1, help="context parallelism")
    parser.add_argument("--dp", type=count, default=1, help="data parallelism")
    parser.add_argument(
        "--one-rank", action="store_true", help="time the first rank alone, without communication"
    )
    parser.add_argument("--lora-rank", type=count, default=128, help="of the timed model")
    parser.add_argument("--keep-attention", action="store_true", help="through recompute")
    parser.add_argument("--keep-layers", type=int, default=0, help="that are not recomputed")
    parser.add_argument("--kl-coef", type=float, default=3e-3, help="0 skips the base model's pass")
    parser.add_argument("--steps", type=count, default=3, help="timed, after one that warms up")
    parser.add_argument(
        "--peak-tflops", type=count, default=989, help="of a GPU in dense bf16: an H100 SXM's"
    )
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu is for --tiny")
    parser.add_argument("--tiny", action="store_true", help="use a tiny shape, to try the script")
    args = parser.parse_args()
    if args.device == "cpu" and not args.tiny:
        parser.error("--device cpu needs --tiny: the real shape takes 70 GB")
    if args.one_rank and args.only != "speed":
        parser.error("--one-rank needs --only speed: its results are not the model's")
    return args


def parity_sequences(vocab_size: int) -> list[TokenSequence]:
    """One micro-batch of several lengths, in which two sequences share their beginning."""
    rng = random.Random(0)
    texts = [rng.choices(range(vocab_size), k=length) for length in (300, 5, 129)]
    texts.append(texts[0][:100] + texts[2])
    return [TokenSequence(ids, list(range(1, len(ids), 2))) for ids in texts]


def write_reference(config: dict, folder: Path) -> dict[str, float]:
    """Write a random model and adapter, and what transformers computes from them in fp32 on the CPU.

    Returns the errors that transformers makes in bf16.
    """
    # Given the chance, transformers would call the kernels that are under test.
    sys.modules.update(dict.fromkeys(["fla", "causal_conv1d"]))
    from transformers import Qwen3_5ForCausalLM, Qwen3_5TextConfig, logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    torch.manual_seed(0)
    model = Qwen3_5ForCausalLM(Qwen3_5TextConfig(**config, initializer_range=config["hidden_size"] ** -0.5))
    for name, weight in model.requires_grad_(False).named_parameters():
        if name.endswith("A_log"):  # Slow decay, so that a state which leaks would show.
            weight.uniform_(-4, 0)
        elif weight.dim() != 2:
            weight += 0.2 * torch.randn_like(weight)
    model.save_pretrained(folder / "small")

    adapter = {}
    for linear in layout.linears(read_architecture(config)):
        for name, outputs in linear.outputs.items():
            a = (torch.randn(PARITY_RANK, linear.inputs) / linear.inputs**0.5).requires_grad_()
            b = (0.05 * torch.randn(outputs, PARITY_RANK)).requires_grad_()
            model.get_submodule(name).register_forward_hook(
                lambda _, x, y, a=a, b=b: y + x[0] @ a.T.to(y) @ b.T.to(y)
            )
            adapter |= {f"base_model.model.{name}.lora_{x}.weight": m for x, m in (("A", a), ("B", b))}
    (folder / "adapter").mkdir()
    save_file(adapter, folder / "adapter/adapter_model.safetensors")
    settings = {"peft_type": "LORA", "r": PARITY_RANK, "lora_alpha": PARITY_RANK}
    (folder / "adapter/adapter_config.json").write_text(json.dumps(settings))

    def compute() -> dict[str, torch.Tensor]:
        each = []
        for sequence in parity_sequences(config["vocab_size"]):
            ids, positions = torch.tensor(sequence.ids), torch.tensor(sequence.policy_positions)
            each.append(model(ids[None]).logits[0].float().log_softmax(-1)[positions - 1, ids[positions]])
        logprobs = torch.cat(each)
        gradients = torch.autograd.grad(-logprobs.mean(), list(adapter.values()))
        return {"logprobs": logprobs, **dict(zip(adapter, gradients, strict=True))}

    save_file({name: x.contiguous() for name, x in compute().items()}, folder / "expected.safetensors")
    for weight in model.parameters():  # The rotary frequencies stay in fp32.
        weight.data = weight.bfloat16()
    return compare(compute(), folder)


def compare(results: dict[str, torch.Tensor], folder: Path) -> dict[str, float]:
    expected = load_file(folder / "expected.safetensors")
    gaps = (results["logprobs"] - expected.pop("logprobs")).abs()
    errors = torch.stack([(results[name] - x).norm() / x.norm() for name, x in expected.items()])
    return {
        "mean log-probability gap": gaps.mean().item(),
        "largest log-probability gap": gaps.max().item(),
        "worst gradient error": errors.max().item(),
    }


def run_rank(index: int, spec: TrainerSpec, args: argparse.Namespace, theirs: dict[str, float]) -> None:
    torch.set_num_threads(max(1, torch.get_num_threads() // spec.ranks))
    rank = Rank(index, index, f"file://{spec.model}/store", loopback=True)

    if args.one_rank:
        lone_rank.join_alone()
        lone_rank.fill_outputs()

    def report(figures: dict[str, object]) -> None:
        if index == 0:
            print(json.dumps(figures, ensure_ascii=False), flush=True)

    hardware = torch.cuda.get_device_name(index) if spec.device == "cuda" else "CPU"
    layout = f"TP {args.tp} × CP {args.cp} × DP {args.dp}" + ", one rank of it" * args.one_rank
    report({"hardware": hardware, "layout": layout, "torch": torch.__version__})
    try:
        if args.only != "speed":
            ours = measure_parity(spec, rank)
            report({"errors": ours, "errors_of_transformers_in_bf16": theirs})
            if not all(error < SLACK * theirs[name] for name, error in ours.items()):
                raise FaradayError("The trainer disagrees with transformers. Don't train with this setup.")
        if args.only != "parity":
            for figures in measure_speed(spec, replace(rank, rendezvous=f"{rank.rendezvous}2"), args):
                report(figures)
    except FaradayError as error:
        sys.exit(str(error))
    except Exception:
        # The others may be inside a collective, and an ordinary exit would wait for them to close NCCL.
        traceback.print_exc()
        os._exit(1)


def measure_parity(spec: TrainerSpec, rank: Rank) -> dict[str, float]:
    from faraday.trainer.trainer import Trainer  # Only the ranks import Megatron, which would import fla.

    folder = spec.model
    small = {"model": folder / "small", "lora_rank": PARITY_RANK, "lora_alpha": PARITY_RANK}
    # With β₁ = 0 and no clipping, Adam's first moment is the gradient.
    trainer = Trainer(replace(spec, **small, betas=(0.0, 0.999), max_grad_norm=math.inf), rank)
    trainer.load(folder / "adapter")
    sequences = parity_sequences(json.loads((folder / "small/config.json").read_text())["vocab_size"])
    logprobs = torch.tensor([x for own in trainer.logprobs(sequences) for x in own])
    trainer.sft_step(sequences, lr=0.0)
    (folder / "checkpoint").mkdir(exist_ok=True)
    trainer.save(folder / "checkpoint")
    trainer.close()

    state = load_file(folder / "checkpoint/optimizer.safetensors")
    return compare(
        {name.removesuffix(".exp_avg"): x for name, x in state.items()} | {"logprobs": logprobs}, folder
    )


def measure_speed(spec: TrainerSpec, rank: Rank, args: argparse.Namespace) -> Iterator[dict[str, object]]:
    """The figures, and then a profile of one more step."""
    from faraday.trainer.hf_checkpoint import HFCheckpoint
    from faraday.trainer.trainer import Trainer

    class RandomModel(HFCheckpoint):
        def load_into(self, model, parallel):
            torch.manual_seed(parallel.tensor.rank())
            for name, weight in model.named_parameters():
                if "norm" in name:  # The delta-net's own norm is never centred on zero.
                    weight.fill_(name.endswith("mixer.norm.weight") or not self.shape.zero_centred_norms)
                else:
                    weight.normal_(0, 0.5 if name.endswith("conv") else 0.02)

    base, start = RandomModel(spec.model), time.perf_counter()
    trainer = Trainer(spec, rank, base=base)
    yield {"seconds_to_start": round(time.perf_counter() - start, 1)}
    rng, positions = random.Random(0), list(range(args.tokens, 0, -2))[::-1]
    vocabulary = range(base.shape.vocab_size // (args.tp if args.one_rank else 1))  # the rest embed as zeros
    texts = [rng.choices(vocabulary, k=args.tokens + 1) for _ in range(args.dp)]
    logprobs = trainer.logprobs([TokenSequence(ids, positions) for ids in texts])
    batch = [
        ScoredSequence(ids, positions, own, [rng.gauss(0, 1) for _ in own])
        for ids, own in zip(texts, logprobs, strict=True)
    ]
    times, loss = [], partial(grpo_loss, kl_coef=args.kl_coef)
    for _ in range(1 + args.steps):
        start = time.perf_counter()
        metrics = trainer.step(batch, loss)  # It reads its results back, so the GPU has finished.
        times.append(time.perf_counter() - start)
        if metrics["optim/skipped"]:
            raise FaradayError("The gradient was not finite.")

    seconds = statistics.median(times[1:])
    flops = args.dp * step_flops(base.shape, spec.lora_rank, args.tokens, len(positions), args.kl_coef > 0)
    results: dict[str, object] = {
        "shape": f"{base.shape.layers} layers, {args.dp} × {args.tokens} tokens, LoRA rank {spec.lora_rank}",
        "seconds_a_step": round(seconds, 3),
        "tokens_a_second": round(args.dp * args.tokens / seconds),
    }
    if spec.device == "cuda":
        results["share_of_peak"] = round(flops / seconds / spec.ranks / (args.peak_tflops * 1e12), 3)
        results["peak_gb"] = round(metrics["memory/peak_gb"], 1)
        results["reserved_gb"] = round(torch.cuda.max_memory_reserved() / 1e9, 1)
        results["planned_gb"] = planned_gb(base.shape, spec, args.tokens)
    yield results

    activity = torch.profiler.ProfilerActivity
    with torch.profiler.profile(activities=[activity.CUDA if spec.device == "cuda" else activity.CPU]) as run:
        trainer.step(batch, loss)
    trainer.close()
    spent = Counter()
    for event in run.key_averages():
        spent[event.key[:80]] += (
            event.self_device_time_total if spec.device == "cuda" else event.self_cpu_time_total
        )
    yield {"profile_ms": {name: round(time / 1000, 1) for name, time in spent.most_common(PROFILE_ROWS)}}


def planned_gb(shape: Architecture, spec: TrainerSpec, tokens: int) -> list[float]:
    """What a refusal counts, and the plan's figure."""
    names = ["lora_rank", "recompute", "keep_attention", "keep_layers", "tensor_parallel", "context_parallel"]
    planned = rank_memory(shape, tokens=tokens, number_bytes=2, **{n: getattr(spec, n) for n in names})
    return [round(planned.least / 1e9, 1), round(planned.likely / 1e9, 1)]


def step_flops(
    shape: Architecture, lora_rank: int, tokens: int, policy_tokens: int, has_base: bool = True
) -> int:
    """What one sequence needs: the base model's forward pass, the policy's, and a backward pass.

    Recompute doesn't count. Going back through a frozen weight costs one forward pass, and through anything
    else two.
    """
    projections = [(linear.inputs, n) for linear in layout.linears(shape) for n in linear.outputs.values()]
    weights = sum(inputs * outputs + lora_rank * (inputs + outputs) for inputs, outputs in projections)
    nets = list(filter(None, map(shape.delta_net_at, range(shape.layers))))
    passes = 2 + has_base
    attention = 2 * (passes + 1) * (shape.layers - len(nets)) * shape.heads * shape.head_size * tokens
    recurrence = sum(6 * (passes + 1) * net.value_heads * net.key_size * net.value_size for net in nets)
    head = 2 * passes * shape.vocab_size * shape.hidden_size
    return tokens * (2 * passes * weights + attention + recurrence) + policy_tokens * head


if __name__ == "__main__":
    sys.exit(main())
