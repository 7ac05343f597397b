"""Sampling from vLLM servers. Only `inside/`, which runs in a server's own processes, imports vLLM."""

from faraday.sampler.vllm.client import Address, GivenReplica, Replica
from faraday.sampler.vllm.installation import vllm_problems
from faraday.sampler.vllm.sampler import VllmSampler
from faraday.sampler.vllm.server import VllmServer
from faraday.sampler.vllm.spec import ServerSpec, spec_problems

__all__ = [
    "Address",
    "GivenReplica",
    "Replica",
    "ServerSpec",
    "VllmSampler",
    "VllmServer",
    "spec_problems",
    "vllm_problems",
]
