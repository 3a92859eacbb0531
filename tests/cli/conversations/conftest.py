import pytest

from narya.testing import sample_model
from tests.cli.conversations.support import Shell
from tests.shared_home import client, model, priced_home  # noqa: F401  (importing a fixture registers it)


@pytest.fixture(scope="package")
def shared():
    with sample_model() as sample:
        keyless = sample.provider() | {"api_key": "${KEYLESS_KEY}"}
        with priced_home(sample, ["read(*.asked)"], keyless=keyless) as home:
            Shell(home, home.parent)("start")
            yield home, sample


@pytest.fixture
def shell(shared, scratch):
    """In a directory of the test's own."""
    (scratch / "work").mkdir()
    for name in ("notes.txt", "notes.asked"):
        (scratch / "work" / name).write_text("The door is green.\n```\n")
    return Shell(shared[0], scratch / "work")
