"""Builds the research image, and leaves it where a runtime finds it."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from faraday import shipped
from faraday.errors import FaradayError
from faraday.sandbox import interior
from faraday.sandbox.apptainer import Apptainer
from faraday.sandbox.container import ContainerRuntime
from faraday.sandbox.containerd import Containerd
from faraday.sandbox.docker import Docker, Podman
from faraday.sandbox.folders import scratch_folder
from faraday.sandbox.types import SandboxError
from faraday.store.ownership import file_start

_FILES = shipped.ROOT / "slurm" / "image"
_INSIDE = "/opt/faraday-build"
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy")


@dataclass(frozen=True)
class ImageDefinition:
    base: str = "python:3.12-slim-bookworm"
    requirements: Path = _FILES / "requirements.txt"
    system_packages: Path = _FILES / "system-packages.txt"


def build_image(runtime: ContainerRuntime, definition: ImageDefinition) -> None:
    """Build the image for this runtime. A failure leaves an earlier image of the same name as it was."""
    if definition.base.splitlines() != [definition.base]:
        raise FaradayError(f"The base must be one image's name, not {definition.base!r}.")
    try:
        runtime.check_engine()
    except SandboxError as error:
        raise FaradayError(str(error)) from None
    with scratch_folder() as context:
        _gather(definition, context / "files")
        match runtime:
            case Docker():
                _build_layers(runtime, definition.base, context)
            case Containerd():
                builder = _builder_for(runtime)
                _build_layers(builder, definition.base, context)
                _run(builder.executable, "save", "--output", context / "image.tar", "--", runtime.image)
                _run(runtime.executable, "images", "import", context / "image.tar")
            case Apptainer():
                _build_files(runtime, definition.base, context)


def _gather(definition: ImageDefinition, files: Path) -> None:
    files.mkdir()
    (files / "certificates.pem").write_bytes(interior.certificates())
    for source, name in (
        (_FILES / "install.sh", "install.sh"),
        (definition.requirements, "requirements.txt"),
        (definition.system_packages, "system-packages.txt"),
    ):
        try:
            (files / name).write_bytes(source.read_bytes())
        except OSError as error:
            raise FaradayError(f"Can't read {source}: {error.strerror}.") from None


def _builder_for(runtime: Containerd) -> Docker:
    for builder in (Podman(runtime.image), Docker(runtime.image)):
        try:
            builder.check_engine()
        except SandboxError:
            continue
        return builder
    raise FaradayError(
        "containerd can't build an image, and neither Podman nor Docker works here. Install one, or build on "
        "another machine and bring the image with `podman save` and `ctr images import`."
    )


def _build_layers(builder: Docker, base: str, context: Path) -> None:
    steps = [f"FROM {base}", "USER 0", f"COPY files {_INSIDE}", f'RUN ["sh", "{_INSIDE}/install.sh"]']
    (context / "Dockerfile").write_text("\n".join([*steps, ""]))
    # On the host's network, a proxy or an index on its loopback works too.
    options = ["--force-rm", "--network", "host", *builder.ulimit_options()]
    options += [f"--build-arg={name}" for name in _PROXY_VARIABLES if name in os.environ]
    _run(builder.executable, "build", *options, "--tag", builder.image, context)


def _build_files(runtime: Apptainer, base: str, context: Path) -> None:
    image = Path(runtime.image)
    as_folder = image.suffix != ".sif"
    # Apptainer stores the definition in an image, and in a .sif file ahead of the file system.
    definition = file_start(image / ".singularity.d/Singularity" if as_folder else image, 1 << 20)
    if image.exists() and f"sh {_INSIDE}/install.sh".encode() not in definition:
        raise FaradayError(
            f"{image} exists and is not an Apptainer image that Faraday built. Give another --name."
        )
    source = f"localimage\nFrom: {Path(base).absolute()}" if Path(base).exists() else f"docker\nFrom: {base}"
    (context / "image.def").write_text(
        f"Bootstrap: {source}\n\n%files\nfiles {_INSIDE}\n\n%post\nsh {_INSIDE}/install.sh\n"
    )
    with scratch_folder(image.parent) as beside:
        options = ["--sandbox"] if as_folder else []
        _run(runtime.executable, "build", *options, beside / image.name, "image.def", cwd=context)
        if image.exists():
            shutil.move(image, beside / f"{image.name}.old")
        shutil.move(beside / image.name, image)


def _run(*argv: str | Path, cwd: Path | None = None) -> None:
    if status := subprocess.run(argv, stdin=subprocess.DEVNULL, cwd=cwd).returncode:
        raise FaradayError(
            f"`{Path(argv[0]).name} {argv[1]}` failed with status {status}, and its output above says why. "
            "If the base or a package is out of reach, see --base, --requirements and --system-packages."
        )
