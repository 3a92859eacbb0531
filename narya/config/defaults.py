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
# Not git: it keeps no state, but models pass it "." for the repository.
_STATELESS = """
    mcp-server-time mcp-server-fetch mcp-server-memory mcp-server-everything mcp/time mcp/fetch
    @modelcontextprotocol/server-everything @modelcontextprotocol/server-memory
    @modelcontextprotocol/server-github @modelcontextprotocol/server-gitlab @modelcontextprotocol/server-slack
    @modelcontextprotocol/server-brave-search @modelcontextprotocol/server-google-maps
    @brave/brave-search-mcp-server @upstash/context7-mcp @notionhq/notion-mcp-server
    github-mcp-server ghcr.io/github/github-mcp-server exa-mcp-server tavily-mcp firecrawl-mcp
"""
# Given a root, this one would put it in the place of the folders that the user named.
_BOUND_TO_ITS_ARGUMENTS = "@modelcontextprotocol/server-filesystem mcp-server-filesystem"
_VERSION = re.compile(r"(?<=\w)(@|==|:)[^/]*$")


def choose_scope(entry: Mapping[str, Any]) -> tuple[Scope, str]:
    """A scope that is safe for the entry, and the reason in a few words."""
    if "url" in entry:
        return "host", "it is remote"
    words = [str(word) for word in (entry["command"], *entry.get("args", ()))]
    names = [package_name(word) for word in (PurePath(words[0]).name, *words[1:])]

    def place_of(known: str) -> int | None:
        return next((index for index, name in enumerate(names) if name in known.split()), None)

    if place_of(_BROWSERS) is not None:
        return "client", "each agent needs a browser of its own"
    if place_of(_STATELESS) is not None:
        return "host", "all agents can share it"
    if (place := place_of(_BOUND_TO_ITS_ARGUMENTS)) is not None:
        folders = words[place + 1 :]
        if folders and ("cwd" in entry or all(folder.startswith(("/", "~", "${")) for folder in folders)):
            return "host", "it serves the folders that it is given"
    return "directory", "it may depend on where the agent works"


def package_name(word: str) -> str:
    """Without its version, and in one spelling."""
    return _VERSION.sub("", word).replace("_", "-")


def command_for_the_host(command: str, terminal_path: str | None, host_path: str | None) -> str:
    """The program's full path, if the host's PATH would not find the one that this terminal does."""
    here = shutil.which(command, path=terminal_path) if "/" not in command else None
    return here if here and here != shutil.which(command, path=host_path) else command
