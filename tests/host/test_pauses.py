import pytest
import trio

from tests.toolservers.in_memory import Server, supervised


@pytest.mark.parametrize("seconds", [60, 8 * 3600])
@pytest.mark.parametrize("is_probing", [False, True])
async def test_a_pause_restarts_no_healthy_server(home, autojump_clock, seconds, is_probing):
    server = Server()
    async with supervised(home, server) as supervisor:
        server.freeze()
        if is_probing:
            supervisor.probe()
        autojump_clock.jump(seconds)
        await trio.sleep(1)  # The server wakes after the host.
        server.thaw()
        await trio.sleep(60)
        assert supervisor.snapshot.status == "connected"
        assert len(server.processes) == 1
