"""Signing in to a tool server, and out."""

from typing import TYPE_CHECKING

from narya.errors import Problem
from narya.model.common import Accepted, described
from narya.operations.common import Operation, route

if TYPE_CHECKING:
    from narya.model.sign_in import SignIn

_PROBLEMS = (Problem.UNKNOWN_SERVER, Problem.NO_SIGN_IN)


@route("POST /v1/tool-servers/{name}/sign-in", *_PROBLEMS, status=202)
class StartSignIn(Operation[Accepted]):
    """Open a fresh sign-in window at once. A server that is connected stays so."""

    name: str = described("The server.")


@route("GET /v1/tool-servers/{name}/sign-in", *_PROBLEMS)
class GetSignIn(Operation["SignIn"]):
    """Report how a server's latest sign-in stands."""

    name: str = described("The server.")


@route("POST /v1/tool-servers/{name}/sign-in/redirect", *_PROBLEMS, status=202)
class FinishSignIn(Operation[Accepted]):
    """Hand over a redirect that could not reach the host, because the browser is on another machine."""

    name: str = described("The server.")
    url: str = described("The address that the browser ended on.")


@route("POST /v1/tool-servers/{name}/sign-out", *_PROBLEMS, Problem.STORE_REFUSED, status=202)
class SignOut(Operation[Accepted]):
    """Revoke and forget a server's tokens and client registration, and reconnect it."""

    name: str = described("The server.")
