"""Ordinary work inside the sandbox, and what Narya says where there is none."""

import functools
import io
import os
import shutil
import sys
import tarfile
import threading
import zipfile
from contextlib import closing
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest
import trio
from uv import find_uv_bin

from tests.support import eventually
from tests.workspace.sandboxing import needs_sandbox, python, session_fixture  # noqa: F401

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere there is never a sandbox")
needs_node = pytest.mark.skipif(not shutil.which("npm"), reason="needs Node")


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path.parent)


@pytest.fixture
def index(scratch):
    """The address of a server with one wheel and one npm package."""
    (folder := scratch / "index").mkdir()
    with zipfile.ZipFile(folder / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "print('tiny')")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr(
            "tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    with tarfile.open(folder / "tiny.tgz", "w:gz") as package:
        member, content = tarfile.TarInfo("package/package.json"), b'{"name": "tiny", "version": "1.0.0"}'
        member.size = len(content)
        package.addfile(member, io.BytesIO(content))
    handler = functools.partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@on_linux
async def test_a_missing_bubblewrap_is_reported_and_no_command_runs_without_it(session, project, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "apt install bubblewrap" in await session.sandboxes.problem()
    assert "apt install bubblewrap" in await session.failure(": > new")
    assert not (project / "new").exists()
    assert await session.output("echo ran", is_sandboxed=False) == "ran\n"


@on_linux
async def test_a_blocked_bubblewrap_is_probed_once_and_quoted(session, scratch, monkeypatch):
    blocked = f"echo >> {scratch}/runs; echo 'bwrap: setting up uid map: Permission denied'; exit 1"
    monkeypatch.setenv("PATH", script(scratch / "bin/bwrap", blocked))
    for _ in range(2):
        assert "uid map: Permission denied" in await session.sandboxes.problem()
    assert (scratch / "runs").read_text() == "\n"


@on_linux
@pytest.mark.parametrize("folder", ["user/project/bin", "venv/bin", "app/node_modules/.bin"])
async def test_a_projects_bubblewrap_is_never_run(session, project, scratch, monkeypatch, folder):
    monkeypatch.setenv("PATH", script(scratch / folder / "bwrap", f": > {scratch}/ran"))
    script(scratch / "venv/pyvenv.cfg", "")
    assert "not on the host's PATH" in await session.sandboxes.problem()
    assert not (scratch / "ran").exists()


@needs_sandbox
async def test_pytest_asyncio_multiprocessing_and_a_loopback_server_work(session, project):
    (project / "test_inside.py").write_text("""
import asyncio, multiprocessing, os, socket

def test_inside(tmp_path):
    asyncio.run(asyncio.sleep(0))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map(abs, [-1]) == [1]
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(("localhost", server.getsockname()[1])).close()
    os.openpty()
    (tmp_path / "file").touch()
    os.renames(tmp_path / "file", tmp_path / "folder/file")
    open("/dev/stderr", "w").close()
""")
    command = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -B -m pytest -s -p no:cacheprovider"
    assert "1 passed" in await session.output(command)
    assert {path.name for path in project.iterdir()} == {".git", "test_inside.py"}


@needs_sandbox
async def test_uv_installs_with_the_network_alone(session, project, home, index):
    uv = find_uv_bin()
    await session.output(f"{uv} venv -q --python {sys.executable}")
    install = f"UV_HTTP_RETRIES=0 {uv} pip install -q {index}/tiny-1-py3-none-any.whl"
    assert "`network: true`" in await session.failure(install)
    assert await session.output(f"{install} && .venv/bin/python -m tiny", network=True) == "tiny\n"
    assert list(home.glob("sandboxes/workspaces/*/caches/uv/*"))
    assert list(project.parent.iterdir()) == [project]


@needs_sandbox
@needs_node
async def test_node_runs_and_npm_installs_with_the_network_alone(session, project, index):
    (project / "package.json").write_text("{}")
    options = f"--no-audit --no-fund --no-update-notifier --registry {index}"
    await session.output(f"npm install {options} {index}/tiny.tgz", network=True)
    code = "require('child_process').execSync('echo ' + require('tiny/package.json').name).toString().trim()"
    assert await session.output(f'node -p "{code}"') == "tiny\n"


@needs_sandbox
async def test_what_the_user_installed_is_found_until_narya_has_its_own(session, project, home):
    (browsers := project.parent / ".cache/ms-playwright").mkdir(parents=True)
    assert await session.output("echo $PLAYWRIGHT_BROWSERS_PATH $CARGO_HOME") == f"{browsers}\n"
    await session.output("mkdir $CARGO_HOME/registry", network=True)
    assert (await session.output("echo $CARGO_HOME")).startswith(f"{home}/sandboxes/")


@needs_sandbox
async def test_a_sessions_commands_share_a_loopback_that_no_other_session_has(session):
    serve = (
        "import socket; s = socket.create_server(('127.0.0.1', 8000)); print('up', flush=True); s.accept()"
    )
    connect = ": > /dev/tcp/127.0.0.1/8000"
    with closing(session.sandboxes.shell("two")) as other:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(session.output, python(serve))
            await eventually(lambda: session.live)
            await session.failure(connect, shell=other)
            await session.output(connect)


@needs_sandbox
async def test_a_closed_shell_holds_no_descriptor_and_can_be_used_again(session):
    await session.sandboxes.problem()
    before = psutil.Process().num_fds()
    for _ in range(2):
        await session.output("true")
        session.shell.close()
        session.shell.close()
        assert psutil.Process().num_fds() <= before


@needs_sandbox
async def test_tmp_is_the_sessions_own_until_it_is_forgotten_or_stale(session, home, scratch):
    name = f"/tmp/{scratch.name}-own"
    await session.output(f"mkdir -p {name}/locked; chmod 0 {name} /tmp")
    await session.output(f"test -e {name}")
    assert not Path(name).exists()
    with closing(session.sandboxes.shell("two")) as other:
        await session.failure(f"test -e {name}", shell=other)
    await session.sandboxes.forget("one")
    (kept,) = home.glob("sandboxes/sessions/*")
    assert not list(kept.glob("tmp/*-own"))
    os.utime(kept, (0, 0))
    await session.sandboxes.prune()
    assert not list(home.glob("sandboxes/sessions/*"))
