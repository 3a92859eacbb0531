"""Why a server cannot take a call now, and what a person can do about it."""

from shlex import quote

from narya.errors import NaryaError, Problem
from narya.toolservers.snapshot import Snapshot


def refusal(snapshot: Snapshot) -> NaryaError:
    server, name = f'Server "{snapshot.name}"', quote(snapshot.name)
    needs = f"{server} needs {'more scope for this call' if snapshot.listed else 'a sign-in'}"
    if snapshot.sign_in:
        message = (
            f"{needs}, and waits for a person to run `narya login {name}` or open {snapshot.sign_in.url}"
        )
        return NaryaError(Problem.SIGN_IN_NEEDED, message)
    if snapshot.sign_in_failure and snapshot.last_error in (None, snapshot.sign_in_failure):
        message = f"{needs}, but {snapshot.sign_in_failure}. A person can run `narya login {name}`."
        return NaryaError(Problem.SIGN_IN_NEEDED, message)
    if snapshot.last_error is None:
        return NaryaError(Problem.SERVER_DOWN, f"{server} is still connecting. Try again soon.")
    remedy = f"A person can look into it with `narya status {name}`."
    return NaryaError(Problem.SERVER_DOWN, f"{server} is down: {snapshot.last_error}. {remedy}")
