import gc
import re
import weakref
from importlib.resources import files

import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

from narya.tools.search import ranking as search_module
from narya.tools.search.index import Index
from narya.tools.search.ranking import Search
from tests.tools.test_budget import shelf


def described(server, **descriptions):
    return shelf(server, {name: {"description": text} for name, text in descriptions.items()})


async def names(shelves, query, search=None):
    return [item.tool.name for item in await (search or Search()).rank(shelves, query)]


NESTED = {"rows": {"items": {"anyOf": [{"properties": {"maxDepth": {"enum": ["shallow"]}}}]}}}
SHELVES = [
    shelf(
        "office",
        {
            "getHTTPStatus": {},
            "send.mail-now": {},
            "a": {"title": "Calendar"},
            "b": {"annotations": {"title": "Résumé"}},
            "c": {"description": "Renames directories in a GitHub repository."},
            "d": {"inputSchema": {"properties": {"zone": {"description": "An airport."}}}},
            "e": {"inputSchema": {"properties": NESTED}},
            "f": {"description": "查询指定城市的天气预报"},
            "g": {"description": "获取B站热门视频"},
            "h": {"description": "Logic: AND, OR, NOT, NEAR."},
        },
    ),
    shelf("garden", {"dig": {}}),
]


@pytest.mark.parametrize(
    ("query", "tool"),
    [
        ("http", "getHTTPStatus"),
        ("status", "getHTTPStatus"),
        ("MAIL", "send.mail-now"),
        ("garden", "dig"),
        ("calendars", "a"),
        ("resume", "b"),
        ("renaming the directory", "c"),
        ("github", "c"),
        ("repo", "c"),
        ("zone", "d"),
        ("airport", "d"),
        ("depth", "e"),
        ("shallow", "e"),
        ("明天北京天气怎么样", "f"),
        ("视频", "g"),
        ("站", "g"),
        ("AND", "h"),
        ("NEAR(", "h"),
        ('name:"mail*', "send.mail-now"),
        ("-mail ^\x00\ud800", "send.mail-now"),
    ],
)
async def test_a_query_finds_its_tool_and_no_other(query, tool):
    assert await names(SHELVES, query) == [tool]


async def test_punctuation_matches_nothing_and_a_blank_query_everything():
    assert await names(SHELVES, '"*"') == []
    assert len(await names(SHELVES, " ")) == 11


async def test_names_outrank_descriptions_and_more_words_outrank_fewer():
    shelves = [described("s", a="Copy it.", copy_it="", z="Copy a table.", other="")]
    assert (await names(shelves, "copy"))[0] == "copy_it"
    assert (await names(shelves, "copy table"))[0] == "z"


@pytest.mark.parametrize(
    ("query", "tool"),
    [
        ("dismiss the alert", "handle_dialog"),
        ("erasing", "delete_row"),
        ("getting rid of it", "delete_row"),
        ("throw away", "delete_row"),
        ("my meetings", "calendar"),
    ],
)
async def test_other_words_for_the_same_thing_find_a_tool(query, tool):
    shelves = [described("s", handle_dialog="", delete_row="", calendar="", calendarium="")]
    assert await names(shelves, query) == [tool]


async def test_a_phrase_needs_its_words_together_and_in_order():
    assert await names([described("s", delete="")], "away throw it away") == []


async def test_a_common_word_of_the_query_outranks_its_rare_synonyms():
    common = {f"erase_{number}": "" for number in range(9)}
    assert await names([described("s", delete_remove="", **common)], "erase") == [*common, "delete_remove"]


def test_the_vocabulary_has_only_plain_words_and_phrases_that_a_query_can_match():
    text = files("narya.tools.search").joinpath("vocabulary.txt").read_text()
    line = re.compile(r"(#.*)?|[a-z]+( [a-z]+)*:( [a-z0-9]+(-[a-z]+){0,2})+")
    assert [found for found in text.splitlines() if not line.fullmatch(found)] == []


async def test_an_exact_name_comes_first_even_with_no_words_in_it():
    tools = shelf("s", {"read": {}, "read_read": {"description": "s read read"}, "???": {}, "x" * 5000: {}})
    for item in tools.items:
        assert (await names([tools], item.tool.name))[0] == item.tool.name
        assert (await names([tools], item.listed_as))[0] == item.tool.name


async def test_a_ranking_depends_only_on_the_shelves_searched():
    mine, twin = (described(server, a="red", b="blue") for server in ("mine", "twin"))
    hidden = described("hidden", x="red", y="red", z="red")
    search = Search()
    assert (await names([mine, hidden], "red blue", search))[0] == "b"
    assert await names([mine], "red blue", search) == ["a", "b"]
    assert await search.rank([twin, mine], "red") == [mine.items[0], twin.items[0]]


async def test_only_a_replaced_shelf_is_indexed_again_and_its_old_index_is_freed(monkeypatch):
    built = []

    def recording(items):
        index = Index(items)
        built.append(weakref.ref(index))
        return index

    monkeypatch.setattr(search_module, "Index", recording)
    search, steady = Search(), described("steady", a="word")
    for number in range(3):
        changing = shelf("changing", {f"new_{number}": {"description": "word"}})
        assert set(await names([steady, changing], "word", search)) == {"a", f"new_{number}"}
    gc.collect()
    assert [index() is not None for index in built] == [True, False, False, True]


async def test_a_huge_query_on_a_full_server_lets_other_tasks_run():
    shelves = [shelf("big", {f"tool_{number}": {"description": "common"} for number in range(10_000)})]
    turns = []

    async def take_turns():
        while True:
            turns.append(await trio.sleep(0.001))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(take_turns)
        found = await names(shelves, "common 9876 " + " ".join(f"w{number}" for number in range(200_000)))
        nursery.cancel_scope.cancel()
    assert (found[0], len(found)) == ("tool_9876", 10_000)
    assert len(turns) > 1


@settings(max_examples=60)
@given(st.text() | st.lists(st.sampled_from([*"\"'*^:(){}+-, ", "OR", "NOT", "天"])).map("".join))
def test_no_text_after_a_word_stops_it_matching(text):
    assert "dig" in trio.run(names, SHELVES, f"garden {text}")
