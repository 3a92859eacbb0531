"""The text that a model gets from `find_tools`."""

import json
from collections.abc import Container, Sequence
from itertools import groupby

import trio

from narya._util.text import count, one_line, printable, shorten
from narya.tools.entry import Item, RegistryEntry
from narya.tools.fixed import CALL_READ_ONLY_TOOL, CALL_TOOL
from narya.tools.search.ranking import Search, named
from narya.tools.search.signatures import Detail, parameter_lines

REPLY_CHARACTERS = 4_000
_DEFAULT_LIMIT = 8
_CHARACTERS_A_TOOL = REPLY_CHARACTERS // _DEFAULT_LIMIT
_ALWAYS_SHOWN = 5
_NAME_LENGTH = 200
# The levels of detail, in the order that they are tried.
_DETAILS = (
    Detail(description=1_000, note=300, depth=5, choices=50),
    Detail(description=400, note=120, depth=4, choices=25),
    Detail(description=220, note=60, depth=3, choices=12),
    Detail(description=160, note=0, depth=3, choices=12),
    Detail(description=100, note=0, depth=0, choices=7),
)
_HOW_TO_CALL = f"Call with {CALL_TOOL}(server, tool, arguments), or {CALL_READ_ONLY_TOOL} if read-only."
_NOTATION = '"?" marks an optional parameter. Where "…" cuts a tool short, search for its exact name.'
_FRAME = len(_HOW_TO_CALL + _NOTATION) + 120


async def find_tools(
    search: Search,
    entries: Sequence[RegistryEntry],
    query: str,
    limit: int | None,
    listed: Container[str] = (),
) -> str:
    """About `REPLY_CHARACTERS` of text, unless `limit` asks for more or the query is a tool's exact name.

    `listed` has the names that the agent can call directly.
    """
    found = await search.rank(entries, query)
    return await trio.to_thread.run_sync(_reply, found, query, limit, listed, abandon_on_cancel=True)


def _reply(found: Sequence[Item], query: str, limit: int | None, listed: Container[str]) -> str:
    if not query.strip():
        return _listing(found, limit) if found else "There are no tools."
    if not found:
        return "No tool matched. Try other words, or an empty query to list the tools."
    if exact := named(found, query):
        entries = [f"{_heading(item)}\n{_definition(item)}" for item in exact[:limit]]
        more = _more(len(found) - len(entries), "Use other words")
        return "\n\n".join([*entries, more + _how_to_call(exact[:limit], listed)])
    entries = _summaries(found, limit)
    more = _more(len(found) - len(entries), "Raise limit or use other words")
    return "\n\n".join([*entries, f"{more}{_how_to_call(found[: len(entries)], listed)} {_NOTATION}"])


def _how_to_call(shown: Sequence[Item], listed: Container[str]) -> str:
    direct = [item.listed_as for item in shown if item.listed_as in listed]
    if not direct:
        return _HOW_TO_CALL
    advice = f"Call these directly, by their names in your list: {', '.join(direct)}."
    return advice if len(direct) == len(shown) else f"{advice}\nFor the others: {_HOW_TO_CALL}"


def _more(left: int, remedy: str) -> str:
    return f"{count(left, 'more tool')} matched. {remedy} to see them.\n" if left else ""


def _heading(item: Item) -> str:
    read_only = item.tool.is_read_only
    name = shorten(printable(item.tool.name), _NAME_LENGTH)
    return f"server: {printable(item.server)}, tool: {name} ({'read-only' if read_only else 'not read-only'})"


def _definition(item: Item) -> str:
    """As its server gave it, which `item.definition` is not."""
    return printable(json.dumps(item.tool.definition, ensure_ascii=False, separators=(",", ":")))


def _summary(item: Item, detail: Detail) -> str:
    definition = item.tool.definition
    description = one_line(definition.get("description") or definition.get("title", ""), detail.description)
    parameters = parameter_lines(definition["inputSchema"], detail) or ["(no parameters)"]
    return "\n".join(filter(None, [_heading(item), description, *(f"  {line}" for line in parameters)]))


def _summaries(found: Sequence[Item], limit: int | None) -> list[str]:
    """Each tool in the most detail that fits its share of what is left. Better matches get larger shares."""
    wanted = found[: limit or _DEFAULT_LIMIT]
    promised = len(wanted) if limit else min(len(wanted), _ALWAYS_SHOWN)
    room = max(REPLY_CHARACTERS, len(wanted) * _CHARACTERS_A_TOOL) - _FRAME
    entries: list[str] = []
    for item in wanted:
        to_come = promised - len(entries)
        share = room * 3 // (2 * to_come + 1) if to_come > 0 else room
        for detail in _DETAILS:
            if len(entry := _summary(item, detail)) <= share:
                break
        if len(entry) > share and to_come <= 0:
            break
        entries.append(shorten(entry, max(share, room - (to_come - 1) * _CHARACTERS_A_TOOL // 2)))
        room -= len(entries[-1]) + len("\n\n")
    return entries


def _listing(items: Sequence[Item], limit: int | None) -> str:
    """Names by server. Servers take turns, so that a large one does not hide the rest."""
    servers = {server: list(tools) for server, tools in groupby(items, key=lambda item: item.server)}
    in_turns = sorted((turn, server) for server, tools in servers.items() for turn in range(len(tools)))
    names: dict[str, list[str]] = {}
    room = REPLY_CHARACTERS - _FRAME
    for turn, server in in_turns[:limit]:
        name = shorten(printable(servers[server][turn].tool.name), _NAME_LENGTH)
        room -= len(f"{name}, ") + (0 if turn else len(_server_label(server, len(servers[server]))))
        if room < 0:
            break
        names.setdefault(server, []).append(name)
    lines = [_server_label(server, len(servers[server])) + ", ".join(names[server]) for server in names]
    more = _more(len(items) - sum(map(len, names.values())), "Give a server or a few words")
    return "\n".join([*lines, "", f"{more}Search for a tool's exact name to get its definition."])


def _server_label(server: str, tools: int) -> str:
    return f"{printable(server)} ({count(tools, 'tool')}): "
