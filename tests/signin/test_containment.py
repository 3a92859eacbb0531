from narya.toolservers.signin.sign_in import SignIn
from tests.signin.person import echo, sign_in
from tests.support import reaches, ready_host


async def test_an_error_in_a_sign_in_ends_only_that_window(tracker, monkeypatch):
    def fail(*_):
        raise RuntimeError("planted")

    announce = SignIn._announce
    monkeypatch.setattr(SignIn, "_announce", fail)
    async with ready_host({"tracker": tracker.entry}) as host:
        assert "internal error" in (await reaches(host, "tracker", "down")).last_error
        assert "RuntimeError: planted" in host.home.host_log.read_text()
        monkeypatch.setattr(SignIn, "_announce", announce)
        await reaches(host, "tracker", "waiting-for-sign-in")
        await sign_in(host)
        assert await echo(host)
