"""Mistakes in the config that show only once the servers have listed their tools."""

from collections.abc import Iterator

from narya._util.text import count, suggestion
from narya.api.services import Services
from narya.permissions.rules import any_names
from narya.toolservers.pool import Pool


def tool_diagnostics(services: Services) -> Iterator[str]:
    pools = services.tool_servers.pools.values()
    for pool in pools:
        if pool.config.pin or pool.config.rules_for(with_imported=False):
            yield from _unmatched_globs(pool)
    if not any(pool.config.pin for pool in pools):
        return
    catalogue = services.catalogue()
    for name, section in catalogue.sections.items():
        pinned = [item for item in section.entry.items if item.pinned]
        if left := [item for item in pinned if item.listed_as not in catalogue.listed]:
            yield (
                f'config: server "{name}": the budget has no room for {count(len(left), "pinned tool")}, '
                f'such as "{left[0].tool.name}". '
                f"Pin fewer, or raise catalogue.budget by {sum(item.size for item in left):,}"
            )


def _unmatched_globs(pool: Pool) -> Iterator[str]:
    config, rules = pool.config, pool.config.rules
    tools = {tool for each in pool.servers for tool in each.snapshot.tools}
    settings = {"allow": rules.allow or (), "deny": rules.deny, "ask": rules.ask, "pin": config.pin}
    for key, globs in settings.items():
        for glob in globs if tools else ():
            if glob not in tools and not any(any_names((glob,), config.name, tool) for tool in tools):
                nearest = suggestion(glob, tools)
                yield f'config: server "{config.name}": "{glob}" in {key} matches no tool{nearest}'
