"""One Harbor task, and the containers that it asks for."""

import json
import math
from pathlib import Path

from faraday.envs.harbor.schema import Environment, TaskFile
from faraday.store.task import Image, Resources, Task

_FACETS = ("difficulty", "category")


class HarborTask(Task):
    folder: Path
    instruction: str
    file: TaskFile
    digests: dict[str, str]
    """The hash of each of its files and folders."""
    minutes: float | None

    def fingerprint(self) -> str:
        """By its content, so that its folder can move."""
        return json.dumps([self.id, self.split, self.digests], sort_keys=True)

    def duplicate_key(self) -> str:
        return "".join(self.digests[part][:8] for part in ("instruction.md", "environment", "tests"))

    def facets(self) -> dict[str, str]:
        return {name: value for name in _FACETS if isinstance(value := self.file.metadata.get(name), str)}

    def sandbox_resources(self) -> Resources:
        environment = self.file.environment
        return self._resources(environment, environment.docker_image, "environment", self.file.agent_hosts)

    def verifier_resources(self) -> Resources:
        """Those of a separate verifier. With no image of its own, it has a fresh copy of the policy's."""
        environment, hosts = self.file.verifier_environment, self.file.verifier_hosts
        if self.has_verifier_image:
            own = self.file.verifier.environment
            return self._resources(environment, own.docker_image if own else None, "tests", hosts)
        return self._resources(environment, self.file.environment.docker_image, "environment", hosts)

    def images(self) -> list[Image]:
        verifier = self.verifier_resources().image if self.has_verifier_image else None
        return [*super().images(), *filter(None, [verifier])]

    @property
    def has_verifier_image(self) -> bool:
        """Whether the verifier has an image of its own, which then holds /tests."""
        verifier = self.file.verifier
        is_named = bool(verifier.environment and verifier.environment.docker_image)
        return verifier.is_separate and (is_named or (self.folder / "tests" / "Dockerfile").is_file())

    @property
    def loose_files(self) -> Path | None:
        """A folder for the working directory. With a ready image and no Dockerfile, environment/ is that."""
        folder = self.folder / "environment"
        return folder if folder.is_dir() and not (folder / "Dockerfile").exists() else None

    def _resources(
        self, environment: Environment, ready: str | None, part: str, hosts: tuple[str, ...] | None
    ) -> Resources:
        image = Image(
            name=ready or f"localhost/faraday-task:{self.digests[part][:24]}",
            context=None if ready else self.folder / part,
            build_seconds=environment.build_timeout_sec,
            workdir=environment.workdir,
            env=tuple(environment.env.items()),
        )
        return Resources(
            minutes=self.minutes,
            gpus=environment.gpus,
            cpus=math.ceil(environment.cpus) if environment.cpus else None,
            memory_mb=environment.memory_mb,
            disk_mb=environment.storage_mb,
            image=image,
            hosts=hosts,
        )
