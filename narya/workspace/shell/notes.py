"""Telling a model that the sandbox is the likely cause of a failure, and how to ask for more."""

import re
from collections.abc import Iterator, Sequence

from narya._util.text import one_line
from narya.permissions.locations import home_folder
from narya.workspace.shell.access import Access

_SEARCHED_CHARACTERS = 8000
_ASK = "run it again with `unsandboxed: true`, which asks the user"
_WRITE = re.compile(r"[Rr]ead-only file system|EROFS")
_WRITE_IF_FAILED = re.compile(r"[Rr]esource busy|EBUSY|cross-device link")
# Some of these fail with no message.
_GIT_WRITE = re.compile(
    r"\bgit(?: ++(?:-[Cc] ++\S++|-\S++)){,8}+ ++(?:add|am|checkout|cherry-pick|commit|fetch|merge|mv"
    r"|pull|rebase|reset|restore|revert|rm|switch|stash(?! list| show))(?![\w-])"
)
_LOOPBACK = re.compile(r"localhost|127\.0\.0\.1|\[::1\]")
_REFUSED = re.compile(r"[Cc]onnection refused|ECONNREFUSED|[Ff]ailed to connect")
_NETWORK = re.compile(
    r"Network is unreachable|ENETUNREACH|EAI_AGAIN|failure in name resolution|Could(?: not|n't) resolve"
)
_NETWORK_IF_FAILED = re.compile(
    r"[Cc]onnection refused|ECONNREFUSED|ENOTFOUND|[Ff]ailed to connect|dns error|dial tcp|UnknownHost"
    r"|Name or service not known|No matching distribution"
)
_SOCKET = re.compile(r"(?i:socket)|\.sock\b|\.s\.PGSQL|\bunix[ :]|connect to bus|(?:connect|listen) E[AP]")
_SOCKET_REFUSAL = re.compile(
    r"(?i)permission denied|not permitted|EACCES|EPERM|(?:connect|dial).{,200}no such file|daemon running"
)


def sandbox_notes(
    command: str, output: str, has_failed: bool, access: Access, hidden: Sequence[str]
) -> Iterator[str]:
    if len(output) > 2 * _SEARCHED_CHARACTERS:
        output = f"{output[:_SEARCHED_CHARACTERS]}\n{output[-_SEARCHED_CHARACTERS:]}"
    if has_failed and output.startswith("bwrap: "):
        yield f"The sandbox could not start. If the command must run, {_ASK}."
        return
    could_not_write = _WRITE.search(output) or (has_failed and _WRITE_IF_FAILED.search(output))
    if has_failed and access.may_write and _GIT_WRITE.search(command):
        yield f"The repository's .git is read-only in the sandbox. If git must write there, {_ASK}."
    elif could_not_write:
        yield (
            "The sandbox lets a command write only in the workspace and /tmp, and not in protected paths "
            f"such as .git. If it must write elsewhere, {_ASK}."
            if access.may_write
            else "This command ran in a read-only sandbox, where only $TMPDIR can be written."
        )
    if could_not_write and access.linked.read_only:
        yield _about_links(f"{command}\n{output}", access)
    if has_failed and _SOCKET_REFUSAL.search(output) and _SOCKET.search(command + output):
        yield f"The sandbox blocks Unix sockets outside it. If the command needs one, {_ASK}."
    elif not access.network and _REFUSED.search(output) and _LOOPBACK.search(command + output):
        yield (
            "Nothing listens there. A server ends with the call that starts it, so start it and use it in "
            "the same command. For one that runs outside the sandbox, use `network: true`, which asks the "
            "user."
        )
    elif not access.network and (
        _NETWORK.search(output) or (has_failed and _NETWORK_IF_FAILED.search(output))
    ):
        yield (
            "The sandbox has no network, and a loopback of its own. If the command needs the network or a "
            "server on this machine, run it again with `network: true`, which asks the user."
        )
    if path := _first_named(hidden, f"{command}\n{output if has_failed else ''}", access):
        yield f"{path} is private, and looks empty in the sandbox. If the command needs it, {_ASK}."


def _about_links(text: str, access: Access) -> str:
    names = [path.removeprefix(f"{access.workspace}/") for path in access.linked.read_only]
    names.sort(key=lambda name: name not in text)
    listed = one_line(", ".join(names[:3]), 300) + (" and others" if names[3:] else "")
    return (
        f"Hard links would carry a write outside the workspace, so these are read-only: {listed}. "
        "To install or remove packages, use `network: true`, which asks the user. For any other change "
        f"there, {_ASK}."
    )


def _first_named(hidden: Sequence[str], text: str, access: Access) -> str | None:
    for folder in (*access.visible, access.workspace):
        if folder and any(folder.startswith(f"{path}/") for path in hidden):
            text = text.replace(folder, "")
    user = home_folder(access.environment)
    for spelling in ("~/", "$HOME/", "${HOME}/", '$HOME"/'):
        text = text.replace(spelling, f"{user}/")
    return next((path for path in hidden if path in text), None)
