"""Container engines of the tests' own, with their daemons, sockets and storage in a temporary folder."""

import os
import shutil
import stat
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from unittest import mock

import pytest

from faraday.sandbox import make_runtime, scratch_folder
from tests.sandbox.small_image import make_root
from tests.support.tiers import assert_second_tier, unavailable

# Apptainer is for ordinary users. For root, test_ordinary_user.py runs the suite again as one.
CONTAINER_RUNTIMES = ["containerd", "docker", "podman", *(["apptainer"] if os.geteuid() else [])]
IMAGE = "localhost/small:latest"
PATH = f"{os.environ['PATH']}:/usr/sbin:{sys.prefix}/apptainer/bin"


def require(*programs):
    assert_second_tier()
    for program in programs:
        if not shutil.which(program, path=PATH):
            unavailable(f"{program} is not installed. Run: scripts/setup-runtimes")


class Engines:
    """Each engine starts on first use. `env` leads every client to them, and away from the machine's own."""

    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack
        self._runtimes = {}
        self.env = {
            "PATH": PATH,
            "HOME": str(folder),
            "XDG_RUNTIME_DIR": str(folder),
            "CONTAINERD_ADDRESS": f"{folder}/containerd.sock",
            "DOCKER_HOST": f"unix://{folder}/docker.sock",
            "CONTAINERS_CONF": f"{folder}/containers.conf",
            "CONTAINERS_STORAGE_CONF": f"{folder}/storage.conf",
        }
        (folder / "containers.conf").write_text(
            f'[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "none"\ntmp_dir = "{folder}/libpod"\n'
            f'[network]\nnetwork_config_dir = "{folder}/networks"\n'
        )
        (folder / "storage.conf").write_text(
            f'[storage]\ndriver = "overlay"\ngraphroot = "{folder}/podman"\nrunroot = "{folder}/podman-run"\n'
        )

    def runtime(self, name):
        if name != "bubblewrap":
            assert_second_tier()
        if name not in self._runtimes:
            runtime = self.unchecked(name, getattr(self, f"_{name}"))
            assert not (problems := runtime.problems()), problems
            self._runtimes[name] = runtime
        return self._runtimes[name]

    def unchecked(self, name, image):
        with mock.patch.dict(os.environ, self.env):
            return make_runtime(name, image=image, hidden=[], cache=self.folder)

    def containers(self, runtime):
        """All that the engine still knows of, running or not."""
        match getattr(runtime, "name", None):
            case "containerd":
                return self.run("ctr", "containers", "list", "--quiet").split()
            case "docker" | "podman":
                return self.run(runtime.name, "ps", "--all", "--quiet").split()
        return []

    def run(self, *argv):
        done = subprocess.run(argv, env=self.env, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout

    @cached_property
    def _root(self):
        make_root(self.folder / "root")
        return self.folder / "root"

    @cached_property
    def _tar(self):
        self.run("tar", "-cf", self.folder / "root.tar", "-C", self._root, ".")
        return self.folder / "root.tar"

    _bubblewrap = None

    @cached_property
    def _apptainer(self):
        require("apptainer")
        return str(self._root)

    @cached_property
    def _podman(self):
        require("podman")
        self._stack.callback(self.run, "podman", "system", "migrate")  # Ends a rootless Podman's helper.
        self._stack.callback(self.run, "podman", "rmi", "--all", "--force")
        self.run("podman", "import", "--change", "ENV=PATH=/usr/bin", self._tar, IMAGE)
        return IMAGE

    @cached_property
    def _containerd(self):
        self._start_containerd  # noqa: B018
        self.run("podman", "save", "--output", self.folder / "image.tar", self._podman)
        self.run("ctr", "images", "import", self.folder / "image.tar")
        return IMAGE

    @cached_property
    def _docker(self):
        require("docker", "dockerd")
        self._start_containerd  # noqa: B018
        (self.folder / "docker.json").write_text(f'{{"deprecated-key-path": "{self.folder}/key.json"}}')
        argv = ["dockerd", "--host", self.env["DOCKER_HOST"], "--config-file", self.folder / "docker.json"]
        argv += ["--containerd", self.env["CONTAINERD_ADDRESS"], "--pidfile", self.folder / "docker.pid"]
        argv += ["--data-root", self.folder / "docker", "--exec-root", self.folder / "docker-run"]
        # It must leave the machine's network as it is.
        argv += ["--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false"]
        self._stack.enter_context(self._daemon(argv, ["docker", "version"]))
        self.run("docker", "import", self._tar, IMAGE)
        return IMAGE

    @cached_property
    def _start_containerd(self):
        require("containerd", "ctr", "runc")
        if os.geteuid() != 0:
            unavailable("Only root can start containerd and Docker for the tests.")
        (self.folder / "containerd.toml").write_text(
            'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]\n'
        )
        argv = ["containerd", "--config", self.folder / "containerd.toml"]
        argv += ["--root", self.folder / "containerd", "--state", self.folder / "containerd-run"]
        argv += ["--address", self.env["CONTAINERD_ADDRESS"]]
        self._stack.enter_context(self._daemon(argv, ["ctr", "--connect-timeout", "1s", "version"]))

    @contextmanager
    def _daemon(self, argv, question):
        log = self.folder / f"{argv[0]}.log"
        with log.open("wb") as output:
            daemon = subprocess.Popen(argv, env=self.env, stdout=output, stderr=output)
        try:
            deadline = time.monotonic() + 120
            while subprocess.run(question, env=self.env, capture_output=True).returncode != 0:
                if daemon.poll() is not None or time.monotonic() > deadline:
                    unavailable(f"{argv[0]} does not start here: {log.read_text()[-1000:]}")
                time.sleep(0.1)
            yield
        finally:
            daemon.terminate()
            daemon.wait(60)


_ENGINES = pytest.StashKey[Engines]()


def private_engines(config):
    """The same for every folder of tests, since an engine takes seconds to start and to fill."""
    if _ENGINES not in config.stash:
        stack = ExitStack()
        config.add_cleanup(stack.close)
        folder = stack.enter_context(scratch_folder())
        stack.callback(_unmount_all, folder)
        config.stash[_ENGINES] = Engines(folder, stack)
    return config.stash[_ENGINES]


def _unmount_all(folder):
    """Engines make their storage a mount point, and leave it so."""
    points = [Path(line.split()[4]) for line in Path("/proc/self/mountinfo").read_text().splitlines()]
    for point in reversed(points):
        if point.is_relative_to(folder):
            subprocess.run(["umount", point], check=True)


@contextmanager
def spare_device():
    """One of two copies of /dev/zero, to stand in for a card. Only root can make them."""
    with scratch_folder(Path("/dev")) as folder:
        folder.chmod(0o755)
        for name in ("card0", "card1"):
            os.mknod(folder / name, stat.S_IFCHR, Path("/dev/zero").stat().st_rdev)
            (folder / name).chmod(0o666)
        yield str(folder / "card0")
