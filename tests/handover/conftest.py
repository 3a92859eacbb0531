import fcntl
import socket
import struct

import psutil
import pytest

_SET_INTERFACE_FLAGS = 0x8914
_UP = 1


@pytest.fixture(autouse=True, scope="session")
def _only_loopback():
    """The agents call home by default, so they run in a network namespace with nowhere to go."""
    if any(stats.isup for name, stats in psutil.net_if_stats().items() if name != "lo"):
        pytest.exit("These tests need a network namespace of their own. Run: tox -e handover", 1)
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
