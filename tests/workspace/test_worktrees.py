import os
import shutil
import stat
from pathlib import Path

import pytest
import trio

from narya.errors import NaryaError, Problem
from narya.home import Home
from narya.workspace.worktrees import Worktrees, setup
from tests.workspace.repositories import commit, git, name_programs, new_repository, write, write_program

ID, OTHER_ID = "12345678-aaaa", "12345678-bbbb"
LINES = "".join(f"line {number}\n" for number in range(20))
FILES = {"a.txt": LINES, "b.md": "b\n", "src/c.py": "c\n", "image": b"\0one", ".gitignore": "*.log\n"}


class Session:
    def __init__(self, home, repository):
        self.home, self.repository, self.output = Home(home), repository, []
        self.environment = {"PATH": os.defpath}

    @property
    def worktrees(self):
        """A new one each time, as after a restart of the host."""
        return Worktrees(self.home, None)

    async def create(self, command=None, directory=None):
        directory = str(directory or self.repository)
        self.worktree = await self.worktrees.create(ID, directory, command, self.environment)
        return Path(self.worktree.root)

    async def make_ready(self, session_id=ID):
        await self.worktrees.make_ready(session_id, self.environment, self.output.append)

    async def apply(self, session_id=ID, **options):
        self.changes = await self.worktrees.apply(session_id, self.environment, **options)
        return {file.path: file.kind for file in self.changes.files}

    async def copy(self):
        return Path((await self.worktrees.copy(ID, OTHER_ID, self.environment)).root)

    async def remove(self):
        return await self.worktrees.remove_if_unchanged(ID, self.environment)


@pytest.fixture
def repository(scratch):
    return new_repository(scratch / "repository", FILES)


@pytest.fixture
def session(home, repository):
    return Session(home, repository)


def contents(root):
    return {
        str(path.relative_to(root)): (
            path.readlink() if path.is_symlink() else (path.read_bytes(), path.stat().st_mode & stat.S_IXUSR)
        )
        for path in root.rglob("*")
        if ".git" not in path.relative_to(root).parts and (path.is_symlink() or path.is_file())
    }


def has_no_trace(repository):
    branches = git(repository, "branch", "--list", "narya/*")
    return not branches and len(git(repository, "worktree", "list").splitlines()) == 1


async def test_a_worktree_has_the_commit_and_not_the_uncommitted_work(session, repository):
    committed = contents(repository)
    write(repository, {"a.txt": "mine\n", "new/folder/x": ""})
    root = await session.create(directory=repository / "new" / "folder")
    assert contents(root) == committed
    assert Path(session.worktree.directory).samefile(root / "new" / "folder")
    assert git(root, "branch", "--show-current") == session.worktree.branch == "narya/12345678"
    assert git(root, "status", "--porcelain") == ""
    assert stat.S_IMODE(session.home.worktrees.stat().st_mode) == 0o700


async def test_it_starts_from_a_detached_worktree_and_applies_to_that(session, repository, scratch):
    git(repository, "worktree", "add", "-q", "--detach", other := scratch / "-other")
    commit(other, {"b.md": "later\n"})
    root = await session.create(directory=other)
    assert contents(root) == contents(other)
    write(root, {"--new": "x"})
    assert await session.apply() == {"--new": "added"}
    assert (other / "--new").exists()
    assert not (repository / "--new").exists()


async def test_a_repository_with_sha256_and_converted_line_ends_works(home, scratch):
    files = {".gitattributes": "*.txt eol=crlf\n", "a.txt": "a\r\n"}
    session = Session(home, new_repository(scratch / "other", files, "--object-format=sha256"))
    write(await session.create(), {"a.txt": "a\r\nb\r\n"})
    assert await session.apply() == {"a.txt": "changed"}
    assert (session.repository / "a.txt").read_bytes() == b"a\r\nb\r\n"


