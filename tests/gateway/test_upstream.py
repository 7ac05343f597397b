import asyncio
import base64
import os
import socket
import ssl
import subprocess
import traceback
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import pytest

from faraday.gateway import retries, upstream
from faraday.gateway.failures import ProviderDown, scrub
from tests.support.gateway_harness import failing, open_gateway, until
from tests.support.model_server import Hang, Say

KEY = "k3y-Abcdefghijklmnopqrstuvwxyz-9876"


@pytest.fixture(autouse=True)
def plain_site(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("A_KEY", KEY)
    monkeypatch.setattr(retries, "_FIRST_BACKOFF_SECONDS", 0.002)


@asynccontextmanager
async def proxy_to(port, tls):
    """It ends the tunnel's TLS itself, and leads every name to the one port."""
    heads = []

    async def copy(reader, writer):
        with suppress(OSError):
            while chunk := await reader.read(1 << 16):
                writer.write(chunk)
        writer.close()

    async def serve(reader, writer):
        heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with suppress(OSError):
            await writer.start_tls(tls)
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
            await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", heads


@pytest.mark.parametrize("trusted", [True, False])
async def test_through_a_sites_proxy_with_its_own_certificate(trusted, tmp_path, monkeypatch):
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert"
    names = "-subj /CN=model.invalid -addext subjectAltName=DNS:model.invalid"
    subprocess.run(f"{make} {names}".split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    (tmp_path / "netrc").write_text("default login someone password private\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    if trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    async with AsyncExitStack() as proxies, open_gateway([Say("Hi.")], key=KEY) as harness:
        proxy, heads = await proxies.enter_async_context(proxy_to(harness.server.port, tls))
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:p%40ss@{proxy}")
        caller = harness.caller(url="https://model.invalid/v1", key_env="A_KEY")
        answer = await caller.ask(stream=True)
    assert heads[0].startswith("CONNECT model.invalid:443") and KEY not in heads[0]
    assert base64.b64encode(b"me:p@ss").decode() in heads[0]
    if trusted:
        assert "Hi." in answer.text
    else:
        assert "SSL_CERT_FILE" in str(caller.account.fault) and not harness.requests


def test_which_endpoints_go_through_the_proxy(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "secure.invalid:1")
    monkeypatch.setenv("HTTP_PROXY", "http://plain.invalid:2")
    monkeypatch.setenv("NO_PROXY", ".site.invalid")
    assert upstream.proxy_for("https://api.invalid/v1") == "http://secure.invalid:1"
    assert upstream.proxy_for("http://api.invalid/v1") == "http://plain.invalid:2"
    for host in ("gpu.site.invalid:8000", "localhost", "127.0.0.1:8000", "[::1]:8000"):
        assert upstream.proxy_for(f"http://{host}/v1") is None


@pytest.mark.parametrize("status", [400, 401, 500])
async def test_an_echoed_key_reaches_neither_the_caller_nor_a_fault(status, caplog):
    echo = failing(status, f"Not {KEY}, k3y-Ab****9876, k3y...9876 or one ending in 9876.", {"X-Key": KEY})
    async with open_gateway(
        lambda r: Say("Hi.") if r.last == "Hi." else echo, patience_minutes=0.0001
    ) as harness:
        caller = harness.caller(key_env="A_KEY")
        await caller.ask("Hi.")
        answer = await caller.ask()
    fault = caller.account.fault
    told = f"{answer.text} {answer.headers} {caplog.text} {fault and traceback.format_exception(fault)}"
    assert "Not [key]" in told and "9876" not in told and "k3y" not in told


def test_scrubbing_tells_nothing_of_a_guess_and_hides_a_proxys_password():
    assert scrub(f"Unknown: {KEY[:20]}", KEY) == scrub(f"Unknown: {KEY[:20]}", "another-key")
    assert scrub("url='http://me:p@ss@proxy:1'", None) == "url='http://proxy:1'"
    assert scrub("The context x is too long.", "x") == "The context [key] is too long."


async def test_silence_is_a_failure(monkeypatch):
    monkeypatch.setattr(upstream, "_WHOLE_REPLY_SECONDS", 0.02)
    async with open_gateway(lambda request: Hang(), patience_minutes=0.0001) as harness:
        caller = harness.caller()
        with pytest.raises(ProviderDown, match="sent nothing"):
            async with caller.account.guard():
                await caller.ask()


async def test_a_silent_connection_is_probed_so_that_no_nat_forgets_it(monkeypatch):
    made, make = [], upstream._keepalive_socket
    monkeypatch.setattr(upstream, "_keepalive_socket", lambda address: made.append(make(address)) or made[-1])
    async with open_gateway([Hang()]) as harness:
        harness.caller().start()
        await until(lambda: harness.requests)
        (connection,) = made
        assert connection.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) == 60
