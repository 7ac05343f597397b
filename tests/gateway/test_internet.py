"""Every connection here goes to a server that the test opened, and no name is looked up in real DNS."""

import asyncio
import os
import socket
import sys
import threading
from contextlib import AsyncExitStack
from ipaddress import ip_address
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from faraday.clock import Clock
from faraday.errors import FaradayError
from faraday.gateway import addresses, internet_routes
from faraday.gateway import internet as internet_module
from faraday.gateway.internet import open_internet
from faraday.sandbox import Bubblewrap, open_sandbox, scratch_folder
from tests.sandbox.shell import output_of
from tests.support.web_site import BASIC, HOST, PASSWORD, WEIGHTS, build_site, serve_site, serve_site_proxy

MODEL = "/lab/model/resolve/main/weights.bin"


@pytest.fixture(autouse=True)
def dns(monkeypatch):
    """The names that this node can resolve."""
    names = {HOST: ["127.0.0.1"]}
    real = socket.getaddrinfo

    def getaddrinfo(host, port, **options):
        if host not in names:
            raise socket.gaierror(socket.EAI_NONAME, "unknown")
        found = names[host]() if callable(names[host]) else names[host]
        return [entry for address in found for entry in real(address, port, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return names


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return build_site(tmp_path_factory.mktemp("site"))


@pytest.fixture
async def site(files):
    async with serve_site(files) as (plain, tls, requests):
        yield SimpleNamespace(
            plain=plain,
            tls=tls,
            requests=requests,
            http=f"http://{HOST}:{plain}",
            https=f"https://{HOST}:{tls}",
            entries=[f"{HOST}:{plain}", f"{HOST}:{tls}"],
        )


@pytest.fixture
async def site_proxy(site, dns, monkeypatch):
    """A site where only the proxy knows public names."""
    dns.clear()
    async with serve_site_proxy(site.plain, site.tls) as (port, lines):
        for name in ("HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, f"http://lab:{quote(PASSWORD)}@127.0.0.1:{port}")
        yield lines


@pytest.fixture
async def stack(site):
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def online(stack):
    def online(**options):
        path = stack.enter_context(scratch_folder()) / "internet.sock"
        return stack.enter_async_context(open_internet(path, **options))

    return online


@pytest.fixture
def sandbox_on(stack, files):
    def sandbox_on(internet):
        door, workspace = internet.door, stack.enter_context(scratch_folder())
        mounts = door.mounts | {"/run/site.pem": files / "certificate.pem"}
        env = door.env | dict.fromkeys(("CURL_CA_BUNDLE", "PIP_CERT", "REQUESTS_CA_BUNDLE"), "/run/site.pem")
        sandbox = open_sandbox(Bubblewrap(), workspace, read_only=mounts, env=env, ports=door.ports)
        return stack.enter_async_context(sandbox)

    return sandbox_on


async def send(internet, head):
    reader, writer = await asyncio.open_unix_connection(*internet.door.mounts.values())
    writer.write(head.encode())
    return reader, writer


async def answer_to(internet, line, rest="\r\n"):
    reader, writer = await send(internet, f"{line} HTTP/1.1\r\nHost: elsewhere.example.org\r\n{rest}")
    async with asyncio.timeout(30):
        answer = await reader.read()
    writer.close()
    return answer.decode("latin-1")


async def tunnel_to(internet, destination):
    reader, writer = await send(internet, f"CONNECT {destination} HTTP/1.1\r\nHost: {destination}\r\n\r\n")
    return int((await reader.readuntil(b"\r\n\r\n")).split()[1]), reader, writer


async def test_pip_git_and_curl_work_in_a_sandbox_and_are_logged(site, online, sandbox_on):
    internet = await online(allowed=site.entries, clock=Clock(600))
    sandbox = await sandbox_on(internet)
    await output_of(sandbox, f"git clone -q {site.http}/code.git")
    await output_of(sandbox, f"pip install -q --index-url {site.https}/simple tiny")
    await output_of(sandbox, f"curl -fsS {site.https}{MODEL} -o weights")
    assert (
        await output_of(sandbox, "python code/run.py; python -c 'import tiny; print(tiny.ANSWER)'") == "1\n42"
    )
    for framing in ("Expect: 100-continue", "Transfer-Encoding: chunked"):
        await output_of(
            sandbox, f"curl -fsS -H '{framing}' --data-binary @weights {site.http}/echo | cmp weights"
        )
    plain, tls = internet.visits
    assert [(v.host, v.port, v.refused) for v in (plain, tls)] == [
        (HOST, site.plain, None),
        (HOST, site.tls, None),
    ]
    assert 0 < plain.seconds < tls.seconds and tls.connections >= 2
    assert len(WEIGHTS) < tls.received_bytes < 2 * len(WEIGHTS) < plain.received_bytes


async def test_a_server_on_the_hosts_loopback_is_out_of_reach(site, online, sandbox_on, monkeypatch):
    monkeypatch.setattr(addresses, "PORTS", {site.plain})  # so that only the address can be the reason
    internet = await online(any_host=True)
    sandbox = await sandbox_on(internet)
    direct = await sandbox.run(f"curl -sS http://127.0.0.1:{site.plain}/", timeout=60)
    assert (direct.exit_code, internet.visits) == (7, [])
    for host in ("127.0.0.1", HOST):
        url = f"http://{host}:{site.plain}/"
        assert "its address is private" in await output_of(sandbox, f"curl -sS --noproxy '' {url}")
        assert "403" in (await sandbox.run(f"curl -sS --noproxy '' --proxytunnel {url}", timeout=60)).output
    assert site.requests == []
    assert [(visit.connections, "private" in visit.refused) for visit in internet.visits] == [(2, True)] * 2


async def test_the_hubs_client_downloads_through_it(site, online, stack, files, tmp_path):
    internet = await online(allowed=site.entries)

    async def relay(reader, writer):
        internet.accept(reader, writer)

    door = await stack.enter_async_context(await asyncio.start_server(relay, "127.0.0.1", 0))
    port = str(door.sockets[0].getsockname()[1])
    env = {name: value.replace("47101", port) for name, value in internet.door.env.items()}
    env |= {"HOME": str(tmp_path), "HF_ENDPOINT": site.https, "SSL_CERT_FILE": str(files / "certificate.pem")}
    code = "import huggingface_hub as h; h.hf_hub_download('lab/model', 'weights.bin', local_dir='.')"
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", code, env=env, cwd=tmp_path)
    assert await process.wait() == 0
    assert (tmp_path / "weights.bin").read_bytes() == WEIGHTS
    assert internet.visits[0].received_bytes > len(WEIGHTS)


async def test_it_chains_through_a_sites_proxy_on_a_node_with_no_public_dns(
    site, site_proxy, online, sandbox_on
):
    sandbox = await sandbox_on(await online(allowed=[HOST]))
    await output_of(sandbox, f"git clone -q http://{HOST}/code.git")
    assert await output_of(sandbox, f"curl -fsS https://{HOST}{MODEL} | wc -c") == str(len(WEIGHTS))
    assert {f"GET http://{HOST}/code.git/HEAD", f"CONNECT {HOST}:443"} <= set(site_proxy)
    seen = await output_of(sandbox, f"env; curl -sSi http://{HOST}/broken")
    assert "503" in seen and not any(secret in seen for secret in (BASIC, PASSWORD, quote(PASSWORD)))


async def test_a_host_that_is_not_listed_is_told_why_and_never_looked_up(online, dns):
    looked_up = []
    dns[HOST] = lambda: looked_up.append(HOST) or []
    internet = await online()
    for line in (f"CONNECT {HOST}:443", f"GET http://{HOST}/"):
        assert addresses.NOT_LISTED in (await answer_to(internet, line)).splitlines()[0]
    assert not looked_up


async def test_a_tunnel_to_a_listed_host_carries_nothing_for_another(site, site_proxy, online, sandbox_on):
    internet = await online(allowed=[HOST])
    sandbox = await sandbox_on(internet)
    for url, port in (("https://other.example.org", 443), ("http://other.example.org", 80)):
        command = f"curl -sSk --proxytunnel --connect-to ::{HOST}:{port} {url}{MODEL}"
        assert (await sandbox.run(command, timeout=60)).exit_code != 0
    assert site.requests == []
    assert [visit.port for visit in internet.visits if "must carry TLS" in (visit.refused or "")] == [443, 80]


async def test_the_rules_hold_behind_a_sites_proxy(site_proxy, online, dns):
    dns["wiki.example.org"] = ["127.0.0.1"]
    internet = await online(blocked=["blocked.example.org"], any_host=True)
    assert "private" in await answer_to(internet, "CONNECT wiki.example.org:443")
    assert "403 The gateway refuses" in await answer_to(internet, "GET http://A.Blocked.example.org./")
    assert "80 and 443" in await answer_to(internet, f"CONNECT {HOST}:22")
    assert "400" in await answer_to(internet, f"TRACE http://{HOST}/")
    second = "\r\nGET http://blocked.example.org/ HTTP/1.1\r\nHost: blocked.example.org\r\n\r\n"
    assert (await answer_to(internet, f"GET http://{HOST}/code.git/HEAD", second)).count("HTTP/1.1") == 1
    assert site_proxy == [f"GET http://{HOST}/code.git/HEAD"]


async def test_a_lookup_that_hangs_is_left_to_the_sites_proxy(site_proxy, online, dns, monkeypatch):
    monkeypatch.setattr(internet_routes, "_LOOKUP_TIMEOUT_SECONDS", 0.05)
    over = threading.Event()
    dns[HOST] = lambda: over.wait(60) and []
    try:
        assert "200 OK" in await answer_to(await online(allowed=[HOST]), f"GET http://{HOST}/code.git/HEAD")
    finally:
        over.set()


async def test_no_proxy_is_honoured(site, site_proxy, online, dns, monkeypatch):
    dns[HOST] = ["127.0.0.1"]
    monkeypatch.setenv("NO_PROXY", "localhost,.example.org")
    assert "200 OK" in await answer_to(await online(allowed=site.entries), f"GET {site.http}/code.git/HEAD")
    assert site_proxy == []
    assert site.requests[0].headers["Host"] == f"{HOST}:{site.plain}"


async def test_wrong_proxy_credentials_are_named_and_never_shown(site_proxy, online, monkeypatch):
    for name in ("HTTP_PROXY", "HTTPS_PROXY"):
        monkeypatch.setenv(name, os.environ[name].replace("lab:", "lab:old"))
    internet = await online(allowed=[HOST])
    for line in (f"CONNECT {HOST}:443", f"GET http://{HOST}/"):
        answer = await answer_to(internet, line)
        assert "502 The site's proxy wants other credentials" in answer and "Basic" not in answer


@pytest.mark.parametrize(
    "url", ["socks5://lab:secret@proxy:1080", "http://lab:12/secret@proxy", "proxy:secret"]
)
async def test_a_proxy_variable_that_cannot_be_used_is_an_error(online, monkeypatch, url):
    monkeypatch.setenv("HTTPS_PROXY", url)
    with pytest.raises(FaradayError, match="HTTPS_PROXY must have the form") as error:
        await online()
    assert "secret" not in str(error.value)


async def test_the_connection_goes_to_the_address_that_was_checked(site, online, dns, monkeypatch):
    monkeypatch.setattr(addresses, "PORTS", {site.plain})
    monkeypatch.setattr(addresses, "is_public", lambda address, own: address == ip_address("127.0.0.1"))
    dns[HOST] = iter([["127.0.0.1"], []]).__next__
    assert "200 OK" in await answer_to(await online(any_host=True), f"GET {site.http}/code.git/HEAD")


async def test_bad_requests_and_unknown_hosts_get_a_reason(site, online):
    internet = await online(any_host=True)
    assert "400 The gateway is an HTTP proxy" in await answer_to(internet, "hello there you")
    assert "400 The gateway takes CONNECT" in await answer_to(internet, "GET /")
    assert "is not a host and a port" in await answer_to(internet, f"CONNECT {HOST}")
    assert "502 The gateway could not find" in await answer_to(internet, "CONNECT typo.example.org:443")


async def test_connections_are_limited_and_closing_ends_them(site, monkeypatch):
    monkeypatch.setattr(internet_module, "MAX_CONNECTIONS", 3)
    with scratch_folder() as folder:
        async with asyncio.timeout(30), open_internet(folder / "sock", allowed=site.entries) as internet:
            *tunnels, extra = [await tunnel_to(internet, site.entries[0]) for _ in range(4)]
            assert [status for status, *_ in (*tunnels, extra)] == [200, 200, 200, 503]
            tunnels.pop()[2].close()
            while (extra := await tunnel_to(internet, site.entries[0]))[0] != 200:
                extra[2].close()
        assert [await reader.read() for _, reader, _ in (*tunnels, extra)] == [b""] * 3
        assert not (folder / "sock").exists()


async def test_nothing_is_reached_that_the_log_has_no_room_for(site, online, monkeypatch):
    monkeypatch.setattr(internet_module, "MAX_DESTINATIONS", 2)
    internet = await online(allowed=site.entries)
    for line in (f"GET {site.http}/", "CONNECT a.example.org:443", "CONNECT b.example.org:443"):
        await answer_to(internet, line)
    assert "may ask for 2 hosts" in await answer_to(internet, f"CONNECT {site.entries[1]}")
    assert "200 OK" in await answer_to(internet, f"GET {site.http}/")
    assert [(v.host, v.connections) for v in internet.visits] == [
        (HOST, 2),
        ("a.example.org", 1),
        ("(others)", 2),
    ]
