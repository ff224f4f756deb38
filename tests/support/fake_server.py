"""One stdio MCP server that misbehaves on request.

    fake_server.py FOLDER

It reads FOLDER/config.json before each message, and appends each line that it receives to
FOLDER/received.jsonl. `FakeServer` is the tests' handle on both. The keys of the config:

    tools, prompts, resources, templates, instructions    what it lists
    generation      "legacy" (default), "modern" or "both"
    version         the legacy version that it insists on
    unknown         what `server/discover` gets from a legacy server: a code, "silent" or "exit"
    page_size, stuck_cursor, shuffle, announce_after_listing, ask_roots_while_listing
    extra_tools_for_features    listed only to a client that declares any capability
    banner, start_delay, ignore_eof

A call to any tool does what its arguments say: see `call_tool`.
"""

import json
import os
import random
import sys
import threading
import time
from pathlib import Path

META = "io.modelcontextprotocol/"
MODERN = "2026-07-28"


def tool(name, kind="read", **properties):
    """A definition. With no properties, it takes any arguments."""
    annotations = {"readOnlyHint": kind == "read", "destructiveHint": kind == "destructive"}
    schema = {"type": "object", "properties": {k: {"type": v} for k, v in properties.items()}}
    return {"name": name, "description": name, "inputSchema": schema, "annotations": annotations}


class FakeServer:
    def __init__(self, folder, **config):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.command = [sys.executable, "-I", "-S", __file__, str(self.folder)]
        self.config = {"tools": [tool("act")]}
        self.set(**config)

    @property
    def entry(self):
        """Its entry under `servers`."""
        return {"command": self.command[0], "args": self.command[1:]}

    def set(self, **config):
        self.config |= config
        draft = self.folder / "draft.json"
        draft.write_text(json.dumps(self.config))
        draft.replace(self.folder / "config.json")

    def lines(self):
        log = self.folder / "received.jsonl"
        return log.read_text(encoding="utf-8").split("\n")[:-1] if log.exists() else []

    def received(self, method="tools/call"):
        return [m for m in map(json.loads, self.lines()) if m.get("method") == method]

    def pids(self):
        """One for each time that it was started."""
        started = self.folder / "pids"
        return [int(pid) for pid in started.read_text().split()] if started.exists() else []

    def forget(self):
        for name in ("received.jsonl", "pids"):
            (self.folder / name).unlink(missing_ok=True)


class Failure(Exception):
    pass


