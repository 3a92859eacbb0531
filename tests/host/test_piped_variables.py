"""A .env that is a named pipe, as password managers serve it."""

import os
import subprocess

import pytest
import trio

import narya
from narya.config import loading
from narya.host import reloading
from narya.testing import sample_server
from tests.support import ready_host

ENTRY = sample_server() | {"env": {"COLOUR": "${COLOUR}"}}


async def test_a_pipe_is_read_once_for_a_start(home, monkeypatch):
    monkeypatch.setattr(reloading, "_POLL", 0.01)
    os.mkfifo(home / ".env")
    with subprocess.Popen(["sh", "-c", "echo COLOUR=red > .env"], cwd=home):
        async with ready_host({"s": ENTRY}, home=home) as host:
            assert (await host.client.call("s", "about"))["structuredContent"]["env"]["COLOUR"] == "red"
            await trio.sleep(10 * reloading._POLL)
            with pytest.raises(OSError, match="No such device"):  # That is, nobody has it open to read.
                os.open(home / ".env", os.O_WRONLY | os.O_NONBLOCK)


async def test_a_pipe_with_no_writer_is_named_and_blocks_no_later_reload(home, monkeypatch):
    (home / ".env").write_text("COLOUR=red\n")
    os.mkfifo(pipe := home / "pipe")
    monkeypatch.setattr(reloading, "_POLL", 3600)
    async with narya.open_host(home, {"servers": {"s": ENTRY}}) as host:
        (home / ".env").unlink()
        (home / ".env").symlink_to(pipe)
        with monkeypatch.context() as impatient:
            impatient.setattr(loading, "_PIPE_SECONDS", 0.1)
            await host.client.reload_config()
        assert "it is a pipe" in (await host.client.config()).error
        (home / ".env").unlink()
        (home / ".env").write_text("COLOUR=blue\n")
        await host.client.reload_config()
        assert (await host.client.call("s", "about"))["structuredContent"]["env"]["COLOUR"] == "blue"
