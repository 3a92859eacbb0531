"""Mistakes in the config that show only once the servers have listed their tools."""

from collections.abc import Iterator

from narya.catalogue.registry import Registry
from narya.config.rules import any_names
from narya.text import count, suggestion
from narya.toolservers.fleet import Fleet


def tool_diagnostics(fleet: Fleet, registry: Registry) -> list[str]:
    return [*_unmatched_globs(fleet), *_pins_left_out(fleet, registry)]


def _unmatched_globs(fleet: Fleet) -> Iterator[str]:
    for name, pool in fleet.pools.items():
        rules = pool.config.rules
        globs = {"allow": rules.allow or (), "deny": rules.deny, "ask": rules.ask, "pin": pool.config.pin}
        if not any(globs.values()):
            continue
        tools = {tool for each in pool.supervisors for tool in each.snapshot.tools}
        for key, patterns in globs.items():
            for glob in patterns if tools else ():
                if glob not in tools and not any(any_names((glob,), name, tool) for tool in tools):
                    nearest = suggestion(glob, tools)
                    yield f'config: server "{name}": "{glob}" in {key} matches no tool{nearest}'


def _pins_left_out(fleet: Fleet, registry: Registry) -> Iterator[str]:
    if not any(pool.config.pin for pool in fleet.pools.values()):
        return
    catalogue = registry.catalogue()
    for name, entry in catalogue.entries.items():
        left = [item for item in entry.shelf.items if item.pinned and item.listed_as not in catalogue.listed]
        if left:
            yield (
                f'config: server "{name}": the budget has no room for {count(len(left), "pinned tool")}, '
                f'such as "{left[0].tool.name}". '
                f"Pin fewer, or raise catalogue.budget by {sum(item.size for item in left):,}"
            )
