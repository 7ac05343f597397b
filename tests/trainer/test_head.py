import torch
from torch.utils._python_dispatch import TorchDispatchMode

from faraday.trainer.head import token_logprobs

VOCABULARY = 50_000


def inputs(tokens):
    random = torch.Generator().manual_seed(0)
    hidden = torch.randn(tokens, 8, generator=random, requires_grad=True)
    weight = torch.randn(VOCABULARY, 8, generator=random)
    return hidden, weight, torch.randint(VOCABULARY, (tokens,), generator=random)


def test_chunks_give_the_values_and_gradient_of_one_softmax():
    hidden, weight, targets = inputs(200)
    whole = torch.distributions.Categorical(logits=hidden.double() @ weight.double().T / 0.7)
    logprobs, entropies = token_logprobs(hidden, weight, targets, 0.7)
    expected = whole.log_prob(targets).float()
    torch.testing.assert_close((logprobs, entropies), (expected, whole.entropy().float()))
    upstream = torch.linspace(-1, 1, 200)
    gradients = [torch.autograd.grad(x, hidden, upstream) for x in (logprobs, expected)]
    torch.testing.assert_close(*gradients, atol=5e-4, rtol=0)  # Each sums 50,000 terms in fp32.


class LargestTensor(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if isinstance(result, torch.Tensor):
            self.size = max(self.size, result.numel())
        return result


def test_logits_do_not_grow_with_length_and_are_not_kept():
    sizes = []
    for tokens in (200, 600):
        arguments = inputs(tokens)
        with LargestTensor() as largest:
            logprobs, _ = token_logprobs(*arguments, 1.0)
            assert [x.shape for x in logprobs.grad_fn.saved_tensors] == [(tokens, 8)]
            logprobs.sum().backward()
        sizes.append(largest.size)
    assert sizes[0] == sizes[1] < 200 * VOCABULARY
