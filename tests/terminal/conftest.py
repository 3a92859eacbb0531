import pytest

from narya.testing import sample_model
from tests.shared_home import client, model, priced_home  # noqa: F401  (importing a fixture registers it)


@pytest.fixture(scope="package")
def shared():
    """The first client starts the host."""
    with sample_model() as sample, priced_home(sample, ["bash(echo asked*)", "edit(*.asked)"]) as home:
        yield home, sample


@pytest.fixture
def work(scratch):
    (scratch / "work").mkdir()
    (scratch / "work" / "notes.txt").write_text("The door is green.\n")
    return scratch / "work"


@pytest.fixture
def place(shared, work):
    """The first arguments of `chat`."""
    return shared[0], work
