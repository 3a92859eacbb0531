from narya.model import Limits
from tests.terminal.support import chat


def test_the_chat_lists_pauses_and_shows_a_schedule(place, client, work):
    with chat(*place) as terminal:
        terminal.send("/schedules", then="There is no schedule")
        made = client.create_schedule(str(work), "Tidy up.", "2999-01-01", Limits(tokens=9), timezone="UTC")
        terminal.send("/schedules", then=made.id[:8])
        terminal.send(f"/schedules pause {made.id[:6]}", then="is paused")
        terminal.send(f"/schedules {made.id[:6]}", then="not fired yet")
        terminal.send("/schedules add 2999-01-02T09:00 $0.5 Count to $3.", then="Added")
    assert ("Count to $3.", 0.5) in [(each.prompt, each.limits.cost) for each in client.schedules().items]
    assert client.schedule(made.id).status == "paused"
