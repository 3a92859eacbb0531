import time

import trio

from narya._util.pacing import map_in_turns


async def test_other_tasks_run_between_slow_items_and_the_order_is_kept():
    happened = []

    def slowly_double(number):
        time.sleep(0.002)
        happened.append(number)
        return 2 * number

    async def interrupt():
        happened.append("other")

    async with trio.open_nursery() as nursery:
        nursery.start_soon(interrupt)
        assert await map_in_turns(slowly_double, range(4)) == [0, 2, 4, 6]
    assert "other" in happened[:-1]
