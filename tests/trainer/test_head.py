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
    hidden, weight, targets = inputs(600)
    whole = torch.distributions.Categorical(logits=hidden.double() @ weight.double().T / 0.7)
    logprobs, entropies = token_logprobs(hidden, weight, targets, 0.7)
    expected = whole.log_prob(targets).float()
    torch.testing.assert_close((logprobs, entropies), (expected, whole.entropy().float()))
    upstream = torch.linspace(-1, 1, 600)
    gradients = [torch.autograd.grad(x, hidden, upstream) for x in (logprobs, expected)]
    torch.testing.assert_close(*gradients, atol=5e-4, rtol=0)  # Each sums 50,000 terms in fp32.


def test_in_bf16_large_logits_lose_few_digits_and_a_near_certain_token_keeps_its_gradient():
    random = torch.Generator().manual_seed(0)
    hidden, weight = (torch.randn(rows, 64, generator=random) for rows in (300, 5000))
    hidden[:, 0], weight[:, 0] = 10, 10  # which adds 100 to every logit
    hidden, weight = hidden.bfloat16().requires_grad_(), weight.bfloat16()
    logits = hidden.double() @ weight.double().T
    targets = torch.multinomial(logits.softmax(-1), 1, generator=random)[:, 0]
    expected = logits.log_softmax(-1)[range(300), targets]
    logprobs, _ = token_logprobs(hidden, weight, targets, 1.0)
    assert (logprobs - expected).abs().max() < 0.02 and expected.max() > -1e-3
    ours, theirs = (torch.autograd.grad(x.sum(), hidden)[0].float() for x in (logprobs, expected))
    assert ((ours - theirs).norm(dim=1) / theirs.norm(dim=1)).max() < 0.1

    unlikely = logits.argmin(-1)
    expected = logits.log_softmax(-1)[range(300), unlikely]
    assert (token_logprobs(hidden, weight, unlikely, 1.0)[0] / expected - 1).abs().max() < 2**-8


class LargestTensor(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if isinstance(result, torch.Tensor):
            self.size = max(self.size, result.numel())
        return result


def test_logits_do_not_grow_with_length_and_are_not_kept():
    sizes = []
    for tokens in (600, 1800):
        arguments = inputs(tokens)
        with LargestTensor() as largest:
            logprobs, _ = token_logprobs(*arguments, 1.0)
            assert [x.shape for x in logprobs.grad_fn.saved_tensors] == [(tokens, 8)]
            logprobs.sum().backward()
        sizes.append(largest.size)
    assert sizes[0] == sizes[1] < 50 * VOCABULARY
