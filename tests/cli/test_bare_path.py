import json
import os
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import narya
from narya.daemon.lifecycle import is_listening
from narya.home import Home
from narya.testing import sample_server
from tests.support import ready_host, run_narya, wait_until, write_config

BARE = "/usr/bin:/bin"
# The account's shell is bash here, even if whoever runs the tests has another shell, or no account.
WITH_BASH = (
    "import os, pwd; user = ['ada', '', os.getuid(), os.getgid(), '', os.environ['HOME']];"
    f"pwd.getpwuid = lambda _: pwd.struct_passwd([*user, {shutil.which('bash')!r}]);"
    "import narya.__main__"
)


def write_program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


@pytest.fixture
def toolchain(scratch):
    """A bin folder laid out as nvm's is: an interpreter, and a link to a launcher that needs it."""
    folder, sample = scratch / "versión 1" / "bin", sample_server()
    write_program(folder / "runtime", f"#!/bin/sh\nexec {shlex.join([sample['command'], *sample['args']])}\n")
    write_program(folder.parent / "lib/launcher.js", "#!/usr/bin/env runtime\n")
    (folder / "launcher").symlink_to("../lib/launcher.js")
    return folder


def put_on_path(folder, *files):
    for file in files:
        Path.home().joinpath(file).write_text(f'export PATH="{folder}:$PATH" FROM_SHELL=yes\n')


def environment_of_server(home):
    assert (status := run_narya(home, "status", "--wait", "--check")).returncode == 0, status.stdout
    return narya.Client(home).call("a", "about")["structuredContent"]["env"]


@contextmanager
def serving(home, **environment):
    command = [sys.executable, "-c", WITH_BASH, "serve", "--home", home]
    with subprocess.Popen(command, env={"HOME": os.environ["HOME"], **environment}) as host:
        try:
            wait_until(lambda: is_listening(Home(home)))
            yield
        finally:
            host.terminate()


@pytest.mark.parametrize("file", [".profile", ".bashrc"])
def test_serve_with_a_bare_path_takes_the_shells_path_and_nothing_else(home, toolchain, file):
    put_on_path(toolchain, file)
    if sys.platform == "darwin":
        # Terminals there start a login shell, which reads .bashrc only if it is told to.
        Path.home().joinpath(".bash_profile").write_text(f". ~/{file}\n")
    write_config(home, {"a": {"command": "launcher", "inherit_env": ["FROM_*"]}})
    with serving(home, PATH=BARE, FROM_UNIT="yes"):
        environment = environment_of_server(home)
    assert environment["FROM_UNIT"] == "yes"
    assert "FROM_SHELL" not in environment


def test_a_bashrc_that_hands_over_to_another_program_does_not_lose_the_profile(home, toolchain):
    put_on_path(toolchain, ".profile")
    Path.home().joinpath(".bashrc").write_text("exec true\n")
    write_config(home, {"a": {"command": "launcher"}})
    with serving(home):
        assert environment_of_server(home)["PATH"].startswith(f"{toolchain}:")


def test_serve_keeps_a_path_that_somebody_chose(home, toolchain):
    put_on_path(toolchain, ".profile")
    write_config(home, {"a": sample_server()})
    with serving(home, PATH=f"/opt/chosen:{BARE}"):
        assert environment_of_server(home)["PATH"] == f"/opt/chosen:{BARE}"


def test_a_bridge_with_a_bare_path_gets_a_host_that_finds_the_launcher(home, toolchain):
    put_on_path(toolchain, ".profile", ".zshrc")
    write_config(home, {"a": {"command": "launcher"}})
    ping = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}) + "\n"
    bridge = run_narya(home, "mcp", input=ping, env={"HOME": os.environ["HOME"], "PATH": BARE})
    assert bridge.returncode == 0, bridge.stderr
    assert str(toolchain) in environment_of_server(home)["PATH"].split(":")


async def test_a_script_finds_the_interpreter_beside_it_and_no_other_server_does(
    toolchain, scratch, monkeypatch
):
    write_program(scratch / "old/runtime", "#!/bin/sh\nexit 1\n")
    write_program(toolchain / "with-options", "#!/usr/bin/env -S runtime --flag\n")
    (scratch / "link").symlink_to(toolchain / "launcher")
    path = f"{scratch}/old:{BARE}"
    monkeypatch.setenv("PATH", path)
    servers = {
        "absolute": {"command": str(toolchain / "launcher")},
        "linked": {"command": str(scratch / "link")},
        "relative": {"command": "bin/launcher", "cwd": str(toolchain.parent)},
        "options": {"command": str(toolchain / "with-options")},
        "chosen": {"command": str(toolchain / "launcher"), "env": {"PATH": BARE}},
        "other": sample_server(),
    }
    async with ready_host(servers) as host:
        paths = {
            name: (await host.client.call(name, "about"))["structuredContent"]["env"]["PATH"]
            for name in servers
        }
    assert paths.pop("other") == path
    assert paths.pop("chosen") == f"{BARE}:{toolchain}"
    assert set(paths.values()) == {f"{toolchain}:{path}"}
