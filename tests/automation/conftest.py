from tests.sessions.conftest import _no_hurry, chat, clock, model, no_sandbox, project  # noqa: F401
