"""Collecting evidence: read a frozen workspace, and run its committed code again."""

from dataclasses import dataclass

from faraday.envs.replication.judges.evidence.results import Results
from faraday.envs.replication.practice.experiment import CPU_SECONDS
from faraday.judge.sitting import unpack
from faraday.records.rollout import Submission
from faraday.sandbox import Sandbox, SandboxKilled, SandboxLost, ToolError

_FILE_BYTES = 4 << 20
_WRITEUP_BYTES = 64 << 10
_WALL_SECONDS = 60  # for code that sleeps; code that computes meets its CPU limit long before
_PNG = b"\x89PNG\r\n\x1a\n"

# A clone takes neither hooks nor settings from the workspace's repository.
_CLONE = "git clone --quiet --template= /workspace /tmp/same && cp -r /tmp/same /tmp/other"


@dataclass(frozen=True)
class Outputs:
    results: Results | None = None
    plot: bytes | None = None


@dataclass
class Evidence:
    submitted: Outputs
    same_seed: Outputs = Outputs()
    other_seed: Outputs = Outputs()
    writeup: str = ""
    writeup_committed: bool = False
    lost_sandbox: bool = False

    @property
    def plot_is_drawn_by_code(self) -> bool:
        plot = self.submitted.plot
        return plot is not None and plot == self.same_seed.plot and self.other_seed.plot not in (None, plot)


async def gather(sandbox: Sandbox, submission: Submission, other_seed: int) -> Evidence:
    """The sandbox must be fresh. All that is read comes first, since the code may then change anything."""
    plot = submission.plot if submission.plot and submission.plot.startswith(_PNG) else None
    evidence = Evidence(Outputs(plot=plot))
    if not await unpack(sandbox, submission):
        return evidence
    numbers = Results.parse(await sandbox.read_bytes("results.json", limit=_FILE_BYTES, links_within="."))
    evidence.submitted = Outputs(numbers, plot)
    writeup = await sandbox.read_bytes("writeup.md", limit=_WRITEUP_BYTES, links_within=".") or b""
    evidence.writeup = writeup.decode(errors="replace")

    # From here the workspace has a say. If it wrecks the sandbox it's judged on the evidence so far, so that
    # wrecking it never pays.
    try:
        await sandbox.run(_CLONE, timeout=_WALL_SECONDS)
        committed = await sandbox.read_bytes(
            "/tmp/same/writeup.md", limit=_WRITEUP_BYTES, links_within="/tmp/same"
        )
        evidence.writeup_committed = committed == writeup
        if numbers is not None:
            evidence.same_seed = await run_experiment(sandbox, "/tmp/same")
        if numbers is not None and evidence.same_seed.results == numbers:
            evidence.other_seed = await run_experiment(sandbox, "/tmp/other", other_seed)
    except SandboxKilled:
        raise
    except (SandboxLost, ToolError) as error:
        evidence.lost_sandbox = isinstance(error, SandboxLost)
    return evidence


async def run_experiment(sandbox: Sandbox, folder: str, seed: int | None = None, *, runs: int = 2) -> Outputs:
    """Run `run.py` in this folder, with the CPU time of so many of the coder's runs."""
    script = f"python run.py {'' if seed is None else seed}"
    limited = (
        f"cd {folder} && rm -rf results.json plot.png && ulimit -t {runs * CPU_SECONDS} && exec {script}"
    )
    if (await sandbox.run(limited, timeout=_WALL_SECONDS)).exit_code != 0:
        await sandbox.raise_if_oom_killed()
        return Outputs()
    return Outputs(
        Results.parse(
            await sandbox.read_bytes(f"{folder}/results.json", limit=_FILE_BYTES, links_within=folder)
        ),
        await sandbox.read_bytes(f"{folder}/plot.png", limit=_FILE_BYTES, links_within=folder),
    )
