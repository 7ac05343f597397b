"""How to start the Codex CLI, and what its events mean."""

import json
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import places
from .steps import RETRIES, TIMEOUT_MS, Launch, Step

# These contact other services, load instructions or programs from files, or start more agents.
_FEATURES_OFF = (
    *("api_key_model_discovery", "apps", "browser_use", "computer_use", "daemon_auto_start", "goals"),
    *("hooks", "image_generation", "memories", "multi_agent", "multi_agent_v2", "plugins", "remote_plugin"),
    *("shell_snapshot", "skill_mcp_dependency_install", "skill_search", "tool_suggest"),
    *("enable_request_compression", "unbounded_connection_retries", "workspace_dependencies"),
)
# For Codex itself, and not for its commands.
_OWN_ENVIRONMENT = {
    # Each pool would otherwise have a thread for every core of the host.
    "TOKIO_WORKER_THREADS": "1",
    "RAYON_NUM_THREADS": "1",
    # Unasked, it runs `git status`, which starts any filter that the repository names. Now git refuses.
    "GIT_CONFIG_COUNT": "refuse",
}


class Codex:
    """Launches Codex and reads its events. It continues the conversation in `home`, if any."""

    def __init__(
        self, home: Path, instructions: str | None, schema: object = None, images: Sequence[str] = ()
    ) -> None:
        self._home, self._instructions, self._schema, self._images = home, instructions, schema, images
        self._message = ""
        self._last_command: str | None = None
        self._running: dict[str, str] = {}

    def launch(self, prompt: str) -> Launch:
        self._message, self._last_command, self._running = "", None, {}  # of a process that crashed
        (self._home / "config.toml").write_text(self._config(), encoding="utf-8")
        for name in ("AGENTS.md", "AGENTS.override.md"):
            # Codex reads these files before every request, whatever its settings, so folders stand in.
            (self._home / name).mkdir(exist_ok=True)
        argv = [places.binary("codex"), "exec"]
        if saved := sorted(self._home.glob("sessions/**/rollout-*.jsonl")):
            argv += ["resume", saved[0].stem[-36:]]
        argv += ["--json", "--skip-git-repo-check", "--ignore-rules"]
        argv += ["--dangerously-bypass-approvals-and-sandbox"]  # It is in a sandbox already.
        if self._schema is not None:
            (self._home / "schema.json").write_text(json.dumps(self._schema))
            argv += ["--output-schema", str(self._home / "schema.json")]
        argv += [f"--image={image}" for image in self._images]
        return Launch([*argv, "--", "-"], {"CODEX_HOME": str(self._home), **_OWN_ENVIRONMENT}, prompt)

    def _config(self) -> str:
        settings = {
            "model": os.environ["FARADAY_MODEL"],
            "model_reasoning_effort": os.environ.get("FARADAY_EFFORT"),
            "developer_instructions": self._instructions,
            "model_provider": "gateway",
            "model_providers.gateway.name": "gateway",
            "model_providers.gateway.base_url": os.environ["FARADAY_API"],
            "model_providers.gateway.env_key": "FARADAY_TOKEN",
            "model_providers.gateway.wire_api": "responses",
            "model_providers.gateway.request_max_retries": 0,  # the gateway has retried already
            "model_providers.gateway.stream_max_retries": RETRIES,
            "model_providers.gateway.stream_idle_timeout_ms": TIMEOUT_MS,
            "web_search": "disabled",
            "check_for_update_on_startup": False,
            "analytics.enabled": False,
            "feedback.enabled": False,
            "otel.metrics_exporter": "none",
            "allow_login_shell": False,  # a profile would reset PATH
            "shell_environment_policy.exclude": list(_OWN_ENVIRONMENT),
            "tools.experimental_request_user_input.enabled": False,
            "agents.enabled": False,
            "project_doc_max_bytes": 0,
            f'projects."{places.WORKSPACE}".trust_level': "untrusted",
            "skills.bundled.enabled": False,
            "skills.include_instructions": False,
            **{f"features.{feature}": False for feature in _FEATURES_OFF},
        }
        return "".join(f"{key} = {_toml(value)}\n" for key, value in settings.items() if value is not None)

    def read(self, event: dict[str, Any]) -> Iterator[Step]:
        match event:
            case {"type": "item.started", "item": {"type": "command_execution"} as item}:
                yield (step := self._command(item))
                self._running[item["id"]] = step.text
            case {"type": "item.completed", "item": {"type": "command_execution"} as item}:
                self._running.pop(item["id"], None)
                if item["id"] != self._last_command:  # Say again whose output this is.
                    yield self._command(item)
                status = f"\n(exit {item['exit_code']})" if item.get("exit_code") else ""
                yield Step("output", item["aggregated_output"].rstrip() + status)
            case {"type": "item.completed", "item": {"type": "file_change"} as item}:
                changes = ", ".join(f"{change['kind']} {change['path']}" for change in item["changes"])
                yield Step("action", changes + (" (failed)" if item.get("status") == "failed" else ""))
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                self._message = text
                yield Step("message", text)
            case {"type": "error", "message": str(text)} if text.startswith("Reconnecting"):
                yield Step("notice", text)
            case {"type": "turn.completed"}:
                for command in self._running.values():
                    yield Step("notice", f"Still running when the agent replied, and so ended: {command}")
                yield Step("answer", self._message)
            case {"type": "turn.failed", "error": {"message": str(text)}}:
                yield Step("failure", text)

    def _command(self, item: dict[str, Any]) -> Step:
        self._last_command = item["id"]
        self._message = ""  # What it said before a command was not its last word.
        with suppress(ValueError):
            match shlex.split(item["command"]):
                case [_, "-c" | "-lc", script]:
                    return Step("command", script)
        return Step("command", item["command"])


def _toml(value: object) -> str:
    # JSON's scalars and lists are TOML's too, but for surrogate escapes and a bare DEL.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
