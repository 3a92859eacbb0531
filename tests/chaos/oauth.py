"""The servers that want OAuth, and the person who signs in to one of them."""

from contextlib import suppress

import trio

from narya.errors import NaryaError, NoHostError
from narya.model import SignInStatus
from tests.signin.loopback import consent, serving, visit
from tests.signin.protected import Protected
from tests.signin.provider import running_provider

BY_PERSON = {}
BY_MACHINE = {"grant": "client_credentials", "client_id": "robot", "client_secret": "robot-secret"}


class Guard:
    """A provider of its own, and a proxy that wants its tokens, in front of one sample."""

    def __init__(self, sample, oauth, exits):
        self.provider, self.needs_a_person = exits.enter_context(running_provider()), oauth is BY_PERSON
        self.provider.add_client(BY_MACHINE["client_id"], BY_MACHINE["client_secret"])
        self._proxy = proxy = Protected(self.provider, sample)
        proxy.app.register_error_handler(OSError, lambda _: ("", 502))
        proxy.url = exits.enter_context(serving(proxy.app)) + "/mcp"
        self.entry = proxy.entry | {"oauth": oauth}
        self.sign_in_revoked_at = []

    def revoke(self, *, refresh_tokens=False):
        """Spares an unused access token, since rejected credentials back off for longer than a run."""
        used = {authorization for authorization, _ in list(self._proxy.requests)}
        with self.provider._one_at_a_time:
            for token in [token for token in self.provider.access_tokens if f"Bearer {token}" in used]:
                del self.provider.access_tokens[token]
            if refresh_tokens:
                self.provider.refresh_tokens.clear()

    def issue_tokens_for(self, seconds):
        """It revokes the token in use, so that the host fetches one of these."""
        self.provider.lifetime = seconds
        self.revoke()


def _approve(url):
    # The provider may be down, or the host may have closed the window since it showed this page.
    with suppress(AssertionError, OSError):
        return visit(consent(url)).status == 200
    return False


async def person(world):
    """Approves each page that the host shows, and runs `narya login` after a sign-in that failed."""
    client = world.client
    while True:
        for waiting in (await client.host()).sign_ins:
            world.ledger.readings["sign-ins"] += await trio.to_thread.run_sync(_approve, waiting.url)
        for name in [name for name, guard in world.guards.items() if guard.needs_a_person]:
            try:
                if (await client.sign_in(name)).status is SignInStatus.FAILED:
                    await client.start_sign_in(name)
            except NoHostError:
                raise
            except NaryaError as error:
                # A fault may have removed the server, or made its entry unusable.
                world.ledger.check(error.code != "NRY-1000", f"a sign-in got {error.message}")
        await trio.sleep(1)
