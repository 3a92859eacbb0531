"""Skills and commands, and the trust that a repository's own need."""

from datetime import datetime
from typing import Literal

from attrs import frozen

from narya.model.choices import EntryOrigin, EntryState
from narya.model.common import described, optional


@frozen(kw_only=True)
class LadderEntry:
    """A skill or a command."""

    name: str = described("As it is typed after the slash.")
    kind: Literal["skill", "command"] = described("A model can load a skill by itself.")
    description: str = described("One printable line.")
    origin: EntryOrigin = described("Where on the ladder it is.")
    path: str = described("Its file.")
    state: EntryState = described("Only an `active` entry can be used.")
    problem: str | None = optional("What is wrong with its file.")
    argument_hint: str | None = optional("What to type after its name.")
    user_invocable: bool = described("Whether `/name` means this entry, and so whether to offer it.")


@frozen(kw_only=True)
class Expansion:
    """What a skill or a command sends to the model."""

    text: str = described("With the arguments in it. Its commands and `@path`s are left as they are.")


@frozen(kw_only=True)
class Trust:
    """Whether a repository's own skills, commands, agents and workflows count."""

    directory: str = described("The repository's real path, or the directory's outside a repository.")
    trusted: bool = described("Its worktrees share this.")
    trusted_at: datetime | None = optional("When a person trusted it.")
    withheld: int | None = optional("How many entries are withheld, if one directory was asked about.")
