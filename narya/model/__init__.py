"""What the API answers with, in a module for each tag.

On the wire, names are camelCase and a field that is None is absent. Every name is also `narya.model.NAME`,
which loads on first use, so that a command that imports one tag's module does not pay for the others.
"""

# ruff: noqa: F403

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

CONVERSATION_TAGS = (
    *("messages", "sessions", "changes", "lanes", "ladder", "agents", "providers"),
    *("monitors", "intercom", "schedules", "workflows", "packages"),
)
TAGS = ("host", "sign_in", "tools", "calls", "events", "records", "permissions", *CONVERSATION_TAGS)


@cache
def find_in_tags(package: str, name: str) -> Any:
    """A public name from the first of a package's modules that has it. Later modules are not loaded."""
    for module in ("common", *TAGS):
        if name in (members := vars(import_module(f"{package}.{module}"))) and not name.startswith("_"):
            return members[name]
    raise AttributeError(f"module {package!r} has no attribute {name!r}")


if TYPE_CHECKING:
    from narya.model.agents import *
    from narya.model.calls import *
    from narya.model.changes import *
    from narya.model.common import *
    from narya.model.events import *
    from narya.model.host import *
    from narya.model.intercom import *
    from narya.model.ladder import *
    from narya.model.lanes import *
    from narya.model.messages import *
    from narya.model.monitors import *
    from narya.model.packages import *
    from narya.model.permissions import *
    from narya.model.providers import *
    from narya.model.records import *
    from narya.model.schedules import *
    from narya.model.sessions import *
    from narya.model.sign_in import *
    from narya.model.tools import *
    from narya.model.workflows import *
else:

    def __getattr__(name):
        return find_in_tags(__name__, name)
