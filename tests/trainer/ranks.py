"""Processes that play the ranks of one trainer after another, under any layout."""

import multiprocessing
from contextlib import contextmanager
from functools import partial
from unittest import mock

import torch

from faraday.trainer import hf_checkpoint as base_model
from faraday.trainer.files import open_tensors
from faraday.trainer.spec import Rank
from faraday.trainer.trainer import Trainer

TIMEOUT = 120  # Seconds, after which a rank counts as deadlocked.


class RankPool:
    """Has a Trainer's methods. Each runs on all ranks, and checks that they return the same."""

    def __init__(self, size):
        # Importing Megatron takes ten seconds, so one process does it and the ranks fork from that.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["faraday.trainer.trainer"])
        self._processes = [context.Pool(1, torch.set_num_threads, (1,)) for _ in range(size)]
        self._ranks = 0

    def start(self, spec, rendezvous):
        self.stop()
        self._ranks = spec.ranks
        ranks = [Rank(i, i, rendezvous, loopback=True) for i in range(spec.ranks)]
        self.bytes_read = _unless_failed(self._outcomes(_start, [(spec, rank) for rank in ranks]))

    def each(self, function, *arguments):
        """Every rank's `function(trainer, *arguments)`, or its error."""
        return self._outcomes(_apply, [(function, *arguments)] * self._ranks)

    def stop(self):
        _unless_failed(self._outcomes(_stop, [()] * self._ranks))

    def end(self):
        for process in self._processes:
            process.terminate()

    def __getattr__(self, name):
        def call(*arguments, **options):
            first, *others = _unless_failed(self.each(partial(getattr(Trainer, name), **options), *arguments))
            assert all(other == first for other in others)
            return first

        return call

    def _outcomes(self, function, arguments):
        calls = [
            p.apply_async(_caught, (function, *own))
            for p, own in zip(self._processes, arguments, strict=False)
        ]
        return [call.get(TIMEOUT) for call in calls]


def bytes_kept_for_backward(trainer, sequences):
    """The size of all that one step saves for its backward pass, apart from weights."""
    storages = {}

    def keep(x):
        storages[x.untyped_storage().data_ptr()] = x.untyped_storage()
        return x

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda x: x):
        trainer.sft_step(sequences, lr=0.0)
    weights = {p.untyped_storage().data_ptr() for p in trainer._model.parameters()}
    return sum(storage.nbytes() for address, storage in storages.items() if address not in weights)


def bytes_held(trainer):
    """Of frozen weights, and of the adapter with its gradient and Adam's moments."""
    frozen = [p for p in trainer._model.parameters() if not p.requires_grad]
    moments = [x for state in trainer._optimizer.state.values() for x in state.values() if x.dim()]
    adapter = [*trainer._parameters, trainer._gradient, *moments]
    assert {x.dtype for x in adapter} == {torch.float32}
    return [sum(x.untyped_storage().nbytes() for x in tensors) for tensors in (frozen, adapter)]


def load_own(trainer, folders):
    trainer.load(folders[torch.distributed.get_rank()])


def _unless_failed(outcomes):
    errors = [outcome for outcome in outcomes if isinstance(outcome, Exception)]
    if errors:
        assert len(errors) == len(outcomes), f"only some ranks failed: {outcomes}"
        raise errors[0]
    return outcomes


_trainers = []  # In a rank's process, its trainer.


def _caught(function, *arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return error


def _start(spec, rank):
    """Returns how many bytes the rank took from the base model's files."""
    sizes = []

    class Watched:
        """Stands for a safetensors file, or for a tensor in one. It can't read a tensor but by slicing."""

        def __init__(self, inner):
            self.inner = inner
            self.keys, self.get_shape = (getattr(inner, name, None) for name in ("keys", "get_shape"))

        def get_slice(self, name):
            return Watched(self.inner.get_slice(name))

        def __getitem__(self, index):
            sizes.append(self.inner[index].nbytes)
            return self.inner[index]

    @contextmanager
    def watched(path):
        with open_tensors(path) as file:
            yield Watched(file)

    with mock.patch.object(base_model, "open_tensors", watched):
        _trainers.append(Trainer(spec, rank))
    return sum(sizes)


def _apply(function, *arguments):
    return function(_trainers[0], *arguments)


def _stop():
    while _trainers:
        _trainers.pop().close()