async def test_what_is_missing_is_named(session, scratch, monkeypatch):
    with pytest.raises(NaryaError, match="not a git repository"):
        await session.create(directory=scratch / "user")
    git(scratch / "user", "init", "-q")
    with pytest.raises(NaryaError, match="has no commit"):
        await session.create(directory=scratch / "user")
    monkeypatch.setenv("PATH", str(scratch / "none"))
    with pytest.raises(NaryaError, match="git is not on the host's PATH") as caught:
        await session.create()
    assert caught.value.problem is Problem.WORKTREE_FAILED
    assert not session.home.worktrees.exists()


async def test_a_failed_checkout_leaves_nothing(session, repository):
    blob = git(repository, "rev-parse", "HEAD:b.md")
    (repository / ".git" / "objects" / blob[:2] / blob[2:]).unlink()
    with pytest.raises(NaryaError, match=r"b\.md"):
        await session.create()
    assert has_no_trace(repository)
    assert not any(session.home.worktrees.iterdir())


@pytest.mark.parametrize("sign", [f"{ID}.state", ID, f"{ID}/a.txt", f"{ID}.state/snapshots"])
async def test_a_cancelled_create_leaves_nothing(session, repository, sign):
    class CancelAtSign(trio.abc.Instrument):
        def before_task_step(self, task):
            if (session.home.worktrees / sign).exists():
                scope.cancel()

    with trio.CancelScope() as scope:
        trio.lowlevel.add_instrument(CancelAtSign())
        await session.create()
    assert scope.cancelled_caught
    assert has_no_trace(repository)
    assert not any(session.home.worktrees.iterdir())


async def test_every_kind_of_change_is_applied_and_nothing_else_is_touched(session, repository):
    commit(repository, {"becomes-folder": "x", "becomes-file/deep/x": "x", "becomes-link": "x"})
    root = await session.create()
    commit(root, {"committed": "1\n"})
    for name in ("b.md", "becomes-folder", "becomes-link"):
        (root / name).unlink()
    shutil.rmtree(root / "becomes-file")
    write(
        root,
        {"image": b"\0two", "becomes-folder/x": "y", "becomes-file": "y", "odd\n\udcff*": "", "x.log": ""},
    )
    (root / "becomes-link").symlink_to("/nowhere")
    (root / "src/c.py").chmod(0o755)
    os.mkfifo(root / "fifo")
    write(repository, {"a.txt": "staged\n"})
    git(repository, "add", "a.txt")
    before, gits_own = contents(repository), contents(repository / ".git")

    listed = await session.apply(dry_run=True)
    assert contents(repository) == before
    assert await session.apply() == listed
    assert [listed[name] for name in ("committed", "b.md", "src/c.py")] == ["added", "deleted", "changed"]
    diffs = {file.path: file.diff for file in session.changes.files}
    assert "+1\n" in diffs["committed"]
    assert diffs["image"] is None
    assert "new mode 120000\n" in diffs["becomes-link"]
    assert "new mode 100755\n" in diffs["src/c.py"]
    (root / "x.log").unlink()
    assert contents(repository) == contents(root) | {"a.txt": before["a.txt"]}
    assert contents(repository / ".git") == gits_own


async def test_a_second_apply_brings_only_what_is_new(session, repository):
    root = await session.create()
    write(root, {"b.md": "first\n"})
    await session.apply()
    write(repository, {"b.md": "the user thought better of it\n"})
    assert await session.apply() == {}
    write(root, {"d": "second\n"})
    assert await session.apply() == {"d": "added"}
    assert "better" in (repository / "b.md").read_text()


async def test_changes_to_one_file_are_merged(session, repository):
    write(await session.create(), {"a.txt": LINES + "theirs\n"})
    write(repository, {"a.txt": "mine\n" + LINES})
    (repository / "a.txt").chmod(0o700)
    assert await session.apply() == {"a.txt": "changed"}
    assert (repository / "a.txt").read_text() == f"mine\n{LINES}theirs\n"
    assert stat.S_IMODE((repository / "a.txt").stat().st_mode) == 0o700
    assert "mine" not in session.changes.files[0].diff


