"""Running a package's program once, bounded in time and output."""

import os
from collections.abc import Mapping
from string import Template
from typing import Literal, TypeAlias

import trio
from attrs import frozen

from narya.packages.package import Program
from narya.permissions.policy import Policy
from narya.permissions.protected import links_and_target
from narya.processes.reaper import Reaper
from narya.processes.runner import run_process

SECONDS = 60.0
MOST_BYTES = 4 * 1024 * 1024

# An exit code, or why there is none.
Status: TypeAlias = int | Literal["timed-out", "flooded", "not-started"]


@frozen
class Finished:
    status: Status
    output: str
    errors: str
    seconds: float

    @property
    def failure(self) -> str:
        """What to call it if its status is of no use."""
        return "failed" if isinstance(self.status, int) else self.status


def search_path(policy: Policy) -> str:
    """PATH without the folders where a model can put a program, since these run with no sandbox. Blocks."""
    folders = [
        folder
        for folder in os.get_exec_path(policy.environment)
        if folder.startswith("/") and not any(map(policy.writable_folder_of, links_and_target(folder)))
    ]
    return os.pathsep.join(folders) or os.defpath


async def run_program(
    program: Program, given: bytes, directory: str, environment: Mapping[str, str], reaper: Reaper | None
) -> Finished:
    output, errors, began = bytearray(), bytearray(), trio.current_time()
    if isinstance(program.command, str):
        argv = ["/bin/sh", "-c", program.command]
    else:
        argv = [
            Template(word).safe_substitute(program.variables) if "${" in word else word
            for word in program.command
        ]

    def keep(buffer: bytearray, chunk: bytes) -> None:
        if not flood.cancel_called:
            buffer.extend(chunk)
        if len(output) + len(errors) > MOST_BYTES:
            flood.cancel()

    status: Status = "flooded"
    with trio.CancelScope() as flood:
        try:
            code = await run_process(
                argv,
                cwd=directory,
                environment={**environment, **program.variables, "PWD": directory},
                reaper=reaper,
                on_output=lambda chunk: keep(output, chunk),
                on_error=lambda chunk: keep(errors, chunk),
                seconds=program.seconds or SECONDS,
                stdin=given + b"\n",
            )
        except OSError:
            status = "not-started"
        else:
            status = "flooded" if flood.cancel_called else "timed-out" if code is None else code
    printed, complaint = (each.decode(errors="replace").strip() for each in (output, errors))
    return Finished(status, printed, complaint, trio.current_time() - began)
