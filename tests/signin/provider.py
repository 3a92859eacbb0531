"""An authorization server on Authlib. It wants PKCE and exact redirects, and a refresh token works once."""

from contextlib import contextmanager
from html import escape
from secrets import token_urlsafe
from threading import Event, Lock

from attrs import define
from authlib.integrations.flask_oauth2 import AuthorizationServer
from authlib.oauth2 import OAuth2Error, rfc6749, rfc7009, rfc7591, rfc7636
from flask import Flask, Response, request

from tests.signin.loopback import serving

AUTH_METHODS = ["none", "client_secret_basic", "client_secret_post"]


@define
class Client(rfc6749.ClientMixin):
    client_id: str
    secret: str | None = None
    redirect_uris: tuple = ()

    def get_client_id(self):
        return self.client_id

    def get_default_redirect_uri(self):
        return None

    def get_allowed_scope(self, scope):
        return scope or ""

    def check_redirect_uri(self, redirect_uri):
        return redirect_uri in self.redirect_uris

    def check_client_secret(self, client_secret):
        return client_secret == self.secret

    def check_endpoint_auth_method(self, method, endpoint):
        return (method == "none") == (self.secret is None)

    def check_response_type(self, response_type):
        return response_type == "code"

    def check_grant_type(self, grant_type):
        return True


@define(eq=False)
class Issued:
    """A code, or a pair of tokens."""

    client: Client
    scope: str
    resource: str | None
    redirect_uri: str | None = None
    code_challenge: str | None = None
    code_challenge_method: str = "S256"

    def get_scope(self):
        return self.scope

    def get_redirect_uri(self):
        return self.redirect_uri

    def check_client(self, client):
        return client is self.client


class Provider:
    def __init__(self):
        self.issuer = None
        self.clients, self.codes, self.access_tokens, self.refresh_tokens = {}, {}, {}, {}
        self.secrets = []
        # The grant type and the status of each token request that was answered.
        self.exchanges = []
        self.metadata = {}
        # The `resource` of a token that was asked for without one.
        self.default_resource = None
        self.lifetime = 3600
        self.is_down = False
        # "headers" or "body": what token requests wait before, until `released` is set.
        self.hangs_before = None
        self.hanging, self.released = Event(), Event()
        self._one_at_a_time = Lock()
        self.app = Flask(__name__)
        self.app.config["OAUTH2_REFRESH_TOKEN_GENERATOR"] = True
        self._server = AuthorizationServer(self.app, self.clients.get, self._save_token)
        _add_grants(self._server, self)
        _add_endpoints(self._server, self)
        self.app.before_request(lambda: ("", 503) if self.is_down else None)
        self.app.get("/.well-known/oauth-authorization-server")(self._describe)
        self.app.route("/authorize", methods=["GET", "POST"])(self._authorize)
        self.app.post("/token")(self._token)
        self.app.post("/<any(client_registration, revocation):name>")(self._endpoint)

    def add_client(self, client_id, secret=None, redirect_uris=()):
        client = self.clients[client_id] = Client(client_id, secret, tuple(redirect_uris))
        return client

    @property
    def refreshes(self):
        return [status for grant, status in self.exchanges if grant == "refresh_token"]

    def revoke(self, issued):
        for tokens in (self.access_tokens, self.refresh_tokens):
            for token in [token for token, each in tokens.items() if each is issued]:
                del tokens[token]

    def _save_token(self, token, oauth_request):
        token["expires_in"] = self.lifetime
        resource = request.form.get("resource", self.default_resource)
        issued = Issued(oauth_request.client, token.get("scope", ""), resource)
        for kind, tokens in (("access_token", self.access_tokens), ("refresh_token", self.refresh_tokens)):
            if kind in token:
                tokens[token[kind]] = issued
                self.secrets.append(token[kind])

    def _describe(self):
        metadata = {
            "issuer": self.issuer,
            "authorization_endpoint": f"{self.issuer}/authorize",
            "token_endpoint": f"{self.issuer}/token",
            "registration_endpoint": f"{self.issuer}/client_registration",
            "revocation_endpoint": f"{self.issuer}/revocation",
            "response_types_supported": ["code"],
            "grant_types_supported": ["authorization_code", "refresh_token", "client_credentials"],
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": AUTH_METHODS,
        }
        return {name: value for name, value in (metadata | self.metadata).items() if value is not None}

    def _authorize(self):
        try:
            grant = self._server.get_consent_grant(end_user="ada")
        except OAuth2Error as error:
            return escape(f"{error.error}: {error.description}"), 400
        if request.method == "GET":
            return (
                f"<h1>Allow {escape(request.args.get('scope', 'access'))}?</h1><form method=post>"
                "<button name=decision value=allow>Allow</button>"
                "<button name=decision value=deny>Deny</button></form>"
            )
        user = "ada" if request.form["decision"] == "allow" else None
        return self._server.create_authorization_response(grant=grant, grant_user=user)

    def _token(self):
        if self.hangs_before == "body":
            return Response(self._unfinished_body(), content_type="application/json")
        if self.hangs_before == "headers":
            self._hang()
        with self._one_at_a_time:
            response = self._server.create_token_response()
            self.exchanges.append((request.form["grant_type"], response.status_code))
        return response

    def _unfinished_body(self):
        yield "{"
        self._hang()

    def _hang(self):
        self.hanging.set()
        self.released.wait()

    def _endpoint(self, name):
        with self._one_at_a_time:
            return self._server.create_endpoint_response(name)


