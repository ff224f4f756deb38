"""The ASGI application: where a request goes, and who may make it."""

import logging
import re
import time
from typing import Any

from pinfold_runtime.core.callers import Caller
from pinfold_runtime.front.http import checks, endpoint, metrics
from pinfold_runtime.front.http.asgi import CLOSE, JSON, Http, HttpError, Receive, Send
from pinfold_runtime.front.http.identity import Identities, Identity
from pinfold_runtime.front.http.intake import Intake
from pinfold_runtime.front.http.reply import Reply
from pinfold_runtime.front.http.settings import Settings
from pinfold_runtime.front.http.site import Site, host_name
from pinfold_runtime.front.http.visitor import Visitor
from pinfold_runtime.gate.enforcer import Enforcer
from pinfold_runtime.wire.messages import encode

log = logging.getLogger("pinfold")

_METADATA = "/.well-known/oauth-protected-resource"
_MCP_PATH = re.compile(r"/mcp(?:/[A-Za-z0-9_.-]{0,64})?/?")
_IP_ADDRESS = re.compile(r"[0-9.]+|.*:.*")
_REFUSALS_LOGGED_EACH_SECOND = 5


class App:
    def __init__(self, enforcer: Enforcer, settings: Settings) -> None:
        self.is_stopping = False
        self._enforcer = enforcer
        self._limits = settings.limits
        self._site = Site(settings)
        self._identities = Identities()
        self._intake = Intake(enforcer)
        self._visitors: dict[str | Caller, Visitor] = {}
        self._metrics = metrics.Metrics(enforcer, self._visitors.values())
        self._refusals_logged = 0
        enforcer.listeners.add(self._follow_bundle)
        self._follow_bundle()

    async def __call__(self, scope: dict[str, Any], receive: Receive, send: Send) -> None:
        http = Http(scope, receive, send)
        is_mcp = http.path == "/mcp" or _MCP_PATH.fullmatch(http.path)
        try:
            await (self._mcp(http) if is_mcp else self._other(http))
        except HttpError as refusal:
            self._log(http, refusal)
            await http.respond(refusal.status, refusal.body(), (JSON, *refusal.headers))
        if is_mcp:
            self._metrics.statuses[http.status] += 1

    def replies(self) -> list[Reply]:
        return [reply for visitor in self._visitors.values() for reply in visitor.replies]

    def tick(self) -> None:
        """Once a second."""
        self._refusals_logged, now = 0, time.time()
        for reply in self.replies():
            # A call outlives its token, as it does on any server. A stream must show a new one.
            if reply.is_standing and (self.is_stopping or now > reply.identity.expires):
                reply.cut()
            else:
                reply.tick()
        for who, visitor in list(self._visitors.items()):
            if visitor.tidy():
                self._visitors.pop(who).tenant.close()

    def close(self) -> None:
        for reply in self.replies():
            reply.cut(HttpError(503, "Pinfold has stopped. The call may have run in part."))
        while self._visitors:
            self._visitors.popitem()[1].tenant.close()

    async def _mcp(self, http: Http) -> None:
        self._check_site(http)
        if http.method != "POST":  # for a POST, the intake looks
            self._enforcer.refresh()
        scheme, _, bearer = http.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (bearer := bearer.strip()):
            raise self._unauthorized(http, "Send a key, as `Authorization: Bearer KEY`.")
        identity = self._identities.known(bearer) or await self._verified(http, bearer)
        scope = checks.scope_of(http.path, http.query)
        if (visitor := self._visitors.get(identity.who)) is None:
            visitor = Visitor(self._enforcer, identity.who, self._limits)
            self._visitors[identity.who] = visitor
        visitor.count(http.connection)
        if http.method == "POST":
            policy = self._identities.policy
            message = await endpoint.read_message(http, visitor)
            if policy is not self._identities.policy and not self._identities.stands(identity):
                raise self._revoked()  # while its body was arriving
            if accepted := endpoint.accept(http, visitor, identity, scope, message):
                self._intake.add(accepted[0], message, accepted[1])
                await accepted[1].deliver()
            else:
                await http.respond(202)
        elif http.method == "GET":
            await endpoint.get(http, visitor, identity, scope)
        elif http.method == "DELETE":
            await endpoint.delete(http, visitor, scope)
        else:
            raise HttpError(405, "Use POST.", [(b"allow", b"GET, POST, DELETE")])

    async def _verified(self, http: Http, bearer: str) -> Identity:
        self._enforcer.refresh()  # the key may be in a bundle of just now
        if self._identities.policy is None:
            raise HttpError(503, "This host has no usable bundle, so nothing is allowed.")
        if identity := self._identities.known(bearer) or await self._identities.verified(bearer):
            return identity
        raise self._unauthorized(http, "The key or token is not accepted.", "invalid_token")

    async def _other(self, http: Http) -> None:
        """Probes and scrapers call a replica by its address, so they pass under any such Host."""
        host = http.headers.get("host", "")
        if http.method not in ("GET", "HEAD"):
            self._check_site(http)
        elif http.path == "/healthz":
            return await http.respond(200, encode({"status": "ok"}), [JSON])
        elif http.path == "/readyz":
            return await self._readiness(http)
        elif http.path == "/metrics":
            if "origin" in http.headers or not _IP_ADDRESS.fullmatch(host_name(host)):
                self._check_site(http)
            kind = (b"content-type", metrics.CONTENT_TYPE)
            return await http.respond(200, self._metrics.render(), [kind])
        else:
            self._check_site(http)
            path = http.path.removeprefix(_METADATA) or "/mcp"
            if path != http.path and _MCP_PATH.fullmatch(path) and (issuers := self._issuers()):
                metadata = {
                    "resource": self._site.url(host) + path,
                    "authorization_servers": issuers,
                    "bearer_methods_supported": ["header"],
                }
                return await http.respond(200, encode(metadata), [JSON])
        raise HttpError(404, "The MCP endpoints are /mcp and /mcp/SERVER.")

    async def _readiness(self, http: Http) -> None:
        self._enforcer.refresh()
        is_ready = not (self.is_stopping or self._enforcer.problem)
        status = "ready" if is_ready else "stopping" if self.is_stopping else "not ready"
        await http.respond(200 if is_ready else 503, encode({"status": status}), [JSON])

    def _check_site(self, http: Http) -> None:
        host = http.headers.get("host", "")
        if not self._site.has_host(host):
            advice = "Behind a proxy, pass the Host header on, and name it with --behind-proxy."
            raise HttpError(403, f"This Host is not one of Pinfold's. {advice}", [CLOSE])
        if "origin" in http.headers and not self._site.has_origin(http.headers["origin"], host):
            raise HttpError(403, "Requests from this Origin are refused.", [CLOSE])

    def _unauthorized(self, http: Http, problem: str, code: str = "") -> HttpError:
        challenge = 'Bearer realm="pinfold"' + (f', error="{code}"' if code else "")
        if self._issuers():
            url = self._site.url(http.headers["host"]) + _METADATA + http.path
            challenge += f', resource_metadata="{url}"'
        return HttpError(401, problem, [(b"www-authenticate", challenge.encode()), CLOSE])

    def _revoked(self) -> HttpError:
        challenge = (b"www-authenticate", b'Bearer realm="pinfold", error="invalid_token"')
        return HttpError(401, "The key or token has been revoked.", [challenge, CLOSE])

    def _issuers(self) -> list[str]:
        policy = self._identities.policy
        return sorted({issuer.url for issuer in policy.issuers.values()}) if policy else []

    def _follow_bundle(self) -> None:
        """Without a bundle the last keys stay known, so that the gate can say what is wrong."""
        active = self._enforcer.active
        if active and active.policy is not self._identities.policy:
            self._identities.follow(active.policy)
            for reply in self.replies():
                if not self._identities.stands(reply.identity, may_gain=not reply.is_standing):
                    reply.cut(self._revoked())

    def _log(self, http: Http, refusal: HttpError) -> None:
        if refusal.status in (401, 403, 413, 429):
            self._refusals_logged += 1
            if self._refusals_logged <= _REFUSALS_LOGGED_EACH_SECOND:
                fields = {"status": refusal.status, "path": http.path[:200], **http.origin()}
                said = fields["address"], refusal.status, refusal.error.message
                log.warning("refused %s with %d: %s", *said, extra=fields)
