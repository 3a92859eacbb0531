import pytest

from narya.ladder.listing import find_entries, list_for_model
from tests.ladder.sample_entries import entry


def many(count):
    return [
        entry(name=f"skill-{n:04}", description=f"Does topic{n}x. " + "More words. " * 9)
        for n in range(count)
    ]


def test_the_nearest_come_first_and_some_are_not_for_the_model():
    entries = [
        entry(name="a", origin="built-in"),
        entry(name="z", description="One\n two.", origin="repository", fields={"when_to_use": "Always."}),
        entry(name="b", state="withheld"),
        *(entry(name="c", fields={"disable-model-invocation": value}) for value in (True, "true")),
        entry(name="d", fields={"disable-model-invocation": "false"}),
    ]
    assert list_for_model(entries, 100) == "- z: One two. Always.\n- d\n- a"
    assert "- c" not in find_entries(entries, "c", 100)


def test_long_descriptions_shrink_before_short_ones():
    entries = [entry(name="a", description="x" * 900), entry(name="b", description="y" * 40)]
    assert list_for_model(entries, 100) == f"- a: {'x' * 48}…\n- b: {'y' * 40}"


def test_descriptions_go_before_names_do():
    assert list_for_model(many(100), 2000).split("\n") == [f"- {each.name}" for each in many(100)]
    *names, last = list_for_model(many(2000), 2000).split("\n")
    assert names[0] == "- skill-0000"
    assert last.startswith(f"{2000 - len(names):,} more")


def test_any_budget_is_kept_whatever_the_order():
    entries = many(9)
    for budget in range(0, 1400, 7):
        listing = list_for_model(entries, budget)
        assert len(listing) <= budget
        assert listing == list_for_model(reversed(entries), budget)
        assert len(find_entries(entries, "words", budget)) <= budget


@pytest.mark.parametrize("words", ["skill-1999", "which does TOPIC1999X?", "topic1999"])
def test_the_last_of_thousands_is_found(words):
    assert find_entries(many(2000), words, 2000).startswith("- skill-1999: Does topic1999x.")


@pytest.mark.parametrize("words", ["", '"', "NEAR(a *", "zebra"])
def test_a_search_says_when_nothing_matches(words):
    assert find_entries(many(3), words, 100) == "Nothing matches those words."
