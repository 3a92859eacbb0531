import gc

from narya.testing import sample_server
from narya.tools.entry import RegistryEntry
from tests.support import reaches, ready_host


def shelves_in_memory():
    gc.collect()
    return sum(type(each) is RegistryEntry and each.server == "restarted" for each in gc.get_objects())


async def test_restarts_leave_no_copies_of_a_servers_tools():
    async with ready_host({"restarted": sample_server()}) as host:
        for _ in range(3):
            await host.client.restart("restarted")
            await reaches(host, "restarted", "connected")
            await host.client.catalogue()
        assert shelves_in_memory() == 1
