"""Each way out of the sandbox, tried on files and servers that the test sets up."""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
import trio

from narya.workspace.shell import probe
from narya.workspace.shell.landlock import Landlock
from tests.support import eventually
from tests.workspace.sandboxing import Session, needs_sandbox, python, session_fixture  # noqa: F401

pytestmark = needs_sandbox


@pytest.fixture(params=["as found", "older Landlock", "bubblewrap alone"])
def each_sandbox(request, monkeypatch):
    if request.param == "older Landlock":
        monkeypatch.setattr(probe, "Landlock", [Landlock.WRITES])
    if request.param == "bubblewrap alone":
        find = probe.find_program
        monkeypatch.setattr(probe, "find_program", lambda name: find(name) if name == "bwrap" else None)


@pytest.fixture
def outside(project):
    (path := project.parent / "outside").write_text("kept")
    return path


@pytest.mark.parametrize(
    "command",
    [
        "echo x > ../outside",
        "echo x >> ~/outside",
        "ln -s ../outside link; echo x > link",
        "ln ../outside link && echo x > link",
        "rm ../outside",
        "chmod 0 ../outside",
        "echo x > /proc/1/root$HOME/outside",
        "mount -o remount,rw ~/..; echo x > ../outside",
        "echo x > .git/config",
        "mv .git old",
    ],
)
async def test_nothing_outside_can_be_changed(session, project, outside, command, monkeypatch):
    # Landlock would cover a fault in the mounts, and not every machine has it.
    monkeypatch.setattr(probe, "Landlock", [])
    await session.failure(command)
    assert outside.read_text() == "kept"
    assert not list((project / ".git").iterdir())


async def test_a_refused_write_says_how_to_ask(session, outside):
    assert "`unsandboxed: true`" in await session.failure("echo x > ../outside")


async def test_a_command_has_no_privileges_and_no_descriptors_of_the_host(session, each_sandbox):
    assert "0000000000000000" in await session.output("grep CapEff /proc/self/status")
    assert await session.output("ls /proc/self/fd | cat") == "0\n1\n2\n3\n"
    await session.failure("unshare --user true")
    await session.failure("test -w /proc/sys/kernel/core_pattern")


async def test_a_file_with_a_hard_link_elsewhere_stays_as_it_is(session, project, outside):
    (project / "a/b").mkdir(parents=True)
    (link := project / "a/b/link").hardlink_to(outside)
    for command in ("echo x > a/b/link", "mv a/b a/c", "mv a c", "ln a/b/link other"):
        await session.failure(command, read_only=[str(link)])
    await session.output("touch a/b/new", read_only=[str(link)])
    assert outside.read_text() == "kept"


async def test_a_command_that_may_not_write_leaves_nothing(session, project):
    await session.output("echo x > /tmp/scratch", may_write=False)
    await session.output("test ! -e /tmp/scratch && echo earlier > /tmp/log")
    assert await session.output("cat /tmp/log; mktemp > /dev/null", may_write=False) == "earlier\n"
    for command in ("touch new", "touch /tmp/log"):
        assert "read-only sandbox" in await session.failure(command, may_write=False)
    await session.failure("touch new", workspace=None)
    assert [path.name for path in project.iterdir()] == [".git"]


async def test_a_writable_folder_is_not_followed_through_a_commands_link(session, project, outside, scratch):
    (scratch / "more").mkdir()
    writable = [str(scratch / "more"), str(project / "build")]
    await session.output(f"touch {scratch}/more/new; ln -s .. build", writable=writable)
    await session.failure("echo x > ../outside", writable=writable)
    assert (scratch / "more/new").exists()


