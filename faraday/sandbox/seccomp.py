"""A seccomp filter for the few system calls that namespaces leave dangerous."""

import errno
import platform
import struct
from typing import NamedTuple


class _Machine(NamedTuple):
    audit_arch: int
    clone: int
    unshare: int
    prlimit: int
    keyring: tuple[int, ...]


_MACHINES = {
    "x86_64": _Machine(0xC000003E, clone=56, unshare=272, prlimit=302, keyring=(248, 249, 250)),
    "aarch64": _Machine(0xC00000B7, clone=220, unshare=97, prlimit=261, keyring=(217, 218, 219)),
}
_CLONE3, _X32_CALLS, _CLONE_NEWUSER = 435, 0x40000000, 0x10000000

# Classic BPF, over the kernel's struct seccomp_data.
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_CALL, _ARCH, _FIRST_ARGUMENT = 0, 4, 16
_ALLOW, _FAIL_WITH = 0x7FFF0000, 0x00050000


def program() -> bytes | None:
    """None on a processor whose call numbers we don't know."""
    if not (machine := _MACHINES.get(platform.machine())):
        return None
    # Another calling convention has other numbers, and would get past the rules below.
    steps = [_step(_LOAD, _ARCH), _step(_IF_EQUAL, machine.audit_arch, skip_if_true=1), _fail(errno.ENOSYS)]
    steps += [_step(_LOAD, _CALL), _step(_IF_AT_LEAST, _X32_CALLS, skip_if_false=1), _fail(errno.ENOSYS)]
    # Keyrings, which may hold the user's Kerberos tickets, belong to no namespace. A filter can't read
    # clone3's flags, and libc falls back on clone.
    for call in (*machine.keyring, _CLONE3):
        steps += [_step(_IF_EQUAL, call, skip_if_false=1), _fail(errno.ENOSYS)]
    # A new user namespace brings capabilities back. Lowering the guest's limits, by the id of any of its
    # threads, would crash it, so a process may change only its own.
    for call, test, value in (
        (machine.clone, _IF_ANY_BIT, _CLONE_NEWUSER),
        (machine.unshare, _IF_ANY_BIT, _CLONE_NEWUSER),
        (machine.prlimit, _IF_AT_LEAST, 1),
    ):
        steps += [_step(_LOAD, _CALL), _step(_IF_EQUAL, call, skip_if_false=3)]
        steps += [_step(_LOAD, _FIRST_ARGUMENT), _step(test, value, skip_if_false=1), _fail(errno.EPERM)]
    return b"".join([*steps, _step(_RETURN, _ALLOW)])


def _step(code: int, value: int, *, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_true, skip_if_false, value)


def _fail(number: int) -> bytes:
    return _step(_RETURN, _FAIL_WITH | number)
