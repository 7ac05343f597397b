"""A Ray cluster of our own on this machine, which talks to nothing but loopback."""

import logging
import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from faraday.cluster.private import client_environment, ray_processes, start_node


@contextmanager
def embedded_ray(gpus: Sequence[str]) -> Iterator[None]:
    """Its actors see only the GPUs with these UUIDs."""
    os.environ.update(client_environment(os.environ.get("RAY_AUTH_TOKEN", secrets.token_hex(32))))
    import ray

    def start(home: str) -> None:
        # An actor that is killed can't clear up after itself, so its temporary files go with Ray's.
        os.environ.update(TMPDIR=home, CUDA_VISIBLE_DEVICES=",".join(gpus))
        node = start_node(home, len(gpus))
        ray.init(address=node.gcs_address, _temp_dir=home, logging_level=logging.ERROR, log_to_driver=False)

    with ray_processes(start, ray.shutdown):
        yield
