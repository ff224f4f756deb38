"""Every method that a client may call. What is not in these tables is denied."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from functools import partial

from pinfold_runtime.core.values import Json
from pinfold_runtime.gate import lists, resources
from pinfold_runtime.gate.call import Call
from pinfold_runtime.gate.refusals import Refusal
from pinfold_runtime.gate.request import Request, is_as_severe
from pinfold_runtime.wire import protocol
from pinfold_runtime.wire.messages import Result, RpcError

Handler = Callable[[Request], Awaitable[Result]]


def start_tool_call(request: Request) -> bool:
    """Whether the call is on its way. One that must wait, or be refused, goes to `call_tool`."""
    return _tool_call(request, request.text("name"), request.mapping("arguments")).start()


def call_tool(request: Request) -> Awaitable[Result]:
    proceed: Callable[[str, Json], Awaitable[Result]] = partial(_call_tool, request)
    for addon in request.session.addons():
        proceed = partial(addon.call, request, proceed)
    return proceed(request.text("name"), request.mapping("arguments"))


def _call_tool(request: Request, name: str, arguments: Json) -> Awaitable[Result]:
    return _tool_call(request, name, arguments).run()


def _tool_call(request: Request, name: str, arguments: Json) -> Call:
    return Call(request, "tools/call", name, arguments, lambda c: c.tools.get(name))


def get_prompt(request: Request) -> Awaitable[Result]:
    name, arguments = request.text("name"), request.mapping("arguments")
    return Call(request, "prompts/get", name, arguments, lambda c: c.prompts.get(name)).run()


async def listen(request: Request) -> Result:
    watch, asked = request.session.watch, request.mapping("notifications")
    kinds = [
        kind
        for kind in ("tools", "prompts", "resources")
        if asked.get(f"{kind}ListChanged") is True
    ]
    agreed: Json = {f"{kind}ListChanged": True for kind in kinds}
    uris = asked.get("resourceSubscriptions")
    request.is_held = True
    try:
        for uri in uris if isinstance(uris, list) else ():
            with contextlib.suppress(Refusal, RpcError):
                await resources.subscribe(request, uri or " ")
                agreed.setdefault("resourceSubscriptions", []).append(uri)
        meta = {protocol.META_SUBSCRIPTION: request.id}
        request.notify(
            "notifications/subscriptions/acknowledged", {"notifications": agreed, "_meta": meta}
        )
        watch.listens[request] = agreed
        for kind in {"tools", "prompts"}.intersection(kinds):
            watch.current(kind)
        await asyncio.Event().wait()
    finally:
        watch.listens.pop(request, None)
        watch.unsubscribe(request)
    return {}


async def set_log_level(request: Request) -> Result:
    level = request.text("level")
    if not is_as_severe(level, "debug"):
        raise RpcError(protocol.INVALID_PARAMS, "Unknown log level")
    request.session.log_level = level
    return {}


async def ping(request: Request) -> Result:
    return {}


def manage_tasks(request: Request) -> Awaitable[Result]:
    from pinfold_runtime.gate import tasks

    return (tasks.list_tasks if request.method == "tasks/list" else tasks.manage_task)(request)


_BOTH: dict[str, Handler] = {
    "tools/list": lists.list_tools,
    "tools/call": call_tool,
    "prompts/list": lists.list_prompts,
    "prompts/get": get_prompt,
    "resources/list": resources.list_resources,
    "resources/templates/list": resources.list_templates,
    "resources/read": resources.read,
    "completion/complete": resources.complete,
    "tasks/get": manage_tasks,
    "tasks/cancel": manage_tasks,
}
LEGACY: dict[str, Handler] = {
    **_BOTH,
    "initialize": lists.initialize,
    "ping": ping,
    "logging/setLevel": set_log_level,
    "resources/subscribe": resources.subscribe,
    "resources/unsubscribe": resources.unsubscribe,
    "tasks/result": manage_tasks,
    "tasks/list": manage_tasks,
}
MODERN: dict[str, Handler] = {
    **_BOTH,
    "server/discover": lists.discover,
    "subscriptions/listen": listen,
    "tasks/update": manage_tasks,
}
