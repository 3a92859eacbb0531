"""How a rule of `[permissions]` is written: a glob over tools' names, or `kind(glob)`."""

import re

from narya._util.text import suggestion

_KINDS = ("read", "edit", "bash", "network", "unsandboxed")
_WITH_KIND = re.compile(r"([^()]*)\((.*)\)", re.DOTALL)


def split_rule(rule: str) -> tuple[str | None, str]:
    """The rule's kind, which is None for a rule over tools' names, and its glob."""
    rule = rule.strip()
    match = _WITH_KIND.fullmatch(rule)
    return (match[1].strip(), match[2].strip()) if match else (None, rule)


def mistake_in_rule(rule: str) -> str | None:
    """Why a rule could never match what its author meant, as a clause about the rule."""
    kind, glob = split_rule(rule)
    if kind is None:
        if not glob:
            return "it is empty"
        if "(" in glob or ")" in glob:
            return 'its parentheses do not enclose a glob, as in "read(*.pem)"'
        if re.search(r"[\s/~]", glob):
            return 'it is no tool\'s name; a path is written as in "read(*.pem)"'
        return None
    if kind not in _KINDS:
        nearest = suggestion(kind.lower(), _KINDS) or f" (the kinds are {', '.join(_KINDS)})"
        return f'"{kind}" is no kind of rule{nearest}'
    if not glob:
        return f'it has no glob; "{kind}(*)" matches everything'
    if kind in ("read", "edit"):
        if glob.startswith("!"):
            return 'a glob cannot be negated with "!"'
        if re.match(r"~[^/]*[^/]/|\$\{?\w+\}?/", glob):
            return 'a glob has no variables or users\' names; start it with "~/" or "/"'
        if re.search(r"\{.*,.*\}", glob):
            return 'a glob has no "{a,b}"; write a rule for each'
    return None
