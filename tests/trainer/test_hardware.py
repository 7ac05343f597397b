import os
import socket
from datetime import timedelta

from faraday.trainer import hardware
from faraday.trainer.spec import Rank


def test_a_loopback_store_waits_as_long_as_a_collective():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    store = hardware._rendezvous(Rank(0, 0, f"tcp://127.0.0.1:{port}", loopback=True), 1)["store"]
    assert store.timeout == timedelta(hours=2)


def test_a_closed_trainer_leaves_the_choice_of_interface_as_it_was(start, llama, monkeypatch):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "ib0")
    monkeypatch.delenv("GLOO_SOCKET_IFNAME", raising=False)
    trainer = start(llama)
    assert os.environ["GLOO_SOCKET_IFNAME"] == os.environ["NCCL_SOCKET_IFNAME"] == "lo"
    trainer.close()
    assert os.environ["NCCL_SOCKET_IFNAME"] == "ib0" and "GLOO_SOCKET_IFNAME" not in os.environ
