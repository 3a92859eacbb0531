"""Signing in and out."""

from narya._util.text import one_line
from narya.api.services import Services, handles
from narya.errors import NaryaError, Problem, invalid_request
from narya.model import Accepted, EventType, SignIn, SignInStatus
from narya.operations import FinishSignIn, GetSignIn, SignOut, StartSignIn
from narya.toolservers.signin import sign_in as window

_ERROR_LENGTH = 500


@handles
async def start_sign_in(services: Services, request: StartSignIn) -> Accepted:
    _sign_in(services, request.name, needs_a_person=True).ask_afresh()
    return Accepted(id=request.name)


@handles
async def get_sign_in(services: Services, request: GetSignIn) -> SignIn:
    sign_in = _sign_in(services, request.name)
    if sign_in.status is SignInStatus.WAITING and sign_in.waiting:
        return SignIn(status=sign_in.status, url=sign_in.waiting.url, expires_at=sign_in.waiting.expires_at)
    if sign_in.status is SignInStatus.FAILED and sign_in.failure:
        reason = one_line(services.host.secrets.mask(sign_in.failure.cause), _ERROR_LENGTH)
        return SignIn(status=sign_in.status, reason=reason)
    return SignIn(status=sign_in.status)


@handles
async def finish_sign_in(services: Services, request: FinishSignIn) -> Accepted:
    _sign_in(services, request.name)
    arrival = services.host.sign_ins.redirects.deliver(request.url.strip())
    if arrival is None:
        cause = "expected the whole address that the browser ended on, for a sign-in that is still waiting"
        raise invalid_request({"url": cause})
    return Accepted(id=arrival.server)


@handles
async def sign_out(services: Services, request: SignOut) -> Accepted:
    name, credentials = request.name, services.host.sign_ins.credentials
    pool = services.tool_servers.pools.get(name)
    # Stored tokens outlive a config entry that is removed, disabled or given its own credentials.
    is_left_over = not (pool and pool.representative.sign_in) and credentials.holds_any(name)
    sign_in = None if is_left_over else _sign_in(services, name)
    try:
        await (sign_in.sign_out() if sign_in else credentials.forget(name))
    finally:
        services.events.record(EventType.SIGN_IN_FORGOTTEN, {"server": name})
        if pool and sign_in:
            pool.restart()
    return Accepted(id=name)


def _sign_in(services: Services, name: str, *, needs_a_person: bool = False) -> window.SignIn:
    supervisor = services.tool_servers.find(name).representative
    if supervisor.sign_in is None:
        cause = "it has no url, its entry is unusable, or it sends credentials of its own"
    elif needs_a_person and not supervisor.sign_in.needs_a_person:
        cause = "it uses client credentials"
    else:
        return supervisor.sign_in
    raise NaryaError(Problem.NO_SIGN_IN, f'Server "{name}" has no sign-in: {cause}.')