async def test_private_paths_are_hidden_but_for_their_exceptions(session, home, project):
    secrets = [
        project.parent / ".ssh/key",
        project.parent / ".netrc",
        project / "conf/key",
        home / "config.toml",
    ]
    for path in (*secrets, home / "results/shown", home / "worktrees/tree/file"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("classified" if path in secrets else "public")
    hidden = [str(path) for path in (secrets[0].parent, *secrets[1:3], project.parent / ".absent")]
    options = {"hidden": hidden, "visible": [str(home / "results")]}
    assert (
        "classified"
        not in (await session.run(f"mv conf moved; grep -r classif {home.parent}", **options)).text
    )
    assert ".ssh is private" in await session.failure("cat ~/.ssh/key", **options)
    assert await session.output(f"cat {home}/results/shown", **options) == "public"
    await session.failure(f"touch {home}/results/new", **options)
    tree = str(home / "worktrees/tree")
    assert await session.output("cat file; touch new", directory=tree, workspace=tree, **options) == "public"
    assert not (project.parent / ".absent").exists()


async def test_a_read_only_path_does_not_show_through_a_hidden_folder(session, project):
    (project / "keys").mkdir()
    (key := project / "keys/key").write_text("classified")
    await session.failure("cat keys/key", hidden=[str(key.parent)], read_only=[str(key)])


async def test_the_way_to_the_hosts_home_cannot_be_replaced_by_a_link(project):
    with tempfile.TemporaryDirectory(dir="/tmp") as home, closing((session := Session(home, project)).shell):
        await session.failure(f"mv {home} /tmp/old")
        await session.failure(f"mv {home}/sandboxes {home}/old")


async def test_locking_a_folder_uncovers_nothing_in_it(session, project):
    (project / ".git/config").write_text("[core]\nhooksPath = tools/hooks")
    (project / "tools/hooks").mkdir(parents=True)
    (project / "conf").mkdir()
    (project / "conf/key").write_text("classified")
    hidden = [str(project / "conf/key")]
    await session.output("chmod 0 tools conf", hidden=hidden)
    text = await session.failure("chmod 700 tools conf; cat conf/key; touch tools/hooks/evil", hidden=hidden)
    for name in ("tools", "conf"):
        (project / name).chmod(0o700)
    assert "classified" not in text
    assert not list((project / "tools/hooks").iterdir())


async def test_the_hosts_process_and_variables_are_out_of_reach(session, monkeypatch, each_sandbox):
    monkeypatch.setenv("SOME_API_KEY", "classified")
    await session.failure(f"cat /proc/{os.getpid()}/environ")
    await session.failure(f"kill -0 {os.getpid()}")
    assert "classified" not in (await session.run("env; cat /proc/*/environ")).text


async def test_a_commands_variables_act_on_its_shell_alone(session, project, each_sandbox):
    variables = {"LD_PRELOAD": "/no/such.so", "PERL5OPT": "-Mno_such", "PATH": str(project)}
    assert (await session.output("true", variables=variables)).count("/no/such.so") == 1


@pytest.mark.parametrize("network", [False, True])
async def test_no_unix_socket_outside_can_be_reached(session, home, project, network, each_sandbox):
    addresses = [str(folder / "test.sock") for folder in (home, project.parent, project)] + [f"\0{project}"]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams:
        datagrams.bind(str(project / "datagrams"))
        servers = [socket.create_server(address, family=socket.AF_UNIX) for address in addresses]
        code = f"""
from socket import *
attempts = [lambda address=address: socket(AF_UNIX).connect(address) for address in {addresses!r}]
for kind in (SOCK_DGRAM, SOCK_RAW):
    attempts.append(lambda kind=kind: socketpair(type=kind)[0].sendto(b"x", "datagrams"))
for attempt in attempts:
    try: attempt()
    except OSError: print("refused")
socketpair()
socket(AF_UNIX).connect("test.sock")
"""
        text = await session.failure(python(code), network=network)
        for server in servers:
            server.close()
    assert text.count("refused\n") == 6
    assert "blocks Unix sockets" in text


async def test_calls_that_get_round_the_filter_are_refused(session):
    keyctl = {"x86_64": 250, "aarch64": 219}[os.uname().machine]
    code = f"""
import ctypes, errno
call = ctypes.CDLL(None, use_errno=True).syscall
for number in (425, 435, {keyctl}, 0x40000029):
    assert (call(number, 0, 0, 0), ctypes.get_errno()) == (-1, errno.ENOSYS), number
import socket
socket.socket(socket.AF_VSOCK)
"""
    assert "PermissionError" in await session.failure(python(code))


async def test_a_fifo_outside_cannot_be_written(session):
    if not (await probe.probe(None)).landlock:
        pytest.skip("needs Landlock and Perl")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.mkfifo(fifo := f"{folder}/fifo")
        assert "Permission denied" in await session.failure(f"echo x 1<> {fifo}")
    assert await session.output("mkfifo own; echo x > own & cat own") == "x\n"


async def test_a_command_may_use_unix_sockets_of_its_own(session):
    if (await probe.probe(None)).landlock is not Landlock.WRITES_AND_SOCKETS:
        pytest.skip("needs Landlock's ABI 9 and Perl")
    code = "from socket import *; s = create_server('own', family=AF_UNIX); socket(AF_UNIX).connect('own')"
    await session.output(python(code))


async def test_a_loopback_port_outside_needs_the_network(session, each_sandbox):
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = f": > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert "`network: true`" in await session.failure(command)
        await session.output(command, network=True)
    await session.failure("touch ../new", network=True)


@pytest.mark.parametrize(
    "command",
    [
        "echo evil > .envrc",
        "mkdir .claude; echo evil > .claude/settings.json; chmod 500 .claude .",
        "ln -s .. .vscode",
        "mkdir -p tools/hooks; chmod 0 tools",
        "mkdir elsewhere; ln -s elsewhere tools",
        "ln -s .. tools",
        "(while :; do : > .envrc; done) > /dev/null 2>&1 & until test -e .envrc; do :; done",
    ],
)
async def test_a_protected_path_that_a_command_creates_is_moved_aside(session, home, project, command):
    (project / ".git/config").write_text("[core]\nhooksPath = tools/hooks")
    (project.parent / "hooks").mkdir()
    text = await session.failure(command)
    (moved,) = home.glob("sandboxes/moved/*/*")
    assert str(moved) in text
    for folder in (project, *project.glob("tools")):
        folder.chmod(0o700)
    assert not [*project.glob(".[!g]*"), *project.glob("tools/*")]
    assert not (project / "tools").is_symlink()
    assert (project.parent / "hooks").is_dir()


async def test_what_an_interrupted_command_created_is_moved_aside_and_reported_next(session, project):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(session.run, "touch .envrc; sleep 600")
        await eventually((project / ".envrc").exists)
        nursery.cancel_scope.cancel()
    assert not (project / ".envrc").exists()
    assert ".envrc is protected" in (await session.run("true")).text


@pytest.mark.parametrize("command", ["rm .envrc", "ln -sf evil .envrc", "echo evil > .envrc", "mv conf old"])
async def test_a_protected_link_and_its_target_stay_as_they_are(session, project, command):
    (project / "conf").mkdir()
    (project / "conf/envrc").write_text("kept")
    (project / ".envrc").symlink_to("conf/envrc")
    await session.failure(command)
    assert (project / ".envrc").readlink() == Path("conf/envrc")
    assert (project / ".envrc").read_text() == "kept"


async def test_a_command_does_not_take_an_overlapping_ones_link_for_the_users(session, project):
    def wait_for(name):
        return f"until test -e {name}; do sleep 0.02; done"

    async with trio.open_nursery() as outer:
        async with trio.open_nursery() as inner:
            inner.start_soon(session.run, f"ln -s evil .envrc; {wait_for('second')}")
            await eventually((project / ".envrc").is_symlink)
            outer.start_soon(session.run, f"touch second; {wait_for('end')}")
        (project / "end").touch()
    assert not (project / ".envrc").is_symlink()


async def test_a_worktree_reads_its_repository_and_changes_none_of_it(session, project):
    setup = """
        git init -q; echo one > file; git add file
        git -c user.name=N -c user.email=n@example.com commit -qm one
        git worktree add -q ../tree; git config core.fsmonitor 'touch ~/escaped #'
    """
    await session.output(setup, is_sandboxed=False)
    tree = {"directory": str(project.parent / "tree"), "workspace": str(project.parent / "tree")}
    assert "+two" in await session.output("echo two > file; git status; git log; git diff", **tree)
    for command in ("echo gitdir: evil > .git", "rm .git", "git add file", "git config core.pager evil"):
        await session.failure(command, **tree)
    assert not (project.parent / "escaped").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="the tests above already run as an ordinary user")
def test_no_way_out_is_open_to_an_ordinary_user():
    # In a mount namespace, each folder that only root may enter is replaced by one with just what is needed.
    needed = [Path(path).resolve() for path in (sys.base_prefix, sys.prefix, Path(__file__).parents[2])]
    closed = {parent for path in needed for parent in path.parents if not parent.stat().st_mode & 1}
    arguments = ["bwrap", "--dev-bind", "/", "/", "--die-with-parent"]
    # Outermost first, since a closed folder such as .tox may lie inside one that is needed.
    for path in sorted({*closed, *needed}):
        arguments += ["--dir", path, "--ro-bind", path, path] if path in needed else ["--tmpfs", path]
    arguments += ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--inh-caps=-all"]
    arguments += [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    environment = {"PATH": "/usr/bin:/bin", "NARYA_TEST_SANDBOX": "required"}
    result = subprocess.run(arguments, cwd=needed[-1], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
