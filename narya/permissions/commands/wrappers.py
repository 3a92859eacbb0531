"""The commands that a command runs through `sudo`, `xargs`, `bash -c` and the like.

Wrappers' options are not modelled: a word after an option is taken both as its value and as the program.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from narya.permissions.commands.parsing import ParsedCommand, parse_command
from narya.permissions.commands.words import ASSIGNMENT, Word, names, words_in
from narya.permissions.locations import IGNORES_CASE

Words = tuple[Word, ...]

SHELLS = names("sh bash dash zsh ksh ash fish")
# How many operands come before the program.
WRAPPERS = {
    **dict.fromkeys(["env", "command", "builtin", "exec", "sudo", "doas", "nohup", "time", "nice", "!"], 0),
    **dict.fromkeys(["ionice", "xargs", "setsid", "stdbuf", "strace", "busybox", "watch", "npx", "uvx"], 0),
    **dict.fromkeys(["timeout", "flock", "chroot", "taskset", "chrt"], 1),
}
# Programs whose subcommand `run` or `exec` is a wrapper.
RUNNERS = names("uv poetry pipenv pdm conda bundle npm pnpm yarn")
_FIND_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")
_GIT_OPTIONS_WITH_VALUE = (
    "-C",
    "-c",
    "--git-dir",
    "--work-tree",
    "--namespace",
    "--config-env",
    "--attr-source",
)
_MAX_WORDS = 200_000
_MAX_SCRIPTS = 20

# Stands for words that cannot be known.
_UNKNOWN = Word("", "", "", prefix="", has_expansion=True, may_split=True)


def program_name(word: Word) -> str:
    name = word.text.rpartition("/")[2]
    return name.lower() if IGNORES_CASE else name


def has_known_name(program: Word) -> bool:
    """Whether at most its folder is unknown, as in `"$PWD/bin/tool"`."""
    return program.is_literal or bool(re.search(r"/[\w.+-]+\Z", program.text))


@lru_cache(maxsize=8)
def invocations(command: ParsedCommand) -> Sequence[Words]:
    """Each reading of each command that could run. What cannot be known is a word that is not literal."""
    found: list[Words] = []
    pending: list[Words | ParsedCommand | str] = [command]
    words_left, scripts_left = _MAX_WORDS, _MAX_SCRIPTS
    # The list grows during the loop, so that outer commands come first.
    for item in pending:
        if isinstance(item, str):
            scripts_left -= 1
            pending.append(parse_command(item) if scripts_left >= 0 else (_UNKNOWN,))
        elif isinstance(item, ParsedCommand):
            found += [] if item.is_parsed else [(_UNKNOWN,)]
            pending += [part.words for part in item.parts]
            pending += [part.assignments + part.words for part in item.parts if part.assignments]
        elif item:
            found.append(item)
            for inner in _inner(item) if words_left > 0 else ():
                pending.append(inner)
                words_left -= len(inner)
                if words_left <= 0:
                    found.append((_UNKNOWN,))
                    break
    return found


def _inner(words: Words) -> Iterator[Words | str]:
    """Commands as words, and scripts as text."""
    name, arguments = program_name(words[0]), words[1:]
    if not has_known_name(words[0]) or ASSIGNMENT.match(words[0].source):
        return
    if name != words[0].text:
        yield (Word(name, name, name), *arguments)
    elif name == "git":
        yield from _without_git_options(words)
    elif name in SHELLS or name == "su":
        yield from _shell_scripts(arguments)
    elif name == "eval":
        yield from _script([word for word in arguments if word.text != "--"])
    elif name in ("trap", "alias"):
        for word in arguments:
            yield from _script([word._replace(text=word.text.partition("=")[2]) if name == "alias" else word])
    elif name == "find":
        yield from _find_actions(arguments)
    elif name == "xargs":
        yield from _xargs_commands(arguments)
    elif name in RUNNERS and arguments and arguments[0].text in ("run", "exec"):
        yield from _wrapped(arguments[1:], 0)
    elif name in WRAPPERS and not (name == "command" and arguments and arguments[0].text in ("-v", "-V")):
        for index, word in enumerate(arguments):
            if name == "env" and (split := re.match(r"-[iv]*S|--split-string=?", word.text)):
                yield (words[0], *words_in(word.text[split.end() :]), *arguments[index + 1 :])
        for inner in _wrapped(arguments, WRAPPERS[name]):
            yield inner
            if " " in inner[0].text and inner[0].is_literal:
                # As in `watch 'git push'`, `flock file -c 'git push'` and `env -S 'git push'`.
                yield from _script(inner)


def _wrapped(arguments: Words, operands: int) -> Iterator[Words]:
    follows_option = False
    for index, word in enumerate(arguments):
        is_option = word.text.startswith("-")
        if word.may_split or not (is_option or ASSIGNMENT.match(word.text)):
            if not operands or word.may_split:
                yield arguments[index:]
            elif follows_option:
                yield from _wrapped(arguments[index + 1 :], 0)
            if not follows_option:
                if not operands:
                    return
                operands -= 1
        follows_option = is_option and word.text != "--" and "=" not in word.text


def _script(words: Sequence[Word]) -> Iterator[Words | str]:
    yield " ".join(word.text for word in words)
    if not all(word.is_literal for word in words):
        yield (_UNKNOWN,)


def _shell_scripts(arguments: Words) -> Iterator[Words | str]:
    for index, word in enumerate(arguments):
        if re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*|--command", word.text):
            for inner in _wrapped(arguments[index + 1 :], 0):
                yield from _script(inner[:1])
            # `_wrapped` passes over a script that begins with an assignment.
            yield from (script.text for script in arguments[index + 1 :] if ASSIGNMENT.match(script.text))
            return
    if reads_script_from_input(arguments) or arguments[0].could_become_option:
        yield (_UNKNOWN,)


def reads_script_from_input(arguments: Words) -> bool:
    """Whether a shell or interpreter with these arguments seems to."""
    texts = [word.text for word in arguments]
    if texts in (["--version"], ["--help"]):
        return False
    return all(text.startswith("-") for text in texts) or texts[0] in ("-", "-s", "/dev/stdin")


def _filled_in(words: Words, placeholder: str) -> Words:
    return tuple(
        word._replace(prefix=word.text.partition(placeholder)[0])
        if word.is_literal and placeholder in word.text
        else word
        for word in words
    )


def _find_actions(arguments: Words) -> Iterator[Words]:
    start = None
    for index, word in enumerate(arguments):
        if start is None and word.text in _FIND_ACTIONS:
            start = index + 1
        elif start is not None and (
            word.text == ";" or (word.text, arguments[index - 1].text) == ("+", "{}")
        ):
            yield _filled_in(arguments[start:index], "{}")
            start = None
    if start is not None:
        yield arguments[start:]


def _xargs_commands(arguments: Words) -> Iterator[Words]:
    replacing = re.search(r"(?:^| )-\w*?I ?(\S+)", " ".join(word.text for word in arguments))
    placeholder = replacing[1] if replacing else "{}"
    for inner in _wrapped(arguments, 0):
        if inner[0].text != placeholder or len(inner) == 1:
            yield _filled_in(inner, placeholder)
            yield (*_filled_in(inner, placeholder), _UNKNOWN)


def _without_git_options(words: Words) -> Iterator[Words]:
    index = 1
    while index < len(words) and words[index].text.startswith("-"):
        index += 2 if words[index].text in _GIT_OPTIONS_WITH_VALUE else 1
    if index > 1:
        yield (words[0], *words[index:])
    if any(word.may_split or "alias." in word.text.lower() for word in words[1:index]):
        yield (words[0], _UNKNOWN)
