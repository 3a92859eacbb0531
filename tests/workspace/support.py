import os
from pathlib import Path
from types import SimpleNamespace

from narya.config.sessions import PermissionRules, SessionSettings
from narya.home import Home
from narya.permissions.policy import Policy
from narya.wire.codec import Raw, decode, encode
from narya.workspace.definitions import READ, SEARCH
from narya.workspace.reading_tools import ReadingTools
from narya.workspace.seen import SeenFiles
from narya.workspace.tools import BuiltinTools


def write(path, content="text\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def narya_home():
    return Home(Path.home() / "narya-home")


def policy_for(directory, name="workspace", environment=None, own_folders=(), settings=None, **rules):
    environment = {"HOME": os.environ["HOME"], "PATH": os.defpath, **(environment or {})}
    settings = SessionSettings(permissions=PermissionRules(**rules), **(settings or {}))
    return Policy(lambda: name, settings, directory, narya_home(), environment, own_folders)


def read_verdict(policy, path):
    return policy.for_read("read", policy.locate(path))


def tools_for(directory, most_characters=30_000, reaper=None, **settings):
    tools = BuiltinTools(policy := policy_for(directory, **settings))
    tools.add(ReadingTools(policy, SeenFiles(), reaper, most_characters).judge, READ, SEARCH)
    return tools


def raw(arguments):
    return Raw(arguments if isinstance(arguments, bytes) else encode(arguments))


async def judged(tools, tool, arguments):
    return await tools.judge(tool, raw(arguments), "call", None)


async def call(tools, tool, arguments):
    """The result's one block, and whether it is an error. Whatever would ask counts as approved."""
    return await run(await judged(tools, tool, arguments))


async def run(source):
    steps = []
    fields = await source.call(
        SimpleNamespace(
            check_before_sending=lambda _: steps.append("checked"), on_sent=lambda: steps.append("sent")
        )
    )
    assert steps == ["checked", "sent"]
    [block] = decode(fields["content"])
    return block, decode(fields["isError"])


async def text_of(tools, tool, **arguments):
    block, is_error = await call(tools, tool, arguments)
    assert not is_error, block
    return block["text"]


async def error_of(tools, tool, **arguments):
    block, is_error = await call(tools, tool, arguments)
    assert is_error, block
    return block["text"]
