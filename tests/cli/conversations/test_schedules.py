from tests.sessions.support import calling, make_repository
from tests.support import wait_until


def test_a_person_adds_a_schedule_sees_its_fire_and_takes_the_changes(shell, model, client):
    make_repository(shell.directory)
    shell.environment |= {"TZ": "Asia/Tokyo", "KEYLESS_KEY": "only-in-this-shell"}
    add = ("schedules", "add", "0 0 29 2 *", "Look \x1b]0;here\x07", "--timezone", "UTC", "--max-cost", "1")
    assert ".env" in shell(*add, "--model", "keyless/sample", code=1).stderr
    added = shell(*add)
    assert (added.stdout.count("02-29 09:00 JST"), "narya service install" in added.stderr) == (3, True)
    schedule = shell.json("schedules")[0]["id"]
    model.script += [calling("write", path="new.txt", content="New.\n"), "Wrote \x1b[2J it."]
    shell("schedules", "fire", schedule[:6])
    wait_until(lambda: client.fires(schedule).items[0].finished_at)
    shown = shell("schedules", "show", schedule[:6]).stdout
    assert ("Wrote" in shown, "\x1b" in shown, (shell.directory / "new.txt").exists()) == (True, False, False)
    shell(*shown.partition("To take its changes: narya ")[2].split(), "--yes")
    assert (shell.directory / "new.txt").read_text() == "New.\n"
    assert "cancelled" in shell("schedules", "cancel", schedule[:6]).stdout
