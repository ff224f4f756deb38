"""Resources and completions, by grant. URIs are normalised before they are matched and sent."""

import asyncio
import re
import time

from pinfold_runtime.core.decision import Decision, Permit
from pinfold_runtime.core.urls import normalise_uri
from pinfold_runtime.core.values import Json
from pinfold_runtime.gate.call import Call
from pinfold_runtime.gate.catalog import Catalog
from pinfold_runtime.gate.lists import live_list, refuse_cursor
from pinfold_runtime.gate.request import Request
from pinfold_runtime.wire import protocol
from pinfold_runtime.wire.messages import Result, RpcError, field

_MAX_SUBSCRIPTIONS = 1000
_MAX_URI_CHARS = 8192
_VARIABLE = re.compile(r"\{[+#./;?&]?([^{}]*?)\*?\}")


async def list_resources(request: Request) -> Result:
    refuse_cursor(request)
    found = await _gather(request, "resources/list", "resources")
    request.session.watch.note_resources([(server, item.get("uri")) for server, item in found])
    catalog = request.session.catalog()
    return {"resources": [r for s, r in found if catalog and is_visible(catalog, s, r.get("uri"))]}


async def list_templates(request: Request) -> Result:
    refuse_cursor(request)
    return {"resourceTemplates": [template for _, template in await _templates(request)]}


async def read(request: Request) -> Result:
    call = await _resource_call(request, request.method, request.params.get("uri"))
    return await call.run()


async def subscribe(request: Request, uri: object = None) -> Result:
    """A subscription is judged like a read, and needs one that is allowed outright."""
    session = request.session
    if len(session.watch.resources) >= _MAX_SUBSCRIPTIONS:
        raise RpcError(protocol.INVALID_PARAMS, f"At most {_MAX_SUBSCRIPTIONS} subscriptions.")
    spelling = request.params.get("uri") if uri is None else uri
    call = await _resource_call(request, "resources/subscribe", spelling)
    decision = await call.judge()
    if decision.mode != "allow":
        raise await call.refuse(
            f'Rule "{decision.rule}" lets this be read only with consent.', decision.rule
        )
    await call.record(decision.mode, decision.rule)
    await session.watch.subscribe(
        call.backend, call.shown_name, str(spelling), request if uri else None
    )
    return {}


async def unsubscribe(request: Request) -> Result:
    request.session.watch.unsubscribe(None, _normal(request.params.get("uri")))
    return {}


async def complete(request: Request) -> Result:
    """Suggestions can name what the caller may not read, so those are left out."""
    reference, argument = request.mapping("ref"), request.mapping("argument")
    name, value = argument.get("name"), argument.get("value")
    context = request.mapping("context").get("arguments") or {}
    if not (isinstance(name, str) and isinstance(value, str) and isinstance(context, dict)):
        raise RpcError(protocol.INVALID_PARAMS, "`argument` needs a name and a value.")
    key = "name" if reference.get("type") == "ref/prompt" else "uri"
    shown = str(reference.get(key))
    templates = await _templates(request) if key == "uri" else []
    server = next((s for s, template in templates if template.get("uriTemplate") == shown), "")

    def find(catalog: Catalog) -> Permit | None:
        if key == "uri":
            return catalog.resource(server, shown) if server in catalog.resource_globs else None
        permit = catalog.prompts.get(shown)
        return permit if permit and permit.is_listed(time.time()) else None

    call = Call(request, request.method, shown, {name: value}, find)
    await call.locate()
    call.params = {
        "ref": {
            "type": "ref/prompt" if key == "name" else "ref/resource",
            key: call.permit.target.name,
        },
        "argument": {"name": name, "value": value},
        "context": {"arguments": {k: v for k, v in context.items() if isinstance(v, str)}},
    }
    result = await call.send(Decision("allow", "grant"))
    completion = field(result, "completion")
    if key == "name" or not isinstance(completion, dict):
        return result

    def may_be_read(suggestion: object) -> bool:
        values = {**context, name: suggestion}
        uri = _VARIABLE.sub(lambda found: str(values.get(found[1], "_")), shown)
        return is_visible(call.catalog, server, uri)

    return {"completion": {"values": list(filter(may_be_read, completion.get("values") or ()))}}


def is_visible(catalog: Catalog, server: str, uri: object) -> bool:
    normal = _quietly_normal(uri)
    return normal is not None and catalog.resource(server, normal).is_listed(time.time())


def _normal(uri: object) -> str:
    if not isinstance(uri, str) or len(uri) > _MAX_URI_CHARS:
        raise RpcError(
            protocol.INVALID_PARAMS, f"`uri` must be text of at most {_MAX_URI_CHARS} characters."
        )
    try:
        return normalise_uri(uri)
    except ValueError as error:
        raise RpcError(protocol.INVALID_PARAMS, f"Pinfold: {error}.", {"uri": uri}) from None


async def _resource_call(request: Request, method: str, spelling: object) -> Call:
    uri = _normal(spelling)
    owner = await _owner(request, uri)

    def find(catalog: Catalog) -> Permit | None:
        permit = catalog.resource(owner, uri) if owner in catalog.resource_globs else None
        return permit if permit and permit.grants else None

    call = Call(request, method, uri, {"uri": uri}, find)
    call.params = {"uri": uri}
    return call


async def _owner(request: Request, uri: str) -> str:
    """Among the servers on which the URI is granted, the one that lists it or has its template."""
    catalog = request.session.catalog()
    granted = (
        [s for s in catalog.resource_globs if catalog.resource(s, uri).grants] if catalog else []
    )
    if len(granted) > 1:
        for server, resource in await _gather(request, "resources/list", "resources"):
            if server in granted and uri == _quietly_normal(resource.get("uri")):
                return server
        for server, template in await _templates(request):
            if server in granted and uri.startswith(template["uriTemplate"].partition("{")[0]):
                return server
    return granted[0] if granted else ""


def _quietly_normal(uri: object) -> str | None:
    try:
        return _normal(uri)
    except RpcError:
        return None


async def _templates(request: Request) -> list[tuple[str, Json]]:
    """Those that could give a granted URI."""
    found = await _gather(request, "resources/templates/list", "resourceTemplates")
    catalog = request.session.catalog()

    def overlaps(server: str, template: object) -> bool:
        if not catalog or not isinstance(template, str):
            return False
        start = template.partition("{")[0]
        starts = (glob.partition("*")[0] for glob in catalog.resource_globs.get(server, ()))
        return any(start.startswith(other) or other.startswith(start) for other in starts)

    return [(server, item) for server, item in found if overlaps(server, item.get("uriTemplate"))]


async def _gather(request: Request, method: str, key: str) -> list[tuple[str, Json]]:
    if (catalog := request.session.catalog()) is None:
        return []
    servers = [server for server in catalog.servers if server in catalog.resource_globs]
    backends = (request.session.tenant.backend(catalog, server) for server in servers)
    pages = await asyncio.gather(*(live_list(backend, method, key) for backend in backends))
    return [(server, item) for server, items in zip(servers, pages, strict=True) for item in items]
