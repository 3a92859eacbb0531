"""Running the user's setup command in a new worktree."""

from codecs import getincrementaldecoder
from collections.abc import Callable, Mapping

from narya._util.text import printable
from narya.errors import NaryaError, Problem
from narya.processes.reaper import Reaper
from narya.processes.runner import run_process

SECONDS = 30 * 60.0
_SHOWN_CHARACTERS = 1024 * 1024
_TAIL_CHARACTERS = 2000
# With these, the command's git would work on the user's own files.
_REDIRECTS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


async def run_setup(
    command: str,
    directory: str,
    environment: Mapping[str, str],
    reaper: Reaper | None,
    on_output: Callable[[str], None],
) -> None:
    decoder, tail, room = getincrementaldecoder("utf-8")("replace"), "", _SHOWN_CHARACTERS

    def receive(chunk: bytes) -> None:
        nonlocal tail, room
        text = decoder.decode(chunk)
        tail = (tail + text)[-_TAIL_CHARACTERS:]
        if shown := text[:room]:
            room -= len(shown)
            on_output(shown if room else f"{shown}\n[The rest is not shown.]\n")

    code = await run_process(
        ["bash", "-c", "--", command],
        cwd=directory,
        environment={name: value for name, value in environment.items() if name not in _REDIRECTS},
        reaper=reaper,
        on_output=receive,
        seconds=SECONDS,
    )
    if code != 0:
        cause = f"did not finish in {SECONDS / 60:g} minutes" if code is None else f"exited with {code}"
        ending = printable(tail, keep="\n\t").strip()[-_TAIL_CHARACTERS:]
        raise NaryaError(
            Problem.WORKTREE_FAILED,
            f"The setup command {cause} in {directory}. The next message runs it again."
            + (f" Its output ends:\n{ending}" if ending else ""),
        )
