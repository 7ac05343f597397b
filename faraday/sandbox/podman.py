"""The Podman runtime, which takes Docker's command line and needs neither root nor a daemon."""

import os
from functools import cached_property

from faraday.sandbox import identity
from faraday.sandbox.docker import Docker
from faraday.sandbox.namespaces import namespace_cure
from faraday.sandbox.types import SandboxError


class Podman(Docker):
    name = program = "podman"
    install_advice = "Install your system's package podman, version 4 or later."

    def check_engine(self) -> None:
        if (images := self.ask("images", "--quiet")).returncode != 0:
            cure = self.start_cure(images.stderr) or (
                "An ordinary user needs ranges in /etc/subuid and /etc/subgid, and storage on a local disk. "
                "Apptainer needs neither."
            )
            raise SandboxError(f"Podman doesn't work here ({images.stderr.strip()}). {cure}")

    @cached_property
    def is_rootless(self) -> bool:
        return os.geteuid() != 0

    def start_cure(self, failure: str) -> str | None:
        return namespace_cure(self.program, os.path.realpath(self.executable), failure)

    def own_user(self) -> tuple[int, int]:
        return os.getuid(), os.getgid()

    def counts_tasks_apart(self) -> bool:
        return identity.counts_tasks_apart()

    def own_options(self) -> list[str]:
        options = ["--http-proxy=false", "--no-hosts", "--read-only-tmpfs=false", "--image-volume", "ignore"]
        # Podman looks for its keys for detaching in standard input, where any bytes may come.
        options += ["--detach-keys", ""]
        return [*options, "--userns", "keep-id"] if self.is_rootless else options

    def remove_arguments(self, name: str) -> list[list[str]]:
        return [["rm", "--force", "--time", "0", name]]
