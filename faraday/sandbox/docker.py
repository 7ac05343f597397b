"""The Docker runtime, and Podman, which takes Docker's command line and needs neither a daemon nor root."""

import os
import resource
from functools import cached_property
from pathlib import Path

from faraday.sandbox import identity, interior
from faraday.sandbox.container import ContainerRuntime, ContainerSpec, mount_option
from faraday.sandbox.namespaces import namespace_fix
from faraday.sandbox.types import SandboxError

# What a package manager needs to unpack files and change its user, and the guest to end any process.
_ADMINISTRATION = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID")


class Docker(ContainerRuntime):
    name = program = "docker"
    install_advice = "Install Docker Engine, or set sandbox.name=podman, which needs no daemon."

    def check_engine(self) -> None:
        if (version := self.ask("version")).returncode != 0:
            raise SandboxError(
                f"Docker's daemon doesn't answer ({version.stderr.strip()}). Start it with "
                "`sudo systemctl start docker`, and check that you are in the group docker."
            )

    def has_image(self) -> bool:
        return self.ask("image", "inspect", "--", self.image).returncode == 0

    @cached_property
    def is_rootless(self) -> bool:
        return "rootless" in self.ask("info", "--format", "{{.SecurityOptions}}").stdout

    def own_user(self) -> tuple[int, int]:
        # A rootless daemon calls its owner root, and no other id there could write to the workspace.
        return (0, 0) if self.is_rootless else super().own_user()

    def counts_tasks_apart(self) -> bool:
        return os.geteuid() == 0

    def own_options(self, spec: ContainerSpec) -> list[str]:
        # Under a daemon's userns-remap, the sandbox's user would not be the workspace's owner.
        return ["--userns", "host", "--cgroupns", "private"]

    def ulimit_options(self) -> list[str]:
        """This process's own limits, since an engine's defaults can be more than it is allowed to grant."""
        (_, files), (_, tasks) = map(resource.getrlimit, (resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC))
        pids = int(Path("/proc/sys/kernel/pid_max").read_text())  # Podman lowers its own limit to this.
        tasks = pids if tasks == resource.RLIM_INFINITY else min(tasks, pids)
        return [f"--ulimit=nofile={files}", f"--ulimit=nproc={tasks}"]

    def run_arguments(self, spec: ContainerSpec) -> list[str]:
        argv = ["run", "--rm", "--interactive", "--name", spec.name, "--pull", "never", "--init=false"]
        argv += ["--log-driver", "none", "--no-healthcheck"]  # A log would keep all that the guest says.
        argv += ["--network", "none", "--hostname", "sandbox", "--workdir", "/"]
        argv += ["--user", "{}:{}".format(*spec.user), "--cap-drop", "ALL"]
        argv += ["--security-opt", "no-new-privileges"]
        argv += ["--security-opt", "label=disable"]  # Or SELinux would have us relabel the host's files.
        if not self.is_rootless:  # Whose user seldom has a cgroup to divide, in a batch job.
            argv += ["--memory", str(spec.memory_ceiling)]
            argv += ["--pids-limit", str(interior.task_ceiling(spec.limits))]
        argv += self.ulimit_options()
        size = interior.memory_folder_bytes(spec.limits)
        argv += ["--shm-size", str(size)]
        if spec.task_image:
            argv += [f"--cap-add={capability}" for capability in _ADMINISTRATION]
            argv += ["--env", "LD_PRELOAD="]  # The image's is for its own programs, and not for the guest.
        else:
            argv += ["--read-only", "--tmpfs", f"/tmp:rw,exec,mode=1777,size={size}"]
        for source, inside, writable in spec.mounts:
            access = [] if writable else ["readonly"]
            argv += mount_option("type=bind", f"source={source}", f"target={inside}", *access)
        for device in spec.devices:
            argv += ["--device", device]
        program, *arguments = spec.command
        image = spec.task_image or self.image
        return [*argv, *self.own_options(spec), "--entrypoint", program, "--", image, *arguments]

    def remove_arguments(self, name: str) -> list[list[str]]:
        return [["rm", "--force", "--volumes", name]]


class Podman(Docker):
    name = program = "podman"
    install_advice = "Install your system's package podman, version 4 or later."

    def check_engine(self) -> None:
        if (images := self.ask("images", "--quiet")).returncode != 0:
            fix = self.start_fix(images.stderr) or (
                "An ordinary user needs ranges in /etc/subuid and /etc/subgid, and storage on a local disk. "
                "Apptainer needs neither."
            )
            raise SandboxError(f"Podman doesn't work here ({images.stderr.strip()}). {fix}")

    @cached_property
    def is_rootless(self) -> bool:
        return os.geteuid() != 0

    def start_fix(self, failure: str) -> str | None:
        return namespace_fix(self.program, os.path.realpath(self.executable), failure)

    def own_user(self) -> tuple[int, int]:
        return os.getuid(), os.getgid()

    def counts_tasks_apart(self) -> bool:
        return identity.counts_tasks_apart()

    def own_options(self, spec: ContainerSpec) -> list[str]:
        options = ["--http-proxy=false", "--no-hosts", "--read-only-tmpfs=false", "--image-volume", "ignore"]
        # Podman looks for its keys for detaching in standard input, where any bytes may come.
        options += ["--detach-keys", ""]
        return [*options, "--userns", "keep-id"] if self.is_rootless and not spec.task_image else options

    def remove_arguments(self, name: str) -> list[list[str]]:
        return [["rm", "--force", "--time", "0", name]]
