"""What many tests need: a ready host, waiting for a condition, and the command line."""

import inspect
import json
import os
import pty
import socket
import subprocess
import sys
import termios
import time
from contextlib import asynccontextmanager, contextmanager, suppress

import psutil
import trio

import narya
from narya.daemon.lifecycle import stop_host
from narya.home import Home

NARYA = [sys.executable, "-m", "narya"]
PATIENCE = 30


@asynccontextmanager
async def ready_host(servers, *, home=None, **sections):
    """A host with these servers, none of which is still connecting."""
    async with narya.open_host(home, {"servers": servers, **sections}) as host:
        await host.ready()
        yield host


async def eventually(condition, within=PATIENCE):
    """Poll a function, plain or async, until it returns something true, and return that."""
    with trio.fail_after(within):
        while True:
            value = condition()
            if inspect.isawaitable(value):
                value = await value
            if value:
                return value
            await trio.sleep(0.02)


def wait_until(condition, within=PATIENCE):
    deadline = time.monotonic() + within
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


async def reaches(host, name, status):
    """Wait for a server to have a status, and return its detail."""

    async def detail():
        server = await host.client.tool_server(name)
        return server.status == status and server

    return await eventually(detail)


def text_of(result):
    return result["content"][0]["text"]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def reserved_port():
    """A loopback port that a server can listen on, and that for a minute no other test is given."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        with socket.create_connection(address):
            # The side that closes first stays in TIME_WAIT.
            listener.accept()[0].close()
    return address[1]


def received(journal, method):
    """The entries of a sample server's journal for one method, without any that is still being written."""
    entries = map(json.loads, journal.read_bytes().split(b"\n")[:-1]) if journal.exists() else ()
    return [entry for entry in entries if entry["message"].get("method") == method]


def write_config(home, servers, **sections):
    tables = {**sections, **{f"servers.{json.dumps(name)}": entry for name, entry in servers.items()}}
    lines = []
    for header, table in tables.items():
        lines += [f"[{header}]", *(f"{key} = {_toml(value)}" for key, value in table.items())]
    (home / "config.toml").write_text("\n".join(lines) + "\n")


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


def run_narya(home, *args, **options):
    return subprocess.run([*NARYA, "--home", home, *args], capture_output=True, text=True, **options)


def in_terminal(home, *args, columns=80):
    """What a command shows on a terminal."""
    controller, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (40, columns))
    # Not the inherited one, to which readline adds COLUMNS behind the back of `os.environ`.
    environment = dict(os.environ)
    with subprocess.Popen(
        [*NARYA, "--home", home, *args], stdout=terminal, stderr=subprocess.DEVNULL, env=environment
    ):
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(controller, 65536):
                shown += chunk
    os.close(controller)
    return shown.decode().replace("\r\n", "\n")


@contextmanager
def background_host(home, servers, **sections):
    """A host that `narya start` started, with no server still connecting."""
    write_config(home, servers, **sections)
    try:
        started = run_narya(home, "start")
        assert started.returncode == 0, started.stderr
        run_narya(home, "status", "--wait")
        yield narya.Client(home)
    finally:
        stop_host(Home(home))
