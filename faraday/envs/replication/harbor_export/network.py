"""A run's network rule as Harbor's. Harbor can only allow hosts, and knows no ports."""

from urllib.parse import urlsplit

from pydantic import JsonValue

from faraday.config.endpoints import endpoint_for
from faraday.config.settings import SandboxSettings, Settings
from faraday.errors import FaradayError
from faraday.gateway.addresses import PAPER_HOSTS, Destination, Rules

_NO_NETWORK: dict[str, JsonValue] = {"network_mode": "no-network"}


def agent_network(sandbox: SandboxSettings) -> dict[str, JsonValue]:
    if not sandbox.internet:
        return _NO_NETWORK
    rules = Rules.of(sandbox.blocked_hosts, sandbox.allowed_hosts, any_host=sandbox.internet == "open")
    if rules.listed is None:
        raise FaradayError(
            "sandbox.internet=open can't be exported: Harbor has no list of blocked hosts, so papers would "
            "be in reach. Give sandbox.internet=true, and further hosts in sandbox.allowed_hosts."
        )
    if rules.allowed:
        raise FaradayError(
            f"sandbox.allowed_hosts has {min(rules.allowed)}, and Harbor can't allow one port alone. Leave "
            "it out, or give `harbor run` the whole host with --allow-environment-host."
        )
    hosts = [host for host in sorted(rules.listed) if not rules.refusal(_example(host))]
    for pattern in (host for host in hosts if host.startswith("*.")):
        if covered := sorted(host for host in PAPER_HOSTS | rules.blocked if host.endswith(pattern[1:])):
            raise FaradayError(
                f"The allowed {pattern} includes the blocked {covered[0]}, and Harbor's allowlist has no "
                f"exceptions. Block all of {pattern[2:]}, or allow its hosts one by one."
            )
    return _allowing(hosts)


def verifier_network(settings: Settings) -> dict[str, JsonValue]:
    """A model judge reaches its provider alone. The judge that runs the agent's code reaches nothing."""
    if settings.judge.name == "evidence":
        return _NO_NETWORK
    return _allowing([str(urlsplit(endpoint_for(settings, "judge").url).hostname)])


def _allowing(hosts: list[str]) -> dict[str, JsonValue]:
    return {"network_mode": "allowlist", "allowed_hosts": [*hosts]}


def _example(pattern: str) -> Destination:
    return Destination(pattern.replace("*", "www"), 443)
