"""The one thing that a user installs: resources, code or both."""

from attrs import frozen

from narya.model.common import described, optional


@frozen(kw_only=True)
class PackageHook:
    """A command that runs at an event of a session."""

    event: str = described("Such as `PreToolUse`.")
    matcher: str = described("Which tools or starts it runs for. Empty for all.")
    command: str = described("As a line for a shell.")


@frozen(kw_only=True)
class PackageExtension:
    """A claim to a slot."""

    slot: str = described("`compaction` or `title`.")
    command: str = described("As a line for a shell.")
    active: bool = described("Whether this package has the slot.")


@frozen(kw_only=True)
class Package:
    """An installed package. Its skills, commands, agents and workflows are on the ladder."""

    name: str = described("The name of its folder, and the prefix of its entries on the ladder.")
    version: str | None = optional("As its manifest has it.")
    description: str = described("What it is for.")
    path: str = described("Its folder.")
    source: str | None = optional("Where it was installed from. Absent if it was put there by hand.")
    commit: str | None = optional("The commit that was installed.")
    installed_at: str | None = optional("When this version was installed, in ISO 8601.")
    servers: list[str] = described("Its tool servers that are switched on, by their names in the host.")
    hooks: list[PackageHook] = described("Its hooks.")
    extensions: list[PackageExtension] = described("The slots that it claims.")
    unsupported: list[str] = described("Its parts that Narya lacks, and leaves out.")
    problem: str | None = optional("Why it cannot be read. Nothing of it is in force then.")
