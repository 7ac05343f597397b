"""A job's batch script, from the template in slurm/ or the user's own."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2

from faraday import shipped
from faraday.config.launcher import LauncherSettings
from faraday.errors import FaradayError

_TEMPLATE = shipped.ROOT / "slurm" / "job.sbatch.jinja"


def batch_script(
    launcher: LauncherSettings,
    own: Mapping[str, str],
    module: str,
    words: Sequence[str],
    notes: Sequence[str],
) -> str:
    """The script of a job that runs `python -m MODULE WORDS`. `own` are its own options of sbatch."""
    options = _resources(launcher) | dict(directive.partition("=")[::2] for directive in launcher.directives)
    directives = [
        f"{name}={_quoted(value)}" if value else name for name, value in (options | dict(own)).items()
    ]
    command = shlex.join([sys.executable, "-P", "-m", module, *words])
    path = launcher.template or _TEMPLATE
    try:
        template = jinja2.Template(
            path.read_text(encoding="utf-8-sig"),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            keep_trailing_newline=True,
            comment_start_string="{##",  # or bash's ${#name} would begin one
        )
        script: str = template.render(directives=directives, command=command, notes=notes, launcher=launcher)
    except (OSError, UnicodeError, jinja2.TemplateError) as error:
        raise FaradayError(f"launcher.template={path} can't be used: {error}") from None
    script = script.lstrip()
    lines = [line.strip() for line in script.splitlines()]
    # sbatch stops reading options at the first command.
    header = lines[: next((n for n, line in enumerate(lines) if line and not line.startswith("#")), 0)]
    if f"exec {command}" not in lines or any(f"#SBATCH {line}" not in header for line in directives):
        raise FaradayError(
            f"launcher.template={path} must write `#SBATCH {{{{ directive }}}}` for each of `directives` "
            f"before any command, and end with `exec {{{{ command }}}}`. Start from {_TEMPLATE}."
        )
    return script


def output_option(folder: Path, pattern: str) -> str:
    return f"{str(folder).replace('%', '%%')}/{pattern}"


def _resources(launcher: LauncherSettings) -> dict[str, str]:
    wanted = {
        "--partition": launcher.partition,
        "--account": launcher.account,
        "--time": launcher.time,
        "--nodes": str(launcher.nodes),
        "--ntasks-per-node": "1",
        "--gres": f"gpu:{launcher.gpus}" if launcher.gpus_per_node else None,
        "--cpus-per-task": str(launcher.cpus) if launcher.cpus else None,
        "--exclusive": None if launcher.cpus else "",
        "--mem": launcher.memory or (None if launcher.cpus else "0"),
        "--export": "ALL",
        "--open-mode": "append",
    }
    return {name: value for name, value in wanted.items() if value is not None}


def _quoted(value: str) -> str:
    """Quote a value for sbatch, which reads quotes as a shell does, but with backslash escapes in them."""
    return shlex.quote(value).replace("\\", "\\\\")
