"""Why a server cannot take a call now, and what a person can do about it."""

from shlex import quote

from narya._util.masking import Secrets
from narya.errors import NaryaError, Problem
from narya.toolservers.supervision.snapshot import Snapshot


def refusal(snapshot: Snapshot, secrets: Secrets) -> NaryaError:
    server, name = f'Server "{snapshot.name}"', quote(snapshot.name)
    needs = f"{server} needs {'more scope' if snapshot.sign_in_is_for_scope else 'a sign-in'}"
    if snapshot.listed:
        needs += " for this call"
    if snapshot.sign_in and (snapshot.listed or snapshot.last_error is None):
        message, url = f"{needs}, and waits for a person to run `narya login {name}`", snapshot.sign_in.url
        # The sign-in URL is left out if it holds a secret, since it would not work once masked.
        message += f" or open {url}" if secrets.mask(url) == url else "."
        return NaryaError(Problem.SIGN_IN_NEEDED, message)
    if snapshot.sign_in_failure and (snapshot.listed or snapshot.last_error == snapshot.sign_in_failure):
        message = f"{needs}, but {snapshot.sign_in_failure}. A person can run `narya login {name}`."
        return NaryaError(Problem.SIGN_IN_NEEDED, message)
    if snapshot.last_error is None:
        return NaryaError(Problem.SERVER_DOWN, f"{server} is still connecting. Try again soon.")
    remedy = f"A person can look into it with `narya status {name}`."
    return NaryaError(Problem.SERVER_DOWN, f"{server} is down: {snapshot.last_error}. {remedy}")
