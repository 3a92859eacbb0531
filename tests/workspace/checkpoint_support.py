import stat
import subprocess

import pytest

from narya.errors import NaryaError
from narya.home import Home
from narya.workspace.checkpoints import Checkpoints

FILES = r"""
mkdir -p src/deep empty build; echo a > a; echo b > b; echo c > src/c; echo d > src/deep/d; echo KEY=1 > .env
printf '.env\nbuild/\n*.log\n' > .gitignore; echo old > build/old; ln -s a link; chmod 750 b src/deep
printf 'x\r\n\0\377' > "$(printf 'odd\377\nname')"; echo twin > twin; ln twin src/twin
"""


def shell(folder, command):
    subprocess.run(["sh", "-ec", command], cwd=folder, check=True, capture_output=True)


def snapshot(folder):
    found = {}
    for path in folder.rglob("*"):
        if ".git" not in path.parts:
            mode = path.lstat().st_mode
            content = path.read_bytes() if stat.S_ISREG(mode) else path.is_symlink() and path.readlink()
            found[str(path.relative_to(folder))] = mode, content
    return found


def kinds(changes):
    return {file.path: file.kind for file in changes.files}


def problems(changes):
    return {file.path: file.problem for file in changes.files if file.problem}


async def refusal(awaitable):
    with pytest.raises(NaryaError) as caught:
        await awaitable
    return caught.value


class Agent:
    def __init__(self, checkpoints, folder, session="s"):
        self.checkpoints, self.folder, self.session, self.turns = checkpoints, folder, session, 0
        self.next_turn()

    def next_turn(self):
        self.turns += 1
        self.turn = self.checkpoints.for_turn(self.session, f"t{self.turns}", str(self.folder), {})

    async def run(self, command):
        assert await self.turn.problem(None) is None
        async with self.turn.around_command():
            shell(self.folder, command)

    async def write(self, name, text):
        path = self.folder / name
        async with self.turn.around_write(str(path)):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    def diff(self, turn_id=None):
        return self.checkpoints.diff(self.session, turn_id)

    def undo(self, turn_id=None, **options):
        return self.checkpoints.undo(self.session, turn_id, **options)


@pytest.fixture
def folder(scratch):
    path = scratch / "work"
    path.mkdir()
    shell(path, FILES)
    return path


@pytest.fixture
def agent(home, folder):
    return Agent(Checkpoints(Home(home), None), folder)