async def test_conflicts_are_named_and_nothing_is_touched(session, repository, scratch):
    root = await session.create()
    theirs = ("a.txt", "image", "both-added", "link/x", "folder", "file/x", "src/c.py")
    write(root, dict.fromkeys((*theirs, "fine"), "theirs\n"))
    (root / "b.md").unlink()
    write(repository, dict.fromkeys(("a.txt", "b.md", "image", "both-added", "folder/x", "file"), "mine\n"))
    (repository / "src/c.py").unlink()
    (repository / "link").symlink_to(scratch / "user")
    before = contents(scratch)
    with pytest.raises(NaryaError) as caught:
        await session.apply()
    assert caught.value.problem is Problem.FILES_CHANGED
    assert f"8 files: {', '.join(sorted((*theirs, 'b.md')))}." in caught.value.message
    assert contents(scratch).items() >= {(k, v) for k, v in before.items() if ".state" not in k}
    assert not (repository / "fine").exists()
    assert not (scratch / "user" / "x").exists()


async def test_links_are_never_followed(session, repository, scratch):
    write(outside := scratch / "outside", {"c.py": "private\n"})
    root = await session.create()
    shutil.rmtree(root / "src")
    (root / "src").symlink_to(outside)
    assert await session.apply() == {"src": "added", "src/c.py": "deleted"}
    (root / "src").unlink()
    write(root, {"src/c.py": "theirs\n"})
    assert await session.apply() == {"src": "deleted", "src/c.py": "added"}
    assert contents(repository) == contents(root)
    assert (outside / "c.py").read_text() == "private\n"


async def test_nothing_is_written_in_a_git_folder_of_any_name(home, scratch):
    repository = new_repository(scratch / "other", FILES)
    git(repository, "init", "-q", "--separate-git-dir=store")
    session = Session(home, repository)
    write(await session.create(), {"store/hooks/pre-commit": "x"})
    with pytest.raises(NaryaError, match="store/hooks/pre-commit"):
        await session.apply()
    assert not (repository / "store/hooks/pre-commit").exists()


async def test_a_file_that_becomes_ignored_is_not_deleted(session):
    root = await session.create()
    write(root, {"d": "d\n"})
    await session.apply()
    write(root, {".gitignore": "d\nbuilt\n", "built": ""})
    assert await session.apply() == {".gitignore": "changed"}


async def test_no_program_that_a_repository_names_is_run(session, repository, scratch):
    name_programs(repository, trace := scratch / "trace")
    root = await session.create("true")
    await session.make_ready()
    write(root, {"a.txt": LINES + "theirs\n", "b.md": "new\n", "src/c.py": "new\n"})
    write(repository, {"a.txt": "mine\n" + LINES})
    nested = new_repository(root / "nested", FILES)
    name_programs(nested, trace)
    write(nested, {"a.txt": "changed\n"})
    write(root, {".git": f"gitdir: {nested}/.git\n"})
    write_program(root / "git", trace)
    assert (await session.apply()).keys() == {"a.txt", "b.md", "src/c.py", "nested", "git"}
    assert [file.path for file in session.changes.files if file.problem] == ["nested"]
    assert not (repository / "nested").exists()
    await session.copy()
    assert not await session.remove()
    shutil.rmtree(nested)
    assert await session.remove()
    await session.make_ready()
    assert not trace.exists()


async def test_setup_runs_once_and_its_files_are_not_the_sessions(session, repository):
    session.environment |= {"GIT_DIR": str(repository / ".git"), "WORD": "é"}
    root = await session.create(
        "echo $WORD | tee -a made c.py; git branch --show-current", repository / "src"
    )
    assert await session.apply() == {}
    await session.make_ready()
    await session.make_ready()
    assert "".join(session.output) == "é\nnarya/12345678\n"
    assert (root / "src/made").read_text() == "é\n"
    assert await session.apply() == {}
    assert await session.remove()


async def test_a_file_that_setup_made_is_applied_once_the_session_changes_it(session, repository):
    root = await session.create("echo 1 > lock")
    await session.make_ready()
    write(root, {"lock": "2\n"})
    assert await session.apply() == {"lock": "added"}
    assert (repository / "lock").read_text() == "2\n"


async def test_a_failed_setup_shows_its_last_output_and_is_tried_again(session):
    await session.create("test -e tried && exit; touch tried; yes | head -c 3000000; echo the cause; exit 3")
    with pytest.raises(NaryaError, match=r"(?s)exited with 3.*the cause$"):
        await session.make_ready()
    assert len("".join(session.output)) < 1_100_000
    await session.make_ready()
    assert await session.apply() == {}


