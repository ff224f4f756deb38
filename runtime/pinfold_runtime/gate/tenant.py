"""All that belongs to one caller. Callers share no server process and no state."""

import time
from typing import TYPE_CHECKING

from pinfold_runtime.core.callers import Caller, caller_named
from pinfold_runtime.core.decision import Evaluator, Target
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.policy import Policy
from pinfold_runtime.core.values import Json
from pinfold_runtime.gate.backend import Backend
from pinfold_runtime.gate.catalog import Catalog, Scope
from pinfold_runtime.gate.enforcer import Enforcer
from pinfold_runtime.host.secrets import credential_stamp
from pinfold_runtime.upstream.transport import Endpoint

if TYPE_CHECKING:
    from pinfold_runtime.gate.call import Call
    from pinfold_runtime.gate.request import Request
    from pinfold_runtime.gate.session import Session


class Tenant:
    def __init__(self, enforcer: Enforcer, who: str | Caller) -> None:
        """A name is looked up in each bundle anew. A Caller, as from an OIDC token, is fixed."""
        self.enforcer = enforcer
        self.name = who if isinstance(who, str) else who.name
        self.sessions: set[Session] = set()
        self.backends: dict[str, Backend] = {}
        self.rounds: dict[str, Request] = {}  # requests that wait for a modern client's retry
        self.tasks: dict[str, Call] = {}  # the call that started each task
        self.audiences: tuple[str, ...] = ()
        self._who = who
        self._seen: tuple[object, ...] = ()
        self._evaluator: Evaluator | None = None
        self._catalogs: dict[Scope, Catalog] = {}
        self._credentials: dict[str, object] = {}
        enforcer.listeners.add(self._host_changed)

    def catalog(self, scope: Scope) -> Catalog:
        """Raises PinfoldError when nothing is allowed."""
        enforcer = self.enforcer
        if enforcer.problem:
            raise PinfoldError(enforcer.problem.message, enforcer.problem.help)
        assert enforcer.active and enforcer.evaluator
        if enforcer.active.callers is not None and self.name not in enforcer.active.callers:
            raise PinfoldError(
                f'this host does not let "{self.name}" call', "see `pinfold trust list`"
            )
        if self._evaluator is not enforcer.evaluator:
            self._evaluator, self._catalogs = enforcer.evaluator, {}
        if (catalog := self._catalogs.get(scope)) is None:
            who, policy = self._who, enforcer.evaluator.policy
            caller = caller_named(policy, who) if isinstance(who, str) else who
            self.audiences = caller.audiences
            catalog = Catalog(enforcer.evaluator, caller, scope)
            if catalog.servers:  # a client chooses its scope, so only real ones are kept
                self._catalogs[scope] = catalog
        return catalog

    def backend(self, catalog: Catalog, name: str) -> Backend:
        """It starts when it is first needed."""
        if (backend := self.backends.get(name)) is None:
            enforcer, server = self.enforcer, catalog.policy.servers[name]
            endpoint = Endpoint(
                *(name, server.launch, enforcer.host, catalog.caller, self._policy),
                *(server.run_as, enforcer.max_message_bytes),
            )
            self._credentials[name] = self._credential(endpoint)
            pin = catalog.evaluator.pin(name)
            backend = Backend(enforcer, endpoint, server, pin, self._lists_changed, self._notified)
            self.backends[name] = backend
        return backend

    def definition(self, catalog: Catalog, target: Target) -> Json | None:
        """The pinned definition of a tool or prompt, unless it is quarantined or absent."""
        backend = self.backend(catalog, target.server)
        if backend.withholds(target):
            return None
        if target.kind == "prompt":
            return backend.match.listing.prompts.get(target.name)
        is_absent = target.name in backend.match.absent
        return None if is_absent else backend.match.listing.tools.get(target.name)

    def stop_idle(self, seconds: float) -> None:
        """Stop the servers that nothing has used for that long. A call starts them again."""
        watched = {server for session in self.sessions for server, _ in session.watch.resources}
        for name, backend in list(self.backends.items()):
            is_idle = not backend.open_calls and time.monotonic() - backend.last_used > seconds
            if is_idle and name not in watched:
                self._drop(name)
        if not self.backends:
            self._catalogs = {}

    def close(self) -> None:
        self.enforcer.listeners.discard(self._host_changed)
        for session in list(self.sessions):
            session.close()
        for request in list(self.rounds.values()):
            request.cancel()
        for name in list(self.backends):
            self._drop(name)

    def _policy(self) -> Policy:
        return self.catalog(Scope()).policy

    def _credential(self, endpoint: Endpoint) -> object:
        stored = self.enforcer.credentials
        return credential_stamp(stored, endpoint.name, endpoint.launch, endpoint.agent)

    def _drop(self, name: str) -> None:
        self.backends.pop(name).retire()

    def _host_changed(self) -> None:
        enforcer = self.enforcer
        facts = (enforcer.evaluator, enforcer.active and enforcer.active.callers, enforcer.problem)
        seen = (*facts, enforcer.credentials, enforcer.quarantined, enforcer.held)
        if seen == self._seen:  # most writes to the host's state concern no caller
            return
        self._seen = seen
        if self.backends and not (self.enforcer.problem and self.enforcer.active):
            try:
                self._review_backends(self.catalog(Scope()))
            except PinfoldError:
                for name in list(self.backends):
                    self._drop(name)
        self._lists_changed()

    def _review_backends(self, catalog: Catalog) -> None:
        """Only a server whose definition or credential changed is started again."""
        for name, backend in list(self.backends.items()):
            if name not in catalog.servers:
                self._drop(name)
                continue
            old, new = backend.server, catalog.policy.servers[name]
            definitions = [(s.launch, s.pin, s.drift, s.run_as) for s in (old, new)]
            is_same = old is new or definitions[0] == definitions[1]
            is_same &= backend.endpoint.caller == catalog.caller or not new.launch.builtin
            if is_same and self._credentials[name] == self._credential(backend.endpoint):
                backend.server = new
                backend.sync()
            else:
                self._drop(name)
                successor = self.backend(catalog, name)
                successor.subscription.inherit(backend.subscription)
                if backend.is_started:
                    successor.start()

    def _lists_changed(self) -> None:
        for session in list(self.sessions):
            session.watch.review_lists()

    def _notified(self, server: str, method: str, params: Json) -> None:
        for session in list(self.sessions):
            session.watch.relay(server, method, params)
