"""The server as a process: its lifetime, its socket and its environment."""

import os
import select
import signal
import socket
import sys
import tempfile
from pathlib import Path

from faraday.errors import FaradayError
from faraday.kernel_cache import use_kernel_cache
from faraday.sampler.vllm.inside.lora_kernel import narrow_lora_blocks
from faraday.sampler.vllm.inside.options import Options
from faraday.sampler.vllm.installation import CPU_PACKAGES

# A Unix socket's path has at most 107 bytes, and vLLM names its sockets by UUID.
_SOCKET_FOLDER_BYTES = 107 - len("/") - 36


def end_with_owner() -> None:
    """Fork a watchdog that kills our process group when standard input closes, or when we end.

    It is a process of its own so that it still works when the server is stuck, or has been killed.
    """
    server_ended, held_by_server = os.pipe()
    if os.fork():
        os.close(server_ended)
        return
    try:
        os.close(held_by_server)
        select.select([sys.stdin, server_ended], [], [])
    finally:
        os.killpg(0, signal.SIGKILL)


def listen(options: Options) -> tuple[socket.socket, str | None]:
    """The socket to serve on, and the key to ask for."""
    key = os.environ.pop("VLLM_API_KEY", None) or None
    if options.owned_socket is not None:
        listener = socket.socket(fileno=options.owned_socket)
        listener.set_inheritable(False)
        return listener, key
    if key is None and options.host not in ("127.0.0.1", "::1", "localhost"):
        raise FaradayError(f"Anyone who reaches {options.host} could replace the adapter. Set VLLM_API_KEY.")
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    try:
        return socket.create_server((options.host, options.port), family=family), key
    except OSError as error:
        raise FaradayError(f"Cannot listen on {options.host}, port {options.port}: {error}") from error


def prepare_environment(device: str) -> None:
    os.environ.update(
        VLLM_NO_USAGE_STATS="1",
        HF_HUB_OFFLINE="1",
        HF_HUB_DISABLE_TELEMETRY="1",
        # A replica's ranks share a node. Without its address, vLLM would look for a route to 8.8.8.8.
        VLLM_HOST_IP="127.0.0.1",
        GLOO_SOCKET_IFNAME="lo",
        NCCL_SOCKET_IFNAME="lo",
        VLLM_WORKER_MULTIPROC_METHOD="spawn",
        # vLLM builds some kernels with the environment's ninja, which nobody may have activated.
        PATH=os.pathsep.join([f"{sys.prefix}/bin", os.environ.get("PATH", os.defpath)]),
    )
    if len(os.fsencode(tempfile.gettempdir())) > _SOCKET_FOLDER_BYTES:
        os.environ.setdefault("VLLM_RPC_BASE_PATH", "/tmp")
    if device == "cuda":
        use_kernel_cache()
        # Or FlashInfer compiles a kernel at the first all-reduce, which takes nvcc.
        os.environ.setdefault("VLLM_ALLREDUCE_USE_FLASHINFER", "0")
        narrow_lora_blocks(Path(os.environ["VLLM_CACHE_ROOT"], "faraday-lora-blocks"))
    else:
        sys.path.append(str(CPU_PACKAGES))
        os.environ.update(
            PYTHONPATH=os.pathsep.join(sys.path),
            # Not empty, which vLLM takes to mean that GPUs will come, and that Triton's kernels can be used.
            CUDA_VISIBLE_DEVICES="-1",
            TORCH_COMPILE_DISABLE="1",
            VLLM_TARGET_DEVICE="cpu",
            VLLM_CPU_OMP_THREADS_BIND="nobind",
            VLLM_ENABLE_V1_MULTIPROCESSING="0",
        )
