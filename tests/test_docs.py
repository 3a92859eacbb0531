import re
from pathlib import Path

TESTS = Path(__file__).parent
DOCS = TESTS.parent / "docs"


def test_every_test_that_the_reliability_page_names_exists():
    named = re.findall(r"`([\w/]+\.py)::(\w+)`", (DOCS / "reliability.md").read_text())
    assert named
    assert [name for file, name in named if f"def {name}(" not in (TESTS / file).read_text()] == []


def test_every_link_between_pages_leads_to_a_file():
    pages = [TESTS.parent / "README.md", *DOCS.glob("*.md")]
    links = [
        page.parent / link for page in pages for link in re.findall(r"]\(([\w./-]+)[#)]", page.read_text())
    ]
    assert links
    assert [link for link in links if not link.exists()] == []
