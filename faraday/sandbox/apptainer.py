"""The Apptainer runtime, which most clusters have. Its image is a folder or a SIF file."""

import os
from pathlib import Path

from faraday.sandbox.container import ContainerRuntime, ContainerSpec, Mount, mount_option
from faraday.sandbox.namespaces import namespace_fix
from faraday.sandbox.types import SandboxError


class Apptainer(ContainerRuntime):
    name = program = "apptainer"
    install_advice = "Try `module load apptainer`, or without root: conda install -c conda-forge apptainer"

    def __init__(self, image: str) -> None:
        super().__init__(str(Path(image).expanduser().absolute()))

    def check_engine(self) -> None:
        if os.geteuid() == 0:
            raise SandboxError(
                "Apptainer runs a sandbox as whoever starts it, and that must not be root. "
                "Run as an ordinary user, or set sandbox.name to podman or containerd."
            )
        if (version := self.ask("--version")).returncode != 0:
            raise SandboxError(f"Apptainer doesn't run ({version.stderr.strip()}). {self.install_advice}")

    def start_fix(self, failure: str) -> str | None:
        """The fix for a failed start, if a setting of the kernel explains it."""
        # Its namespaces are made by a helper program, in a folder that depends on how it was installed.
        built = dict(line.partition("=")[::2] for line in self.ask("buildcfg").stdout.splitlines())
        starter = f"{built.get('LIBEXECDIR', '/usr/libexec')}/apptainer/bin/starter"
        return namespace_fix(self.program, os.path.realpath(starter), failure)

    def has_image(self) -> bool:
        return Path(self.image).exists()

    def run_arguments(self, spec: ContainerSpec) -> list[str]:
        argv = ["--quiet", "exec", "--containall", "--no-init", "--no-eval", "--pwd", "/"]
        argv += ["--net", "--network", "none", "--hostname", "sandbox"]
        # A site's settings commonly mount its shared file systems, where the task set is.
        argv += ["--no-mount", "bind-paths,hostfs,home,cwd,tmp"]
        # Apptainer's own /tmp is as small as the site says, which is 64 MB by default.
        (spec.folder / "tmp").mkdir()
        mounts = [Mount(spec.folder / "tmp", "/tmp", writable=True), *spec.mounts]
        # --nv would bring every card.
        mounts += [Mount(Path(device), device, writable=True) for device in spec.devices]
        for source, inside, writable in mounts:
            access = [] if writable else ["ro"]
            argv += mount_option("type=bind", f"src={source}", f"dst={inside}", *access)
        return [*argv, self.image, *spec.command]

    def remove_arguments(self, name: str) -> list[list[str]]:
        return []  # The container is its client's child, and dies with it.
