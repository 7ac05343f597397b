"""A real SLURM cluster of two nodes on this host.

Each node has its own name, processes, scratch disk and address, on a network that leads nowhere else. The
thread that opens the cluster joins the first node's network, as a login shell would.
"""

import ctypes
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.support.tiers import assert_second_tier, unavailable

ADDRESSES = {"n1": "10.77.0.1", "n2": "10.77.0.2"}
CONFIG = """\
ClusterName=test
SlurmctldHost=n1(10.77.0.1)
SlurmUser=root
AuthInfo=socket={home}/munge.socket,cred_expire=5
StateSaveLocation={home}
SlurmdSpoolDir={home}/spool-%n
SlurmctldPidFile={home}/controller.pid
SlurmdPidFile={home}/%n.pid
SlurmctldLogFile={home}/controller.log
SlurmdLogFile={home}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
ReturnToService=2
MessageTimeout=60
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=n1 NodeAddr=10.77.0.1 CPUs=4 RealMemory=16000
NodeName=n2 NodeAddr=10.77.0.2 CPUs=4 RealMemory=16000
PartitionName=usual Nodes=ALL Default=YES PriorityTier=1 GraceTime=60
PartitionName=urgent Nodes=ALL PriorityTier=2
"""
NODE = """
set -e
hostname "$NAME"
mount --bind "$HOME_/hosts" /etc/hosts
mkdir "$HOME_/disk-$NAME" && mount --bind "$HOME_/disk-$NAME" "$HOME_/scratch"
echo
read
ip link set lo up && ip address add "$ADDRESS/24" dev "$NAME" && ip link set "$NAME" up
if [ "$NAME" = n1 ]; then
  munged --force --key-file "$HOME_/key" --socket "$HOME_/munge.socket" --pid-file "$HOME_/munge.pid" \
    --seed-file "$HOME_/seed" --log-file "$HOME_/munge.log"
  slurmctld
fi
slurmd -N "$NAME"
echo
read
"""
_CLONE_NEWNET = 0x40000000


class Slurm:
    def __init__(self, home, nodes):
        self.home, self.scratch, self._nodes = home, home / "scratch", nodes

    def ask(self, *argv):
        return subprocess.run(argv, check=True, capture_output=True, text=True).stdout.strip()

    def clear(self):
        """So that one test's failure isn't the next one's too. Returns what SLURM knew of the jobs."""
        known = self.ask("scontrol", "show", "job") + (self.home / "controller.log").read_text()
        self.ask("scancel", "--partition=usual")
        self.ask("scontrol", "update", "PartitionName=usual", "State=UP")
        return known

    def processes(self, named=""):
        """All that is left on the nodes, but for SLURM's own."""
        found = []
        for process in (p for node in self._nodes for p in psutil.Process(node.pid).children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                is_ours = process.name().startswith(("slurm", "munged")) or NODE in process.cmdline()
                if not is_ours and named in process.name() and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found


def until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain"
        time.sleep(0.2)
    return outcome


@contextmanager
def two_node_cluster():
    assert_second_tier()
    path = f"{os.environ['PATH']}:/usr/sbin"
    lacking = [name for name in ("slurmctld", "slurmd", "munged", "ip") if not shutil.which(name, path=path)]
    if lacking or os.geteuid():
        unavailable("A SLURM cluster takes root, and what scripts/setup-runtimes installs.")
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp")))
        home.chmod(0o755)
        (home / "scratch").mkdir()
        (home / "slurm.conf").write_text(CONFIG.format(home=home))
        hosts = {"localhost": "127.0.0.1", **ADDRESSES}
        (home / "hosts").write_text("".join(f"{address} {name}\n" for name, address in hosts.items()))
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("PATH", path)
        patch.delenv("GLOO_SOCKET_IFNAME", raising=False)  # the host's interfaces aren't the nodes'
        patch.setenv("SLURM_CONF", str(home / "slurm.conf"))
        subprocess.run(["mungekey", "--create", "--keyfile", home / "key"], check=True)

        nodes = [stack.enter_context(_node(home, name)) for name in ADDRESSES]
        ends = [[name, "netns", str(node.pid)] for name, node in zip(ADDRESSES, nodes, strict=True)]
        subprocess.run(["ip", "link", "add", *ends[0], "type", "veth", "peer", "name", *ends[1]], check=True)
        for node in nodes:
            node.stdin.write(b"\n")
            assert node.stdout.readline(), "a node did not start"
        stack.enter_context(_network_of(nodes[0].pid))
        cluster = Slurm(home, nodes)
        until(lambda: cluster.ask("sinfo", "-h", "-N", "-p", "usual", "-o", "%t").split() == ["idle"] * 2, 60)
        yield cluster


@contextmanager
def _node(home, name):
    """When its first process reads the end of its input, the kernel ends all the others."""
    argv = ["unshare", "--net", "--uts", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    env = os.environ | {"HOME_": str(home), "NAME": name, "ADDRESS": ADDRESSES[name]}
    pipe = subprocess.PIPE
    with subprocess.Popen([*argv, "bash", "-c", NODE], env=env, stdin=pipe, stdout=pipe, bufsize=0) as node:
        assert node.stdout.readline(), "a node's namespaces could not be made"
        yield node


@contextmanager
def _network_of(pid):
    setns = ctypes.CDLL(None).setns
    with Path("/proc/thread-self/ns/net").open() as own, Path(f"/proc/{pid}/ns/net").open() as theirs:
        assert setns(theirs.fileno(), _CLONE_NEWNET) == 0
        try:
            yield
        finally:
            assert setns(own.fileno(), _CLONE_NEWNET) == 0
