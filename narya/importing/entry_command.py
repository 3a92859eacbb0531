"""What a command line really runs: `mcp-remote`, Narya itself, or a package."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import PurePath

from narya.config.defaults import package_name
from narya.importing.entry_parts import ADDRESS_KEYS, Document, command_line, transport_of

_MCP_REMOTE = re.compile(r"(.*/)?mcp-remote(@[^/]*)?")
_LAUNCHERS = ("npx", "bunx", "pnpx", "pnpm", "npm", "yarn", "bun", "mcp-remote")
_RUNNER = re.compile(r"[bp]?npx|p?npm|yarn|bunx?|deno|node|uvx?|pipx|python[\d.]*|docker|podman")
_VERBS = ("run", "dlx", "exec", "tool", "x")
_OPTION_WITH_VALUE = re.compile(r"-[ev]|--(env|env-file|volume|mount|name|network|directory|with|python)")
_OPTION_WITH_CODE = re.compile(
    r"--(directory|project|from|prefix|with-editable|with-requirements|manifest-path)"
)
_SCRIPT = re.compile(r"[^=]*\.(py|[cm]?[jt]s|sh|rb|php|pl|jar|dll|go)")
_HARMLESS = ("--allow-http", "--debug", "--silent", "--enable-proxy")
_NARYA = re.compile(r"(.*/)?narya(-host)?([@=][^/]*)?")
_HEADER_VARIABLE = re.compile(r"\$?\$\{([A-Za-z_]\w*)\}")
_FILLER = re.compile(r"^(mcp[-_])?(server[-_])?|([-_]mcp)?([-_]server)?(\.\w+)?$")
_NOT_A_NAME = re.compile(r"\d*|mcp|server|api|www|index|main|dist|build|src|run|tool|dlx")


def is_narya(entry: Document) -> bool:
    words = command_line(entry)
    programs = [*words[:1], *(word for word, after in pairwise(words) if after in ("mcp", "--home"))]
    return any(map(_NARYA.fullmatch, programs)) or "/narya.sock" in _url_of(entry)


def offers_every_server(entry: Document) -> bool:
    """Whether an entry of Narya's is `narya mcp` with no server named."""
    words = command_line(entry)
    return words[-1:] == ["mcp"] or words[-3:-1] == ["mcp", "--home"]


def unwrap(entry: Document, notes: list[str]) -> Document:
    """The url that a converted entry reaches through `mcp-remote`, or else the entry itself."""
    words = command_line(entry)
    place = next((index for index, word in enumerate(words) if _MCP_REMOTE.fullmatch(word)), None)
    if place is None or PurePath(words[0]).name not in _LAUNCHERS:
        return entry
    env, used = entry.get("env", {}), set()

    def fill(reference: re.Match[str]) -> str:
        # mcp-remote fills in a header's variables itself, whether or not the agent does.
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
        elif "url" not in remote and word.startswith(("http://", "https://", "${")):
            remote = {"url": word, **remote}
        elif word not in (*_HARMLESS, "--") and not word.isdigit():
            option = word.partition("=")[0] if word.startswith("--") else "an argument"
            notes.append(f"still runs through mcp-remote, because of {option}")
            return entry
    if "url" not in remote:
        return entry
    if unused := sorted(env.keys() - used):
        notes.append(f"still runs through mcp-remote, because of {', '.join(unused)} in its env")
        return entry
    notes.append("connects to its url without mcp-remote, and takes its headers from config.toml")
    return remote


def program_of(entry: Document) -> str:
    """What stays the same when an entry's settings are edited: its address, its package or its program."""
    if "url" in entry:
        return re.sub(r"(?<=//)[^/]*@|/?([?#].*)?$", "", entry["url"])
    words = command_line(entry)
    program = PurePath(words[0]).name
    operands = (
        package_name(word)
        for before, word in pairwise(words)
        if not (word.startswith("-") or word in _VERBS or _OPTION_WITH_VALUE.fullmatch(before))
    )
    return next(operands, program) if _RUNNER.fullmatch(program) else package_name(program)


def code_paths(words: Sequence[str]) -> list[str]:
    """The words that may be paths to a server's own code, and not to what it works on."""
    program, *args = words
    paths = [program] * ("/" in program) + [arg for arg in args if _SCRIPT.fullmatch(arg)]
    if _RUNNER.fullmatch(PurePath(program).name) or program in ("go", "tsx", "cargo", "dotnet"):
        rest = iter(args)
        # Up to the first operand, the arguments are the launcher's.
        for word in rest:
            option, equals, value = word.partition("=")
            if _OPTION_WITH_CODE.fullmatch(option):
                paths.append(value if equals else next(rest, ""))
            elif _OPTION_WITH_VALUE.fullmatch(word):
                next(rest, "")
            elif not word.startswith("-") and word not in _VERBS:
                return [*paths, word]
    return paths


def name_for(entry: Document) -> str:
    """A name for an entry that came without one, from its address or its package."""
    words = command_line(entry)
    if host := re.search(r"https?://(?:[^/\s]*@)?([\w.-]+)", _url_of(entry) or " ".join(words)):
        candidates = host[1].split(".")
    else:
        # Only a word that looks like a package or a script is used, since any other may be a secret.
        packages = [
            word for word in words[1:] if "mcp" in word.lower() and re.fullmatch(r"[\w@][\w@/.:-]*", word)
        ]
        packages += [word for word in words[1:] if word.startswith("@") or word.endswith((".js", ".py"))]
        parts = [part for word in [*packages, *words[:1]] for part in reversed(word.lstrip("@").split("/"))]
        candidates = [_FILLER.sub("", re.split("[@:]", part)[0]) for part in parts]
    return next((name for name in candidates if not _NOT_A_NAME.fullmatch(name)), "server")


def _url_of(entry: Document) -> str:
    transport = transport_of(entry)
    return next((str(transport[key]) for key in ADDRESS_KEYS if key in transport), "")
