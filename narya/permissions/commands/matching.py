"""Matching commands with rules: generously for `deny` and `ask`, and strictly for `allow`."""

from collections.abc import Sequence

from narya.permissions.commands.globs import command_glob, escaped
from narya.permissions.commands.offers import runs_its_input, words_to_keep
from narya.permissions.commands.parsing import ParsedCommand, Part
from narya.permissions.commands.reading import only_reads
from narya.permissions.commands.tree import TAKE_NAMES
from narya.permissions.commands.words import ASSIGNMENT, tokens_in
from narya.permissions.commands.wrappers import Words, has_known_name, invocations


def first_match(command: ParsedCommand, globs: Sequence[str]) -> str | None:
    """The first glob that matches anything that the command could run."""
    if not globs:
        return None
    texts = {" ".join(word.text for word in words) for words in invocations(command)}
    for glob in globs:
        pattern = command_glob(glob)
        if pattern.covers_everything or any(map(pattern.matches, texts)):
            return glob
        # As in `curl * | sh` and `* > /etc/*`.
        if pattern.has_operators and any(
            pattern.matches(" ".join(token.text for token in tokens_in(text)))
            for text in (command.text, *(part.text for part in command.parts))
        ):
            return glob
    return None


def might_match(command: ParsedCommand, globs: Sequence[str]) -> bool:
    """Whether what is unknown until the command runs could match a glob."""
    starts = {start for words in invocations(command) if (start := _known_start(words)) is not None}
    return any(command_glob(glob).could_match(start) for glob in globs for start in starts)


def _known_start(words: Words) -> str | None:
    """The text before the first thing that bash expands, if there is any such thing."""
    if ASSIGNMENT.match(words[0].source) and not words[0].may_split:
        return None
    for index, word in enumerate(words):
        if word.prefix is not None and (index or not has_known_name(word)):
            # Any program could be at the end of `/usr/bin/$name`.
            is_path = index == 0 and not ASSIGNMENT.match(word.source)
            return "" if is_path else " ".join([*(known.text for known in words[:index]), word.prefix])
    return None


def uncovered(command: ParsedCommand, globs: Sequence[str]) -> list[Part]:
    """The parts that no glob covers. For a command that is not understood, all of them: at least one."""
    if not command.is_understood:
        return list(command.parts)
    if any(command_glob(glob).covers_everything for glob in globs):
        return []
    left = [part for part in command.parts if not any(_covers(glob, part) for glob in globs)]
    if len(left) == len(command.parts):
        return left
    return [part for part in left if not _only_carries_text(part)]


def _covers(glob: str, part: Part) -> bool:
    if not part.words or part.may_write:
        return False
    # `printf -v PATH .` and `read PATH` are assignments.
    if part.words[0].text in TAKE_NAMES - {"export", "unset"} and not only_reads(part):
        return False
    pattern = command_glob(glob)
    has_input = any(redirection.is_inline or redirection.opens_file for redirection in part.redirections)
    return pattern.covers(part) and not (pattern.is_exact and has_input)


def _only_carries_text(part: Part) -> bool:
    """Whether it is `cat <<EOF`, as in a commit's message, or the `2>&1` of a group."""
    if part.assignments or any(redirection.opens_file for redirection in part.redirections):
        return False
    has_text = any(redirection.is_inline for redirection in part.redirections)
    return [word.spelling for word in part.words] == (["cat"] if has_text else [])


def rule_for(part: Part) -> str | None:
    """The glob to offer for "don't ask again", or None if none would say what it allows."""
    if not part.words or not part.is_understood or runs_its_input(part):
        return None
    length = words_to_keep(part)
    kept = part.assignments + part.words[:length]
    if any(word.has_expansion for word in kept):
        return None
    glob = escaped(kept).strip() + ("" if length is None else " *")
    return glob if _covers(glob, part) else None
