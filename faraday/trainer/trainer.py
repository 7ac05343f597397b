"""The trainer: takes tokens with their advantages, and moves the adapter one optimiser step."""

import atexit
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, nullcontext
from pathlib import Path

import torch
from torch import Tensor, nn

from faraday.algorithm import Loss, LossBatch, grpo_loss
from faraday.algorithm.gradient import loss_gradient
from faraday.algorithm.loss import needs_base_model
from faraday.errors import FaradayError
from faraday.trainer import checkpoint, hardware, layout
from faraday.trainer.architecture import check_layout
from faraday.trainer.files import require_empty
from faraday.trainer.head import token_logprobs
from faraday.trainer.hf_checkpoint import HFCheckpoint
from faraday.trainer.kernel_check import check_kernels
from faraday.trainer.lora import Adapter
from faraday.trainer.model import Decoder
from faraday.trainer.packing import BatchShard, shards
from faraday.trainer.parallel import all_reduce
from faraday.trainer.spec import Rank, ScoredSequence, TokenSequence, TrainerSpec


class Trainer:
    """A frozen base model, a LoRA adapter on all its linear projections, and Adam. Not thread-safe.

    With several ranks, each one's process makes the same calls with the same arguments, and gets the same
    results. Bad arguments and bad files raise on all of them. After any other error, such as running out of
    memory, the other ranks are left waiting, and the caller must end them.

    `base` takes the place of the checkpoint in `spec.model`, for measuring with weights that aren't on disk.
    """

    def __init__(
        self, spec: TrainerSpec, rank: Rank | None = None, *, base: HFCheckpoint | None = None
    ) -> None:
        self.spec = spec
        self.device = hardware.choose_device(spec, rank)
        hardware.make_current(self.device)
        if spec.memory_bytes:
            hardware.claim_memory(self.device, spec.memory_bytes)
        self.dtype = hardware.choose_dtype(spec)
        with ExitStack() as resources:
            self._parallel = parallel = resources.enter_context(
                hardware.process_groups(spec, rank, self.device)
            )
            with parallel.failing_together():
                self._base = base or HFCheckpoint(spec.model)
                shape = self._base.shape
                check_layout(shape, spec.tensor_parallel, spec.context_parallel)
                if self.device.type == "cuda":
                    check_kernels(shape, spec.tensor_parallel, spec.context_parallel, self.device, self.dtype)
                self._model = Decoder(shape, parallel, self.dtype, spec)
                self._base.load_into(self._model, parallel)
                self._adapter = Adapter(
                    self._model, layout.linears(shape), spec.lora_rank, spec.lora_alpha, spec.seed, parallel
                )
                self._parameters = [matrix.own for matrix in self._adapter.matrices().values()]
                self._gradient = _one_gradient(self._parameters)
            self._optimizer = torch.optim.Adam(self._parameters, spec.lr, spec.betas, spec.eps, fused=True)
            self._resources = resources.pop_all()
        self._closed = False
        atexit.register(self._resources.close)

    def step(self, sequences: Sequence[ScoredSequence], loss: Loss = grpo_loss) -> dict[str, float]:
        """One optimiser step on this loss. Returns its metrics, all finite, as they were before the update.

        A non-finite gradient skips the update, and so does a step with no policy token.
        """
        total_tokens = sum(len(s.policy_positions) for s in sequences)
        counts = {
            "tokens/policy": float(total_tokens),
            "tokens/total": float(sum(len(s.ids) for s in sequences)),
        }
        if total_tokens == 0:
            return {"optim/skipped": 1.0} | counts

        own_shards = self._shards(sequences)
        if self.device.type == "cuda":
            torch.cuda.reset_peak_memory_stats()
        sampler_logprobs = self._gradient.new_tensor([x for s in sequences for x in s.sampler_logprobs])
        advantages = self._gradient.new_tensor([x for s in sequences for x in s.advantages])
        totals = total_tokens, sum(len(s.policy_positions) > 0 for s in sequences)
        needs_base = needs_base_model(loss)
        self._gradient.zero_()
        sums: defaultdict[str, Tensor] = defaultdict(lambda: advantages.new_zeros((), dtype=torch.float64))
        for shard in own_shards:
            base_logprobs = self._base_logprobs(shard) if needs_base else None
            logprobs, entropies = self._forward(shard, self.spec.temperature)

            # Context parallelism splits sequences, and a loss needs them whole. So every rank runs it on
            # all the micro-batch's log-probabilities, and back-propagates the gradient of its own.
            own = torch.stack(
                [logprobs, logprobs if base_logprobs is None else base_logprobs, entropies], dim=1
            )
            policy, base, entropy = self._parallel.gather_tokens(own, shard.is_own).unbind(1)
            sampler, advantage = sampler_logprobs[shard.all_slots], advantages[shard.all_slots]
            batch = LossBatch(policy, sampler, base, advantage, shard.policy_lengths, *totals)
            gradient, terms = loss_gradient(loss, batch)
            logprobs.backward(gradient[shard.is_own])

            terms["policy/entropy"] = entropy.nan_to_num(0, 0, 0).sum() / total_tokens
            for name, term in terms.items():
                sums[name] += term.detach().nan_to_num()

        grad_norm = self._update(self.spec.lr)
        metrics = self._parallel.sum_over_micro_batches({name: sum_.item() for name, sum_ in sums.items()})
        metrics |= {"optim/grad_norm": grad_norm or 0.0, "optim/skipped": float(grad_norm is None)}
        if not needs_base:
            metrics.pop("policy/kl")
        if self.device.type == "cuda":
            metrics["memory/peak_gb"] = self._parallel.largest(torch.cuda.max_memory_allocated() / 1e9)
        return metrics | counts

    def sft_step(self, sequences: Sequence[TokenSequence], lr: float) -> dict[str, float]:
        """One supervised step at rate `lr`, on the policy tokens' mean cross-entropy at temperature 1."""
        total_tokens = sum(len(s.policy_positions) for s in sequences)
        if total_tokens == 0:
            raise ValueError("there is no policy token to imitate")
        if not 0 <= lr < math.inf:
            raise ValueError(f"lr must be finite and at least 0, not {lr}")

        own_shards = self._shards(sequences)
        self._gradient.zero_()
        loss = self._gradient.new_zeros((), dtype=torch.float64)
        for shard in own_shards:
            logprobs, _ = self._forward(shard, temperature=1.0)
            term = -logprobs.sum() / total_tokens
            term.backward()
            loss += term.detach()

        grad_norm = self._update(lr)
        if grad_norm is None:
            raise FaradayError(
                f"Supervised training met a non-finite gradient at rate {lr:g}. "
                "Lower the rate, and check that the base model's weights are finite."
            )
        return {"loss/total": self._parallel.sum_over_tokens(loss).item(), "optim/grad_norm": grad_norm}

    def logprobs(self, sequences: Sequence[TokenSequence], *, adapter: bool = True) -> list[list[float]]:
        """The log-probabilities of each sequence's policy tokens, at the spec's temperature."""
        own_shards = self._shards(sequences)
        counts = [len(s.policy_positions) for s in sequences]
        logprobs = self._gradient.new_zeros(sum(counts))
        with torch.no_grad(), nullcontext() if adapter else self._adapter.disabled():
            for shard in own_shards:
                logprobs[shard.slots], _ = self._forward(shard, self.spec.temperature)
        return [own.tolist() for own in self._parallel.sum_over_tokens(logprobs).split(counts)]

    def probe_logprobs(self, sequences: Sequence[TokenSequence], adapter: bool) -> list[list[float]]:
        """`logprobs` under the adapter of `save_probe`, or under none."""
        with self._adapter.randomised():
            return self.logprobs(sequences, adapter=adapter)

    def save_probe(self, folder: Path) -> None:
        """Write a random adapter into an empty folder, for checking a sampler. The trainer's own is kept."""
        self._prepare_to_write(folder)
        with self._adapter.randomised():
            checkpoint.save(folder, self._adapter, None, self.spec.model, self._parallel)

    def save(self, folder: Path) -> None:
        """Write a PEFT adapter and Adam's state into an empty folder."""
        self._prepare_to_write(folder)
        checkpoint.save(folder, self._adapter, self._optimizer, self.spec.model, self._parallel)

    def load(self, folder: Path) -> None:
        """Take the adapter and Adam's state from `folder`. Adam starts afresh if it holds only an adapter."""
        self._prepare()
        checkpoint.load(folder, self._adapter, self._optimizer, self._parallel)

    def export_merged(self, folder: Path) -> None:
        """Write a standalone Hugging Face model into an empty folder, in the base's stored dtype."""
        self._prepare_to_write(folder)
        updates = self._adapter.updates()
        with self._parallel.failing_together():
            if self._parallel.index == 0:
                self._base.export_merged(updates, folder)

    def close(self) -> None:
        """Free the weights and leave the process groups. Closing twice does no harm."""
        if self._closed:
            return
        self._closed = True
        del self._model, self._adapter, self._optimizer, self._parameters, self._gradient, self._parallel
        self._resources.close()
        atexit.unregister(self._resources.close)

    def _prepare(self) -> None:
        if self._closed:
            raise RuntimeError("the trainer is closed")
        hardware.make_current(self.device)

    def _prepare_to_write(self, folder: Path) -> None:
        self._prepare()
        with self._parallel.failing_together():
            if self._parallel.index == 0:
                require_empty(folder)

    def _shards(self, sequences: Sequence[TokenSequence]) -> Iterator[BatchShard]:
        self._prepare()
        vocab_size = self._base.shape.vocab_size
        for i, sequence in enumerate(sequences):
            if sequence.ids and not 0 <= min(sequence.ids) <= max(sequence.ids) < vocab_size:
                raise ValueError(
                    f"sequence {i} has a token id outside the model's vocabulary of {vocab_size}"
                )
        return shards(sequences, self.spec.micro_batch_tokens, self._parallel)

    def _base_logprobs(self, shard: BatchShard) -> Tensor:
        with torch.no_grad(), self._adapter.disabled():
            return self._forward(shard, self.spec.temperature)[0]

    def _forward(self, shard: BatchShard, temperature: float) -> tuple[Tensor, Tensor]:
        """The log-probability and the entropy at each of the shard's policy tokens."""
        # Siblings that write the same token after the same prefix need the head only once.
        vocab_size = self._base.shape.vocab_size
        pairs, copies = (shard.predictors * vocab_size + shard.targets).unique(return_inverse=True)
        states = self._model(shard)[pairs // vocab_size]
        logprobs, entropies = token_logprobs(
            states, self._model.head_weight, pairs % vocab_size, temperature, self._parallel.tensor
        )
        return logprobs[copies], entropies[copies]

    def _update(self, lr: float) -> float | None:
        """Apply the accumulated gradient and return its norm before clipping, or None if not finite."""
        all_reduce(self._gradient, self._parallel.replicas)
        own_norm = nn.utils.get_total_norm(self._gradient.split([p.numel() for p in self._parameters]))
        norm = self._parallel.sum_over_weights(own_norm.double().square()).sqrt().float()
        if not norm.isfinite():
            return None
        nn.utils.clip_grads_with_norm_(self._parameters, self.spec.max_grad_norm, norm)
        self._optimizer.param_groups[0]["lr"] = lr
        self._optimizer.step()
        return norm.item()


def _one_gradient(parameters: list[nn.Parameter]) -> Tensor:
    """Lay all the gradients in one tensor, which a single collective adds up over ranks."""
    sizes = [parameter.numel() for parameter in parameters]
    gradient = parameters[0].new_zeros(sum(sizes))
    for parameter, own in zip(parameters, gradient.split(sizes), strict=True):
        parameter.grad = own.view_as(parameter)
    return gradient
