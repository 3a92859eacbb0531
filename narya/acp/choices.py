"""What an editor offers beside the prompt: modes, models and commands."""

from collections.abc import Iterable
from typing import Any

from acp import schema

from narya.model import Session
from narya.model.ladder import LadderEntry

PLAN = "plan"
# From the strictest to the widest. All but the first are policies.
MODES = {
    PLAN: "The plan agent reads and proposes, and changes nothing.",
    "read-only": "The model may read, and change nothing.",
    "workspace": "The model may change the project and run sandboxed commands. Anything else asks.",
    "unrestricted": "The model may change any file and run any command, with no sandbox and without asking.",
}
NO_MODEL = "none"

_OWN_COMMANDS = {
    "compact": ("Replace the older messages with a summary", None),
    "undo": ("Put back the files that the last turn changed", "a turn or an undo, if not the last"),
}


def mode_of(session: Session) -> str:
    return PLAN if session.agent == PLAN else session.policy


def modes(session: Session) -> schema.SessionModeState:
    offered = [
        schema.SessionMode(id=key, name=key.capitalize(), description=text) for key, text in MODES.items()
    ]
    return schema.SessionModeState(current_mode_id=mode_of(session), available_modes=offered)


def config_options(session: Session, models: Iterable[str]) -> list[Any]:
    option, model = schema.SessionConfigSelectOption, session.model or NO_MODEL
    return [
        schema.SessionConfigOptionSelect(
            id="mode",
            name="Mode",
            category="mode",
            current_value=mode_of(session),
            options=[
                option(value=key, name=key.capitalize(), description=text) for key, text in MODES.items()
            ],
        ),
        schema.SessionConfigOptionSelect(
            id="model",
            name="Model",
            category="model",
            current_value=model,
            options=[option(value=each, name=each) for each in sorted({model, *models})],
        ),
    ]


def commands(ladder: Iterable[LadderEntry]) -> schema.AvailableCommandsUpdate:
    usable = (each for each in ladder if each.state == "active" and each.user_invocable)
    # An editor may refuse arguments for a command that has no hint.
    found = {each.name: (each.description, each.argument_hint or "arguments") for each in usable}
    return schema.AvailableCommandsUpdate(
        available_commands=[
            schema.AvailableCommand(
                name=name,
                description=description,
                input=schema.AvailableCommandInput(schema.UnstructuredCommandInput(hint=hint))
                if hint
                else None,
            )
            for name, (description, hint) in {**found, **_OWN_COMMANDS}.items()
        ]
    )


def state(session: Session, models: Iterable[str]) -> list[Any]:
    """The updates that say how a session now stands."""
    updates: list[Any] = [
        schema.CurrentModeUpdate(current_mode_id=mode_of(session)),
        schema.ConfigOptionUpdate(config_options=config_options(session, models)),
    ]
    if session.title:
        updates.append(schema.SessionInfoUpdate(title=session.title))
    if (context := session.context) and context.window:
        cost = None if session.usage.cost is None else schema.Cost(amount=session.usage.cost, currency="USD")
        updates.append(schema.UsageUpdate(used=context.tokens, size=context.window, cost=cost))
    return updates
