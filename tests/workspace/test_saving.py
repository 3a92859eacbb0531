import errno
import os
import resource
import signal
import socket
import stat
import struct
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from narya.workspace.files import stamp_of
from narya.workspace.results import ToolError
from narya.workspace.saving import remove_file, save_file

NOBODY = 65534
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, files are written in place")
root_only = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")


@pytest.fixture
def file():
    # Unlike pytest's own folders, this one can be reached by another user.
    with TemporaryDirectory() as folder:
        path = Path(folder).resolve() / "file"
        path.write_bytes(b"old content")
        yield path


def save(path, content=b"new", **options):
    stamp = save_file(str(path), content, expected=stamp_of(path.lstat()), **options)
    assert stamp == stamp_of(path.stat())


def names_beside(file):
    return sorted(path.name for path in file.parent.iterdir())


@contextmanager
def as_nobody():
    os.setresuid(NOBODY, NOBODY, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)


def test_a_new_file_gets_its_folders_and_follows_the_umask(file):
    path = file.parent / "a" / "b" / ("n" * 255)
    before = os.umask(0o027)
    try:
        stamp = save_file(str(path), iter([b"one ", b"two"]), expected=None)
    finally:
        os.umask(before)
    assert (path.read_bytes(), stamp) == (b"one two", stamp_of(path.stat()))
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path, path.parent)] == [0o640, 0o750]


def test_the_executable_bit_is_kept_unless_a_mode_is_given(file):
    file.chmod(0o751)
    save(file)
    assert stat.S_IMODE(file.stat().st_mode) == 0o751
    save(file, mode=0o600)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert names_beside(file) == ["file"]


@pytest.mark.parametrize("content", [b"", b"short", b"much longer than it was"])
def test_hard_links_stay_one_file(file, content):
    os.link(file, file.with_name("twin"))
    save(file, content)
    assert file.with_name("twin").read_bytes() == content


@linux_only
def test_a_reader_never_sees_half_of_each_content(file):
    with file.open("rb") as reader:
        save(file)
        assert (reader.read(), file.read_bytes()) == (b"old content", b"new")


@linux_only
def test_extended_attributes_are_kept_and_none_is_inherited(file):
    entries = [(1, 6, -1), (2, 6, NOBODY), (4, 4, -1), (16, 6, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(file, "user.note", b"kept")
        os.setxattr(file.parent, "system.posix_acl_default", acl)
    except OSError:
        pytest.skip("this file system has no extended attributes")
    save(file)
    assert "system.posix_acl_access" not in os.listxattr(file)
    os.setxattr(file, "system.posix_acl_access", acl)
    save(file)
    assert [os.getxattr(file, key) for key in ("user.note", "system.posix_acl_access")] == [b"kept", acl]


@root_only
def test_the_owner_and_group_are_kept(file):
    os.chown(file, 1234, 5678)
    file.chmod(0o4755)
    save(file)
    status = file.stat()
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (1234, 5678, 0o4755)


@root_only
@linux_only
@pytest.mark.parametrize("folder_mode", [0o777, 0o755])
def test_another_users_file_is_written_in_place_if_its_mode_allows(file, folder_mode):
    file.parent.chmod(folder_mode)
    file.chmod(0o644)
    with as_nobody(), pytest.raises(ToolError, match="read-only"):
        save(file)
    file.chmod(0o666)
    with as_nobody():
        save(file)
    assert (file.read_bytes(), file.stat().st_uid, names_beside(file)) == (b"new", 0, ["file"])


def test_a_read_only_file_is_refused(file):
    file.chmod(0o444)
    with pytest.raises(ToolError, match="read-only"):
        save(file)
    assert file.read_bytes() == b"old content"


def test_a_file_that_is_not_as_expected_is_left_alone(file):
    stamp = stamp_of(file.stat())
    file.write_bytes(b"the user's")
    for attempt in (
        lambda: save_file(str(file), b"new", expected=stamp),
        lambda: save_file(str(file), b"new", expected=None),
        lambda: save_file(str(file.with_name("gone")), b"new", expected=stamp),
        lambda: save_file(str(file.parent / "gone" / "file"), b"new", expected=stamp),
        lambda: remove_file(str(file), stamp),
    ):
        with pytest.raises(ToolError, match="changed"):
            attempt()
    assert (file.read_bytes(), names_beside(file)) == (b"the user's", ["file"])
    remove_file(str(file), stamp_of(file.stat()))
    assert not file.exists()


@pytest.mark.parametrize("has_twin", [False, True])
def test_a_change_made_while_saving_is_not_overwritten(file, has_twin):
    if has_twin:
        os.link(file, file.with_name("twin"))

    def content():
        yield b"new"
        file.write_bytes(b"the user's")

    with pytest.raises(ToolError, match="changed"):
        save(file, content())
    assert file.read_bytes() == b"the user's"


@pytest.mark.parametrize("way", ["unnamed draft", "named draft", "in place"])
@pytest.mark.parametrize("size", [2000, 100_000])
def test_running_out_of_room_loses_nothing(file, monkeypatch, way, size):
    if way == "in place":
        os.link(file, file.with_name("twin"))
    if way == "named draft":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    names = names_beside(file)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=os.strerror(errno.EFBIG)):
            save(file, b"x" * size)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (file.read_bytes(), names_beside(file)) == (b"old content", names)
    save(file)
    assert (file.read_bytes(), names_beside(file)) == (b"new", names)


@linux_only
def test_a_crash_loses_nothing_and_leaves_nothing(file):
    script = """
import os, sys
from narya.workspace.files import stamp_of
from narya.workspace.saving import save_file
def content():
    yield bytes(100_000)
    os.kill(os.getpid(), 9)
save_file(sys.argv[1], content(), expected=stamp_of(os.stat(sys.argv[1])))
"""
    assert subprocess.run([sys.executable, "-c", script, file]).returncode == -signal.SIGKILL
    assert (file.read_bytes(), names_beside(file)) == (b"old content", ["file"])


def test_a_link_swapped_in_leads_nowhere(file):
    stamp, link, folder = stamp_of(file.stat()), file.with_name("link"), file.with_name("folder")
    link.symlink_to(file)
    folder.symlink_to(file.parent)
    for path, expected in [(link, stamp), (folder / "file", stamp), (folder / "a" / "b", None)]:
        with pytest.raises(OSError, match=r"link|Not a directory"):
            save_file(str(path), b"new", expected=expected)
        with pytest.raises(OSError, match=r"link|Not a directory"):
            remove_file(str(path), stamp)
    assert (file.read_bytes(), names_beside(file)) == (
        b"old content",
        ["file", "folder", "link"],
    )


def test_only_a_regular_file_is_replaced(file):
    os.mkfifo(file.with_name("FIFO"))
    file.with_name("folder").mkdir()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(file.with_name("socket")))
    for kind in ("FIFO", "folder", "socket"):
        with pytest.raises(OSError, match=f"it is a {kind}"):
            save(file.with_name(kind))