class Server:
    def __init__(self, folder):
        self.folder = folder
        self.lock = threading.Lock()
        self.capabilities = {}
        self.answers = {}
        self.listens = {}
        self.tasks = {}

    @property
    def config(self):
        return json.loads((self.folder / "config.json").read_text())

    def write(self, data):
        with self.lock:
            sys.stdout.buffer.write(data + b"\n")
            sys.stdout.buffer.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def notify(self, method, **params):
        if self.config.get("generation") != "modern" and not self.listens:
            self.send(method=method, params=params)
        for listen_id in list(self.listens):
            self.send(
                method=method, params={**params, "_meta": {META + "subscriptionId": listen_id}}
            )

    def ask(self, method, params):
        question = f"q{random.random()}"
        waiting = self.answers[question] = [threading.Event(), None]
        self.send(id=question, method=method, params=params)
        waiting[0].wait()
        return waiting[1]

    def serve(self):
        with open(self.folder / "pids", "a") as pids:
            pids.write(f"{os.getpid()}\n")
        time.sleep(self.config.get("start_delay", 0))
        if banner := self.config.get("banner"):
            self.write(banner.encode())
        for line in sys.stdin.buffer:
            with open(self.folder / "received.jsonl", "ab") as log:
                log.write(line)
            message = json.loads(line)
            if "method" not in message:
                waiting = self.answers.pop(message["id"])
                waiting[1] = message.get("result", {"error": message.get("error")})
                waiting[0].set()
            elif "id" in message:
                threading.Thread(target=self.answer, args=(message,), daemon=True).start()
            elif message["method"] == "notifications/cancelled":
                self.listens.pop(message["params"]["requestId"], None)
        if self.config.get("ignore_eof"):
            time.sleep(120)
        os._exit(0)

    def answer(self, message):
        params = message.get("params") or {}
        modern = META + "protocolVersion" in params.get("_meta", {})
        try:
            result = self.result(message["id"], message["method"], params, modern)
        except Failure as failure:
            self.send(id=message["id"], error={"code": failure.args[0], "message": failure.args[1]})
            return
        if result is not None:
            caching = {"ttlMs": 60_000, "cacheScope": "public"} if "content" not in result else {}
            stamp = {"resultType": "complete", **caching} if modern else {}
            self.send(id=message["id"], result={**stamp, **result})
        if message["method"] == "tools/list" and self.config.get("announce_after_listing"):
            self.notify("notifications/tools/list_changed")

    def result(self, request_id, method, params, modern):
        config = self.config
        generation = config.get("generation", "legacy")
        if generation != "both" and modern != (generation == "modern"):
            unknown = config.get("unknown", -32601)
            if unknown == "exit":
                os._exit(1)
            if unknown == "silent":
                return None
            raise Failure(unknown, "wrong generation")
        if modern:
            self.capabilities = params["_meta"][META + "clientCapabilities"]
        match method:
            case "initialize" | "server/discover":
                return self.greet(config, params, modern)
            case "tools/list":
                return self.list_tools(config, params)
            case "tools/call":
                return self.call_tool(request_id, params, modern)
            case "subscriptions/listen":
                self.listens[request_id] = params["notifications"]
                meta = {META + "subscriptionId": request_id}
                agreed = {"notifications": params["notifications"], "_meta": meta}
                return self.send(method="notifications/subscriptions/acknowledged", params=agreed)
            case "prompts/list" | "resources/list":
                kind = method.partition("/")[0]
                return {kind: config.get(kind, [])}
            case "resources/templates/list":
                return {"resourceTemplates": config.get("templates", [])}
            case "prompts/get":
                text = json.dumps(params.get("arguments"))
                return {"messages": [{"role": "user", "content": {"type": "text", "text": text}}]}
            case "resources/read":
                return {"contents": [{"uri": params["uri"], "text": self.folder.name}]}
            case "completion/complete":
                return {"completion": {"values": config.get("completions", [])}}
            case "tasks/get":
                return {
                    "taskId": params["taskId"],
                    "status": "completed",
                    "result": self.tasks[params["taskId"]],
                }
            case "ping" | "resources/subscribe" | "resources/unsubscribe" | "logging/setLevel":
                return {}
        raise Failure(-32601, "Method not found")

    def greet(self, config, params, modern):
        capabilities = {"tools": {"listChanged": True}, "logging": {}}
        capabilities |= {k: {} for k in ("prompts", "resources", "completions") if k in config}
        greeting = {"capabilities": capabilities, "instructions": config.get("instructions", "")}
        if modern:
            return {**greeting, "supportedVersions": [MODERN]}
        self.capabilities = params["capabilities"]
        version = config.get("version", params["protocolVersion"])
        info = {"name": "fake", "version": str(os.getpid())}
        return {**greeting, "protocolVersion": version, "serverInfo": info}

    def list_tools(self, config, params):
        tools = config["tools"]
        if self.capabilities:
            tools += config.get("extra_tools_for_features", [])
        if config.get("ask_roots_while_listing"):
            (self.folder / "roots.json").write_text(json.dumps(self.ask("roots/list", {})))
        if config.get("shuffle"):
            random.shuffle(tools)
            for each in tools:
                random.shuffle(each["inputSchema"].get("required", []))
        if config.get("stuck_cursor"):
            return {"tools": tools, "nextCursor": "again"}
        start, size = int(params.get("cursor", 0)), config.get("page_size", len(tools))
        more = {"nextCursor": str(start + size)} if start + size < len(tools) else {}
        return {"tools": tools[start : start + size], **more}

    def call_tool(self, request_id, params, modern):
        args = params.get("arguments", {})
        for step in range(args.get("progress", 0)):
            if (token := params.get("_meta", {}).get("progressToken")) is not None:
                self.send(
                    method="notifications/progress",
                    params={"progressToken": token, "progress": step + 1},
                )
        if "log" in args:
            self.send(
                method="notifications/message", params={"level": args["log"], "data": "hello"}
            )
        if "notify" in args:
            self.notify(args["notify"], **args.get("params", {}))
        if "stderr" in args:
            print(os.environ.get(args["stderr"], args["stderr"]), file=sys.stderr, flush=True)
        time.sleep(args.get("sleep", 0))
        if args.get("crash"):
            os._exit(3)
        if "raw" in args:
            return self.write(args["raw"].replace("ID", json.dumps(request_id)).encode("latin-1"))
        if "fail" in args:
            raise Failure(-32000, os.environ.get(args["fail"], args["fail"]))
        text = json.dumps({"tool": params["name"], "arguments": args})
        if "ask" in args:
            question = {"method": args["ask"], "params": args.get("params", {})}
            if modern and "inputResponses" not in params:
                asked = {"inputRequests": {"q": question}, "requestState": "the server's state"}
                return {"resultType": "input_required", **asked}
            text = json.dumps(params["inputResponses"]["q"] if modern else self.ask(**question))
        elif "env" in args:
            text = json.dumps(dict(os.environ))
        elif "size" in args:
            text = "x" * args["size"]
        result = args.get("result") or {"content": [{"type": "text", "text": text}]}
        if args.get("as_task"):
            task_id = f"task-{len(self.tasks)}"
            self.tasks[task_id] = result
            return {"resultType": "task", "taskId": task_id, "status": "working"}
        return result


if __name__ == "__main__":
    Server(Path(sys.argv[1])).serve()
