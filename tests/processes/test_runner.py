import os

import pytest

from narya.processes.runner import run_process


async def run(script, **options):
    output = bytearray()
    options = {"cwd": "/", "environment": os.environ, "reaper": None, "on_output": output.extend, **options}
    return await run_process(["sh", "-c", script], **options), bytes(output)


async def test_stderr_joins_stdout_unless_it_is_asked_for():
    script, errors = "echo one; echo two >&2; exit 3", bytearray()
    assert await run(script) == (3, b"one\ntwo\n")
    assert await run(script, on_error=errors.extend) == (3, b"one\n")
    assert errors == b"two\n"


async def test_a_signal_is_a_negative_code():
    assert await run("kill -9 $$") == (-9, b"")


async def test_input_larger_than_a_pipe_arrives_whole_and_need_not_be_read():
    content = os.urandom(1 << 20)
    assert await run("cat", stdin=content) == (0, content)
    assert await run("true", stdin=content) == (0, b"")
    assert await run("cat") == (0, b"")


async def test_a_program_that_runs_out_of_time_gives_none():
    assert await run("exec sleep 600", seconds=0.05) == (None, b"")


@pytest.mark.parametrize("options", [{"cwd": "/no/such/folder"}, {"environment": {"NAME": "\0"}}])
async def test_a_program_that_cannot_start_raises(options):
    with pytest.raises(OSError, match=r"No such file|cannot be passed"):
        await run("true", **options)
