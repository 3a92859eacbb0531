"""Watches only save time: whatever is done to a folder, diff and undo give what whole scans give."""

import random
import sys
from functools import partial

import pytest

from narya.errors import NaryaError
from narya.home import Home
from narya.workspace.checkpoints import Checkpoints, heartbeats
from narya.workspace.inotify import Inotify
from tests.workspace.checkpoint_support import FILES, Agent, shell, snapshot

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="inotify is Linux's")

_FOLDERS = ("src", "src/deep", "empty", "build", "new", "new/sub", "node_modules")
_NAMES = ("a", "b", "c", "d", "twin", "x.log")
_EDITS = (
    *["echo {number} >> {file}"] * 6,
    *["rm {file}", "mv {file} {other}", "cp {file} {other}"] * 2,
    "mkdir -p {folder}",
    "rm -r {folder}",
    "mv {folder} {second}",
    "rm -r {folder}; echo {number} > {folder}",
    "chmod 700 {folder}",
    "test -L {file} || chmod 600 {file}",
    "ln -sfn nowhere-{number} {folder}/link",
    "ln {file} {other}",
    "touch {folder}/pyvenv.cfg",
    "rm {folder}/pyvenv.cfg",
    "true",
)
# With two sessions, a watch may go on covering a folder that only the other's turn began by not ignoring.
_OF_ONE_SESSION = ("echo {folder}/ >> .gitignore", "echo '*.log' > .gitignore")


def _file(chance):
    return f"{chance.choice(('.', '.', 'src', *_FOLDERS))}/{chance.choice(_NAMES)}"


def _edits(chance, choices):
    def one():
        folder, second = chance.sample(_FOLDERS, 2)
        names = {"file": _file(chance), "other": _file(chance), "folder": folder, "second": second}
        return chance.choice(choices).format(number=chance.randrange(10**6), **names)

    return "set +e; " + "; ".join(one() for _ in range(chance.randint(1, 3))) + "; true"


async def _write(agent, chance):
    try:
        await agent.write(_file(chance), f"{chance.random()}\n")
    except OSError:
        return


async def _answer(awaitable):
    try:
        return [(file.path, file.kind, file.problem) for file in (await awaitable).files]
    except NaryaError as error:
        return error.problem


async def _play(seed, sessions, place):
    """What the sessions are told, and the files that are left."""
    folder, chance, seen = place / "work", random.Random(seed), []
    folder.mkdir(parents=True)
    (place / "home").mkdir()
    shell(folder, FILES)
    checkpoints = Checkpoints(Home(place / "home"), None)
    agents = [Agent(checkpoints, folder, name) for name in "st"[:sessions]]
    edits = partial(_edits, chance, _EDITS + (_OF_ONE_SESSION if sessions == 1 else ()))
    for _ in range(30):
        agent, other = chance.choices(agents, [2, 1][:sessions], k=2)
        match chance.choices(["command", "person", "write", "overlap", "end"], [8, 3, 2, 2, 1])[0]:
            case "command":
                await agent.run(edits())
            case "person":
                shell(folder, edits())
            case "write":
                await _write(agent, chance)
            case "overlap":
                async with agent.turn.around_command():
                    await (other.run(edits()) if chance.random() < 0.3 else _write(other, chance))
                    shell(folder, edits())
            case "end":
                await agent.turn.finish()
                seen.append(await _answer(agent.diff(f"t{agent.turns}")))
                if chance.random() < 0.5:
                    seen.append(await _answer(agent.undo()))
                agent.next_turn()
    for agent in agents:
        await agent.turn.finish()
        seen += [await _answer(agent.diff()), await _answer(agent.undo())]
    return seen, snapshot(folder)


@pytest.mark.parametrize("sessions", [1, 2])
@pytest.mark.parametrize("seed", range(6))
async def test_watches_change_no_diff_and_no_undo(seed, sessions, scratch, monkeypatch):
    # Otherwise a command that is slow in only one of the two plays is scanned halfway.
    monkeypatch.setattr(heartbeats, "_FIRST_SCAN_SECONDS", 3600)
    watched = await _play(seed, sessions, scratch / "watched")
    monkeypatch.setattr(Inotify, "_is_local", lambda *_: False)
    assert watched == await _play(seed, sessions, scratch / "scanned")
