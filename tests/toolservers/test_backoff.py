from tests.toolservers.test_state import delays, new_machine


def test_rejections_back_off_apart_from_other_failures():
    machine = new_machine()
    list(delays(machine, 20))
    assert list(delays(machine, 8, rejected=True)) == [15, 30, 60, 120, 240, 480, 900, 900]
