"""Whether the sandbox works on this machine, which only running it shows."""

import os
import sys
from itertools import product

import trio

from narya._util.text import one_line
from narya.processes.reaper import Reaper
from narya.workspace.shell.bubblewrap import Bubblewrap
from narya.workspace.shell.landlock import Landlock
from narya.workspace.shell.loopback import Loopback
from narya.workspace.shell.mounts import BARE_MOUNTS
from narya.workspace.shell.programs import find_bash, find_program
from narya.workspace.shell.seccomp import MACHINES

_SECONDS = 20.0
_APPARMOR = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"


async def probe(reaper: Reaper | None) -> Bubblewrap | str:
    """The best sandbox that works, or a sentence that says why none does and how to get one."""
    if sys.platform != "linux":
        return "The sandbox needs Linux, so run Narya in a Linux virtual machine to get one."
    if (machine := os.uname().machine) not in MACHINES:
        return f"The sandbox needs an x86-64 or arm64 processor, and this one is {machine}."
    program, bash, nsenter, perl = await trio.to_thread.run_sync(
        lambda: (find_program("bwrap"), find_bash(), find_program("nsenter"), find_program("perl"))
    )
    if not (program and bash):
        missing = "bash" if program else "bubblewrap"
        return (
            f"The sandbox needs {missing}, which is not on the host's PATH: install it "
            f"(sudo apt install {missing}, or sudo dnf install {missing}) and restart Narya."
        )
    complaint = "it did not answer"
    with trio.move_on_after(_SECONDS):
        for landlock, enter in product([*Landlock, None] if perl else [None], dict.fromkeys([nsenter, None])):
            bubblewrap = Bubblewrap(program, bash, reaper, enter, perl, landlock)
            if not (complaint := await _complaint(bubblewrap)):
                return bubblewrap
    return f"The sandbox cannot start ({one_line(complaint, 200)}): {_remedy(complaint)}, and restart Narya."


async def _complaint(bubblewrap: Bubblewrap) -> str:
    output, loopback = bytearray(), Loopback()
    try:
        code = await bubblewrap.run(
            ["--norc", "-c", "echo $WORD"],
            mounts=BARE_MOUNTS,
            directory="/",
            environment={"WORD": "works"},
            loopback=loopback,
            seconds=_SECONDS,
            on_output=output.extend,
        )
    except OSError as error:
        return str(error)
    finally:
        loopback.close()
    if code == 0 and output.endswith(b"works\n"):
        return ""
    return output.decode(errors="replace").strip() or "bubblewrap ran nothing"


def _remedy(complaint: str) -> str:
    if "Unknown option" in complaint:
        return "install bubblewrap 0.5 or later"
    if os.path.exists("/.dockerenv") or os.path.exists("/run/.containerenv"):
        return "let this container create user namespaces and mount /proc"
    if os.path.exists(_APPARMOR):
        return "give bwrap an AppArmor profile that allows user namespaces, such as bwrap-userns-restrict"
    return "allow unprivileged user namespaces (sysctl user.max_user_namespaces)"
