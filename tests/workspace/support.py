import os
from pathlib import Path
from types import SimpleNamespace

from narya.config.sessions import PermissionRules
from narya.home import Home
from narya.permissions.policy import Policy
from narya.wire.codec import Raw, decode, encode
from narya.workspace.tools import BuiltinTools


def write(path, content="text\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def narya_home():
    return Home(Path.home() / "narya-home")


def policy_for(directory, name="workspace", environment=None, own_folders=(), **rules):
    environment = {"HOME": os.environ["HOME"], **(environment or {})}
    return Policy(name, PermissionRules(**rules), directory, narya_home(), environment, own_folders)


def tools_for(directory, most_characters=30_000, reaper=None, **settings):
    return BuiltinTools(directory, policy_for(directory, **settings), most_characters, reaper)


def raw(arguments):
    return Raw(arguments if isinstance(arguments, bytes) else encode(arguments))


async def call(tools, tool, arguments):
    """The result's one block, and whether it is an error."""
    steps = []
    fields = await tools.call(
        SimpleNamespace(
            tool=tool,
            arguments=raw(arguments),
            check_before_sending=lambda _: steps.append("checked"),
            on_sent=lambda: steps.append("sent"),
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
