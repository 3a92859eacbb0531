import json
import math
import re

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from narya.config.types import SMALLEST_BUDGET
from narya.tools.catalogue import Catalogue
from narya.tools.entry import RegistryEntry
from narya.tools.source import Tool
from narya.toolservers.protocol.listing import TOOLS
from narya.wire.names import listed_name


def shelf(server, tools, pin=()):
    return RegistryEntry.of(
        server, {name: Tool(name, TOOLS.mend({"name": name, **more})) for name, more in tools.items()}, pin
    )


def uniform(count, size=300):
    return {f"tool_{number}": {"description": "d" * size} for number in range(count)}


def shown(catalogue):
    return json.loads(bytes(catalogue.tools))


def real_size(catalogue):
    return len(json.dumps(shown(catalogue), ensure_ascii=False, separators=(",", ":")))


def forms(catalogue):
    return {server.name: server.form for server in catalogue.cost().servers}


PIECES = st.sampled_from(
    ["a", "_", "__", "-", ".", "é", "😀", '"', "\\", "\n", "\x1b", "\ud800", "long" * 12]
)
NAMES = st.lists(PIECES, min_size=1, max_size=3).map("".join)
DEFINITIONS = st.builds(
    lambda text, times, number: {"description": text * times, "inputSchema": {"maximum": number}},
    NAMES,
    st.integers(0, 100),
    st.sampled_from([1, 0.5, 1e308, 1e-7, math.nan, 10**30]),
)
SERVERS = st.dictionaries(
    NAMES.filter(str.isprintable),
    st.tuples(
        st.dictionaries(NAMES, DEFINITIONS, max_size=8), st.lists(st.sampled_from(["*", "a*"]), max_size=1)
    ),
    max_size=8,
)


@settings(suppress_health_check=list(HealthCheck))
@given(SERVERS, st.integers(SMALLEST_BUDGET, 8000))
def test_any_catalogue_is_within_budget_adds_up_and_is_repeatable(servers, budget):
    catalogue, again = (
        Catalogue([shelf(name, *rest) for name, rest in servers.items()], budget) for _ in "12"
    )
    cost = catalogue.cost()
    assert real_size(catalogue) == len(bytes(catalogue.tools).decode()) == cost.total <= budget
    assert cost.fixed + sum(map(catalogue.size_of, servers)) == cost.total
    assert bytes(catalogue.tools) == bytes(again.tools)
    names = [tool["name"] for tool in shown(catalogue)]
    assert len(set(names)) == len(names)


@given(st.sets(st.tuples(NAMES, NAMES), min_size=2, max_size=30))
def test_listed_names_are_valid_and_distinct(pairs):
    pairs |= {("a_", "a"), ("a", "_a"), ("a__a", "a"), ("a", "a__a")}
    names = {listed_name(*pair) for pair in pairs}
    assert len(names) == len(pairs)
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,48}", name) for name in names)


def test_the_fixed_tools_are_always_there_and_small():
    catalogue = Catalogue([], SMALLEST_BUDGET)
    assert [tool["name"] for tool in shown(catalogue)] == ["find_tools", "call_tool", "call_read_only_tool"]
    assert shown(catalogue)[1]["annotations"]["destructiveHint"]
    assert real_size(catalogue) < 3000


def test_a_large_server_starves_no_other():
    shelves = [shelf("huge", uniform(2000)), shelf("middle", uniform(40)), shelf("small", uniform(3))]
    catalogue = Catalogue(shelves, 5000)
    assert forms(catalogue) == {"huge": "line", "middle": "names", "small": "full"}
    assert "\nhuge: 2,000 tools\nmiddle: tool_0, tool_1" in shown(catalogue)[0]["description"]


def test_pins_have_first_claim_and_take_turns():
    shelves = [shelf("a", uniform(50), ["*"]), shelf("b", uniform(50), ["tool_49"]), shelf("c", uniform(3))]
    listed = Catalogue(shelves, SMALLEST_BUDGET).listed
    assert {"a__tool_0", "b__tool_49"} <= listed.keys()
    assert "c__tool_0" not in listed


def test_servers_that_do_not_fit_share_one_counted_line():
    catalogue = Catalogue([shelf(f"server-{number}", uniform(2)) for number in range(1024)], SMALLEST_BUDGET)
    counted = list(forms(catalogue).values()).count("counted")
    assert shown(catalogue)[0]["description"].endswith(f"(and {counted} servers not named here)")
    assert real_size(catalogue) == catalogue.cost().total <= SMALLEST_BUDGET


def test_a_schema_that_models_reject_is_flattened():
    schema = {"anyOf": [{"properties": {"a": {"type": "string"}}}, True]}
    tool = shown(Catalogue([shelf("s", {"t": {"inputSchema": schema, "outputSchema": {}}})], 5000))[-1]
    assert tool == {
        "name": "s__t",
        "inputSchema": {"type": "object", "properties": {"a": {"type": "string"}}},
    }
