"""Values of front matter, whether YAML read them or they are the rest of a line."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

_TOKEN = re.compile(r"""(?<!\S)#[^\n]*|(?<!\s)\s++\(|[()]|[\s,\[\]"']|[^\s,\[\]"'()]+""")
_SEPARATOR = re.compile(r"""[\s,\[\]"']|#.*""")


def field_of(fields: Mapping[str, Any], *keys: str, default: Any = None) -> Any:
    """The value of the first key that is there. `maxTurns`, `max-turns` and `max_turns` are one key."""
    found = {str(key).replace("-", "").replace("_", "").lower(): value for key, value in fields.items()}
    return next((found[key] for key in keys if key in found), default)


def text_of(value: Any) -> str:
    """A short value without its quotes or a comment after it. Empty for a list or a table."""
    text = str(value) if isinstance(value, str | int | float) else ""
    return text.partition(" #")[0].strip().strip("\"'")


def flag_of(value: Any) -> bool | None:
    text = text_of(value).lower()
    return (
        True if text in ("true", "yes", "on", "1") else False if text in ("false", "no", "off", "0") else None
    )


def names_of(value: Any) -> list[str] | None:
    """The names in a list or a string, each with what it has in parentheses. None if it is neither."""
    items = [] if value is None else value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str) for item in items):
        return None
    return [name for item in items for name in _split(item) if name not in ("", "-")]


def _split(text: str) -> Iterator[str]:
    depth = 0
    name: list[str] = []
    for token in _TOKEN.findall(text):
        if not depth and _SEPARATOR.fullmatch(token):
            yield "".join(name)
            name = []
        else:
            name.append(token)
            depth = max(depth + (token.strip() == "(") - (token == ")"), 0)
    yield "".join(name)
