"""What a command line really runs: `mcp-remote`, Narya itself, or a package."""

import re
from itertools import pairwise
from pathlib import PurePath
from typing import Any

from narya.config.defaults import package_name
from narya.importing.documents import Document

_MCP_REMOTE = re.compile(r"(.*/)?mcp-remote(@[^/]*)?")
_LAUNCHERS = ("npx", "bunx", "pnpx", "pnpm", "npm", "yarn", "bun", "mcp-remote")
_RUNNER = re.compile(r"[bp]?npx|p?npm|yarn|bunx?|deno|node|uvx?|pipx|python[\d.]*|docker|podman")
_VERBS = ("run", "dlx", "exec", "tool", "x")
_OPTION_WITH_VALUE = re.compile(r"-[ev]|--(env|env-file|volume|mount|name|network|directory|with|python)")
_HARMLESS = ("--allow-http", "--debug", "--silent", "--enable-proxy")
_NARYA = re.compile(r"(.*/)?narya(-host)?([@=][^/]*)?")
_HEADER_VARIABLE = re.compile(r"\$?\$\{([A-Za-z_]\w*)\}")
_FILLER = re.compile(r"^(mcp[-_])?(server[-_])?|([-_]mcp)?([-_]server)?(\.\w+)?$")
_NOT_A_NAME = (
    "",
    "mcp",
    "server",
    "api",
    "www",
    "index",
    "main",
    "dist",
    "build",
    "src",
    "run",
    "tool",
    "dlx",
)


def is_narya(entry: Document) -> bool:
    words = _words(entry)
    if words and _NARYA.fullmatch(words[0]):
        return True
    through_launcher = any(
        _NARYA.fullmatch(one) and other in ("mcp", "--home") for one, other in pairwise(words)
    )
    return through_launcher or "/narya.sock" in str(entry.get("url"))


def unwrap(entry: Document, notes: list[str]) -> Document:
    """The url that a converted entry reaches through `mcp-remote`, or else the entry itself."""
    words = _words(entry)
    place = next((index for index, word in enumerate(words) if _MCP_REMOTE.fullmatch(word)), None)
    if place is None or PurePath(words[0]).name not in _LAUNCHERS:
        return entry
    env, used = entry.get("env", {}), set()

    def fill(reference: re.Match[str]) -> str:
        # mcp-remote fills these in itself, whether or not the agent does.
        used.add(reference[1])
        return str(env.get(reference[1], f"${{{reference[1]}}}"))

    remote: Document = {}
    rest = iter(words[place + 1 :])
    for word in rest:
        if word == "--header":
            name, colon, value = next(rest, "").partition(":")
            if not colon:
                notes.append("still runs through mcp-remote, because of a header with no name")
                return entry
            remote.setdefault("headers", {})[name.strip()] = _HEADER_VARIABLE.sub(fill, value.strip())
        elif word == "--transport":
            remote |= {"transport": "sse"} if next(rest, "") == "sse-only" else {}
        elif word == "--ignore-tool":
            remote.setdefault("deny", []).append(next(rest, ""))
        elif "url" not in remote and word.startswith(("http://", "https://", "${")):
            remote = {"url": word, **remote}
        elif word not in (*_HARMLESS, "--") and not word.isdigit():
            option = word.partition("=")[0] if word.startswith("--") else "an argument"
            notes.append(f"still runs through mcp-remote, because of {option}")
            return entry
    if "url" not in remote:
        return entry
    notes.append("connects to its url directly, without mcp-remote")
    if unused := sorted(env.keys() - used):
        notes.append(f"not carried over: {', '.join(unused)}, in mcp-remote's env")
    return remote


def program_of(entry: Document) -> str:
    """What stays the same when an entry's settings are edited: its address, its package or its program."""
    if "url" in entry:
        return re.sub(r"(?<=//)[^/]*@|/?([?#].*)?$", "", entry["url"])
    words = _words(entry)
    program = PurePath(words[0]).name
    operands = (
        package_name(word)
        for before, word in pairwise(words)
        if not (word.startswith("-") or word in _VERBS or _OPTION_WITH_VALUE.fullmatch(before))
    )
    return next(operands, program) if _RUNNER.fullmatch(program) else package_name(program)


def name_for(entry: Document) -> str:
    """A name for an entry that came without one, from its address or its package."""
    words = _words(entry)
    address = next(
        (str(entry[key]) for key in ("url", "serverUrl", "httpUrl") if key in entry), " ".join(words)
    )
    if host := re.search(r"https?://(?:[^/\s]*@)?([\w.-]+)", address):
        candidates = host[1].split(".")
    else:
        # Any other word may be a secret.
        packages = [
            word for word in words[1:] if "mcp" in word.lower() and re.fullmatch(r"[\w@][\w@/.:-]*", word)
        ]
        packages += [word for word in words[1:] if word.startswith("@") or word.endswith((".js", ".py"))]
        parts = [part for word in [*packages, *words[:1]] for part in reversed(word.lstrip("@").split("/"))]
        candidates = [_FILLER.sub("", re.split("[@:]", part)[0]) for part in parts]
    return next((name for name in candidates if name not in _NOT_A_NAME and not name.isdigit()), "server")


def _words(entry: Document) -> list[str]:
    parts: list[Any] = [entry.get("command"), entry.get("args")]
    words = [word for part in parts for word in (part if isinstance(part, list) else [part])]
    return [word for word in words if isinstance(word, str)]