async def test_a_setup_that_hangs_is_ended(session, monkeypatch):
    monkeypatch.setattr(setup, "SECONDS", 0.05)
    await session.create("sleep 100")
    with pytest.raises(NaryaError, match="did not finish"):
        await session.make_ready()


async def test_it_is_removed_only_once_nothing_would_be_lost(session, repository):
    root = await session.create()
    write(root, {"new": "work\n", "x.log": ""})
    assert not await session.remove()
    await session.apply()
    git(repository, "worktree", "lock", root)
    assert not await session.remove()
    git(repository, "worktree", "unlock", root)
    assert await session.remove()
    assert not root.exists()
    assert has_no_trace(repository)
    assert await session.remove()
    assert await session.apply() == {}


@pytest.mark.parametrize("is_detached", [False, True])
async def test_a_commit_keeps_it_even_when_applied(session, is_detached):
    root = await session.create()
    if is_detached:
        git(root, "checkout", "-q", "--detach")
    commit(root, {"new": "work\n"})
    await session.apply()
    assert not await session.remove()
    assert (root / "new").exists()


async def test_a_removed_worktree_is_made_again_from_todays_commit(session, repository):
    root = await session.create("echo set up")
    await session.make_ready()
    assert await session.remove()
    commit(repository, {"b.md": "later\n"})
    await session.make_ready()
    assert contents(root) == contents(repository)
    assert session.output == ["set up\n"] * 2
    assert await session.apply() == {}
    assert await session.remove()


async def test_a_deleted_folder_gets_its_commits_back_and_setup_never_runs_them(session, scratch):
    root = await session.create("test ! -e script || ./script")
    await session.make_ready()
    write_program(root / "script", scratch / "trace")
    commit(root, {})
    shutil.rmtree(root)
    assert not await session.remove()
    await session.make_ready()
    assert "Setup is not run again" in session.output[0]
    assert git(root, "status", "--porcelain") == ""
    assert await session.apply() == {"script": "added"}
    assert not (scratch / "trace").exists()


async def test_a_worktree_that_the_user_moved_is_left_alone(session, repository, scratch):
    root = await session.create()
    write(root, {"new": "work\n"})
    git(repository, "worktree", "move", root, scratch / "moved")
    with pytest.raises(NaryaError, match="moved"):
        await session.make_ready()
    assert git(scratch / "moved", "status", "--porcelain") == "?? new"


async def test_a_copy_has_the_same_files_and_a_life_of_its_own(session, repository):
    root = await session.create("echo set up | tee made")
    await session.make_ready()
    commit(root, {"committed": "1\n"})
    write(root, {"b.md": "changed\n"})
    (root / "image").unlink()
    commit(repository, {"later": ""})
    copied = await session.copy()
    await session.make_ready(OTHER_ID)
    assert session.output == ["set up\n"]
    assert contents(copied) == contents(root)
    assert git(copied, "branch", "--show-current") == f"narya/{OTHER_ID}"
    shutil.rmtree(f"{root}.state")
    assert await session.apply(OTHER_ID) == {"b.md": "changed", "committed": "added", "image": "deleted"}


async def test_a_setting_of_the_users_hides_no_change(session, scratch):
    write(scratch / "user", {".gitconfig": "[core]\nignoreStat = true\n"})
    session.environment["HOME"] = str(scratch / "user")
    write(await session.create(), {"b.md": "changed\n"})
    assert await session.apply() == {"b.md": "changed"}


@pytest.mark.parametrize("name", ["a.txt", "new.txt", "ignored.log"])
async def test_a_worktree_that_has_no_session_is_removed_only_if_nothing_was_written_in_it(session, name):
    root = await session.create()
    await session.copy()
    write(root, {name: "work"})
    for each in await session.worktrees.session_ids():
        await session.worktrees.forget(each, session.environment)
    assert sorted(path.name for path in root.parent.iterdir()) == [ID, f"{ID}.state"]
    assert (root / name).read_text() == "work"
