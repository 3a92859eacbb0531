"""Tools, and what they cost in a model's context."""

from typing import Literal

from attrs import frozen

from narya.model.common import JsonObject, described, optional


@frozen(kw_only=True)
class Tool:
    """A tool in the registry."""

    server: str = described("The server that offers it.")
    name: str = described("Its name on that server.")
    definition: JsonObject = described("Its MCP definition.")


@frozen(kw_only=True)
class ToolCost:
    """What one tool adds to the catalogue."""

    name: str = described("Its name on its server.")
    listed_as: str | None = optional("The name that agents see, if its definition is listed.")
    characters: int = described("What it takes now, as a definition or as a name.")
    full_characters: int = described("What its definition would take.")


@frozen(kw_only=True)
class ServerCost:
    """One server's entry in the catalogue."""

    name: str = described("The server.")
    form: Literal["full", "names", "line", "counted"] = described(
        "How its unpinned tools appear: as definitions, as names, as one line, or only in a count of servers."
    )
    characters: int = described("The size of the entry, which is the server's `catalogueBytes`.")
    full_characters: int = described("What all of its definitions would take.")
    calls: int = described("Tool calls sent to it, across restarts of the host.")
    tools: list[ToolCost] = described("The cost of each tool.")


@frozen(kw_only=True)
class CatalogueCost:
    """What a model is shown, in characters."""

    budget: int = described("The most that the catalogue may take.")
    total: int = described("What it takes: the fixed part and every entry.")
    fixed: int = described("Narya's own tools.")
    servers: list[ServerCost] = described("The entries, in name order.")


@frozen(kw_only=True, repr=False)
class ToolServerEntry:
    """An MCP server, as in config.toml. No value is searched for variables."""

    command: str | None = optional("The program of a stdio server.")
    args: list[str] | None = optional("Its arguments.")
    env: dict[str, str] | None = optional("Its variables.")
    url: str | None = optional("The address of a remote server.")
    transport: Literal["http", "sse"] | None = optional("By default, both are tried.")
    headers: dict[str, str] | None = optional("What to send with each request to it.")
