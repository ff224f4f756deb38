"""A bare stdio MCP client, for saying exactly what a test means, well-formed or not."""

import itertools
import json
import subprocess
import threading
import time

from tests.support.cli import PINFOLD

META = "io.modelcontextprotocol/"
MODERN = "2026-07-28"
PATIENCE = 60


def eventually(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def text_of(response):
    return response["result"]["content"][0]["text"]


class Client:
    """Runs `pinfold run ARGS`. `answer` replies to requests that a legacy client is sent."""

    def __init__(
        self, pinfold, *args, version="2025-11-25", capabilities=None, answer=None, cwd=None
    ):
        self.version = version
        self.capabilities = capabilities or {}
        self.answer = answer
        self.messages = []
        self._ids = itertools.count(1)
        self._arrived = threading.Condition()
        self._stderr = pinfold.cwd.parent / f"stderr-{id(self)}.log"
        with self._stderr.open("wb") as stderr:
            self.process = subprocess.Popen(
                [PINFOLD, "run", *args],
                cwd=cwd or pinfold.cwd,
                env=pinfold.env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
            )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        if version == MODERN:
            self.greeting = self.request("server/discover")["result"]
        else:
            hello = {"protocolVersion": version, "capabilities": self.capabilities}
            hello["clientInfo"] = {"name": "test", "version": "1"}
            self.greeting = self.request("initialize", hello)["result"]
            self.notify("notifications/initialized")

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.close()

    @property
    def stderr(self):
        return self._stderr.read_text(encoding="utf-8")

    def write(self, line):
        data = line if isinstance(line, bytes) else json.dumps(line).encode()
        self.process.stdin.write(data + b"\n")
        self.process.stdin.flush()

    def notify(self, method, params=None):
        self.write({"jsonrpc": "2.0", "method": method, "params": params or {}})

    def start(self, method, params=None):
        """Send a request, and return its id."""
        params = dict(params or {})
        if self.version == MODERN:
            ours = {
                META + "protocolVersion": MODERN,
                META + "clientCapabilities": self.capabilities,
            }
            params["_meta"] = {**ours, **params.get("_meta", {})}
        request_id = f"r{next(self._ids)}"
        self.write({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params})
        return request_id

    def wait_for(self, wanted):
        def find():
            return next((m for m in self.messages if wanted(m)), None)

        with self._arrived:
            self._arrived.wait_for(lambda: find() or self.process.stdout.closed, PATIENCE)
            assert find(), f"no such message in {str(self.messages)[-2000:]}\n{self.stderr}"
            return find()

    def response(self, request_id):
        return self.wait_for(lambda m: "method" not in m and "id" in m and m["id"] == request_id)

    def heard(self, method):
        return [m for m in self.messages if "method" in m and m["method"] == method]

    def request(self, method, params=None):
        return self.response(self.start(method, params))

    def start_call(self, tool, /, **arguments):
        return self.start("tools/call", {"name": tool, "arguments": arguments})

    def call(self, tool, /, **arguments):
        return self.response(self.start_call(tool, **arguments))

    def tools(self):
        return [tool["name"] for tool in self.request("tools/list")["result"]["tools"]]

    def close(self):
        if self.process.poll() is None:
            self.process.stdin.close()
            self.process.terminate()
        self.process.wait(PATIENCE)
        assert "Traceback" not in self.stderr, self.stderr

    def _read(self):
        with self.process.stdout:
            for line in self.process.stdout:
                message = json.loads(line)
                with self._arrived:
                    self.messages.append(message)
                    self._arrived.notify_all()
                if self.answer and "method" in message and "id" in message:
                    self.write(
                        {"jsonrpc": "2.0", "id": message["id"], "result": self.answer(message)}
                    )
        with self._arrived:
            self._arrived.notify_all()
