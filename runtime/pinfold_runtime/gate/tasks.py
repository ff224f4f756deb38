"""Tasks. A client that shares the server's kind gets the handle; for any other the gate waits."""

import asyncio

from pinfold_runtime.core.values import Json
from pinfold_runtime.gate.exchange import Exchange
from pinfold_runtime.gate.lists import live_list
from pinfold_runtime.gate.request import Request
from pinfold_runtime.upstream.transport import UpstreamError
from pinfold_runtime.wire import protocol
from pinfold_runtime.wire.messages import Result, RpcError, field

_MAX_TASKS = 10_000


async def converse_with_tasks(exchange: Exchange, params: Json) -> Result:
    method = exchange.call.method
    if method != "tools/call":
        return await exchange.converse(method, params)
    if not exchange.connection.is_modern:
        return await _call_legacy_server(exchange, params)
    result = await exchange.converse(method, params)
    if field(result, "resultType") != "task":
        return result
    if _takes_modern_tasks(exchange.request):
        _remember(exchange, field(result, "taskId"))
        return result
    return await _poll(exchange, field(result, "taskId"))


async def manage_task(request: Request) -> Result:
    """`tasks/get`, `result`, `update` and `cancel`, for a task that this caller started."""
    task_id = request.params.get("taskId")
    started = request.session.tenant.tasks.get(task_id) if isinstance(task_id, str) else None
    if started is None or started.request.is_modern != request.is_modern:
        raise RpcError(protocol.INVALID_PARAMS, "Unknown task")
    call = started.continued_by(request)
    decision = await call.judge()
    params: Json = {"taskId": task_id}
    if request.method == "tasks/update":
        asked, given = started.asked_in_task, request.params.get("inputResponses")
        params["inputResponses"] = (
            {k: v for k, v in given.items() if k in asked} if isinstance(given, dict) else {}
        )
    call.params = params
    result = await call.send(decision)
    if request.is_modern and (questions := field(result, "inputRequests")):
        answers, for_client = Exchange(call.flight).screen(questions)
        started.asked_in_task = frozenset(for_client)
        if answers:
            update = {"taskId": task_id, "inputResponses": answers}
            call.flight.connection.request_and_forget("tasks/update", update)
        return {**result, "inputRequests": for_client}
    return result


async def list_tasks(request: Request) -> Result:
    session = request.session
    catalog = session.catalog()
    tasks: list[Json] = []
    if catalog is None:
        return {"tasks": tasks}
    for server in {call.permit.target.server for call in session.tenant.tasks.values()} & {
        *catalog.servers
    }:
        for task in await live_list(session.tenant.backend(catalog, server), "tasks/list", "tasks"):
            started = session.tenant.tasks.get(str(task.get("taskId")))
            if started and started.permit.target.server == server:
                tasks.append(task)
    return {"tasks": tasks}


def _takes_modern_tasks(request: Request) -> bool:
    extensions = request.capabilities.get("extensions")
    return (
        request.is_modern
        and isinstance(extensions, dict)
        and protocol.TASKS_EXTENSION in extensions
    )


async def _call_legacy_server(exchange: Exchange, params: Json) -> Result:
    request, connection = exchange.request, exchange.connection
    wish = None if request.is_modern else request.params.get("task")
    execution = connection.tools.get(params["name"], {}).get("execution")
    is_required = isinstance(execution, dict) and execution.get("taskSupport") == "required"
    if "tasks" not in connection.capabilities or not (isinstance(wish, dict) or is_required):
        return await exchange.converse("tools/call", params)
    ttl = wish.get("ttl") if isinstance(wish, dict) else None
    result = await exchange.converse(
        "tools/call", {**params, "task": {"ttl": ttl} if type(ttl) is int else {}}
    )
    if not isinstance(task := field(result, "task"), dict):
        return result
    if isinstance(wish, dict):
        _remember(exchange, task.get("taskId"))
        return result
    try:
        return await exchange.converse("tasks/result", {"taskId": task.get("taskId")})
    except asyncio.CancelledError:
        connection.request_and_forget("tasks/cancel", {"taskId": task.get("taskId")})
        raise


async def _poll(exchange: Exchange, task_id: object) -> Result:
    handle = {"taskId": task_id}
    answered: set[str] = set()
    try:
        while True:
            task = await exchange.converse("tasks/get", handle)
            status = field(task, "status")
            if status == "completed" and isinstance(result := field(task, "result"), dict):
                return result
            if status == "failed" and isinstance(error := field(task, "error"), dict):
                raise RpcError.from_json(error)
            if status not in ("working", "input_required"):
                raise UpstreamError("its task ended without a result")
            questions = field(task, "inputRequests")
            if isinstance(questions, dict) and (new := questions.keys() - answered):
                answers = await exchange.answers_to({key: questions[key] for key in new})
                answered |= new
                await exchange.converse("tasks/update", {**handle, "inputResponses": answers})
            interval = field(task, "pollIntervalMs")
            await asyncio.sleep(min(max(interval / 1000, 0.05), 60) if type(interval) is int else 1)
    except asyncio.CancelledError:
        exchange.connection.request_and_forget("tasks/cancel", handle)
        raise


def _remember(exchange: Exchange, task_id: object) -> None:
    tasks = exchange.request.session.tenant.tasks
    known = tasks.get(str(task_id))
    if not isinstance(task_id, str) or (known and known.backend.name != exchange.backend.name):
        raise UpstreamError("its task has no id, or one that another server uses")
    if len(tasks) >= _MAX_TASKS:
        del tasks[next(iter(tasks))]
    tasks[task_id] = exchange.call
