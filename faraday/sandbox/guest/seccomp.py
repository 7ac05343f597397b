"""A seccomp filter for the few system calls that namespaces leave dangerous."""

import errno
import os
import struct

# For each processor: its audit number, the calls clone, unshare and prlimit, and the calls on keyrings.
_MACHINES = {
    "x86_64": (0xC000003E, 56, 272, 302, (248, 249, 250)),
    "aarch64": (0xC00000B7, 220, 97, 261, (217, 218, 219)),
}
_CLONE3, _X32_CALLS, _CLONE_NEWUSER = 435, 0x40000000, 0x10000000

# Classic BPF, over the kernel's struct seccomp_data.
STEP_BYTES = 8
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_CALL, _ARCH, _FIRST_ARGUMENT = 0, 4, 16
_ALLOW, _FAIL_WITH = 0x7FFF0000, 0x00050000


def program() -> bytes | None:
    """The BPF program, or None on a processor whose call numbers we don't know."""
    if not (machine := _MACHINES.get(os.uname().machine)):
        return None
    audit_arch, clone, unshare, prlimit, keyring = machine
    # Another calling convention has other numbers, and would get past the rules below.
    steps = [_step(_LOAD, _ARCH), _step(_IF_EQUAL, audit_arch, skip_if_true=1), _fail(errno.ENOSYS)]
    steps += [_step(_LOAD, _CALL), _step(_IF_AT_LEAST, _X32_CALLS, skip_if_false=1), _fail(errno.ENOSYS)]
    # Keyrings, which may hold the user's Kerberos tickets, belong to no namespace. A filter can't read
    # clone3's flags, and libc falls back on clone.
    for call in (*keyring, _CLONE3):
        steps += [_step(_IF_EQUAL, call, skip_if_false=1), _fail(errno.ENOSYS)]
    # A new user namespace brings capabilities back. Lowering the guest's limits, by the id of any of its
    # threads, would crash it, so a process may change only its own.
    for call, test, value in (
        (clone, _IF_ANY_BIT, _CLONE_NEWUSER),
        (unshare, _IF_ANY_BIT, _CLONE_NEWUSER),
        (prlimit, _IF_AT_LEAST, 1),
    ):
        steps += [_step(_LOAD, _CALL), _step(_IF_EQUAL, call, skip_if_false=3)]
        steps += [_step(_LOAD, _FIRST_ARGUMENT), _step(test, value, skip_if_false=1), _fail(errno.EPERM)]
    return b"".join([*steps, _step(_RETURN, _ALLOW)])


def _step(code: int, value: int, *, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_true, skip_if_false, value)


def _fail(number: int) -> bytes:
    return _step(_RETURN, _FAIL_WITH | number)
