"""What the guest gives up before it runs anything, and what its commands give up besides."""

import ctypes
import os
import resource
import signal

from . import seccomp

_PR_SET_PDEATHSIG, _PR_SET_DUMPABLE, _PR_CAPBSET_DROP, _PR_SET_CHILD_SUBREAPER = 1, 4, 24, 36
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _SECCOMP_MODE_FILTER = 22, 38, 2
_CAPABILITY_VERSION_3 = 0x20080522

_libc = ctypes.CDLL(None, use_errno=True)


class _Filter(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("steps", ctypes.c_char_p))


def confine_guest(user: list[int] | None, file_bytes: int) -> None:
    # If the machine runs out of memory, the kernel should pick a sandbox before the trainer.
    with open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")
    if user:
        _become(*user)
    # Commands share our uid. This keeps them from our memory and from /proc/1/fd, where the channel is.
    _prctl(_PR_SET_DUMPABLE, 0)
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    # From inside its namespace, process 1 gets only the signals that it handles, and Python handles this one.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _lower(resource.RLIMIT_CORE, 0)
    _lower(resource.RLIMIT_FSIZE, file_bytes)
    os.umask(0o022)
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)
    if rules := seccomp.program():
        program = _Filter(len(rules) // seccomp.STEP_BYTES, rules)
        _prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, ctypes.addressof(program))


def confine_command(task_ceiling: int | None) -> None:
    os.setsid()
    # Orphans are adopted by the command instead of by us, so even a daemon stays in the command's tree.
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])  # Ray blocks SIGINT in its processes, and so in ours.
    if task_ceiling:
        _lower(resource.RLIMIT_NPROC, task_ceiling)


def access_files_as(uid: int, gid: int) -> None:
    """For the calling thread alone. Unless the uid is root's, that suspends its rights over others' files."""
    _libc.setfsgid(ctypes.c_uint32(gid))
    _libc.setfsuid(ctypes.c_uint32(uid))
    _prctl(_PR_SET_DUMPABLE, 0)  # A change of ids resets it.


def _become(uid: int, gid: int) -> None:
    with open("/proc/sys/kernel/cap_last_cap") as last:
        for capability in range(int(last.read()) + 1):
            _prctl(_PR_CAPBSET_DROP, capability)
    os.setgroups([])
    os.setresgid(gid, gid, gid)
    # The saved uid stays root's, or our parent, which has no capabilities, could not kill us as it dies.
    # Commands lose it when they exec.
    os.setresuid(uid, uid, 0)
    _check(_libc.capset((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()))


def _lower(kind: int, value: int) -> None:
    _, hard = resource.getrlimit(kind)
    value = value if hard == resource.RLIM_INFINITY else min(value, hard)
    resource.setrlimit(kind, (value, value))


def _prctl(option: int, value: int, address: int = 0) -> None:
    _check(_libc.prctl(option, *map(ctypes.c_ulong, (value, address, 0, 0))))


def _check(status: int) -> None:
    if status != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
