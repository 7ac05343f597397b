"""The build contexts of an exported task's two images. No text of a task goes into a Dockerfile."""

from functools import cache
from importlib.metadata import version
from pathlib import Path

from faraday import shipped
from faraday.config.settings import Settings
from faraday.envs.replication.harbor_export import verifier
from faraday.envs.replication.harbor_export.verifier_config import TESTS, VERIFIER_LOGS
from faraday.envs.replication.task import FigureTask
from faraday.sandbox import interior
from faraday.sandbox.guest.wire import WORKSPACE
from faraday.sandbox.images import ImageDefinition
from faraday.sandbox.packages import RequirementsFile

Files = dict[str, bytes]

_RESEARCH = ImageDefinition()
_PRACTICE_PACKAGES = ("matplotlib", "numpy", "pillow", "scipy")
JUDGE_PACKAGES = (
    *("aiohttp", "anthropic", "filelock", "h11", "httpx2", "numpy", "openai", "packaging", "pillow"),
    *("psutil", "pydantic", "pypdfium2", "tokenizers", "typing-extensions"),
)
_JUDGE_CODE = ("coder", "config", "envs", "gateway", "judge", "rollout", "sampler", "sandbox", "store")
_PIP = "PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install --no-cache-dir --only-binary :all:"

_TEST = f"""\
#!/bin/bash
# The agent's code runs here as another user, who must not read the tests or write the reward.
chmod 700 {TESTS} && chmod -R go-w {VERIFIER_LOGS} &&
  PYTHONPATH={TESTS}/code:{TESTS}/packages python3 -P -m {verifier.__name__} && exit
rm -rf {VERIFIER_LOGS}/reward.json {VERIFIER_LOGS}/reward.txt
exit 1
"""


def agent_image(settings: Settings, task: FigureTask, workspace: Files, git_exclude: bytes) -> Files:
    steps, files = _agent_software(settings, task)
    variables = {"MPLBACKEND": "Agg", **interior.thread_variables(task.cpus or settings.sandbox.cpus)}
    steps += [
        f"ENV {' '.join(f'{name}={value}' for name, value in variables.items())}",
        f"WORKDIR {WORKSPACE}",
        "RUN git init --quiet --template=",
        "COPY git-exclude .git/info/exclude",
        "COPY workspace .",
        "RUN chmod +x check_time.sh",
    ]
    files |= {f"workspace/{name}": content for name, content in workspace.items()}
    return files | {"git-exclude": git_exclude, "Dockerfile": _lines(steps)}


def verifier_image(settings: Settings, task: FigureTask) -> Files:
    """A judge that runs the code again has the agent's software. Its own packages are kept apart."""
    is_rerun = settings.judge.name == "evidence"
    steps, files = _agent_software(settings, task) if is_rerun else _installed(_lines(["git"]), b"pip\n")
    steps += [
        f"COPY requirements.txt {TESTS}/",
        f"RUN {_PIP} --target {TESTS}/packages --requirement {TESTS}/requirements.txt",
        f"COPY code {TESTS}/code",
        f"RUN python3 -m compileall -q {TESTS}/code",
        f"COPY . {TESTS}",
        f"RUN mkdir -p {WORKSPACE}",
        f"WORKDIR {TESTS}",
    ]
    files |= {f"code/faraday/{name}": content for name, content in _judge_code().items()}
    return files | {
        "requirements.txt": _pinned(JUDGE_PACKAGES),
        "test.sh": _TEST.encode(),
        "Dockerfile": _lines(steps),
    }


def software(settings: Settings, task: FigureTask) -> str:
    """What the agent's image has installed, as a phrase for its instruction."""
    usual = (
        _PRACTICE_PACKAGES if task.experiment.is_file() else RequirementsFile(_RESEARCH.requirements).names
    )
    names = [] if settings.sandbox.image else [*usual]
    names += [name for file in _requirements(settings, task) for name in RequirementsFile(file).names]
    return f"Python with {interior.listed(list(dict.fromkeys(names)))}" if names else "Python"


def _agent_software(settings: Settings, task: FigureTask) -> tuple[list[str], Files]:
    if settings.sandbox.image:
        steps, files = _start(settings.sandbox.image)
    elif task.experiment.is_file():
        steps, files = _installed(_lines(["ca-certificates", "git"]), _pinned(_PRACTICE_PACKAGES))
    else:
        steps, files = _installed(_RESEARCH.system_packages.read_bytes(), _RESEARCH.requirements.read_bytes())
    for number, file in enumerate(_requirements(settings, task), 1):
        name = f"requirements-{number}.txt"
        files[name] = file.read_bytes()
        steps += [f"COPY {name} /opt/faraday/", f"RUN {_PIP} --requirement /opt/faraday/{name}"]
    return steps, files


def _requirements(settings: Settings, task: FigureTask) -> list[Path]:
    """Each has been checked to hold names and versions, and none of pip's options."""
    files = filter(None, [settings.sandbox.packages, task.sandbox_resources().requirements])
    return [RequirementsFile(file).source for file in files]


def _start(image: str) -> tuple[list[str], Files]:
    gitconfig = interior.own_files(0, 0)["/etc/gitconfig"]
    return [f"FROM {image}", "USER 0", "COPY gitconfig /etc/gitconfig"], {"gitconfig": gitconfig}


def _installed(system_packages: bytes, requirements: bytes) -> tuple[list[str], Files]:
    """The research image's base, on which its script has installed these."""
    steps, files = _start(_RESEARCH.base)
    return [*steps, "COPY install /opt/faraday-build", "RUN sh /opt/faraday-build/install.sh"], files | {
        "install/install.sh": _RESEARCH.requirements.with_name("install.sh").read_bytes(),
        "install/system-packages.txt": system_packages,
        "install/requirements.txt": requirements,
    }


@cache
def _judge_code() -> Files:
    """The part of Faraday that a judge imports, and the judges' prompts. It holds no task."""
    root = Path(shipped.__file__).parent
    sources = [*root.glob("*.py"), *(file for name in _JUDGE_CODE for file in (root / name).rglob("*.py"))]
    sources += (root / "envs/replication").rglob("*.md")
    prompts = {f"_data/{f.relative_to(shipped.ROOT)}": f for f in shipped.JUDGE_PROMPTS.glob("*.md")}
    files = {str(file.relative_to(root)): file for file in sources} | prompts
    return {name: file.read_bytes() for name, file in files.items()}


def _pinned(names: tuple[str, ...]) -> bytes:
    """At the versions installed here, so that an export scores alike whenever it's built."""
    return _lines([f"{name}=={version(name).partition('+')[0]}" for name in names])


def _lines(lines: list[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
