from tests.support import wait_until


def test_a_person_sends_a_message_and_sees_it_delivered(shell, model, client):
    session = client.create_session(str(shell.directory), title="Listener").id
    assert "Listener" in shell("intercom", "peers").stdout
    model.script.append("Noted.")
    assert "Queued" in shell("intercom", "send", session[:8], "Look \x1b]0;here\x07").stdout
    wait_until(lambda: client.session(session).unprompted)
    listed = shell("intercom", "--session", session[:8]).stdout
    assert ("delivered" in listed, "\x1b" in listed) == (True, False)
