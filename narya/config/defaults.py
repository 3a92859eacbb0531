"""Choices that `narya add` and `narya import` make for an entry."""

import re
import shutil
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any, Literal

Scope = Literal["host", "directory", "client"]

_BROWSERS = """
    @playwright/mcp @executeautomation/playwright-mcp-server @modelcontextprotocol/server-puppeteer
    puppeteer-mcp-server chrome-devtools-mcp @browsermcp/mcp @browserbasehq/mcp @angiejones/mcp-selenium
    playwright-mcp mcp-server-playwright mcp/playwright mcp/puppeteer mcr.microsoft.com/playwright/mcp
"""
# Servers that all callers can share. The git and filesystem servers depend on a caller's directory or roots.
_SELF_CONTAINED = """
    mcp-server-time mcp-server-fetch mcp-server-memory @modelcontextprotocol/server-memory
    @modelcontextprotocol/server-github @modelcontextprotocol/server-gitlab @modelcontextprotocol/server-slack
    @modelcontextprotocol/server-brave-search @modelcontextprotocol/server-google-maps
    @brave/brave-search-mcp-server @upstash/context7-mcp @notionhq/notion-mcp-server
    github-mcp-server exa-mcp-server tavily-mcp firecrawl-mcp
"""
# Launchers that ignore the folder where they run, unlike `uv run` and `docker`.
_PLAIN_LAUNCHER = re.compile(r"[bp]?npx|bunx|uvx|pipx|python[\d.]*")
_VARIABLE = re.compile(r"(?<!\$)\$\{")
_RELATIVE_PATH = re.compile(r"\.|(?![/~@]|\w+://)\S*(/|\.[A-Za-z]\w{0,5}$)")
_VERSION = re.compile(r"(?<=\w)(@|==|:)[^/]*$")


def choose_scope(entry: Mapping[str, Any]) -> tuple[Scope, str]:
    """A scope that is safe for the entry, and the reason in a few words."""
    words = [str(word) for word in (entry.get("command", ""), *entry.get("args", ()))]
    names = [package_name(word) for word in (PurePath(words[0]).name, *words[1:])]
    if set(names) & set(_BROWSERS.split()):
        return "client", "each agent needs a browser of its own"
    if entry.get("inherit_env") or _VARIABLE.search(repr({**entry, "imported": None})):
        return "directory", "it takes variables from the agent"
    if "url" in entry:
        return "host", "it is remote"
    known = [name in _SELF_CONTAINED.split() for name in names]
    values = [
        word.rpartition("=")[2] for word in words[1:] if package_name(word) not in _SELF_CONTAINED.split()
    ]
    values += [words[0]] * ("/" in words[0]) + [str(value) for value in entry.get("env", {}).values()]
    is_plain = known[0] or (any(known) and _PLAIN_LAUNCHER.fullmatch(names[0]))
    if is_plain and ("cwd" in entry or not any(map(_RELATIVE_PATH.match, values))):
        return "host", "all agents can share it"
    return "directory", "it may depend on where the agent works"


def package_name(word: str) -> str:
    """Without its version, and in one spelling."""
    return _VERSION.sub("", word).replace("_", "-")


def command_for_the_host(command: str, terminal_path: str | None, host_path: str | None) -> str:
    """The program's full path, if the host's PATH would not find the one that this terminal does."""
    here = shutil.which(command, path=terminal_path) if "/" not in command else None
    return here if here and here != shutil.which(command, path=host_path) else command
