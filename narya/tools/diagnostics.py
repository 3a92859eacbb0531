"""Mistakes in the config that show only once the sources have listed their tools."""

from collections.abc import Collection, Iterator

from narya._util.text import count, suggestion
from narya.config.types import ToolSettings
from narya.permissions.rules import any_names
from narya.tools.catalogue import Catalogue


def unmatched_globs(config: ToolSettings, tools: Collection[str]) -> Iterator[str]:
    rules = config.rules
    settings = {"allow": rules.allow or (), "deny": rules.deny, "ask": rules.ask, "pin": config.pin}
    for key, globs in settings.items():
        for glob in globs if tools else ():
            if glob not in tools and not any(any_names((glob,), config.name, tool) for tool in tools):
                nearest = suggestion(glob, tools)
                yield f'config: server "{config.name}": "{glob}" in {key} matches no tool{nearest}'


def pins_left_out(catalogue: Catalogue) -> Iterator[str]:
    for name, section in catalogue.sections.items():
        left = [
            item for item in section.entry.items if item.pinned and item.listed_as not in catalogue.listed
        ]
        if left:
            yield (
                f'config: server "{name}": the budget has no room for {count(len(left), "pinned tool")}, '
                f'such as "{left[0].tool.name}". '
                f"Pin fewer, or raise catalogue.budget by {sum(item.size for item in left):,}"
            )
