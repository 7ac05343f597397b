"""What a Harbor task may need that Faraday lacks, or that a run's settings don't allow."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from faraday.config.settings import SandboxSettings
from faraday.envs.harbor.schema import TaskFile
from faraday.gateway.addresses import Rules, as_address, parse_destination

_COMPOSE_FILES = ("environment/docker-compose.yaml", "tests/docker-compose.yaml")


def missing_features(folder: Path, file: TaskFile) -> list[str]:
    environments = file.environment, file.verifier_environment
    services = {each.service for each in file.artifacts} | {each.service for each in file.verifier.collect}
    hosts = *(file.agent_hosts or ()), *(file.verifier_hosts or ())
    sources = [PurePosixPath(artifact.source) for artifact in file.artifacts]
    needs = {
        "Docker Compose, for several services": services - {"main"}
        or any((folder / name).exists() for name in _COMPOSE_FILES),
        "several steps": file.steps,
        "MCP servers": any(each.mcp_servers for each in environments),
        "skills": any(each.skills_dir for each in environments),
        "Windows": any(each.os == "windows" for each in environments),
        "a TPU": any(each.tpu for each in environments),
        "a certain type of GPU": any(each.gpus and each.gpu_types for each in environments),
        "more GPUs for its verifier than for its agent": (environments[1].gpus or 0)
        > (environments[0].gpus or 0),
        "a range of addresses in allowed_hosts": any("/" in host for host in hosts),
        "another network rule for a shared verifier than for the agent": not file.verifier.is_separate
        and file.agent_hosts != file.verifier_hosts,
        "an artifact in /tests": any(source.is_relative_to("/tests") for source in sources),
        "a .harborignore": any(
            next((folder / part).rglob(".harborignore"), None) for part in ("tests", "solution")
        ),
    }
    return [f"needs {feature}, which Faraday lacks" for feature, is_needed in needs.items() if is_needed]


def network_faults(file: TaskFile, sandbox: SandboxSettings) -> list[str]:
    """Where the task's network rules ask for more than the run allows."""
    rules = file.agent_hosts, file.verifier_hosts
    faults = dict.fromkeys(fault for hosts in rules for fault in _unmet(hosts, sandbox))
    return [f"{fault}, or env.narrow_network=true to play it with what the run allows" for fault in faults]


def _unmet(hosts: tuple[str, ...] | None, sandbox: SandboxSettings) -> Iterator[str]:
    if hosts is None and sandbox.internet != "open":
        yield "needs the public internet, which is Harbor's default. Set sandbox.internet=open"
    elif hosts and not sandbox.internet:
        yield f"needs {', '.join(hosts)}. Set sandbox.internet=true"
    elif hosts:
        rules = Rules.of(sandbox.blocked_hosts, sandbox.allowed_hosts, any_host=sandbox.internet == "open")
        for host in hosts:
            if "/" not in host and (why := _refusal(host, rules)):
                yield f"needs {host}, but {why}. Change sandbox.allowed_hosts or sandbox.blocked_hosts"


def _refusal(host: str, rules: Rules) -> str | None:
    # No list names this subdomain, so only a wildcard admits it.
    name = f"[{host}]" if ":" in host and as_address(host) else host.replace("*", "any-subdomain")
    ports = [443, *(each.port for each in rules.allowed if each.host == host)]
    try:
        return rules.refusal(parse_destination(name, ports[-1]))
    except ValueError:
        return "that is not a host"
