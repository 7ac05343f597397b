"""The rules as pure functions. Nothing here opens a connection or looks up a name."""

from ipaddress import IPv4Address, IPv6Address, ip_address

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faraday.errors import FaradayError
from faraday.gateway.addresses import (
    LISTED_HOSTS,
    NOT_LISTED,
    PAPER_HOSTS,
    Destination,
    Rules,
    is_public,
    parse_destination,
)

PUBLIC = ip_address("151.101.0.223")
RULES, OPEN = Rules.of(), Rules.of(any_host=True)


def refusal(text, *resolved, rules=RULES):
    return rules.refusal(parse_destination(text, 443), [ip_address(address) for address in resolved])


@pytest.mark.parametrize(
    "address",
    """127.0.0.1 127.9.9.9 10.0.0.1 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1 100.100.100.200 0.0.0.0
    0.1.2.3 224.0.0.1 233.1.1.1 240.0.0.1 255.255.255.255 198.18.0.1 192.0.0.192 168.63.129.16 ::1 :: fe80::1
    fec0::1 fd00:ec2::254 ff0e::1 ::127.0.0.1 ::ffff:10.0.0.1 64:ff9b::a9fe:a9fe 64:ff9b:1::1 2002:7f00:1::
    2001::1 2001:db8::1""".split(),  # noqa: SIM905
)
def test_an_address_that_is_not_public_is_refused_as_itself_and_behind_a_name(address):
    for rules in (RULES, OPEN):
        assert "private" in refusal(f"[{address}]" if ":" in address else address, rules=rules)
        assert "private" in refusal("pypi.org", PUBLIC, address, rules=rules)


@given(st.ip_addresses(v=4) | st.ip_addresses(network="10.0.0.0/8"))
@settings(derandomize=True, deadline=None)
def test_the_ipv6_forms_of_an_address_are_judged_like_the_address(address):
    forms = [f"::ffff:{address}", f"64:ff9b::{address}", 0x2002 << 112 | int(address) << 80]
    assert {is_public(IPv6Address(form)) for form in forms} == {is_public(address)}


@pytest.mark.parametrize("host", ["2130706433", "0x7f.1", "0X7F000001", "127.1", "0177.0.0.1", "0", "1.0x"])
def test_odd_spellings_of_an_address_are_refused(host):
    assert "usual form" in refusal(host)


@pytest.mark.parametrize(
    "host", ["localhost", "LOCALHOST.", "a.localhost", "nas.local", "x.y.internal", "node7"]
)
def test_local_names_are_refused_whatever_they_resolve_to(host):
    assert "local name" in refusal(host, PUBLIC)


def test_this_machines_public_address_is_refused():
    rules = Rules.of(own=[PUBLIC])
    for address in (PUBLIC, f"::ffff:{PUBLIC}"):
        assert refusal("pypi.org", address) is None
        assert "own" in refusal("pypi.org", address, rules=rules)


def test_package_and_data_hosts_are_admitted():
    usual = ["pypi.org", "Files.PythonHosted.org.", "github.com:80", "huggingface.co", "archive.ics.uci.edu"]
    for host in (*usual, "cas-bridge.xethub.hf.co", *(entry.removeprefix("*.") for entry in LISTED_HOSTS)):
        assert refusal(host, PUBLIC) is None, host


@pytest.mark.parametrize(
    "host",
    """www.google.com www.bing.com duckduckgo.com www.ncbi.nlm.nih.gov api.allorigins.win corsproxy.io
    s3.amazonaws.com storage.googleapis.com camo.githubusercontent.com lab.github.io fetch.hf.space
    cdn-thumbnails.huggingface.co notpypi.org pypi.org.example.org a.pypi.org xhf.co notarxiv.org
    151.101.0.223 [2606:4700::1]""".split(),  # noqa: SIM905
)
def test_any_other_public_host_takes_open_access(host):
    assert refusal(host) == refusal(host, PUBLIC) == NOT_LISTED
    assert refusal(host, PUBLIC, rules=OPEN) is None


def test_a_run_can_list_more_public_hosts():
    rules = Rules.of(allowed=["Zenodo.org.", "*.example.org"], blocked=["no.example.org"])
    for host in ("zenodo.org", "zenodo.org:80", "example.org", "a.b.example.org", "pypi.org"):
        assert refusal(host, PUBLIC, rules=rules) is None
    for host in ("www.zenodo.org", "zenodo.org:22", "counterexample.org", "no.example.org"):
        assert refusal(host, PUBLIC, rules=rules)
    assert "private" in refusal("a.example.org", "10.0.0.9", rules=rules)


def test_other_ports_are_closed():
    assert "80 and 443" in refusal("github.com:22", PUBLIC)


def test_paper_hosts_are_refused_in_any_spelling():
    for host in (*PAPER_HOSTS, "arxiv.s3.amazonaws.com", "scholar.google.com", "scholar.google.co.uk"):
        for spelling in (host, host.upper(), f"www.{host}.", f"{host}:80"):
            assert "papers" in refusal(spelling, PUBLIC) and "papers" in refusal(spelling, PUBLIC, rules=OPEN)


@pytest.mark.parametrize("entry", ["example.org", "Example.ORG.", "*.example.org", ".example.org"])
def test_a_run_can_block_more(entry):
    rules = Rules.of(blocked=[entry], allowed=["a.example.org:443"], any_host=True)
    assert (
        refusal("a.example.org", rules=rules) == refusal("example.org", rules=rules) == "this run blocks it"
    )
    assert refusal("counterexample.org", rules=rules) is None


def test_an_allowed_entry_opens_one_host_and_port():
    rules = Rules.of(allowed=["Mirror.internal:8081", "10.0.0.5:80"])
    assert refusal("mirror.internal.:8081", "10.0.0.9", rules=rules) is None
    assert refusal("10.0.0.5:80", rules=rules) is None
    for other in ("mirror.internal:443", "a.mirror.internal:8081", "10.0.0.9:8081", "10.0.0.5:443"):
        assert refusal(other, IPv4Address("10.0.0.9"), rules=rules)


@pytest.mark.parametrize(
    ("setting", "entry"),
    [
        ("blocked", "https://example.org/"),
        ("blocked", "example.org:443"),
        ("blocked", ""),
        *(
            ("allowed", entry)
            for entry in ("mirror", "10.0.0.5", "arxiv.org", "*", "*.org", "a*.org", "*.a.org:80")
        ),
    ],
)
def test_an_entry_that_could_never_match_is_an_error(setting, entry):
    with pytest.raises(FaradayError, match=f"sandbox.{setting}_hosts"):
        Rules.of(**{setting: [entry]})


@pytest.mark.parametrize(
    "text",
    [
        *("", ":443", "a.org:0", "a.org:65536", "a.org:x", "a..org", "a.org..", "a.org\n", "a b.org", "::1"),
        *(
            "u@a.org",
            "a.org\\b.org",
            "%61.org",
            "\u212a.org",
            "[fe80::1%eth0]",
            "[1.2.3.4]",
            "a" * 64 + ".org",
        ),
    ],
)
def test_an_unclear_destination_is_not_read_at_all(text):
    with pytest.raises(ValueError):
        parse_destination(text, 443)


def test_a_destination_has_one_spelling():
    assert parse_destination("PyPI.org.:443") == Destination("pypi.org", 443)
    assert str(parse_destination("[2606:4700:0::1]", 80)) == "[2606:4700::1]:80"
