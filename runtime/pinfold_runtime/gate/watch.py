"""What one session has asked to be told of: its lists, its resources and servers' logs."""

from typing import TYPE_CHECKING

from pinfold_runtime.core.urls import normalise_uri
from pinfold_runtime.core.values import Json
from pinfold_runtime.gate.backend import Backend
from pinfold_runtime.gate.lists import pinned_list
from pinfold_runtime.gate.request import Request, is_as_severe
from pinfold_runtime.wire import messages, protocol

if TYPE_CHECKING:
    from pinfold_runtime.gate.session import Session

# A modern client's `subscriptions/listen` request, or None for a legacy client's own stream.
Listener = Request | None


class Watch:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self._seen: dict[str, int] = {}
        self._offered: list[tuple[str, object]] | None = None  # by servers, at the last listing
        self._resources_seen: object = None
        self.listens: dict[Request, Json] = {}
        # By server and normal URI: who listens, and how each spelled it.
        self.resources: dict[tuple[str, str], dict[Listener, str]] = {}

    def current(self, kind: str) -> list[Json]:
        """The list as it is now, remembered so that the client can be told when it changes."""
        listed = pinned_list(self._session, kind)
        for addon in self._session.addons() if kind == "tools" else ():
            listed = addon.tools(listed)
        self._seen[kind] = hash(messages.encode(listed))
        return listed

    def note_resources(self, offered: list[tuple[str, object]]) -> None:
        """Resources are not pinned, so a new bundle is tried on the URIs that were last listed."""
        self._offered = offered
        self._resources_seen = self._resource_view()

    def review_lists(self) -> None:
        if self._offered is not None and (view := self._resource_view()) != self._resources_seen:
            self._resources_seen = view
            self._list_changed("resources")
        for kind, seen in list(self._seen.items()):
            self.current(kind)
            if self._seen[kind] != seen:
                self._list_changed(kind)

    async def subscribe(
        self, backend: Backend, uri: str, spelling: str, listener: Listener
    ) -> None:
        is_new = (backend.name, uri) not in self.resources
        self.resources.setdefault((backend.name, uri), {})[listener] = spelling
        if is_new:
            await backend.subscription.add(uri)

    def unsubscribe(self, listener: Listener, uri: str | None = None) -> None:
        for (server, watched), listeners in list(self.resources.items()):
            if uri in (None, watched):
                listeners.pop(listener, None)
            if not listeners:
                del self.resources[server, watched]
                if backend := self._session.tenant.backends.get(server):
                    backend.subscription.remove(watched)

    def relay(self, server: str, method: str, params: Json) -> None:
        """Pass on a notification that belongs to no call, if it is this session's to hear."""
        session = self._session
        catalog = session.catalog()
        backend = session.tenant.backends.get(server)
        if not catalog or server not in catalog.servers or not backend or backend.is_quarantined:
            return
        if method == "notifications/resources/updated":
            self._updated(server, params.get("uri"))
        elif method == "notifications/resources/list_changed":
            if server in catalog.resource_globs:
                self._list_changed("resources")
        elif method == "notifications/message":
            if is_as_severe(params.get("level"), session.log_level):
                self._tell(None, method, params)
        elif method == "notifications/tasks/status":
            started = session.tenant.tasks.get(str(params.get("taskId")))
            if started and started.backend.name == server and started.request.session is session:
                self._tell(None, method, params)

    def _resource_view(self) -> object:
        from pinfold_runtime.gate.resources import is_visible

        if (catalog := self._session.catalog()) is None:
            return None
        tenant, granted = self._session.tenant, catalog.resource_globs.keys() & catalog.servers
        in_use = {
            server for server in granted if not tenant.backend(catalog, server).is_quarantined
        }
        return in_use, [is_visible(catalog, server, uri) for server, uri in self._offered or ()]

    def _updated(self, server: str, uri: object) -> None:
        from pinfold_runtime.gate.resources import is_visible

        catalog = self._session.catalog()
        if catalog and is_visible(catalog, server, uri):
            listeners = self.resources.get((server, normalise_uri(str(uri))), {})
            for listener, spelling in listeners.items():
                self._tell(listener, "notifications/resources/updated", {"uri": spelling})

    def _list_changed(self, kind: str) -> None:
        listeners = [r for r, wanted in self.listens.items() if wanted.get(f"{kind}ListChanged")]
        for listener in (None, *listeners):
            self._tell(listener, f"notifications/{kind}/list_changed", {})

    def _tell(self, listener: Listener, method: str, params: Json) -> None:
        if listener:
            if listener in self.listens:  # nothing may come before the acknowledgement
                listener.notify(
                    method, {**params, "_meta": {protocol.META_SUBSCRIPTION: listener.id}}
                )
        elif self._session.version:
            masked = self._session.enforcer.mask.value(params)
            self._session.send(messages.notification(method, masked))
