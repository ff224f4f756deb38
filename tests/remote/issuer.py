"""An OAuth authorization server on loopback, built on Authlib, with rotating refresh tokens."""

import threading
import time
from dataclasses import dataclass, field

import flask
from authlib.integrations.flask_oauth2 import AuthorizationServer
from authlib.oauth2.rfc6749 import grants
from authlib.oauth2.rfc7009 import RevocationEndpoint
from authlib.oauth2.rfc7591 import ClientRegistrationEndpoint
from authlib.oauth2.rfc7636 import CodeChallenge
from werkzeug.serving import make_server

AUTH_METHODS = ["none", "client_secret_basic", "client_secret_post"]


@dataclass
class Client:
    client_id: str
    secret: str | None = None
    redirect_uris: list = field(default_factory=list)

    def get_client_id(self):
        return self.client_id

    def get_default_redirect_uri(self):
        return None

    def get_allowed_scope(self, scope):
        return scope or ""

    def check_redirect_uri(self, uri):
        return uri in self.redirect_uris

    def check_client_secret(self, secret):
        return secret == self.secret

    def check_endpoint_auth_method(self, method, endpoint):
        return (method == "none") == (self.secret is None)

    def check_response_type(self, response_type):
        return True

    def check_grant_type(self, grant_type):
        return True


@dataclass
class Issued:
    """An authorization code, or a pair of tokens."""

    client_id: str
    scope: str
    user: str | None
    resource: str | None
    redirect_uri: str = ""
    code_challenge: str = ""
    code_challenge_method: str = ""
    access_token: str = ""
    refresh_token: str | None = None
    expires_at: float = 0

    def get_redirect_uri(self):
        return self.redirect_uri

    def get_scope(self):
        return self.scope

    def check_client(self, client):
        return client.client_id == self.client_id


class Issuer:
    def __init__(self):
        self.clients, self.codes, self.tokens = {}, {}, []
        self.grants = []  # the type of each token request that it was sent
        self.user = "first-user"  # None declines
        self.lifetime = 3600
        self.slowness = 0
        self.registers = True
        app = flask.Flask(__name__)
        self._http = make_server("127.0.0.1", 0, app, threaded=True)
        self.url = f"http://127.0.0.1:{self._http.port}"
        app.config["OAUTH2_REFRESH_TOKEN_GENERATOR"] = True
        self._add_routes(app, self._authlib(app))
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._http.shutdown()

    def holder(self, access_token):
        live = (t for t in self.tokens if time.time() < t.expires_at)
        return next((t for t in live if t.access_token == access_token), None)

    def _save_token(self, token, request):
        token["expires_in"] = self.lifetime
        issued = Issued(
            request.client.client_id,
            token.get("scope", ""),
            request.user,
            request.form.get("resource"),
        )
        issued.access_token, issued.refresh_token = (
            token["access_token"],
            token.get("refresh_token"),
        )
        issued.expires_at = time.time() + 3600
        self.tokens.append(issued)

    def _authlib(self, app):
        issuer = self

        class Code(grants.AuthorizationCodeGrant):
            TOKEN_ENDPOINT_AUTH_METHODS = AUTH_METHODS

            def save_authorization_code(self, code, request):
                asked = request.payload.data
                issuer.codes[code] = Issued(
                    *(request.client.client_id, asked.get("scope", ""), request.user),
                    *(asked["resource"], asked["redirect_uri"]),
                    *(asked["code_challenge"], asked["code_challenge_method"]),
                )

            def query_authorization_code(self, code, client):
                return issuer.codes.get(code)

            def delete_authorization_code(self, issued):
                issuer.codes = {
                    c: other for c, other in issuer.codes.items() if other is not issued
                }

            def authenticate_user(self, issued):
                return issued.user

        class Refresh(grants.RefreshTokenGrant):
            TOKEN_ENDPOINT_AUTH_METHODS = AUTH_METHODS
            INCLUDE_NEW_REFRESH_TOKEN = True

            def authenticate_refresh_token(self, token):
                return next((t for t in issuer.tokens if t.refresh_token == token), None)

            def authenticate_user(self, issued):
                return issued.user

            def revoke_old_credential(self, issued):
                issuer.tokens.remove(issued)

        class Machine(grants.ClientCredentialsGrant):
            TOKEN_ENDPOINT_AUTH_METHODS = AUTH_METHODS[1:]

        class Registration(ClientRegistrationEndpoint):
            def authenticate_token(self, request):
                return True

            def get_server_metadata(self):
                return {"token_endpoint_auth_methods_supported": AUTH_METHODS}

            def save_client(self, info, metadata, request):
                is_public = metadata.get("token_endpoint_auth_method") == "none"
                secret = None if is_public else info["client_secret"]
                client = Client(info["client_id"], secret, metadata["redirect_uris"])
                issuer.clients[client.client_id] = client
                return client

        class Revocation(RevocationEndpoint):
            CLIENT_AUTH_METHODS = AUTH_METHODS

            def query_token(self, token, hint):
                return next(
                    (t for t in issuer.tokens if token in (t.access_token, t.refresh_token)), None
                )

            def revoke_token(self, issued, request):
                issuer.tokens.remove(issued)

        server = AuthorizationServer(app, self.clients.get, self._save_token)
        server.register_grant(Code, [CodeChallenge()])
        server.register_grant(Refresh)
        server.register_grant(Machine)
        server.register_endpoint(Registration)
        server.register_endpoint(Revocation)
        return server

    def _add_routes(self, app, server):
        @app.get("/.well-known/oauth-authorization-server")
        def metadata():
            names = ["authorization", "token", "revocation", *["registration"] * self.registers]
            return {
                "issuer": self.url,
                **{f"{name}_endpoint": f"{self.url}/{name}" for name in names},
                "response_types_supported": ["code"],
                "code_challenge_methods_supported": ["S256"],
                "token_endpoint_auth_methods_supported": AUTH_METHODS,
            }

        @app.get("/authorization")
        def authorize():
            grant = server.get_consent_grant(end_user=self.user)
            return server.create_authorization_response(grant_user=self.user, grant=grant)

        @app.post("/token")
        def token():
            self.grants.append(flask.request.form["grant_type"])
            time.sleep(self.slowness)
            return server.create_token_response()

        @app.post("/registration")
        def register():
            return server.create_endpoint_response("client_registration")

        @app.post("/revocation")
        def revoke():
            return server.create_endpoint_response("revocation")
