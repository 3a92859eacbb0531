import asyncio
import inspect
import subprocess
import sys

import pytest
import trio

import narya
from narya._util import limits
from narya.api.openapi import all_operations
from narya.client.methods.common import Method
from narya.model import TAGS
from narya.operations import GetToolCall, StreamEvents
from narya.testing import sample_server
from tests.support import eventually, ready_host, received, text_of

AWKWARD_NAME = "a b?#%é"


async def by_trio(home, method, *args):
    return await getattr(narya.AsyncClient(home), method)(*args)


async def by_asyncio(home, method, *args):
    return await trio.to_thread.run_sync(asyncio.run, by_trio(home, method, *args))


async def by_blocking(home, method, *args):
    return await trio.to_thread.run_sync(getattr(narya.Client(home), method), *args)


every_client = pytest.mark.parametrize("use", [by_trio, by_asyncio, by_blocking])


@every_client
async def test_a_client_reads_health_calls_tools_and_raises_errors(use, home):
    async with ready_host({AWKWARD_NAME: sample_server()}, home=home):
        (health,) = await use(home, "tool_servers")
        assert isinstance(health, narya.ToolServerHealth)
        assert health.status is narya.Status.CONNECTED
        assert (await use(home, "tool_server", AWKWARD_NAME)).since == health.since
        assert text_of(await use(home, "call", AWKWARD_NAME, "add", {"a": 1, "b": 2})) == "3"
        with pytest.raises(narya.NaryaError) as caught:
            await use(home, "tool_call", "x", -1)
        assert (caught.value.code, list(caught.value.fields)) == ("NRY-1003", ["wait"])


@every_client
async def test_a_body_over_the_limit_is_refused_by_name(use, home, monkeypatch):
    monkeypatch.setattr(limits, "MESSAGE_BYTES", 1000)
    async with ready_host({}, home=home):
        with pytest.raises(narya.NaryaError) as caught:
            await use(home, "call", "s", "echo", {"text": "x" * 4_000_000})
    assert caught.value.code == "NRY-1004"


@every_client
async def test_with_no_host_the_error_says_how_to_start_one(use, home):
    with pytest.raises(narya.NoHostError, match="narya start"):
        await use(home, "host")


async def test_cancelling_the_task_cancels_the_call(scratch):
    journal = scratch / "journal"
    scope = trio.CancelScope()

    class CancelledWhileWaiting(narya.AsyncClient):
        async def send(self, operation):
            if isinstance(operation, GetToolCall):
                scope.cancel()
            return await super().send(operation)

    async with ready_host({"s": sample_server(journal=journal)}) as host:
        with scope:
            await CancelledWhileWaiting(host.home).call("s", "sleep", {"seconds": 60})
        await eventually(lambda: received(journal, "notifications/cancelled"))


def test_every_operation_has_a_method():
    described = [
        method.__doc__ for _, method in inspect.getmembers(narya.Client) if isinstance(method, Method)
    ]
    # The stream is `events`, an iterator.
    assert sorted(described) == sorted(each.__doc__ for each in all_operations() if each is not StreamEvents)


def test_the_package_and_the_blocking_client_load_neither_trio_nor_mcp():
    code = "import narya, sys; narya.Client; print({'trio', 'mcp'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("command", "tags"),
    [
        ("mcp", set()),
        ("status", {"host", "tools", "permissions"}),
        ("call", {"host", "tools", "permissions", "calls"}),
    ],
)
def test_a_command_loads_only_the_tags_that_it_uses_and_not_cattrs(command, tags):
    code = f"import sys, narya.cli.{command}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {tag for tag in TAGS if {f"narya.model.{tag}", f"narya.operations.{tag}"} & set(loaded)} == tags
    assert "cattrs" not in loaded
