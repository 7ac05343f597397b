"""Counts the arithmetic, memory and traffic of each operation on fake tensors."""

import weakref
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor, unset_fake_temporarily
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

aten = torch.ops.aten

_ALLOCATING = {"empty", "empty_like", "empty_strided", "new_empty", "_unsafe_view", "lift_fresh"}
_OVERWRITING = {"copy_", "fill_", "zero_", "new_zeros", "zeros_like"}  # they don't read their first argument
_GATHERING = {"embedding", "gather", "index", "index_select"}  # they read only as much as they write
_SCATTERING = {"index_put_", "scatter_"}


def tensors(tree: Any) -> list[Tensor]:
    return [x for x in tree_leaves(tree) if isinstance(x, Tensor)]


def size(tree: Any) -> int:
    return sum(x.numel() * x.element_size() for x in tensors(tree))


class Ledger(TorchDispatchMode):
    """It also computes integer tensors for real, beside the fake ones, since they decide shapes."""

    def __init__(self) -> None:
        super().__init__()
        self.held = 0
        self._values, self._storages = WeakIdKeyDictionary(), WeakIdKeyDictionary()
        self._is_counting = True
        self.reset()

    def reset(self) -> None:
        self.peak = self.held
        self.matmuls: Counter[tuple[int, int]] = Counter()  # by their FLOPs and bytes
        self.attention_flops: Counter[tuple[str, str]] = Counter()  # by kernel and direction
        self.eager_bytes: Counter[str] = Counter()
        self.sent_bytes = self.triton_bytes = self.scans = 0

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    @contextmanager
    def paused(self) -> Iterator[None]:
        before, self._is_counting = self._is_counting, False
        try:
            yield
        finally:
            self._is_counting = before

    def _value(self, x: Tensor) -> Tensor:
        if x.is_floating_point() and isinstance(x, FakeTensor):
            return torch.zeros(x.shape, dtype=x.dtype)
        return self._values[x] if isinstance(x, FakeTensor) else x

    def count_attention(self, kernel: str, direction: str, lengths: list[int], width: int) -> None:
        """Half of each square is masked. There are two matmuls forward, and five back."""
        matmuls = {"forward": 2, "back": 5}[direction]
        self.attention_flops[kernel, direction] += matmuls * width * sum(n * n for n in lengths)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not self._is_counting or op.namespace in ("prim", "profiler"):
            return op(*args, **kwargs)
        inputs = tensors((args, kwargs))
        is_known = all(x in self._values or not isinstance(x, FakeTensor) for x in inputs)
        if op is aten._local_scalar_dense.default and not is_known:
            return 1.0  # a metric
        if _depends_on_values(op, inputs):
            real = self._compute(op, args, kwargs)
            result = tree_map_only(Tensor, lambda x: inputs[0].new_empty(x.shape, dtype=x.dtype), real)
        else:
            result = op(*args, **kwargs)
            self._count(op, args, inputs, outputs := tensors(result))
            real = ()
            if op.namespace == "aten" and outputs and not any(x.is_floating_point() for x in outputs):
                real = self._compute(op, args, kwargs) if is_known else _all_true(outputs)
        self._values.update(zip(tensors(result), tensors(real), strict=False))
        for x in tensors(result):
            self._hold(x)
        return result

    def _compute(self, op: Any, args: Any, kwargs: Any) -> Any:
        with unset_fake_temporarily():
            args, kwargs = tree_map_only(Tensor, self._value, (args, kwargs))
            return op(*args, **kwargs | ({"device": "cpu"} if "device" in kwargs else {}))

    def _hold(self, x: Tensor) -> None:
        if x.is_cuda and (storage := x.untyped_storage()) not in self._storages:
            self._storages[storage] = weakref.finalize(storage, self._release, storage.nbytes())
            self.held += storage.nbytes()
            self.peak = max(self.peak, self.held)

    def _release(self, count: int) -> None:
        self.held -= count

    def _count(self, op: Any, args: Any, inputs: list[Tensor], outputs: list[Tensor]) -> None:
        name = op.overloadpacket.__name__
        if op.namespace == "c10d":
            assert all(x.is_cuda and x.is_contiguous() for x in inputs), f"NCCL would refuse this {name}"
            ranks = next(dist.ProcessGroup.unbox(x) for x in args if isinstance(x, torch.ScriptObject)).size()
            rounds = 2 if name == "allreduce_" else 1
            self.sent_bytes += rounds * max(map(size, inputs)) * (ranks - 1) // ranks
        elif op.is_view or name in _ALLOCATING or not any(x.is_cuda for x in inputs + outputs):
            pass
        elif name in ("mm", "addmm", "addmm_"):
            self.matmuls[2 * inputs[-2].numel() * inputs[-1].shape[1], size((inputs, outputs))] += 1
            if name == "addmm":  # CUDA first copies the summand
                self.eager_bytes[name] += 2 * size(outputs)
        elif name == "flash_attention_4":
            self.count_attention("4", "forward", self.lengths(inputs[3]), inputs[0][0].numel())
        elif name.startswith("_scaled_dot_product_flash_attention"):
            _, heads, tokens, width = inputs[0].shape
            self.count_attention("2", "back" if "backward" in name else "forward", [tokens], heads * width)
        elif name in _GATHERING:
            self.eager_bytes[name] += 2 * size(outputs)
        elif name in _SCATTERING:
            self.eager_bytes[name] += 2 * size(inputs[1:])
        else:
            self.eager_bytes[name] += size((inputs[name in _OVERWRITING :], outputs))

    def lengths(self, bounds: Tensor) -> list[int]:
        with unset_fake_temporarily(), self.paused():
            return self._value(bounds).diff().tolist()


def _all_true(outputs: list[Tensor]) -> list[Tensor]:
    """What is asked of fake numbers is mostly whether they are finite, and they are taken to be."""
    with unset_fake_temporarily():
        return [torch.ones(x.shape, dtype=x.dtype) for x in outputs]


def _depends_on_values(op: Any, inputs: list[Tensor]) -> bool:
    if op is aten.index.Tensor:
        return any(x.dtype == torch.bool for x in inputs[1:])
    return bool({torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output} & set(op.tags))
