import pytest

from narya.testing import Call, Reply

ANSWER = "It is \x1b[2Jgreen."


@pytest.fixture
def session(shell, model, client):
    model.script += [Reply(calls=[Call("read", {"path": "notes.txt"})]), ANSWER]
    session_id = client.create_session(str(shell.directory)).id
    assert client.run(session_id, "Which colour is the door? " * 40).status == "completed"
    return session_id


def test_a_session_is_listed_shown_and_exported(shell, session):
    assert [each["id"] for each in shell.json("sessions", "--directory", ".", "--search", "door")] == [
        session
    ]
    assert shell.json("sessions", "--directory", ".", "--search", "window") == []
    for command in (["sessions"], ["sessions", "show", session[:8]], ["usage"]):
        with shell.at_terminal(*command) as terminal:
            shown = terminal.ends()
        assert session[:8] in shown
        assert max(map(len, shown.splitlines())) <= 80
        assert b"\x1b[2J" not in terminal.raw
    markdown = shell("sessions", "export", session).stdout
    assert "## Assistant (sample/sample)" in markdown
    assert markdown.count("````\n") == 2
    assert shell.json("sessions", "export", session)[-1]["parts"][0]["text"] == ANSWER


def test_a_session_is_forked_archived_and_found_by_the_start_of_its_id(shell, client, session):
    first = client.messages(id=session).items[0]
    copy = shell("sessions", "fork", session[:8], "--at", first.id[:8]).stdout.strip()
    assert len(client.messages(id=copy).items) == 1
    shell("sessions", "archive", copy[:8])
    assert "narya sessions unarchive" in shell("run", "--session", copy[:8], "Hi", code=1).stderr
    shell("sessions", "unarchive", copy[:8])
    assert not client.session(copy).archived
    assert "No session's id" in shell("sessions", "show", "zz", code=1).stderr
    # Of 17 ids, two start with the same hexadecimal digit.
    starts = [client.create_session(str(shell.directory)).id[0] for _ in range(17)]
    assert "Several" in shell("sessions", "archive", max(starts, key=starts.count), code=1).stderr


def test_compact_waits_for_the_summary(shell, model, session):
    model.script.append("A door.")
    done = shell("sessions", "compact", session[:8])
    assert done.stdout == ""
    assert [line.split()[0] for line in done.stderr.splitlines()] == ["Compacted", "session"]


def test_a_sessions_records_and_events_are_in_words_and_without_deltas(shell, session):
    records = shell("records", "--session", session[:8]).stdout.splitlines()[1:]
    assert all(f"session {session[:8]}: " in line for line in records)
    assert "turn completed" in records[0]
    with shell.at_terminal("events", "--session", session[:8], "--after", "0") as terminal:
        terminal.wait_for("turn completed")
        assert "read: started" in terminal.shown
        assert terminal.shown.count("2Jgreen") == 1


def test_show_has_the_latest_messages_in_order(shell, model, client):
    model.script += [Reply(calls=[Call("read", {"path": f"{n}.txt"})]) for n in range(11)] + ["Done."]
    session = client.create_session(str(shell.directory)).id
    assert client.run(session, "Read.").status == "completed"
    ids = [each.id[:8] for each in client.messages(id=session).items]
    shown = shell("sessions", "show", session).stdout
    assert len(ids) > 20
    assert [word for word in shown.split() if word in ids] == ids[-20:]
    assert shown.endswith("\nDone.\n")
