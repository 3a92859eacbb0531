"""Named recipes: instructions, tools, model and policy."""

from attrs import frozen

from narya.model.choices import EntryOrigin, EntryState, PolicyName
from narya.model.common import described, optional


@frozen(kw_only=True)
class Agent:
    """A recipe for a session or a subagent. Only an active one has instructions and tools."""

    name: str = described("What a session or a `task` call names it by.")
    description: str = described("What it is for.")
    instructions: str = described("What its model is told, besides Narya's own instructions.")
    tools: list[str] = described(
        "The tools that it may use, such as `read`, `bash(git:*)` and `github__*`. `*__*` is every MCP tool."
    )
    denied_tools: list[str] | None = optional("Exceptions to `tools`.")
    unknown_tools: list[str] | None = optional(
        "Names in its file that were not understood. They allow nothing."
    )
    model: str | None = optional("The model that it asks for, as its file has it.")
    policy: PolicyName | None = optional("The widest policy that it runs under.")
    origin: EntryOrigin = described("Where on the ladder it is.")
    path: str = described("Its file.")
    state: EntryState = described("Only an `active` agent can be used.")
    problem: str | None = optional("What is wrong with its file.")