def _add_grants(server, provider):
    class Code(rfc6749.AuthorizationCodeGrant):
        TOKEN_ENDPOINT_AUTH_METHODS = AUTH_METHODS

        def save_authorization_code(self, code, oauth_request):
            asked = request.args
            provider.codes[code] = Issued(
                oauth_request.client,
                asked.get("scope", ""),
                asked.get("resource"),
                asked["redirect_uri"],
                asked["code_challenge"],
            )

        def query_authorization_code(self, code, client):
            issued = provider.codes.get(code)
            return issued if issued and issued.check_client(client) else None

        def delete_authorization_code(self, issued):
            del provider.codes[request.form["code"]]

        def authenticate_user(self, issued):
            return "ada"

    class Refresh(rfc6749.RefreshTokenGrant):
        TOKEN_ENDPOINT_AUTH_METHODS = AUTH_METHODS
        INCLUDE_NEW_REFRESH_TOKEN = True

        def authenticate_refresh_token(self, token):
            return provider.refresh_tokens.get(token)

        def authenticate_user(self, issued):
            return "ada"

        def revoke_old_credential(self, issued):
            provider.revoke(issued)

    class Machine(rfc6749.ClientCredentialsGrant):
        TOKEN_ENDPOINT_AUTH_METHODS = AUTH_METHODS[1:]

    class AlwaysPkce(rfc7636.CodeChallenge):
        def is_code_challenge_required(self, oauth_request):
            return True

    server.register_grant(Code, [AlwaysPkce()])
    server.register_grant(Refresh)
    server.register_grant(Machine)


def _add_endpoints(server, provider):
    class Registration(rfc7591.ClientRegistrationEndpoint):
        def authenticate_token(self, oauth_request):
            return True

        def get_server_metadata(self):
            return provider._describe()

        def generate_client_secret(self, oauth_request, client_metadata=None):
            if client_metadata.get("token_endpoint_auth_method") == "none":
                return None
            provider.secrets.append(token_urlsafe())
            return provider.secrets[-1]

        def save_client(self, info, metadata, oauth_request):
            return provider.add_client(
                info["client_id"], info.get("client_secret"), metadata["redirect_uris"]
            )

    class Revocation(rfc7009.RevocationEndpoint):
        CLIENT_AUTH_METHODS = AUTH_METHODS

        def query_token(self, token, hint):
            return provider.refresh_tokens.get(token) or provider.access_tokens.get(token)

        def revoke_token(self, issued, oauth_request):
            provider.revoke(issued)

    server.register_endpoint(Registration)
    server.register_endpoint(Revocation)


@contextmanager
def running_provider():
    provider = Provider()
    with serving(provider.app) as provider.issuer:
        try:
            yield provider
        finally:
            provider.released.set()
