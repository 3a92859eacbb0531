"""The filter of system calls that a sandboxed command runs under, as a classic BPF program."""

import errno
import struct
from functools import cache
from typing import NamedTuple


class _Numbers(NamedTuple):
    architecture: int
    socket: int
    socketpair: int
    clone: int
    unshare: int
    keyring: tuple[int, ...]


MACHINES = {
    "x86_64": _Numbers(0xC000003E, socket=41, socketpair=53, clone=56, unshare=272, keyring=(248, 249, 250)),
    "aarch64": _Numbers(
        0xC00000B7, socket=198, socketpair=199, clone=220, unshare=97, keyring=(217, 218, 219)
    ),
}
_IO_URING = (425, 426, 427)
_CLONE3 = 435
_FIRST_X32_CALL = 0x40000000
_CLONE_NEWUSER = 0x10000000
_UNIX, _INET, _INET6, _NETLINK = 1, 2, 10, 16
_STREAM, _SEQPACKET, _TYPE_BITS = 1, 5, 0xF

# Offsets in `struct seccomp_data`. An argument's is that of its low half.
_CALL, _ARCHITECTURE, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 4, 16, 24
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x45, 0x06
_INSTRUCTION = struct.Struct("=HBBI")


def _do(operation: int, value: int) -> bytes:
    return _INSTRUCTION.pack(operation, 0, 0, value)


def _when(test: int, value: int, then: bytes) -> bytes:
    return _INSTRUCTION.pack(test, 0, len(then) // _INSTRUCTION.size, value) + then


def _when_in(values: tuple[int, ...], then: bytes) -> bytes:
    return b"".join(_when(_IF_EQUAL, value, then) for value in values)


_ALLOW = _do(_RETURN, 0x7FFF0000)
_REFUSE = _do(_RETURN, 0x00050000 | errno.EPERM)
# A program that is told that a call does not exist uses an older one.
_ABSENT = _do(_RETURN, 0x00050000 | errno.ENOSYS)


@cache
def seccomp_filter(machine: str, allows_unix_sockets: bool) -> bytes:
    numbers = MACHINES[machine]
    families = (_INET, _INET6, _NETLINK, *([_UNIX] if allows_unix_sockets else []))
    socket = _do(_LOAD, _FIRST_ARGUMENT) + _when_in(families, _ALLOW) + _REFUSE
    # One of a pair of datagram sockets can send to any address. The other types stay with their peer.
    pair = _do(_LOAD, _SECOND_ARGUMENT) + _do(_AND, _TYPE_BITS) + _when_in((_STREAM, _SEQPACKET), _ALLOW)
    # In namespaces of its own, a command could rename what is mounted read-only in the sandbox's.
    clone = _do(_LOAD, _FIRST_ARGUMENT) + _when(_IF_ANY_BIT, _CLONE_NEWUSER, _REFUSE) + _ALLOW
    native = (
        _do(_LOAD, _CALL)
        + _when(_IF_AT_LEAST, _FIRST_X32_CALL, _ABSENT)
        + _when(_IF_EQUAL, numbers.socket, socket)
        + _when(_IF_EQUAL, numbers.socketpair, socket if allows_unix_sockets else pair + _REFUSE)
        + _when_in((numbers.clone, numbers.unshare), clone)
        # The keyring holds credentials. The others take arguments that a filter cannot read.
        + _when_in((*numbers.keyring, *_IO_URING, _CLONE3), _ABSENT)
        + _ALLOW
    )
    return _do(_LOAD, _ARCHITECTURE) + _when(_IF_EQUAL, numbers.architecture, native) + _ABSENT
