"""The containerd runtime, through `ctr`. CONTAINERD_ADDRESS and CONTAINERD_NAMESPACE choose the daemon."""

import os

from faraday.sandbox import interior
from faraday.sandbox.container import ContainerRuntime, ContainerSpec, mount_option
from faraday.sandbox.types import SandboxError


class Containerd(ContainerRuntime):
    name = "containerd"
    program = "ctr"
    install_advice = "Install your system's package containerd."
    starts_as_root = True  # Before 1.7, ctr can't choose a user.

    def check_engine(self) -> None:
        if os.geteuid() != 0:
            raise SandboxError(
                "containerd's client needs root. Run as root, or set sandbox.name to podman or apptainer."
            )
        if (version := self.ask("--connect-timeout", "2s", "version")).returncode != 0:
            raise SandboxError(
                f"containerd doesn't answer ({version.stderr.strip()}). Start it with "
                "`systemctl start containerd`, or set CONTAINERD_ADDRESS to its socket."
            )

    def has_image(self) -> bool:
        return self.image in self.ask("images", "list", "--quiet").stdout.split()

    def run_arguments(self, spec: ContainerSpec) -> list[str]:
        argv = ["run", "--rm", "--read-only", "--seccomp", "--cwd", "/", "--fifo-dir", str(spec.folder)]
        argv += ["--memory-limit", str(spec.memory_ceiling)]
        in_memory = f"options=nosuid:nodev:mode=1777:size={interior.memory_folder_bytes(spec.limits)}"
        for folder in ("/tmp", "/dev/shm"):
            argv += mount_option("type=tmpfs", "src=tmpfs", f"dst={folder}", in_memory)
        for source, inside, writable in spec.mounts:
            options = f"options=bind:nosuid:nodev:{'rw' if writable else 'ro'}"
            argv += mount_option("type=bind", f"src={source}", f"dst={inside}", options)
        for device in spec.devices:
            argv += ["--device", device]
        return [*argv, self.image, spec.name, *spec.command]

    def remove_arguments(self, name: str) -> list[list[str]]:
        return [["tasks", "delete", "--force", name], ["containers", "delete", name]]
